"""Predictions where no survey went: a row for each box of a map, and one for each of its areas."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .area_rows import area_rows, total_row
from .calibration import Fitted, uncertainty
from .covariance import NO_AREA
from .features import MIN_COVERAGE, Features, with_surroundings
from .held_out import hold_out, on_all_cores
from .indicators import MEAN, RATE
from .map_places import MapLayout
from .mapped_survey import MappedSurvey
from .regressors import Scaler, fit
from .small_areas import AreaModel, Estimate, Places
from .training import TrainingData


@dataclass(frozen=True)
class MapFeatures:
    """Of the window around each of a map's places."""

    sets: dict[str, Features]
    surroundings: dict[str, Features]
    are_the_surveys: bool
    """Whether they come from the same files as the clusters', and so describe the survey's own time."""


class MapRows(NamedTuple):
    """Of poverty_map, poverty_areas and poverty_totals."""

    boxes: pl.DataFrame
    areas: pl.DataFrame
    totals: pl.DataFrame


def map_poverty(data: TrainingData, survey: MappedSurvey, features: MapFeatures, model: str) -> MapRows:
    """For each feature set."""

    def map_set(name: str) -> list[pl.DataFrame]:
        return [rows.with_columns(feature_set=pl.lit(name)) for rows in _map_set(name, data, survey, features, model)]

    tables = zip(*on_all_cores(map_set, list(features.sets), "Maps"), strict=True)
    return MapRows(*(pl.concat(frames, how="diagonal_relaxed") for frames in tables))


def _map_set(name: str, data: TrainingData, survey: MappedSurvey, features: MapFeatures, model: str) -> MapRows:
    layout, known = survey.layout, data.sets[name]
    in_boxes = features.sets[name].ordered_as(known.names)
    # A survey's own column may have gaps, as it had for the clusters. Ground must have been seen in full.
    is_observed = (np.any if features.sets[name].coverage is None else np.all)(np.isfinite(in_boxes), axis=1)
    by_area = _Weights.of(layout.places["area"], layout.places["weight"], is_observed, len(layout.areas))
    by_box = _Weights.of(layout.places["box"], _weights_in_boxes(layout), is_observed, layout.boxes.height)
    shares = survey.national_shares(by_area.is_estimated, by_area.total) if features.are_the_surveys else None
    benchmarks = {} if shares is None else survey.benchmarks(shares)

    is_by_land = layout.weighted_by == "area"
    estimates: dict[str, Estimate] = {}
    columns = dict.fromkeys(["predicted", "predicted_from_features", "low", "high", "prob_below_line"], np.zeros(0))
    if is_observed.any():
        described = with_surroundings(name, in_boxes, features.surroundings, data.surroundings)[is_observed]
        places = Places(layout.locations[is_observed], described, by_area.matrix, layout.is_of_points)
        clusters = survey.usable_locations
        models = [
            AreaModel(each, data.features(name, "spatial"), clusters, places, data.box_km) for each in survey.outcomes
        ]
        for each in models:
            estimates |= each.estimate(benchmarks, each.crowding(survey.usable_weights) if is_by_land else None)
        if model == "spatial":
            columns = _by_spatial(models[0], estimates[MEAN], data)
        else:
            columns = _by_features(model, known.values, in_boxes[is_observed], data)
        if data.target.whole:
            columns["poverty_rate"] = columns["predicted"] / data.target.whole
        elif RATE in estimates:
            columns["poverty_rate"] = estimates[RATE].of_places

    is_odd = is_extrapolated(known.values, in_boxes[is_observed])
    boxes = layout.boxes.with_columns(
        **{"poverty_rate": pl.lit(None, pl.Float64)} | {column: by_box.mean(each) for column, each in columns.items()},
        is_extrapolated=by_box.mean(is_odd) > 0.5,
    )
    areas = area_rows(survey, estimates, by_area.is_estimated, by_area.total).with_columns(
        share_observed=by_area.share_observed,
        share_extrapolated=by_area.mean(is_odd),
        is_benchmarked=False if shares is None else shares > 0,
    )
    return MapRows(boxes, areas, total_row(survey, estimates, areas, benchmarks))


@dataclass(frozen=True)
class _Weights:
    """How the observed places make up boxes or areas."""

    matrix: Any
    total: np.ndarray
    """The weight of all places in each, or NaN where none is known."""
    share_observed: np.ndarray

    @classmethod
    def of(cls, groups: pl.Series, weights: pl.Series, is_observed: np.ndarray, count: int) -> "_Weights":
        from scipy.sparse import csc_array

        group = groups.to_numpy().clip(0)
        is_counted = (groups != NO_AREA).to_numpy() & weights.is_not_null().to_numpy()
        weight = np.where(is_counted, weights.to_numpy(), 0)
        total = np.where(np.bincount(group, is_counted, count) > 0, np.bincount(group, weight, count), np.nan)
        group, weight = group[is_observed], weight[is_observed]
        observed = np.bincount(group, weight, count)
        shares = weight / observed[group].clip(1e-300)
        matrix = csc_array((shares, (group, np.arange(len(group)))), (count, len(group)))
        return cls(matrix, total, (observed / np.where(total > 0, total, np.nan)).clip(0, 1))

    @property
    def is_estimated(self) -> np.ndarray:
        return self.share_observed >= MIN_COVERAGE

    def mean(self, values: np.ndarray) -> pl.Series:
        means = (self.matrix @ values.astype(float)).clip(values.min(initial=np.inf), values.max(initial=-np.inf))
        return pl.Series(np.where(self.is_estimated, means, np.nan), nan_to_null=True)


def _weights_in_boxes(layout: MapLayout) -> pl.Series:
    """A box where nobody lives is predicted all the same."""
    weight = pl.when(pl.col("weight").sum().over("box") > 0).then("weight").otherwise(1.0)
    return layout.places.select(weight).to_series()


def _by_spatial(model: AreaModel, mean: Estimate, data: TrainingData) -> dict[str, np.ndarray]:
    low, high, below = uncertainty(*model.for_a_cluster(), data.target.fitted_scale, data.target)
    bounds = {
        "low": np.minimum(low, mean.of_places),
        "high": np.maximum(high, mean.of_places),
        "prob_below_line": below,
    }
    fitted, residuals = model.from_features()
    from_features = data.target.to_units(fitted + residuals.mean() + data.target.smearing(residuals - residuals.mean()))
    return {"predicted": mean.of_places, "predicted_from_features": from_features} | bounds


def _by_features(model: str, training: np.ndarray, places: np.ndarray, data: TrainingData) -> dict[str, np.ndarray]:
    target, y = data.target, data.target.fitted_scale
    regressor = fit(model, training, y)
    fitted, held = regressor.predict(places), hold_out(model, training, target, data.validation())
    low, high, below = uncertainty(Fitted(fitted), Fitted(held.fitted), y, target)
    predicted = target.to_units(fitted + target.smearing(y - regressor.predict(training)))
    bounds = {"low": low, "high": high, "prob_below_line": below}
    return {"predicted": predicted, "predicted_from_features": predicted} | bounds


def is_extrapolated(training: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Outside the clusters' range in some feature, or farther from them all than any is from its nearest."""
    from scipy.spatial import KDTree

    outside = ((places < np.fmin.reduce(training)) | (places > np.fmax.reduce(training))).any(1)
    scale = Scaler.fit(training)
    tree = KDTree(scale(training))
    loneliest = np.asarray(tree.query(tree.data, 2)[0])[:, 1].max()
    return outside | (tree.query(scale(places))[0] > loneliest)
