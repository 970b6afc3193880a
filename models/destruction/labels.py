"""From damage points at a few assessments to a label for each patch on each date."""

import datetime
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ...core import ground

SAME_POINT_M = 0.5
SOMEWHERE = 2


def rounds(dates: Iterable[datetime.date], snap_days: int) -> pl.DataFrame:
    """For each assessment date, the first and last date of its round."""
    rows, first = [], None
    for date in sorted(set(dates)):
        first = first if first and (date - first).days <= snap_days else date
        rows.append((date, first))
    table = pl.DataFrame(rows, schema={"date": pl.Date, "first": pl.Date}, orient="row")
    return table.with_columns(last=pl.max("date").over("first"))


def newest_wins(releases: Sequence[pl.DataFrame], snap_days: int) -> pl.DataFrame:
    """Where two releases describe a point and a round, keep the one that reaches later, or else is listed later."""
    from scipy.spatial import KDTree

    oldest_first = sorted(releases, key=lambda points: str(points["date"].max()))
    points = pl.concat(points.with_columns(age=-rank) for rank, points in enumerate(oldest_first))
    points = points.join(rounds(points["date"], snap_days), on="date", maintain_order="left")
    east_m, north_m = ground.metres_per_degree(np.median(points["lat"].to_numpy()))
    spots = points.select(pl.col("lon") * float(east_m), pl.col("lat") * float(north_m), pl.col("first").cast(pl.Int32))
    # Dates count as metres here, so another round is always too far away.
    pairs = KDTree(spots.to_numpy()).query_pairs(SAME_POINT_M, output_type="ndarray")
    age = points["age"].to_numpy()
    superseded = pairs[age[pairs[:, 0]] > age[pairs[:, 1]], 0]
    return points.filter(~np.isin(np.arange(points.height), superseded)).drop("age", "first", "last")


def label_on(date: datetime.date | pl.Expr, snap_days: int) -> pl.Expr:
    """1 from the assessment that found a ruin onwards, 0 up to the last that found none, and NULL otherwise."""
    too_early = (pl.col("destroyed_by") - date).dt.total_days()
    too_late = (date - pl.col("intact_until")).dt.total_days()
    is_destroyed = (too_early <= snap_days) & (too_early < too_late).fill_null(True)
    return pl.when(is_destroyed).then(1).when(too_late <= snap_days).then(0)


def training_labels(patches: pl.DataFrame, date: datetime.date, snap_days: int) -> pl.DataFrame:
    """Columns index (into the patches), fold and label."""
    rows = patches.with_row_index().filter(split="train")
    return rows.select("index", "fold", label=label_on(date, snap_days)).drop_nulls()


def ruined_spots(
    patches: pl.DataFrame, ruins: pl.DataFrame, date: datetime.date, snap_days: int, spots: int
) -> np.ndarray:
    """Patches × rows × columns: 1 at the ruins of each patch whose label is 1, or SOMEWHERE where none is placed.

    `ruins` has the column found_on, and grid_column and grid_row on a lattice `spots` times finer.
    """
    place = pl.col("grid_row", "grid_column")
    ruins = ruins.select("found_on", place // spots, (place % spots).name.suffix("_within"))
    struck = patches.with_row_index("patch").filter(label_on(date, snap_days) == 1)
    placed = struck.join(ruins, on=["grid_row", "grid_column"])
    placed = placed.filter(pl.col("found_on") <= pl.max_horizontal("destroyed_by", pl.lit(date)))
    found = np.zeros((patches.height, spots, spots), np.uint8)
    found[np.setdiff1d(struck["patch"], placed["patch"])] = SOMEWHERE
    found[*placed.select("patch", "grid_row_within", "grid_column_within").to_numpy().T] = 1
    return found


def dates_with_both_classes(
    patches: pl.DataFrame, dates: Iterable[datetime.date], snap_days: int
) -> list[datetime.date]:
    """On any other date, a network could score perfectly by recognising the date."""
    histories = patches.filter(pl.col("split").is_not_null()).select("intact_until", "destroyed_by").unique()
    return [date for date in dates if histories.select(label_on(date, snap_days).drop_nulls().n_unique()).item() == 2]
