"""The scale that models are fitted on, and the way back to the user's units."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

ODD_SHARE = 0.05
FAR_BELOW = 10
IN_PERCENT = re.compile(r"pct|perc|%|rate|headcount", re.IGNORECASE)


def whole_of_rate(values: np.ndarray, name: str) -> float | None:
    """For a target where higher is poorer: 1 if it is a share, 100 if a percentage, and None if it is no rate."""
    if values.min() >= 0 and values.max() <= 1 + 1e-6:
        return 1
    return 100 if values.min() >= 0 and values.max() <= 100 + 1e-4 and IN_PERCENT.search(name) else None


@dataclass(frozen=True)
class Target:
    observed: np.ndarray
    poverty_line: float | None = None
    whole: float | None = None
    """For a target that is a poverty rate, its value where all are poor: 1 or 100."""

    @cached_property
    def is_logged(self) -> bool:
        """A few zeros, or amounts that were netted to below zero, do not make an index of an amount."""
        are_few = (self.observed <= 0).sum() <= np.ceil(ODD_SHARE * len(self.observed))
        return bool(are_few and np.median(self.observed) > 0 and not self.whole)

    @cached_property
    def floor(self) -> float:
        """The least ordinary value. On logs, one near zero would lie farther out than all the others are apart."""
        positive = self.observed[self.observed > 0]
        return float(positive[positive >= np.quantile(positive, ODD_SHARE, method="higher") / FAR_BELOW].min())

    @property
    def is_floored(self) -> bool:
        return self.is_logged and bool(self.observed.min() < self.floor)

    @cached_property
    def fitted_scale(self) -> np.ndarray:
        return np.log(self.observed.clip(self.floor)) if self.is_logged else self.observed

    def to_units(self, values: np.ndarray) -> np.ndarray:
        """An amount with many zeros is fitted as it is, and must still not come out negative."""
        if self.is_logged:
            return np.exp(values)
        return values.clip(*self.limits)

    @cached_property
    def limits(self) -> tuple[float, float]:
        if self.whole:
            return 0, self.whole
        has_many_zeros = np.quantile(self.observed, ODD_SHARE, method="higher") == 0
        return 0 if self.is_logged or has_many_zeros else -np.inf, np.inf

    def smearing(self, residuals: np.ndarray) -> float:
        """What to add on the log scale so that predictions are means, not medians (Duan 1983)."""
        return float(np.log(np.exp(residuals).mean())) if self.is_logged else 0.0

    def on_fitted_scale(self, value: float) -> float:
        if not self.is_logged:
            return value
        return np.log(value) if value > 0 else -np.inf
