"""What a map's errors cost people: the poor places that a programme which follows it would pass over."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

BUDGET = 0.2


@dataclass(frozen=True)
class Missed:
    """Of a group's places among the truly poorest fifth, the share that is not among the map's poorest fifth."""

    places: float
    share: float = np.nan
    low: float = np.nan
    high: float = np.nan


def in_poorest_fifth(poverty: np.ndarray) -> np.ndarray:
    """1 or 0. Places that tie for the last of the budget share it."""
    edge = np.quantile(poverty, 1 - BUDGET, method="inverted_cdf")
    is_over, is_tied = poverty > edge, poverty == edge
    return is_over + is_tied * (BUDGET * len(poverty) - is_over.sum()) / is_tied.sum()


def share_missed(poor: np.ndarray, reached: np.ndarray, blocks: np.ndarray) -> Missed:
    """With Wilson's 95% interval, for as many places as the differences between spatial blocks are worth."""
    if (places := poor.sum()) < 1:
        return Missed(places)
    share = poor @ (1 - reached) / places
    sizes, errors = np.bincount(blocks, poor) / places, np.bincount(blocks, poor * (1 - reached - share)) / places
    variance, freedom = (errors**2 / (1 - sizes).clip(1e-9)).sum(), max(1 / (sizes**2).sum() - 1, 2)
    worth = min(places, share * (1 - share) / variance) if variance > 0 else places
    z = stats.t.ppf(0.975, freedom) if worth < places else stats.norm.ppf(0.975)
    middle, reach = share + z**2 / (2 * worth), z * np.sqrt(share * (1 - share) / worth + z**2 / (4 * worth**2))
    low, high = np.clip(np.array([middle - reach, middle + reach]) / (1 + z**2 / worth), 0, 1)
    return Missed(places, share, min(low, share), max(high, share))
