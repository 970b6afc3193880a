"""A survey's usable clusters, and every model fitted and held out on them."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from ...core.progress import track
from .box_features import Boxes, ObjectSource
from .features import Features, ObjectSet
from .folds import Validation, buffered_folds
from .held_out import explanations, hold_out, interactions, predictions
from .scores import pearson_r2, r2
from .target import Target

INTERACTING_FEATURES = 10
THRESHOLDS = [tenths / 10 for tenths in range(1, 10)]


@dataclass(frozen=True)
class TrainingData:
    clusters: pl.DataFrame
    target: Target
    sets: dict[str, Features]
    box_km: float

    @classmethod
    def of(cls, clusters: pl.DataFrame, features: pl.DataFrame, box_km: float) -> "TrainingData":
        usable = clusters.filter(pl.col("excluded").is_null())
        ids, by_set = usable["cluster_id"].to_list(), features.partition_by("feature_set", as_dict=True)
        sets = {name: Features.from_rows(rows, ids) for (name,), rows in by_set.items()}
        return cls(usable, Target(usable["target"].to_numpy()), sets, box_km)

    def with_line(self, poverty_line: float | None) -> "TrainingData":
        return replace(self, target=Target(self.target.observed, poverty_line))

    @property
    def ids(self) -> list[str]:
        return self.clusters["cluster_id"].to_list()

    @property
    def boxes(self) -> Boxes:
        return Boxes.around(self.clusters, self.box_km)

    def validation(self, blocks: int | None = None) -> Validation:
        return buffered_folds(self.clusters["lon"].to_numpy(), self.clusters["lat"].to_numpy(), self.box_km, blocks)


def hold_out_all(data: TrainingData, models: list[str]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The predictions of each model on each feature set, and the SHAP values and ablations of the trees."""
    validation = data.validation()
    predicted, shap, ablated = [], [], []
    grid = list(product(data.sets.items(), dict.fromkeys(models)))
    for (name, features), model in track(grid, "Models", len(grid)):
        held = hold_out(model, features.values, data.target, validation, explain=True)
        labels = {"feature_set": pl.lit(name), "model": pl.lit(model)}
        predicted.append(predictions(data.ids, held, data.target, validation).with_columns(**labels))
        if model == "gbdt":
            values, ablations = explanations(features, held, data.target)
            shap.append(values.with_columns(**labels))
            ablated.append(ablations.with_columns(**labels))
    return _stacked(predicted), _stacked(shap), _stacked(ablated)


def leading_interactions(data: TrainingData, feature_set: str, shap_values: pl.DataFrame) -> pl.DataFrame:
    sizes = shap_values.filter(feature_set=feature_set).group_by("feature").agg(pl.col("shap").abs().mean())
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
