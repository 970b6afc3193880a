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
    clusters: np.ndarray
    variance: np.ndarray
    """The standard error counts the whole survey's clusters. This counts the area's own few, as an interval must."""

    def interval(self) -> np.ndarray:
        """Rows of low and high, by Student's t."""
        return self.estimate + np.outer([-1, 1], self._t * np.sqrt(self.variance))

    def interval_of_rate(self, whole: float = 1) -> np.ndarray:
        """Wilson's, from 0 to 1, for the simple sample that would be as precise. It has a width where none are poor."""
        rate, variance = (self.estimate / whole).clip(0, 1), self.variance / whole**2
        size = np.where(variance > 1e-12, rate * (1 - rate) / variance.clip(1e-12), self.clusters)
        pull = self._t**2 / size.clip(1)
        reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
        return ((rate + pull / 2 + np.outer([-1, 1], reach)) / (1 + pull)).clip(0, 1)

    @property
    def _t(self) -> np.ndarray:
        from scipy.special import stdtrit

        return stdtrit(np.where(self.clusters > 1, self.clusters - 1, np.nan), 1 - TAIL)


def direct_estimates(values: np.ndarray, weights: np.ndarray, members: Membership, areas: int) -> Direct:
    """Weighted means of the clusters' values, with linearised errors for clusters drawn with replacement."""

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(members.area, terms, areas)

    value, weight = values[members.cluster], weights[members.cluster]
    clusters = np.bincount(members.area, minlength=areas)
    people = np.where(clusters > 0, total(weight), np.nan)
    estimate = total(weight * value) / people
    squares = np.where(clusters > 1, total((weight * (value - estimate[members.area])) ** 2) / people**2, np.nan)
    standard_error = np.sqrt(squares * len(values) / (len(values) - 1))
    return Direct(estimate, standard_error, clusters, squares / (1 - total(weight**2) / people**2))
