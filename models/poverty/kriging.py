"""Kriging: the best weights for telling a place's residual from those of the clusters near it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .covariance import Covariance, Locations, Pairs

NEIGHBOURS = 48
"""The nearest clusters screen off the rest: 200 of them predict real surveys no better."""
SOLVES_AT_ONCE = 256


@dataclass(frozen=True)
class Kriging:
    weights: Any
    """A sparse matrix of wanted places × known clusters."""
    variance: np.ndarray
    """What remains unknown of the shared part at each place."""


def krige(covariance: Covariance, known: Locations, wanted: Locations, leave_out_self: bool = False) -> Kriging:
    """With `leave_out_self`, the wanted places are the known clusters, and each is told from the others."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    if leave_out_self:
        patch, centres = np.arange(len(wanted)), wanted.points
    else:
        patch, centres = _patches(wanted, 2 * covariance.local_km)
    count = min(NEIGHBOURS + leave_out_self, len(known))
    neighbours = np.reshape(KDTree(known.points).query(centres, count)[1], (len(centres), count))
    if leave_out_self:
        is_self = neighbours == patch[:, None]
        neighbours = np.take_along_axis(neighbours, np.argsort(is_self, axis=1, kind="stable"), 1)[:, :-1]

    weights, variance = np.zeros((len(wanted), neighbours.shape[1])), np.zeros(len(wanted))
    by_patch = np.argsort(patch, kind="stable")
    for places in np.split(by_patch, range(SOLVES_AT_ONCE, len(wanted), SOLVES_AT_ONCE)):
        patches, own = np.unique(patch[places], return_inverse=True)
        near = known[neighbours[patches]]
        among = covariance.among(Pairs.of(near, near), near.noise)
        between = covariance.between(Pairs.of(near[own], wanted[places[:, None]]))
        # One inverse pays only where it serves several places.
        solved = np.linalg.solve(among, between) if len(patches) == len(places) else np.linalg.inv(among)[own] @ between
        weights[places] = solved[..., 0]
        variance[places] = covariance.shared - (solved * between).sum((1, 2))
    starts = np.arange(len(wanted) + 1) * weights.shape[1]
    return Kriging(csr_array((weights.ravel(), neighbours[patch].ravel(), starts), (len(wanted), len(known))), variance)


def _patches(places: Locations, side_km: float) -> tuple[np.ndarray, np.ndarray]:
    """Places close together share their neighbours. Returns each one's patch, and each patch's centre."""
    _, patch, sizes = np.unique(places.points // side_km, axis=0, return_inverse=True, return_counts=True)
    return patch, np.column_stack([np.bincount(patch, axis) / sizes for axis in places.points.T])
