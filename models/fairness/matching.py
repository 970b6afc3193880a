"""Nearest-neighbour matching with replacement, in which tied controls share the weight.

Controls with the same covariates and block are pooled, so that many ties cost little.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.spatial import KDTree

TIE_TOLERANCE = 1e-12  # On squared distance.
MANY_QUERIES, LEAF_OF_QUERIES = 10_000, 256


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
    """Places are matched within a stratum: a fold, a set of known covariates, and the same categories."""
    known: np.ndarray
    """Strata × covariates."""

    @cached_property
    def pool_size(self) -> np.ndarray:
        return np.bincount(self.member_pool, minlength=len(self.pool_stratum))

    @cached_property
    def pool_first(self) -> np.ndarray:
        return self.member[np.cumsum(self.pool_size) - self.pool_size]

    def pool_mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.member_pool, values[self.member], len(self.pool_stratum)) / self.pool_size

    def use(self, places: int, power: int = 1) -> np.ndarray:
        """For each place, the sum of its weights as a control, each raised to the power."""
        each = (self.weight / self.pool_size[self.pool]) ** power
        return np.bincount(self.member, np.bincount(self.pool, each, len(self.pool_stratum))[self.member_pool], places)

    def is_reused(self, places: int) -> np.ndarray:
        """Whether each place is a control in more than one pair."""
        uses = np.bincount(self.pool, minlength=len(self.pool_stratum))
        return np.bincount(self.member, uses[self.member_pool], places) > 1


def match(
    covariates: np.ndarray,
    in_group: np.ndarray,
    folds: np.ndarray,
    blocks: np.ndarray,
    mahalanobis: bool = False,
    caliper: float | None = None,
    categories: np.ndarray | None = None,
) -> Matching:
    """A pair has the same categories. A place that lacks a covariate is matched on the others, to one that has them."""
    has = np.isfinite(covariates)
    parts: list[tuple[np.ndarray, ...]] = []
    known, pools = [], 0
    for treated, controls, points in _strata(covariates, in_group, folds, categories, mahalanobis):
        columns = has[treated[0]]
        spot = group_rows(points[controls])
        pool = group_rows(np.column_stack([spot, blocks[controls]]))
        order = np.argsort(pool, kind="stable")
        size = np.bincount(pool)
        pool_spot = spot[order][np.cumsum(size) - size]

        row, found, distance = nearest(points[controls][first_of_each(spot)], points[treated])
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


def _strata(
    covariates: np.ndarray, in_group: np.ndarray, folds: np.ndarray, categories: np.ndarray | None, mahalanobis: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Places in the group, the controls that they may have, and where all places lie for measuring distance."""
    categories = np.zeros((len(folds), 0)) if categories is None else categories
    has, has_category = np.isfinite(covariates), np.isfinite(categories)
    for own in _split(np.flatnonzero(in_group), np.column_stack([folds, has, has_category])[in_group]):
        columns, exact = has[own[0]], has_category[own[0]]
        is_eligible = (folds == folds[own[0]]) & has[:, columns].all(1) & has_category[:, exact].all(1)
        if not (columns.any() or exact.any()):
            continue
        points = scaled(covariates[:, columns], is_eligible, mahalanobis)
        places = np.r_[own, np.flatnonzero(is_eligible & ~in_group)]
        for alike in _split(places, categories[places][:, exact]):
            if in_group[alike].any() and not in_group[alike].all():
                yield alike[in_group[alike]], alike[~in_group[alike]], points


def _split(places: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """Into those with equal rows of keys, each in its order."""
    if not len(places) or (keys == keys[0]).all():
        return [places] if len(places) else []
    group = group_rows(keys)
    return np.split(places[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])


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
    tree, waiting, count, found = KDTree(spots, balanced_tree=False), np.arange(len(queries)), skip + 2, []
    if len(queries) > MANY_QUERIES:  # Neighbours that are asked for in turn share the same part of the tree.
        waiting = KDTree(queries, LEAF_OF_QUERIES, balanced_tree=False).indices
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


def first_of_each(groups: np.ndarray) -> np.ndarray:
    """The first row of each, given `group_rows`' numbers."""
    first = np.zeros(groups.max(initial=-1) + 1, int)
    first[groups[::-1]] = np.arange(len(groups))[::-1]
    return first


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [2, 1]: the owners [0, 0, 1] and the offsets [0, 1, 0]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
