"""The predictions that an audit tests, and how good they are."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from ...core.errors import EarthtallyError
from ...core.progress import track
from .nightlight_models import MODELS, predict_by_fold

MOST_OFFSET = 1.5
MOST_STRETCH = 3
MOST_SHARE_NEGATIVE = 0.25
CLEAR_LIKENESS = 0.3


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
        rows = on_one_scale(rows) if (model, outcome) in seen.given else rows.with_columns(is_ranked=False)
        frames.append(rows.with_columns(model=pl.lit(model), outcome=pl.lit(outcome)))
    return pl.concat(frames)


def on_one_scale(rows: pl.DataFrame) -> pl.DataFrame:
    """Marks predictions that are not in the outcome's units, such as an index beside dollars, to be compared by rank.

    One that runs the other way, as wealth does beside poverty, has its sign turned.
    """
    observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
    if not (observed.std() > 0 and predicted.std() > 0):
        return rows.with_columns(is_ranked=False)
    likeness, width = np.corrcoef(observed, predicted)[0, 1], predicted.std() / observed.std()
    is_ranked = bool(
        abs(predicted.mean() - observed.mean()) > MOST_OFFSET * observed.std()
        or (observed.min() >= 0 and (predicted < 0).mean() > MOST_SHARE_NEGATIVE)
        or width > MOST_STRETCH
        or (abs(likeness) > CLEAR_LIKENESS and (likeness < 0 or width < likeness / MOST_STRETCH))
    )
    return rows.with_columns(pl.col("predicted") * (-1 if is_ranked and likeness < 0 else 1), is_ranked=is_ranked)


def percentiles(values: np.ndarray) -> np.ndarray:
    return (pl.Series(values).rank().to_numpy() - 0.5) / max(1, len(values)) * 100


def score_places(predictions: pl.DataFrame) -> pl.DataFrame:
    """For each model and outcome, a row for each fold and one for all."""
    values, by = pl.col("observed", "predicted"), ["model", "outcome"]
    ranks = (values.rank().over(by) - 0.5) / pl.len().over(by) * 100
    predictions = predictions.with_columns(pl.when("is_ranked").then(ranks).otherwise(values))
    residual = pl.col("predicted") - pl.col("observed")
    squared, variance = (residual**2).mean(), pl.col("observed").var(ddof=0)
    r2 = pl.when(variance > 0).then(1 - squared / variance)
    scores = {"n": pl.len(), "r2": r2, "rmse": squared.sqrt(), "mean_residual": residual.mean()}
    return pl.concat([predictions.group_by(keys).agg(**scores) for keys in ([*by, "fold"], by)], how="diagonal")
