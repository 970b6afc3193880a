"""The scale that models are fitted on, and the way back to the user's units with an honest interval."""

from dataclasses import dataclass

import numpy as np

TAIL = 0.05


@dataclass(frozen=True)
class Target:
    observed: np.ndarray
    poverty_line: float | None = None

    @property
    def is_logged(self) -> bool:
        return bool((self.observed > 0).all())

    @property
    def fitted_scale(self) -> np.ndarray:
        return np.log(self.observed) if self.is_logged else self.observed

    def to_units(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.is_logged else values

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
