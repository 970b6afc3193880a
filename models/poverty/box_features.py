"""The features of any boxes on the ground, be they around clusters or across a map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from ...core import ground
from .features import Features, levels, object_sets

DAYTIME_M = 300  # The paper's tile: 1,000 pixels of 0.3 m.
DAYTIME_PX = 224


def daytime_tile_m(box_km: float) -> float:
    """The side of the tile that the pixel baselines see."""
    return min(DAYTIME_M, box_km * 500)


@dataclass(frozen=True)
class Boxes:
    ids: list[str]
    bounds: np.ndarray

    @classmethod
    def around(cls, clusters: pl.DataFrame, box_km: float) -> "Boxes":
        """One for each cluster that has a location."""
        located = clusters.drop_nulls("lon")
        bounds = ground.square_bounds(located["lon"].to_numpy(), located["lat"].to_numpy(), box_km * 1000)
        return cls(located["cluster_id"].to_list(), bounds)

    def scaled(self, factor: float) -> "Boxes":
        middles = np.tile(self.bounds[:, :2] + self.bounds[:, 2:], 2) / 2
        return Boxes(self.ids, middles + factor * (self.bounds - middles))

    @cached_property
    def shapes(self) -> np.ndarray:
        return ground.boxes(self.bounds)


@dataclass(frozen=True)
class ObjectSource:
    """Located objects, each with a class, a score and a size, and the ground that was searched for them."""

    name: str
    classes: list[str]
    parents: list[str | None]
    min_score: float
    observed: np.ndarray
    """The outlines of the ground."""
    sum_in_boxes: Callable[[np.ndarray, float], pl.DataFrame]
    """Given bounds and a lowest score: the counts, confidence and size of each class in each box."""

    def sets(self, boxes: Boxes, min_scores: list[float]) -> list[dict[str, Features]]:
        """The feature sets at each threshold."""
        coverage, by_level = self._coverage(boxes), levels(self.classes, self.parents)
        sums = (self.sum_in_boxes(boxes.bounds, min_score) for min_score in min_scores)
        return [object_sets(self.name, boxes.ids, each, coverage, by_level) for each in sums]

    def _coverage(self, boxes: Boxes) -> np.ndarray:
        parts, shapes = shapely.get_parts(shapely.make_valid(self.observed)), boxes.shapes
        box, part = shapely.STRtree(parts).query(shapes, predicate="intersects")
        seen = np.bincount(box, shapely.area(shapely.intersection(shapes[box], parts[part])), len(shapes))
        return (seen / shapely.area(shapes)).round(6).clip(0, 1)
