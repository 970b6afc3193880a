"""What the survey alone says of each area: design-based estimates, as R's `survey` gives them."""

from dataclasses import dataclass

import numpy as np

from .calibration import TAIL


@dataclass(frozen=True)
class Membership:
    """Pairs of a cluster and an area that it lies in."""

    cluster: np.ndarray
    area: np.ndarray


@dataclass(frozen=True)
class Direct:
    """For each area. NaN with no cluster; with one, all but the estimate."""

    estimate: np.ndarray
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    clusters: np.ndarray


def direct_estimates(values: np.ndarray, weights: np.ndarray, members: Membership, areas: int) -> Direct:
    """Weighted means of the clusters' values, with linearised errors for clusters drawn with replacement."""
    from scipy.special import stdtrit

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(members.area, terms, areas)

    value, weight = values[members.cluster], weights[members.cluster]
    clusters = np.bincount(members.area, minlength=areas)
    people = np.where(clusters > 0, total(weight), np.nan)
    estimate = total(weight * value) / people
    squares = total((weight * (value - estimate[members.area])) ** 2) / people**2
    freedom = np.where(clusters > 1, clusters - 1, np.nan)
    standard_error = np.where(clusters > 1, np.sqrt(squares * len(values) / (len(values) - 1)), np.nan)
    # That error counts the whole survey's clusters. An interval holds only if it counts the area's own few.
    reach = stdtrit(freedom, 1 - TAIL) * np.sqrt(squares * clusters / freedom)
    return Direct(estimate, standard_error, estimate - reach, estimate + reach, clusters)
