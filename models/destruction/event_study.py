"""How a patch's score moves around an event in it."""

import warnings
from typing import Any

import numpy as np
import polars as pl

REACH = 5
MIN_EVENTS = 10
OUTCOMES = ("score", "cnn_score")
ESTIMATES = ["estimate", "std_error", "low", "high", "p_value"]


def two_way_effects(
    rows: pl.DataFrame, outcome: str, terms: list[str], unit: str, time: str, cluster: str
) -> pl.DataFrame:
    """Least squares with unit and time effects and clustered errors. Terms that cannot be told apart are dropped."""
    from pyfixest.estimation import feols

    data = rows.select(outcome, *terms, *{unit, time, cluster}).to_pandas()
    formula = f"{outcome} ~ {' + '.join(terms)} | {unit} + {time}"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It warns of each term or singleton dropped.
        fit: Any = feols(formula, data, vcov={"CRV1": cluster}, copy_data=False, store_data=False, lean=True)
    table = fit.tidy()
    columns = ["Estimate", "Std. Error", "2.5%", "97.5%", "Pr(>|t|)"]
    return pl.DataFrame(
        {"term": list(table.index)} | {a: table[b].to_numpy() for a, b in zip(ESTIMATES, columns, strict=True)}
    )


def event_study(panel: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Time runs in images, from the first on or after a patch's first event. The last lag holds all later ones too.

    The panel needs a block_id column, and the events the columns patch_id, date and excluded.
    """
    dates = panel["date"].unique().sort()
    firsts = events.filter(pl.col("excluded").is_null()).group_by("patch_id").agg(pl.min("date"))
    firsts = firsts.with_columns(onset=dates.search_sorted(firsts["date"]).cast(pl.Int64)).drop("date")
    rows = (
        panel.filter(~pl.col("was_destroyed_at_baseline")).drop_nulls("score").join(firsts, on="patch_id", how="left")
    )
    rows = rows.select(
        *OUTCOMES,
        patch=pl.col("patch_id").rank("dense"),
        block=pl.col("block_id").rank("dense"),
        time=(time := dates.search_sorted(rows["date"]).cast(pl.Int64)),
        since=(time - rows["onset"]).clip(-REACH - 1, REACH),
    )
    # An event tells nothing unless its patch is seen both before and after it.
    spans = rows.drop_nulls("since").group_by("patch", "block").agg(first=pl.min("since"), last=pl.max("since"))
    usable = spans.filter(pl.col("first") < 0, pl.col("last") >= 0)
    if usable.height < MIN_EVENTS or usable["block"].n_unique() < MIN_EVENTS // 2:
        return _nothing(usable.height, events)
    rows = rows.filter(pl.col("since").is_null() | pl.col("patch").is_in(usable["patch"].implode()))

    _, *times = rows["since"].drop_nulls().unique().sort()  # The earliest is what the others are measured against.
    terms = {f"t{time + REACH}": time for time in times}
    rows = rows.with_columns(
        (pl.col("since") == time).fill_null(False).cast(pl.Float64).alias(t) for t, time in terms.items()
    )
    return pl.concat(
        two_way_effects(rows, outcome, list(terms), "patch", "time", "block").with_columns(
            outcome=pl.lit(outcome),
            event_time=pl.col("term").replace_strict(terms),
            n_events=usable.height,
            reason=None,
        )
        for outcome in OUTCOMES
    )


def _nothing(usable: int, events: pl.DataFrame) -> pl.DataFrame:
    counts = sorted(events["excluded"].drop_nulls().value_counts().rows(), key=lambda row: (-row[1], row[0]))
    left_out = "".join(f"; {count} {reason}" for reason, count in counts)
    reason = (
        f"{usable} patches have an event with images before and after it, and {MIN_EVENTS} in {MIN_EVENTS // 2} blocks "
        f"are needed. The file has {events.height} events{left_out}."
    )
    blank = dict.fromkeys(ESTIMATES, np.nan) | {"event_time": None, "n_events": usable, "reason": reason}
    return pl.DataFrame([blank | {"outcome": outcome} for outcome in OUTCOMES])
