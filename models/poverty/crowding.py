"""How far an area's people differ from its land, when no raster says where they live. Its clusters show that."""

from dataclasses import dataclass

import numpy as np

from .fay_herriot import fay_herriot

BY_CHANCE = 0.001
PRIOR_CLUSTERS = 5
"""The weight that the whole survey's variance has in each area's."""
AREAS_FOR_A_SLOPE = 8


@dataclass(frozen=True)
class Crowding:
    """For each area, what to add to the level of its land, and the standard error of that."""

    shift: np.ndarray
    error: np.ndarray


def crowding(
    mean: np.ndarray, spread: np.ndarray, scores: np.ndarray, area: np.ndarray, weights: np.ndarray
) -> Crowding | None:
    """Given the mean and spread of the features' scores over each area's land, and the scores of its clusters.

    None if the clusters may be lying evenly on the land.
    """
    from scipy.stats import chi2

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(area, terms, len(mean))

    counts = np.bincount(area, minlength=len(mean))
    is_sampled = counts > 0
    shares = weights / total(weights)[area]
    among_clusters = total(shares * scores)
    squares = total((scores - among_clusters[area]) ** 2)
    freedom = (counts - 1).clip(0)
    if not squares.sum() > 0:
        return None
    within = (squares + PRIOR_CLUSTERS * squares.sum() / freedom.sum()) / (freedom + PRIOR_CLUSTERS)
    gap, variance = np.where(is_sampled, among_clusters - mean, np.nan), within * total(shares**2)

    z = gap[is_sampled] / np.sqrt(variance[is_sampled])
    if min(chi2.sf(z.sum() ** 2 / len(z), 1), chi2.sf(z @ z, len(z))) > BY_CHANCE:
        return None
    covariates = np.ones((len(mean), 1))
    if len(z) >= AREAS_FOR_A_SLOPE and np.ptp(spread[is_sampled]):  # The less even the land, the more to choose from.
        covariates = np.column_stack([covariates, spread])
    found = fay_herriot(gap, variance, covariates)
    return Crowding(found.estimate, np.sqrt(found.squared_error))
