"""How good held-out predictions are."""

import numpy as np
import polars as pl

from .calibration import TAIL
from .target import Target

RESAMPLES = 1000


def pearson_r2(observed: np.ndarray, predicted: np.ndarray) -> float:
    """A prediction that runs against the truth has no skill, and squaring must not give it any."""
    return max(_correlation(observed, predicted), 0.0) ** 2


def r2(observed: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - np.mean((predicted - observed) ** 2) / np.var(observed)) if np.ptp(observed) else np.nan


def r2_interval(observed: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """For the clusters that the survey could have drawn: a studentised bootstrap of the log of 1 - R²."""
    random = np.random.default_rng(0)
    squares = (predicted - observed) ** 2 + 1e-24 * np.var(observed)

    def unexplained(drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its log and standard error, for each row of clusters."""
        errors, values = squares[drawn], observed[drawn]
        spreads = (values - values.mean(1, keepdims=True)) ** 2 + 1e-24 * np.var(observed)
        error, spread = errors.mean(1, keepdims=True), spreads.mean(1, keepdims=True)
        return np.log(error / spread)[:, 0], np.std(errors / error - spreads / spread, axis=1) + 1e-12

    count = len(observed)
    (estimate,), (error,) = unexplained(np.arange(count)[None])
    resampled = np.hstack([unexplained(random.integers(count, size=(20, count))) for _ in range(RESAMPLES // 20)])
    reach = error * np.quantile(np.abs(resampled[0] - estimate) / resampled[1], 1 - 2 * TAIL)
    return float(1 - np.exp(min(estimate + reach, 700))), float(1 - np.exp(estimate - reach))


def score_predictions(predictions: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for (feature_set, model, validation), own in predictions.group_by("feature_set", "model", "validation"):
        observed, predicted = own["observed"].to_numpy(), own["predicted"].to_numpy()
        target = Target(observed)
        is_positive = target.is_logged and predicted.min() > 0
        ranks = own.select(pl.col("observed").rank(), pl.coalesce("percentile", "predicted").rank()).to_numpy()
        rows.append(
            {"feature_set": feature_set, "model": model, "validation": validation, "n": own.height}
            | {"pearson_r2": pearson_r2(observed, predicted), "r2": r2(observed, predicted)}
            | dict(zip(["r2_low", "r2_high"], r2_interval(observed, predicted), strict=True))
            | {"pearson_r2_log": pearson_r2(target.fitted_scale, np.log(predicted)) if is_positive else np.nan}
            | {"spearman": _correlation(*ranks.T)}
            | {"interval_coverage": own.select(pl.col("observed").is_between("low", "high").mean()).item()}
        )
    return pl.DataFrame(rows)


def _correlation(observed: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.corrcoef(observed, predicted)[0, 1]) if np.ptp(observed) and np.ptp(predicted) else 0.0
