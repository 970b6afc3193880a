"""The scale that models are fitted on, and the way back to the user's units with an honest interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TAIL = 0.05
ODD_SHARE = 0.05
FAR_BELOW = 10


@dataclass(frozen=True)
class Target:
    observed: np.ndarray
    poverty_line: float | None = None

    @cached_property
    def is_logged(self) -> bool:
        """A few zeros, or amounts that were netted to below zero, do not make an index of an amount."""
        return bool(
            (self.observed <= 0).sum() <= np.ceil(ODD_SHARE * len(self.observed)) and np.median(self.observed) > 0
        )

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
        return values.clip(0) if np.quantile(self.observed, ODD_SHARE, method="higher") == 0 else values

    def smearing(self, residuals: np.ndarray) -> float:
        """What to add on the log scale so that predictions are means, not medians (Duan 1983)."""
        return float(np.log(np.exp(residuals).mean())) if self.is_logged else 0.0

    def uncertainty(self, fitted: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Rows of low, high and prob_below_line, from other clusters' held-out errors on the fitted scale."""
        errors = np.sort(errors)
        rank = max(0, int(TAIL * (len(errors) + 1)) - 1)
        below = np.full(len(fitted), np.nan)
        if (line := self.poverty_line) is not None:
            line = line if not self.is_logged else np.log(line) if line > 0 else -np.inf
            below = np.searchsorted(errors, line - fitted) / len(errors)
        return np.stack([self.to_units(fitted + errors[rank]), self.to_units(fitted + errors[-1 - rank]), below])
