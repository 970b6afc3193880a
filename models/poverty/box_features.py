"""The features of any boxes on the ground, be they around clusters or across a map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from ...core import ground
from .features import MIN_COVERAGE, Features, ObjectSet, levels, object_sets

DAYTIME_M = 300  # The paper's tile: 1,000 pixels of 0.3 m.
DAYTIME_PX = 224
INTERVALS = dict.fromkeys(["feature_set", "cluster_id", "feature"], pl.String) | {"low": pl.Float64, "high": pl.Float64}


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
    sum_in_boxes: Callable[..., pl.DataFrame]
    """Given bounds and a `min_score`: the counts, confidence and size of each class in each box."""
    bound_in_boxes: Callable[..., pl.DataFrame] | None = None
    """For a sample, given the feature of each class too: the interval of each feature's count in each box."""

    def sets(self, boxes: Boxes, min_scores: list[float]) -> list[dict[str, Features]]:
        """The feature sets at each threshold."""
        coverage, by_level = share_observed(self.observed, boxes), levels(self.classes, self.parents)
        sums = (self.sum_in_boxes(boxes.bounds, min_score=min_score) for min_score in min_scores)
        return [object_sets(self.name, boxes.ids, each, coverage, by_level) for each in sums]

    def intervals(self, boxes: Boxes, min_score: float) -> pl.DataFrame:
        """The 90% interval of each count, scaled up as the count is. Only a sample has any."""
        found = [pl.DataFrame(schema=INTERVALS)]
        if not self.bound_in_boxes:
            return found[0]
        share = share_observed(self.observed, boxes)
        for level, feature_of in levels(self.classes, self.parents).items():
            features = pl.DataFrame({"class_name": list(feature_of), "feature": list(feature_of.values())})
            rows = self.bound_in_boxes(boxes.bounds, {"features": features}, min_score=min_score)
            scale = pl.Series(np.where(share >= MIN_COVERAGE, share, np.nan))[rows["box"]]
            names = {
                "feature_set": pl.lit(ObjectSet(self.name, level).name),
                "cluster_id": pl.Series(boxes.ids)[rows["box"]],
            }
            found.append(rows.with_columns(pl.col("low", "high") / scale, **names).select(list(INTERVALS)))
        return pl.concat(found)


def share_observed(observed: np.ndarray, boxes: Boxes) -> np.ndarray:
    """Given outlines that do not overlap."""
    parts, shapes = shapely.get_parts(shapely.make_valid(observed)), boxes.shapes
    part, box = shapely.STRtree(shapes).query(parts, predicate="intersects")
    shapely.prepare(parts)
    inside, is_cut = shapes[box], ~shapely.contains(parts[part], shapes[box])
    inside[is_cut] = shapely.intersection(inside[is_cut], parts[part[is_cut]])
    return (np.bincount(box, shapely.area(inside), len(shapes)) / shapely.area(shapes)).round(6).clip(0, 1)
