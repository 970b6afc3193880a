"""How good held-out predictions are."""

import numpy as np
import polars as pl

from .target import Target


def pearson_r2(observed: np.ndarray, predicted: np.ndarray) -> float:
    if not (np.ptp(observed) and np.ptp(predicted)):
        return np.nan
    return float(np.corrcoef(observed, predicted)[0, 1] ** 2)


def r2(observed: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - np.mean((predicted - observed) ** 2) / np.var(observed)) if np.ptp(observed) else np.nan


def score_predictions(predictions: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for (feature_set, model, validation), own in predictions.group_by("feature_set", "model", "validation"):
        observed, predicted = own["observed"].to_numpy(), own["predicted"].to_numpy()
        target = Target(observed)
        is_positive = target.is_logged and predicted.min() > 0
        rows.append(
            {"feature_set": feature_set, "model": model, "validation": validation, "n": own.height}
            | {"pearson_r2": pearson_r2(observed, predicted), "r2": r2(observed, predicted)}
            | {"pearson_r2_log": pearson_r2(target.fitted_scale, np.log(predicted)) if is_positive else np.nan}
            | own.select(
                spearman=pl.corr("observed", "predicted", method="spearman"),
                interval_coverage=pl.col("observed").is_between("low", "high").mean(),
            ).row(0, named=True)
        )
    return pl.DataFrame(rows)
