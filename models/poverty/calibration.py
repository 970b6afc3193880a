"""Intervals and chances from held-out errors, which may differ between rich and poor places and between regions."""

from dataclasses import dataclass

import numpy as np

from .covariance import Locations
from .target import Target

TAIL = 0.05
CLUSTERS_PER_LEVEL = 100
MAX_LEVELS = 8
NEAR_CLUSTERS = 40


@dataclass(frozen=True)
class Fitted:
    """Predictions on the fitted scale."""

    value: np.ndarray
    spread: np.ndarray | None = None
    """How large each one's error should be, from a model that can tell."""

    def __getitem__(self, which: np.ndarray) -> "Fitted":
        return Fitted(self.value[which], None if self.spread is None else self.spread[which])


def uncertainty(wanted: Fitted, held_out: Fitted, truth: np.ndarray, target: Target) -> np.ndarray:
    """Rows of low, high and prob_below_line, from the errors of held-out clusters.

    With spreads, each error is measured in its own, and those count whose predictions were about as high.
    """
    errors = truth - held_out.value
    if wanted.spread is None or held_out.spread is None:
        return _from_errors(wanted.value, 1.0, errors, target)
    count = np.clip(len(errors) // CLUSTERS_PER_LEVEL, 1, MAX_LEVELS)
    levels = np.array_split(np.argsort(held_out.value, kind="stable"), count)
    middles = [np.median(held_out.value[level]) for level in levels]
    blend = np.zeros((3, len(wanted.value)))
    for level, is_this_level in zip(levels, np.eye(count), strict=True):
        share = np.interp(wanted.value, middles, is_this_level)
        blend += share * _from_errors(wanted.value, wanted.spread, (errors / held_out.spread)[level], target)
    blend[2] = blend[2].clip(0, 1)
    return blend


def _from_errors(fitted: np.ndarray, spread: np.ndarray | float, errors: np.ndarray, target: Target) -> np.ndarray:
    errors = np.sort(errors)
    rank = max(0, int(TAIL * (len(errors) + 1)) - 1)
    below = np.full(len(fitted), np.nan)
    if target.poverty_line is not None:
        below = np.searchsorted(errors, (target.on_fitted_scale(target.poverty_line) - fitted) / spread) / len(errors)
    low, high = (target.to_units(fitted + spread * error) for error in (errors[rank], errors[-1 - rank]))
    return np.stack([low, high, below])


def regional_scale(errors: np.ndarray, known: Locations, wanted: Locations, leave_out_self: bool = False) -> np.ndarray:
    """How large the errors near each place are beside all errors. So few are noisy, and count for half."""
    from scipy.spatial import KDTree

    near = np.asarray(KDTree(known.points).query(wanted.points, min(NEAR_CLUSTERS, len(known)))[1])
    near = near[:, 1:] if leave_out_self else near
    sizes = np.abs(errors) + 1e-12
    return (1 + sizes[near].mean(1) / sizes.mean()) / 2
