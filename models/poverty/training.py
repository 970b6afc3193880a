"""A survey's usable clusters, and every model fitted and held out on them."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import polars as pl

from ...core.progress import track
from .box_features import Boxes, ObjectSource
from .features import Features, ObjectSet, with_surroundings
from .folds import Validation, buffered_folds
from .held_out import explanations, hold_out, interactions, predictions
from .scores import pearson_r2, r2
from .target import Target, whole_of_rate

INTERACTING_FEATURES = 10
THRESHOLDS = [tenths / 10 for tenths in range(1, 10)]


@dataclass(frozen=True)
class TrainingData:
    clusters: pl.DataFrame
    target: Target
    sets: dict[str, Features]
    box_km: float
    surroundings: dict[str, Features] = field(default_factory=dict)
    """Each raster in a smaller and a larger box, which only `spatial` reads."""

    @classmethod
    def of(cls, clusters: pl.DataFrame, box_km: float, features: pl.DataFrame | None = None) -> "TrainingData":
        usable = clusters.filter(pl.col("excluded").is_null())
        sets = {} if features is None else _by_set(features, usable["cluster_id"].to_list())
        return cls(usable, Target(usable["target"].to_numpy()), sets, box_km)

    def with_line(self, poverty_line: float | None) -> "TrainingData":
        return replace(self, target=replace(self.target, poverty_line=poverty_line))

    def with_surroundings(self, rows: pl.DataFrame) -> "TrainingData":
        return replace(self, surroundings=_by_set(rows, self.ids))

    def as_rate(self, name: str | None) -> "TrainingData":
        """Given the name of a target where higher is poorer, which is a poverty rate if its values allow."""
        whole = whole_of_rate(self.target.observed, name) if name else None
        return replace(self, target=replace(self.target, whole=whole))

    def features(self, name: str, model: str) -> np.ndarray:
        values = self.sets[name].values
        return with_surroundings(name, values, self.surroundings, self.surroundings) if model == "spatial" else values

    @property
    def ids(self) -> list[str]:
        return self.clusters["cluster_id"].to_list()

    @property
    def boxes(self) -> Boxes:
        return Boxes.around(self.clusters, self.box_km)

    def validation(self, blocks: int | None = None) -> Validation:
        lon, lat, held_out_with = (self.clusters[column] for column in ("lon", "lat", "hold_out"))
        groups = held_out_with.rank("dense").to_numpy() - 1 if held_out_with.count() else None
        return buffered_folds(lon.to_numpy(), lat.to_numpy(), self.box_km, blocks, groups)


def _by_set(rows: pl.DataFrame, ids: list[str]) -> dict[str, Features]:
    by_set = rows.partition_by("feature_set", as_dict=True)
    return {name: Features.from_rows(own, ids) for (name,), own in by_set.items()}


def hold_out_all(data: TrainingData, models: list[str]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The predictions of each model on each feature set, and the SHAP values and ablations of the trees."""
    validation = data.validation()
    predicted, shap, ablated = [], [], []
    grid = list(product(data.sets.items(), dict.fromkeys(models)))
    for (name, features), model in track(grid, "Models", len(grid)):
        held = hold_out(model, data.features(name, model), data.target, validation, explain=True)
        labels = {"feature_set": pl.lit(name), "model": pl.lit(model)}
        predicted.append(predictions(data.ids, held, data.target, validation).with_columns(**labels))
        if model == "gbdt":
            values, ablations = explanations(features, held, data.target)
            shap.append(values.with_columns(**labels))
            ablated.append(ablations.with_columns(**labels))
    return _stacked(predicted), _stacked(shap), _stacked(ablated)


def leading_interactions(data: TrainingData, feature_set: str, shap_values: pl.DataFrame) -> pl.DataFrame:
    shap_values = shap_values.filter(feature_set=feature_set)
    if len(data.sets[feature_set].names) == 1:  # With nothing to interact with, its whole part is its main effect.
        return shap_values.with_columns(other_feature="feature", interaction="shap")
    sizes = shap_values.group_by("feature").agg(pl.col("shap").abs().mean())
    leading = sizes.sort("shap", "feature", descending=[True, False])["feature"].head(INTERACTING_FEATURES)
    found = interactions(data.sets[feature_set], data.target, data.validation(), leading.to_list())
    return found.with_columns(feature_set=pl.lit(feature_set))


def sweep_thresholds(data: TrainingData, objects: ObjectSource) -> pl.DataFrame:
    """How well the counts predict, and how large they are, at each lowest score."""
    name, validation, rows = ObjectSet(objects.name).name, data.validation(), []
    for min_score, sets in zip(THRESHOLDS, objects.sets(data.boxes, THRESHOLDS), strict=True):
        counts = sets[name]
        held = hold_out("gbdt", counts.values, data.target, validation)
        pair = data.target.observed, data.target.to_units(held.fitted + held.smearing)
        row = {"feature_set": name, "min_score": min_score, "pearson_r2": pearson_r2(*pair), "r2": r2(*pair)}
        means = zip(counts.names, np.mean(counts.values, 0), strict=True)
        rows += [row | {"feature": feature, "mean_count": mean} for feature, mean in means]
    return pl.DataFrame(rows)


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed")
