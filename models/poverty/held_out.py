"""Predicting each cluster from the others, and explaining those predictions."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from ...core.progress import track
from ...core.threads import map_ahead
from .features import Features
from .folds import Fold, Validation
from .regressors import Trees, fit, fit_trees
from .scores import pearson_r2, r2
from .target import Target

T = TypeVar("T")


@dataclass(frozen=True)
class HeldOut:
    """On the fitted scale, for every cluster."""

    fitted: np.ndarray
    smearing: np.ndarray
    shap: np.ndarray | None = None
    """Clusters × features, then the base value."""
    ablated: np.ndarray | None = None
    """Clusters × features: the fit with that feature zeroed."""


def hold_out(
    model: str, features: np.ndarray, target: Target, validation: Validation, explain: bool = False
) -> HeldOut:
    y, (n, width) = target.fitted_scale, features.shape
    explain = explain and model == "gbdt"
    held = HeldOut(np.zeros(n), np.zeros(n), *([np.zeros((n, width + 1)), np.zeros((n, width))] if explain else []))

    def predict(fold: Fold) -> None:
        regressor, tested = fit(model, features[fold.train], y[fold.train]), features[fold.test]
        fitted = regressor.predict(features)
        held.fitted[fold.test] = fitted[fold.test]
        held.smearing[fold.test] = target.smearing((y - fitted)[fold.train])
        if isinstance(regressor, Trees) and held.shap is not None and held.ablated is not None:
            held.shap[fold.test] = regressor.explain(tested)
            zeroed = np.where(np.eye(width, dtype=bool), 0, tested[:, None]).reshape(-1, width)
            held.ablated[fold.test] = regressor.predict(zeroed).reshape(-1, width)

    list(_each_fold(predict, validation))
    return held


def predictions(ids: list[str], held: HeldOut, target: Target, validation: Validation) -> pl.DataFrame:
    errors = target.fitted_scale - held.fitted
    bounds, n_train = np.zeros((3, len(ids))), np.zeros(len(ids), int)
    for fold in validation.folds:
        bounds[:, fold.test] = target.uncertainty(held.fitted[fold.test], np.delete(errors, fold.test))
        n_train[fold.test] = len(fold.train)
    columns = {
        "cluster_id": ids,
        "observed": target.observed,
        "predicted": target.to_units(held.fitted + held.smearing),
    }
    columns |= {"low": bounds[0], "high": bounds[1], "prob_below_line": bounds[2], "n_train": n_train}
    return pl.DataFrame(columns).with_columns(validation=pl.lit(validation.name))


def explanations(features: Features, held: HeldOut, target: Target) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of shap_values and of ablations."""
    assert held.shap is not None and held.ablated is not None
    base = np.repeat(held.shap[:, -1] + held.smearing, len(features.names))
    shap = features.long().select("cluster_id", "feature", shap=held.shap[:, :-1].ravel(), base_value=base)
    whole = pearson_r2(target.observed, target.to_units(held.fitted + held.smearing))
    without = target.to_units(held.ablated.T + held.smearing)
    ablations = pl.DataFrame(
        {
            "feature": features.names,
            "pearson_r2": [pearson_r2(target.observed, predicted) for predicted in without],
            "r2": [r2(target.observed, predicted) for predicted in without],
        }
    )
    return shap, ablations.with_columns(pearson_r2_drop=whole - pl.col("pearson_r2"))


def interactions(features: Features, target: Target, validation: Validation, leading: list[str]) -> pl.DataFrame:
    """SHAP interaction values among the leading features, each from the cluster's own fold model."""
    import shap

    x, y = features.values, target.fitted_scale
    chosen = [features.names.index(name) for name in leading]
    values = np.zeros((len(y), len(chosen), len(chosen)))

    def explain(fold: Fold) -> None:
        trees = fit_trees(x[fold.train], y[fold.train])
        if trees.booster.feature_importance().any():
            values[fold.test] = shap.TreeExplainer(trees.booster).shap_interaction_values(x[fold.test])[:, chosen][
                :, :, chosen
            ]

    list(_each_fold(explain, validation))
    keys = pl.DataFrame({"cluster_id": features.ids})
    for name in ("feature", "other_feature"):
        keys = keys.join(pl.DataFrame({name: leading}), how="cross", maintain_order="left_right")
    return keys.with_columns(interaction=values.ravel())


def _each_fold(work: Callable[[Fold], T], validation: Validation) -> Iterator[T]:
    """Folds are small, so the cores take one each rather than share them."""
    from sklearn.exceptions import ConvergenceWarning

    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield from track(map_ahead(work, validation.folds), "Folds", len(validation.folds))
