"""The four regressions. Everything they learn, scaling and penalties included, comes from the rows they are given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..boosting import lightgbm
from .target import ODD_SHARE

TREES = 100
GBDT = {
    "objective": "regression",
    "learning_rate": 0.05,
    "max_depth": 3,
    "num_leaves": 8,
    "min_data_in_leaf": 10,
    "min_data_in_bin": 1,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
RIDGE_PENALTIES = np.logspace(-2, 4, 19)
LASSO_SHARES = np.logspace(0, -2, 16)


class Regressor(Protocol):
    def predict(self, features: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Trees:
    booster: Any

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.booster.predict(features, num_threads=1)

    def explain(self, features: np.ndarray) -> np.ndarray:
        """TreeSHAP values, with the base value last."""
        return self.booster.predict(features, pred_contrib=True, num_threads=1)


@dataclass(frozen=True)
class Scaler:
    """Logs of the features that are amounts, standardised. A missing value becomes the mean."""

    is_count: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Scaler":
        is_count = _are_amounts(features)
        logged = _log_counts(features, is_count)
        seen = np.isfinite(logged).sum(0).clip(1)
        mean = np.nansum(logged, 0) / seen
        spread = np.sqrt(np.nansum((logged - mean) ** 2, 0) / seen)
        return cls(is_count, mean, np.where(spread > 1e-12 * np.abs(mean), spread, np.inf))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        scaled = (_log_counts(features, self.is_count) - self.mean) / self.spread
        return np.where(np.isnan(scaled), 0, scaled)


@dataclass(frozen=True)
class Linear:
    scaler: Scaler
    slopes: np.ndarray
    target: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Kept within the training range: on logs, one far-flung cluster would otherwise swamp every score."""
        return (self.target.mean() + self.scaler(features) @ self.slopes).clip(self.target.min(), self.target.max())


def fit(model: str, features: np.ndarray, target: np.ndarray) -> Regressor:
    if model == "gbdt":
        return fit_trees(features, target)
    scaler = Scaler.fit(features)
    return Linear(scaler, SOLVERS[model](scaler(features), target - target.mean()), target)


def fit_trees(features: np.ndarray, target: np.ndarray) -> Trees:
    # A small survey needs smaller leaves, or no tree could split at all.
    settings = GBDT | {"min_data_in_leaf": min(GBDT["min_data_in_leaf"], max(2, len(target) // 8))}
    booster = lightgbm().Booster(settings, lightgbm().Dataset(features, target, params=settings))
    for _ in range(TREES):
        booster.update()
    return Trees(booster)


def _axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which the features vary, and their sums of squares."""
    squares, directions = np.linalg.eigh(x.T @ x)
    real = squares > 1e-10 * max(squares[-1], 1)
    return directions[:, real], squares[real]


def _least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    directions, squares = _axes(x)
    return directions @ (directions.T @ (x.T @ y) / squares)


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """With the penalty that has the least leave-one-out error, which has a closed form.

    scikit-learn's RidgeCV gives the same slopes to 1e-14, but takes 20 times as long, and each fold fits one.
    """
    directions, squares = _axes(x)
    scores = x @ directions
    shrink = 1 / (squares[:, None] + RIDGE_PENALTIES)
    slopes = (scores.T @ y)[:, None] * shrink
    errors = (y[:, None] - scores @ slopes) / (1 - 1 / len(y) - scores**2 @ shrink)
    return directions @ slopes[:, (errors**2).sum(0).argmin()]


def _lasso(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """With the penalty that has the best corrected AIC, counting the slopes that are not zero."""
    from sklearn.linear_model import lasso_path

    n, products = len(y), x.T @ y
    if not products.any():
        return np.zeros(x.shape[1])
    penalties = np.abs(products).max() / n * LASSO_SHARES
    x = np.asfortranarray(x)
    gram: Any = x.T @ x
    path = lasso_path(x, y, alphas=penalties, precompute=gram, Xy=products, check_input=False, max_iter=20_000)[1]
    size = np.count_nonzero(path, axis=0) + 2
    misfit = n * np.log(((y[:, None] - x @ path) ** 2).mean(0) + 1e-300)
    return path[:, (misfit + 2 * size * n / (n - size - 1).clip(1e-9)).argmin()]


def _are_amounts(features: np.ndarray) -> np.ndarray:
    """Negative values do not make an index of an amount if they are few, or as small as a dark place's noisy light."""
    ordered, count = np.sort(features, axis=0), np.isfinite(features).sum(0)  # NaN sorts last.
    odd = np.minimum(np.ceil(ODD_SHARE * count).astype(int), (count - 1) // 2).clip(0)
    low, high = (np.take_along_axis(ordered, place[None], 0)[0] for place in (odd, (count - 1 - odd).clip(0)))
    return ~(low < -ODD_SHARE * high)


def _log_counts(features: np.ndarray, is_count: np.ndarray) -> np.ndarray:
    return np.where(is_count, np.log1p(features.clip(0)), features)


SOLVERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "ridge": _ridge,
    "lasso": _lasso,
    "linear": _least_squares,
}
