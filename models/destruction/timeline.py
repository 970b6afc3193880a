"""How much of a site is destroyed on each date."""

import datetime

import numpy as np
import polars as pl

MIN_OF_A_CLASS = 5
MIN_SEPARATION = 0.05
DRAWS = 1000


def timeline(panel: pl.DataFrame) -> pl.DataFrame:
    """A row per date. The panel needs a block_id column."""
    standing = pl.col("score").filter(~pl.col("was_destroyed_at_baseline"))
    dates = panel.group_by("date").agg(
        pl.first("is_provisional", "is_validated"),
        n_observed=standing.count(),
        mean_score=standing.mean(),
        n_flagged=pl.col("is_destroyed").sum(),
        n_destroyed_at_baseline=pl.col("was_destroyed_at_baseline").sum(),
    )
    dates = dates.sort("date")
    shares = _adjusted_shares(dates, panel.filter(split="test").drop_nulls(["label", "score"]))
    counts = shares * dates["n_observed"].to_numpy()[:, None]
    return dates.with_columns(
        n_flagged=pl.when(pl.col("n_observed") > 0).then("n_flagged"),
        share_flagged=pl.col("n_flagged") / pl.col("n_observed"),
        estimated_destroyed=counts[:, 0],
        low=counts[:, 1],
        high=counts[:, 2],
    )


def _adjusted_shares(dates: pl.DataFrame, tested: pl.DataFrame) -> np.ndarray:
    """The share destroyed and its 90% interval, for each date.

    A sum of calibrated scores is right only where destruction is as common as in training, which early in a war it is
    not. So the mean score is placed between that of test patches known to be intact and that of those known to be
    destroyed, on the nearest date that has them. The interval comes from resampling test blocks.
    """
    mean = dates["mean_score"].to_numpy()
    shares = np.column_stack([mean, np.full((len(mean), 2), np.nan)])
    sums = tested.with_columns(block=pl.col("block_id").rank("dense") - 1).group_by("label", "date", "block")
    sums = sums.agg(total=pl.col("score").sum(), n=pl.len()).filter(pl.sum("n").over("label", "date") >= MIN_OF_A_CLASS)
    if sums["label"].n_unique() < 2:
        return shares
    blocks = tested["block_id"].n_unique()
    weights = np.vstack([np.ones(blocks), np.random.default_rng(0).exponential(size=(DRAWS, blocks))])

    def level(label: int, date: datetime.date) -> np.ndarray:
        own = sums.filter(label=label)
        own = own.filter(date=own.sort((pl.col("date") - date).abs(), "date")["date"][0]).sort("block")
        drawn = weights[:, own["block"].to_numpy()]
        return drawn @ own["total"].to_numpy() / (drawn @ own["n"].to_numpy())

    for row, date in enumerate(dates["date"]):
        intact, destroyed = level(0, date), level(1, date)
        drawn = ((mean[row] - intact) / (destroyed - intact).clip(1e-6)).clip(0, 1)
        if destroyed[0] - intact[0] < MIN_SEPARATION:
            shares[row] = np.nan  # The scores cannot tell the classes apart on this date.
        else:
            low, high = np.quantile(drawn, [0.05, 0.95])
            shares[row] = drawn[0], min(low, drawn[0]), max(high, drawn[0])
    return shares
