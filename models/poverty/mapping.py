"""Predictions where no survey went."""

import numpy as np
import polars as pl

from .features import MIN_COVERAGE
from .held_out import HeldOut
from .regressors import Scaler, fit
from .target import Target


def predict_boxes(model: str, training: np.ndarray, target: Target, held: HeldOut, boxes: np.ndarray) -> pl.DataFrame:
    """A row per box, from a model fitted on every cluster. A box with an unobserved feature has NULLs."""
    y = target.fitted_scale
    regressor = fit(model, training, y)
    fitted = regressor.predict(boxes)
    low, high, below = target.uncertainty(fitted, y - held.fitted)
    predicted = target.to_units(fitted + target.smearing(y - regressor.predict(training)))
    rows = {"predicted": predicted, "low": low, "high": high, "prob_below_line": below}
    is_observed = pl.Series(np.all(np.isfinite(boxes), axis=1))
    frame = pl.DataFrame(rows | {"is_extrapolated": is_extrapolated(training, boxes)})
    return frame.select(pl.when(is_observed).then(pl.col(name)).alias(name) for name in frame.columns)


def is_extrapolated(training: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Outside the clusters' range in some feature, or farther from them all than any is from its nearest."""
    from scipy.spatial import KDTree

    outside = ((boxes < np.nanmin(training, 0)) | (boxes > np.nanmax(training, 0))).any(1)
    scale = Scaler.fit(training)
    tree = KDTree(scale(training))
    loneliest = np.asarray(tree.query(tree.data, 2)[0])[:, 1].max()
    return outside | (tree.query(scale(boxes))[0] > loneliest)


def summarise_areas(boxes: pl.DataFrame, weights: pl.DataFrame) -> pl.DataFrame:
    """Weighted means by area. `weights` has the columns box, area_name and weight."""
    rows = weights.join(boxes.with_row_index("box").cast({"box": pl.Int64}), on="box").sort("area_name", "box")
    seen = pl.col("weight").filter(pl.col("predicted").is_not_null()).sum()
    share = seen / pl.col("weight").sum()

    def mean(column: str) -> pl.Expr:
        return pl.when(share >= MIN_COVERAGE).then((pl.col(column).cast(pl.Float64) * pl.col("weight")).sum() / seen)

    return rows.group_by("area_name").agg(
        **{name: mean(name) for name in ("predicted", "low", "high")},
        n_boxes=pl.len(),
        total_weight=pl.when(pl.col("weight").count() > 0).then(pl.col("weight").sum()),
        share_observed=share,
        share_extrapolated=mean("is_extrapolated"),
    )
