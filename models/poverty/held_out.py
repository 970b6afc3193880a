"""Predicting each cluster from the others, and explaining those predictions."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from ...core.progress import track
from ...core.threads import map_ahead
from .calibration import Fitted, regional_scale, uncertainty
from .features import Features
from .folds import Batch, Fold, Validation
from .kriging import krige
from .regressors import Trees, fit, fit_trees
from .scores import pearson_r2, r2
from .spatial import Spatial
from .target import Target

T = TypeVar("T")
R = TypeVar("R")


REFERENCE_CLUSTERS = 250


@dataclass(frozen=True)
class HeldOut:
    """On the fitted scale, for every cluster."""

    fitted: np.ndarray
    smearing: np.ndarray
    percentile: np.ndarray
    spread: np.ndarray | None = None
    """How large the error should be, from a model that can tell."""
    shap: np.ndarray | None = None
    """Clusters × features, then the base value."""
    ablated: np.ndarray | None = None
    """Clusters × features: the fit with that feature zeroed."""

    @classmethod
    def blank(cls, n: int) -> "HeldOut":
        return cls(np.zeros(n), np.zeros(n), np.zeros(n))

    def record(self, fold: Fold, fitted: np.ndarray, target: Target) -> None:
        """Given what the fold's model says of all clusters."""
        self.fitted[fold.test] = fitted[fold.test]
        self.smearing[fold.test] = target.smearing((target.fitted_scale - fitted)[fold.train])
        self.percentile[fold.test] = percentile_among(fitted, fitted[fold.test])


def percentile_among(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Leaving a poor cluster out raises all that its fold predicts. Its place among those predictions does not move."""
    distinct, counts = np.unique(reference, return_counts=True)
    return np.interp(values, distinct, (np.cumsum(counts) - counts / 2) / len(reference))


def hold_out(
    model: str, features: np.ndarray, target: Target, validation: Validation, explain: bool = False
) -> HeldOut:
    if model == "spatial":
        return _hold_out_spatial(features, target, validation)
    y, (n, width) = target.fitted_scale, features.shape
    held = HeldOut.blank(n)
    if explain and model == "gbdt":
        held = replace(held, shap=np.zeros((n, width + 1)), ablated=np.zeros((n, width)))

    def predict(fold: Fold) -> None:
        regressor, tested = fit(model, features[fold.train], y[fold.train]), features[fold.test]
        held.record(fold, regressor.predict(features), target)
        if isinstance(regressor, Trees) and held.shap is not None and held.ablated is not None:
            held.shap[fold.test] = regressor.explain(tested)
            zeroed = np.where(np.eye(width, dtype=bool), 0, tested[:, None]).reshape(-1, width)
            held.ablated[fold.test] = regressor.predict(zeroed).reshape(-1, width)

    on_all_cores(predict, validation.folds, "Folds")
    return held


def _hold_out_spatial(features: np.ndarray, target: Target, validation: Validation) -> HeldOut:
    """A batch of folds shares its trees and its covariance. Each fold then draws on all its own training clusters."""
    y, places, held = target.fitted_scale, validation.locations, HeldOut.blank(len(features))
    spread = np.zeros(len(y))
    reference = np.linspace(0, len(y) - 1, min(len(y), REFERENCE_CLUSTERS)).astype(int)

    def predict(batch: Batch) -> None:
        model = Spatial.fit(features[batch.train], y[batch.train], places[batch.train], validation.box_km)
        expected, covariates = np.zeros(len(y)), np.zeros((len(y), len(model.coefficients)))
        unseen = np.delete(np.arange(len(y)), batch.train)
        for rows, each in ((batch.train, model.expected_of_own), (unseen, model.expected(features[unseen]))):
            expected[rows], covariates[rows] = each.value, each.covariates
        usual = (
            expected[reference] + krige(model.covariance, model.locations, places[reference]).weights @ model.residuals
        )
        for fold in batch.folds:
            kriging = krige(model.covariance, places[fold.train], places[fold.test])
            variance = model.variance(kriging, covariates[fold.test], covariates[fold.train]) + model.covariance.nugget
            held.fitted[fold.test] = expected[fold.test] + kriging.weights @ (y - expected)[fold.train]
            held.smearing[fold.test] = variance / 2 if target.is_logged else 0
            held.percentile[fold.test] = percentile_among(usual, held.fitted[fold.test])
            spread[fold.test] = np.sqrt(variance)

    on_all_cores(predict, validation.batches(), "Folds")
    errors = (y - held.fitted) / spread
    for fold in validation.folds:
        spread[fold.test] *= regional_scale(errors[fold.train], places[fold.train], places[fold.test])
    return replace(held, spread=spread)


def predictions(ids: list[str], held: HeldOut, target: Target, validation: Validation) -> pl.DataFrame:
    fitted = Fitted(held.fitted, held.spread)
    bounds, n_train = np.zeros((3, len(ids))), np.zeros(len(ids), int)
    for fold in validation.folds:
        others = np.delete(np.arange(len(ids)), fold.test)
        bounds[:, fold.test] = uncertainty(fitted[fold.test], fitted[others], target.fitted_scale[others], target)
        n_train[fold.test] = len(fold.train)
    columns = {
        "cluster_id": ids,
        "observed": target.observed,
        "predicted": target.to_units(held.fitted + held.smearing),
        "percentile": held.percentile.round(9),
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

    on_all_cores(explain, validation.folds, "Folds")
    keys = pl.DataFrame({"cluster_id": features.ids})
    for name in ("feature", "other_feature"):
        keys = keys.join(pl.DataFrame({name: leading}), how="cross", maintain_order="left_right")
    return keys.with_columns(interaction=values.ravel())


def on_all_cores(work: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Each fit is small, so the cores take one each rather than share it."""
    from sklearn.exceptions import ConvergenceWarning

    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return list(track(map_ahead(work, items), label, len(items)))
