"""Nearest-neighbour matching with replacement, in which tied controls share the weight.

Controls with the same covariates and block are pooled, so that many ties cost little.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.spatial import KDTree

TIE_TOLERANCE = 1e-12  # On squared distance.


@dataclass(frozen=True)
class Matching:
    """Places are indices into the arrays that were matched."""

    treated: np.ndarray
    """For each pair, the place in the group."""
    pool: np.ndarray
    """For each pair, its pool of identical controls."""
    weight: np.ndarray
    distance: np.ndarray
    member: np.ndarray
    """The places in all pools, pool by pool."""
    member_pool: np.ndarray
    pool_stratum: np.ndarray
    """Places are matched within a stratum: a fold, and a set of known covariates."""
    known: np.ndarray
    """Strata × covariates."""

    @property
    def pool_size(self) -> np.ndarray:
        return np.bincount(self.member_pool, minlength=len(self.pool_stratum))

    @property
    def pool_first(self) -> np.ndarray:
        return self.member[np.cumsum(self.pool_size) - self.pool_size]

    def pool_mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.member_pool, values[self.member], len(self.pool_stratum)) / self.pool_size

    def use(self, places: int, power: int = 1) -> np.ndarray:
        """For each place, the sum of its weights as a control, each raised to the power."""
        each = (self.weight / self.pool_size[self.pool]) ** power
        return np.bincount(self.member, np.bincount(self.pool, each, len(self.pool_stratum))[self.member_pool], places)


def match(
    covariates: np.ndarray,
    in_group: np.ndarray,
    folds: np.ndarray,
    blocks: np.ndarray,
    mahalanobis: bool = False,
    caliper: float | None = None,
) -> Matching:
    """A place that lacks a covariate is matched on the others, to a control that has them."""
    has = np.isfinite(covariates)
    strata = group_rows(np.column_stack([folds, has]))
    parts: list[tuple[np.ndarray, ...]] = []
    known, pools = [], 0
    for stratum in np.unique(strata[in_group]):
        treated = np.flatnonzero(in_group & (strata == stratum))
        columns = has[treated[0]]
        eligible = (folds == folds[treated[0]]) & has[:, columns].all(1)
        controls = np.flatnonzero(eligible & ~in_group)
        if not (len(controls) and columns.any()):
            continue
        points = scaled(covariates[:, columns], eligible, mahalanobis)
        spot = group_rows(points[controls])
        pool = group_rows(np.column_stack([spot, blocks[controls]]))
        order = np.argsort(pool, kind="stable")
        size = np.bincount(pool)
        pool_spot = spot[order][np.cumsum(size) - size]

        row, found, distance = nearest(points[controls][np.unique(spot, return_index=True)[1]], points[treated])
        within = distance <= (caliper or np.inf)
        row, found, distance = row[within], found[within], distance[within]
        first = np.searchsorted(pool_spot, found)
        pair, offset = expand(np.searchsorted(pool_spot, found, "right") - first)
        chosen = first[pair] + offset
        weight = size[chosen] / np.bincount(row[pair], size[chosen])[row[pair]]
        pairs = treated[row[pair]], chosen + pools, weight, distance[pair]
        parts.append((*pairs, controls[order], pool[order] + pools, np.full(len(size), len(known))))
        known.append(columns)
        pools += len(size)
    arrays = [np.concatenate(column) for column in zip(*parts, strict=True)] or [np.zeros(0, int)] * 7
    return Matching(*arrays, known=np.reshape(known, (-1, covariates.shape[1])).astype(bool))


def scaled(covariates: np.ndarray, sample: np.ndarray, mahalanobis: bool) -> np.ndarray:
    """In standard deviations of the sample or, for Mahalanobis distance, with its correlations removed too."""
    varies = np.ptp(covariates[sample], axis=0) > 0
    if not varies.any():
        return np.zeros((len(covariates), 1))
    x = covariates[:, varies]
    x = (x - x[sample].mean(0)) / x[sample].std(0, ddof=1)
    if mahalanobis:
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(x[sample].T)))
        # Not a matrix product, whose rounding can differ between equal rows and so break a tie.
        x = np.einsum("ij,jk->ik", x, directions[:, variances > 1e-10] / np.sqrt(variances[variances > 1e-10]))
    return x


def nearest(spots: np.ndarray, queries: np.ndarray, skip: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, spot and distance of every nearest spot, ties included, passing over the `skip` nearest."""
    tree, waiting, count, found = KDTree(spots), np.arange(len(queries)), skip + 2, []
    while len(waiting):
        distance, spot = (np.asarray(each)[:, skip:] for each in tree.query(queries[waiting], count, workers=-1))
        is_tied = np.isfinite(distance) & (distance**2 <= distance[:, :1] ** 2 + TIE_TOLERANCE)
        row, column = np.nonzero(is_tied & ~is_tied[:, -1:])
        found.append((waiting[row], spot[row, column], distance[row, column]))
        waiting, count = waiting[is_tied[:, -1]], count * 4
    query, spot, distance = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.lexsort((spot, query))
    return query[order], spot[order], distance[order]


def group_rows(rows: np.ndarray) -> np.ndarray:
    """Equal rows get the same number, in sorted order."""
    frame = pl.DataFrame(rows.astype(float), orient="row")
    return frame.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64) - 1


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [2, 1]: the owners [0, 0, 1] and the offsets [0, 1, 0]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
