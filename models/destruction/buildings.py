"""Footprints: which of them the assessments' points mean, and how likely the images make each to be destroyed."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl
import shapely

from ...core import ground
from .patches import Lattice
from .recalibration import Design, log_odds
from .smoothing import REACH_DATES
from .totals import Check

POINT_MAY_MISS_M = 10
FINER = 16
NEIGHBOURS = 6
PRIOR_SD = np.array([2, 0.5, 0.5, 0.5, 0.5])
MAX_ROWS = 500_000


def with_ruins(buildings: pl.DataFrame, ruins: pl.DataFrame, lattice: Lattice) -> pl.DataFrame:
    """Adds each ruin's `found_on` and `is_old` to the nearest footprint. One with none near is a building too."""
    to_metres = ground.transformer(ground.WGS84, lattice.crs).transform
    points = np.asarray(shapely.points(ruins.select("lon", "lat").to_numpy()))
    outlines, places = (
        shapely.transform(shapes, lambda xy: np.column_stack(to_metres(*xy.T)))
        for shapes in (shapely.from_wkb(buildings["geometry"].to_numpy()), points)
    )
    ruin, building = shapely.STRtree(outlines).query_nearest(places, POINT_MAY_MISS_M, all_matches=False)
    matched = ruins[ruin].with_columns(index=building).group_by("index").agg(pl.min("found_on"), pl.any("is_old"))
    rows = buildings.with_columns(index=pl.int_range(pl.len())).join(
        matched, on="index", how="left", maintain_order="left"
    )
    others = ruins.with_columns(
        building_id=pl.format("point-{}", pl.int_range(1, pl.len() + 1)),
        geometry=pl.Series(np.asarray(shapely.to_wkb(points)).tolist(), dtype=pl.Binary),
    )
    others = others.filter(~np.isin(np.arange(ruins.height), ruin)).with_columns(is_mapped=False)
    rows = pl.concat([rows.drop("index").with_columns(is_mapped=True), others], how="diagonal")
    return rows.with_columns(pl.col("is_old").fill_null(False))


class BuildingModel:
    """A patch's chance, shared among its buildings by where the network sees a ruin."""

    def __init__(
        self, buildings: pl.DataFrame, patches: pl.DataFrame, lattice: Lattice, chances: np.ndarray, spots: np.ndarray
    ) -> None:
        """`chances` is dates × patches, and `spots` is dates × patches × rows × columns."""
        self._patch = np.where(buildings["is_mapped"], buildings["patch"], -1)
        self._chances = np.pad(chances, ((0, 0), (0, 1)), constant_values=np.nan)
        self._odds = _at_buildings(buildings, patches, lattice, spots)

    def design(self, date: int) -> Design:
        recent = self._odds[date : date + 1 + REACH_DATES]
        odds = np.nansum(recent, 0) / np.isfinite(recent).sum(0).clip(1)
        patch, chance = self._patch + 1, self._chances[date, self._patch]
        share = np.exp(odds) / np.bincount(patch, np.exp(odds))[patch]
        shared = log_odds(1 - (1 - chance.astype(float)) ** share)
        terms = [np.ones(len(odds)), shared, odds, log_odds(chance), np.log(np.bincount(patch)[patch])]
        return Design(np.column_stack(terms), shared, PRIOR_SD, False)

    def chances(self, checks: Sequence[tuple[int, Check]]) -> np.ndarray:
        """Dates × buildings, after learning from the checks, each with the index of its date. They never fall."""
        coefficients, random = np.zeros(len(PRIOR_SD)), np.random.default_rng(0)
        share, parts = MAX_ROWS / max(1, sum((check.weights > 0).sum() for _, check in checks)), []
        for date, check in checks:
            design = self.design(date)
            kept = (check.weights > 0) & np.isfinite(design.offset) & (random.random(len(design.offset)) < share)
            parts.append((design.terms[kept], design.offset[kept], check.taught[kept]))
        if parts:
            terms, offset, truth = (np.concatenate(column) for column in zip(*parts, strict=True))
            coefficients = Design(terms, offset, PRIOR_SD, False).fit(truth, np.ones(len(truth)))
        by_date = [self.design(date).mean(coefficients).astype(np.float32) for date in range(len(self._chances))]
        return np.fmax.accumulate(np.reshape(by_date, (-1, len(self._patch))))


def with_edges_filled(chances: np.ndarray, buildings: pl.DataFrame, reach_m: float) -> np.ndarray:
    """A building on the ragged edge of what is seen takes the mean chance of the nearest that are seen."""
    from scipy.spatial import KDTree

    filled, places = chances.copy(), ground.in_space(*buildings.select("lon", "lat").to_numpy().T)
    for own in filled:
        if (is_seen := np.isfinite(own)).any() and not is_seen.all():
            nearest = KDTree(places[is_seen]).query(places[~is_seen], NEIGHBOURS, distance_upper_bound=reach_m)[1]
            theirs = np.append(own[is_seen], np.nan)[nearest]
            count = np.isfinite(theirs).sum(1)
            own[~is_seen] = np.nansum(theirs, 1) / np.where(count, count, np.nan)
    return filled


def _at_buildings(buildings: pl.DataFrame, patches: pl.DataFrame, lattice: Lattice, spots: np.ndarray) -> np.ndarray:
    """Dates × buildings: the log odds at each one's centre, from the four spots around it."""
    side = spots.shape[-1]
    place = (
        lattice.locate(buildings["lon"].to_numpy(), buildings["lat"].to_numpy(), side * FINER).to_numpy() / FINER - 0.5
    )
    total, weight = np.zeros((2, len(spots), buildings.height), np.float32)
    for corner in product((0, 1), repeat=2):
        spot = np.floor(place).astype(int) + corner
        patch = lattice.index_at(pl.DataFrame(spot // side, ["grid_column", "grid_row"], orient="row"), patches)
        odds = spots[:, patch, spot[:, 1] % side, spot[:, 0] % side]
        nearness = (1 - np.abs(place - spot)).prod(1) * (patch >= 0) * np.isfinite(odds)
        total += np.nan_to_num(odds) * nearness
        weight += nearness
    return total / np.where(weight > 0, weight, np.nan)
