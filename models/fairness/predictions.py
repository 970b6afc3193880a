"""The predictions that an audit tests, and how good they are."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from ...core.errors import EarthtallyError
from ...core.progress import track
from .nightlight_models import MODELS, predict_by_fold


@dataclass(frozen=True)
class Nightlights:
    """What the paper's models are fitted on."""

    values: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class Observations:
    places: pl.DataFrame
    """Columns unit_id, lon and lat."""
    outcomes: dict[str, np.ndarray]
    given: dict[tuple[str, str], np.ndarray]
    """Anyone's predictions, by model and outcome."""
    nightlights: Nightlights | None


def predict_places(seen: Observations, key: str) -> pl.DataFrame:
    """A row for each model, outcome and place that has both values."""
    predicted, folds = dict(seen.given), 0
    if lights := seen.nightlights:
        lon, lat, folds = seen.places["lon"].to_numpy(), seen.places["lat"].to_numpy(), lights.folds
        fits = list(product(MODELS, seen.outcomes))
        for model, outcome in track(fits, "Models", len(fits)):
            predicted[model, outcome] = predict_by_fold(model, lights.values, lon, lat, seen.outcomes[outcome], folds)
    frames = []
    for (model, outcome), values in predicted.items():
        rows = seen.places.select("unit_id", fold=folds, observed=seen.outcomes[outcome], predicted=values).drop_nans()
        if rows.is_empty():
            raise EarthtallyError(f'No place has both "{outcome}" and a prediction from {model} ({key}).')
        frames.append(rows.with_columns(model=pl.lit(model), outcome=pl.lit(outcome)))
    return pl.concat(frames)


def score_places(predictions: pl.DataFrame) -> pl.DataFrame:
    """For each model and outcome, a row for each fold and one for all."""
    residual = pl.col("predicted") - pl.col("observed")
    squared, variance = (residual**2).mean(), pl.col("observed").var(ddof=0)
    r2 = pl.when(variance > 0).then(1 - squared / variance)
    scores = {"n": pl.len(), "r2": r2, "rmse": squared.sqrt(), "mean_residual": residual.mean()}
    by = [["model", "outcome", "fold"], ["model", "outcome"]]
    return pl.concat([predictions.group_by(keys).agg(**scores) for keys in by], how="diagonal")
