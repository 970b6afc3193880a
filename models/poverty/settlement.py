"""Features from mapped objects: how much is built in a box, of what sizes, and how densely and regularly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from .box_features import Boxes, share_observed
from .features import MIN_COVERAGE, Features, observed

SQUARE_M = 100
MOST_CLASSES = 15
OF_CLASS = {"building": "count", "line": "length_km", "amenity": "amenities"}


def leading_classes(tallies: pl.DataFrame) -> list[str]:
    """From the objects `n` of each kind and class: each kind, and its commonest classes, named as features."""
    names = []
    for kind, feature in OF_CLASS.items():
        own = tallies.filter(kind=kind).sort("n", "class_name", descending=[True, False])
        classes = own["class_name"].drop_nulls().head(MOST_CLASSES) if own.height > 1 else []
        names += [feature, *(f"{feature}.{name}" for name in classes)] if own.height else []
    return names


@dataclass(frozen=True)
class MappedObjects:
    name: str
    tallied: list[str]
    """As `leading_classes` gives them."""
    has: set[str]
    """Which of area_m2, bearing and score any building has."""
    covered: np.ndarray
    sum_in_boxes: Callable[[np.ndarray], pl.DataFrame]
    """Given bounds: the rows of `sql/transforms/settlement_in_boxes.sql`."""

    def features(self, boxes: Boxes, box_km: float) -> Features:
        sums, coverage = self.sum_in_boxes(boxes.bounds), share_observed(self.covered, boxes)
        rows = pl.DataFrame({"box": np.arange(len(boxes.ids)), "share": coverage.clip(MIN_COVERAGE)})
        rows = rows.join(
            sums.filter(pl.col("kind").is_null()).cast({"box": pl.Int64}), "box", "left", maintain_order="left"
        )
        columns = {name: _tally(sums, name, len(boxes.ids)) / rows["share"] for name in self.tallied}
        shape = rows.fill_null(0).select(**self._shape(box_km)) if "count" in self.tallied else pl.DataFrame()
        values = pl.DataFrame(columns).hstack(shape.fill_nan(0).get_columns())
        return observed(boxes.ids, values.columns, values.to_numpy().round(9), coverage[:, None])

    def _shape(self, box_km: float) -> dict[str, pl.Expr]:
        """In a box with no building, each is 0."""
        count, sized, share = pl.col("buildings"), pl.col("sized"), pl.col("share")
        squares = np.ceil(box_km * 1000 / SQUARE_M) ** 2
        found = {"neighbours": pl.col("pairs") / count, "share_settled": pl.col("squares") / squares / share}
        if "area_m2" in self.has:
            mean_log = pl.col("log_area") / sized
            found |= {
                "built_m2": pl.col("area") / share,
                "mean_m2": pl.col("area") / sized,
                "share_small": pl.col("small") / sized,
                "share_large": pl.col("large") / sized,
                "size_spread": (pl.col("log_area_squared") / sized - mean_log**2).clip(0).sqrt().round(3),
            }
        if "bearing" in self.has:
            found["alignment"] = (
                pl.when(pl.col("faced_pairs") > 0).then(pl.col("agreement") / pl.col("faced_pairs")).otherwise(0)
            )
        if "score" in self.has:
            found["confidence"] = pl.col("confidence") / share
        return found


def _tally(sums: pl.DataFrame, name: str, count: int) -> pl.Series:
    feature, _, class_name = name.partition(".")
    own = sums.filter(kind=next(kind for kind, each in OF_CLASS.items() if each == feature))
    own = own.filter(class_name=class_name) if class_name else own
    return pl.Series(np.bincount(own["box"], own["amount"], count).astype(float))
