"""One conclusion from the two gaps.

Noise in the survey pushes the gap among equally poor places one way, and noise in the predictions pushes the gap among
places that are predicted alike the other way. So the real shift lies between them (Goldberger 1984).
"""

from dataclasses import dataclass

import numpy as np

from .gaps import Gap

LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Bias:
    """How much higher the group is predicted than places that are truly as poor."""

    direct: Gap
    reverse: Gap
    slope: float
    """Of the outcome on the prediction, which puts the reverse gap in the prediction's terms."""
    is_corrected: bool
    """Whether the survey's noise is known and taken out of the direct gap, which then stands alone."""
    doubt: str | None
    """Why the groups may not be comparable."""
    noise_to_explain: float

    @property
    def p_value(self) -> float:
        """Both must show it, so the weaker decides."""
        if self.is_corrected:
            return self.direct.p_value
        weaker = float(np.max([self.direct.p_value, self.reverse.p_value]))
        return 1.0 if self.direct.estimate * self.reverse.estimate < 0 and np.isfinite(weaker) else weaker

    @property
    def range(self) -> tuple[float, float]:
        if self.is_corrected:
            return self.direct.low, self.direct.high
        slope = max(self.slope, LEAST_SLOPE)
        ends = self.direct.low, self.direct.high, self.reverse.low / slope, self.reverse.high / slope
        return float(np.min(ends)), float(np.max(ends))

    def is_shown(self, p_holm: float) -> bool | None:
        return None if np.isnan(p_holm) else bool(p_holm < 0.05 and not self.doubt)


def simes(p_values: np.ndarray) -> float:
    """One test of whether any of several nulls is false."""
    ordered = np.sort(p_values[np.isfinite(p_values)])
    return float((ordered * len(ordered) / np.arange(1, len(ordered) + 1)).min()) if len(ordered) else np.nan
