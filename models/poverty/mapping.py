"""Predictions where no survey went."""

from collections.abc import Callable

import numpy as np
import polars as pl
import shapely

from .features import MIN_COVERAGE, Features
from .held_out import HeldOut, hold_out
from .map_boxes import MapBoxes
from .regressors import Scaler, fit
from .target import Target
from .training import TrainingData

People = Callable[[np.ndarray], np.ndarray]
"""Given shapes, the people in each."""


def map_poverty(
    data: TrainingData, model: str, sets: dict[str, Features], places: pl.DataFrame, weights: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For each feature set of the map's boxes, a row for each box and a row for each area."""
    validation, maps, areas = data.validation(), [], []
    for name, features in sets.items():
        known = data.sets[name]
        held = hold_out(model, known.values, data.target, validation)
        predicted = predict_boxes(model, known.values, data.target, held, features.ordered_as(known.names))
        maps.append(places.hstack(predicted).with_columns(feature_set=pl.lit(name)))
        areas.append(summarise_areas(predicted, weights).with_columns(feature_set=pl.lit(name)))
    return pl.concat(maps), pl.concat(areas)


def describe_boxes(boxes: MapBoxes, people: People | None) -> pl.DataFrame:
    """Each box's place, its people, and the area that holds most of it."""
    lon, lat = (boxes.bounds[:, :2] + boxes.bounds[:, 2:]).T / 2
    largest = boxes.shares.sort("box", "share", "area_name").unique("box", keep="last", maintain_order=True)
    population = people(boxes.shapes) if people else np.full(len(lon), np.nan)
    geometry = pl.Series(shapely.to_wkb(boxes.shapes).tolist())
    columns = {"box_id": boxes.ids, "lon": lon, "lat": lat, "area_name": largest["area_name"]}
    return pl.DataFrame(columns | {"population": population, "geometry": geometry})


def weigh_boxes(boxes: MapBoxes, areas: dict[str, shapely.Geometry], people: People | None) -> pl.DataFrame:
    """People are counted in each area's own part of a box, so that a town does not weigh on its neighbour."""
    if people is None:
        return boxes.shares.rename({"share": "weight"})
    pieces = [
        shapely.box(*boxes.bounds[box]) if share == 1 else shapely.clip_by_rect(areas[name], *boxes.bounds[box])
        for box, name, share in boxes.shares.iter_rows()
    ]
    return boxes.shares.select("box", "area_name", weight=pl.Series(people(np.array(pieces)), nan_to_null=True))


def predict_boxes(model: str, training: np.ndarray, target: Target, held: HeldOut, boxes: np.ndarray) -> pl.DataFrame:
    """A row per box, from a model fitted on every cluster. A box with an unobserved feature has NULLs."""
    y = target.fitted_scale
    regressor = fit(model, training, y)
    fitted = regressor.predict(boxes)
    low, high, below = target.uncertainty(fitted, y - held.fitted)
    predicted = target.to_units(fitted + target.smearing(y - regressor.predict(training)))
    rows = {"predicted": predicted, "low": low, "high": high, "prob_below_line": below}
    is_observed = pl.Series(np.all(np.isfinite(boxes), axis=1))
    frame = pl.DataFrame(rows | {"is_extrapolated": is_extrapolated(training, boxes)})
    return frame.select(pl.when(is_observed).then(pl.col(name)).alias(name) for name in frame.columns)


def is_extrapolated(training: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Outside the clusters' range in some feature, or farther from them all than any is from its nearest."""
    from scipy.spatial import KDTree

    outside = ((boxes < np.nanmin(training, 0)) | (boxes > np.nanmax(training, 0))).any(1)
    scale = Scaler.fit(training)
    tree = KDTree(scale(training))
    loneliest = np.asarray(tree.query(tree.data, 2)[0])[:, 1].max()
    return outside | (tree.query(scale(boxes))[0] > loneliest)


def summarise_areas(boxes: pl.DataFrame, weights: pl.DataFrame) -> pl.DataFrame:
    """Weighted means by area. `weights` has the columns box, area_name and weight."""
    rows = weights.join(boxes.with_row_index("box").cast({"box": pl.Int64}), on="box").sort("area_name", "box")
    seen = pl.col("weight").filter(pl.col("predicted").is_not_null()).sum()
    share = seen / pl.col("weight").sum()

    def mean(column: str) -> pl.Expr:
        return pl.when(share >= MIN_COVERAGE).then((pl.col(column).cast(pl.Float64) * pl.col("weight")).sum() / seen)

    return rows.group_by("area_name").agg(
        **{name: mean(name) for name in ("predicted", "low", "high")},
        n_boxes=pl.len(),
        total_weight=pl.when(pl.col("weight").count() > 0).then(pl.col("weight").sum()),
        share_observed=share,
        share_extrapolated=mean("is_extrapolated"),
    )
