"""From damage points at a few assessments to a label for each patch on each date."""

import datetime
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ...core import ground

SAME_POINT_M = 0.5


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


def patch_history(patches: int, points: pl.DataFrame, covered: dict[int, np.ndarray], snap_days: int) -> pl.DataFrame:
    """Each patch's intact_until and destroyed_by. Once destroyed, always destroyed, whatever later rounds say.

    `points` has the columns patch (NULL if on none), date, damage and release; `covered` marks each release's patches.
    """
    intact_until, destroyed_by = (np.full(patches, "NaT", "datetime64[D]") for _ in range(2))
    points = points.join(rounds(points["date"], snap_days), on="date")
    for (first, last), own in sorted(points.partition_by("first", "last", as_dict=True).items()):
        assessed, ruined = np.zeros(patches, bool), np.zeros(patches, bool)
        for (release,), released in own.partition_by("release", as_dict=True).items():
            struck = released.filter(damage="destroyed")["patch"].drop_nulls().to_numpy()
            ruined[struck] |= covered[release][struck]
            assessed |= covered[release]
        destroyed_by[ruined & np.isnat(destroyed_by)] = first
        intact_until[assessed & np.isnat(destroyed_by)] = last
    return pl.DataFrame({"intact_until": intact_until, "destroyed_by": destroyed_by})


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
    patches: pl.DataFrame, points: pl.DataFrame, date: datetime.date, snap_days: int, spots: int
) -> np.ndarray:
    """Patches × rows × columns: where the ruins are in each patch whose label is 1.

    `points` has the columns date and damage, and grid_column and grid_row on a lattice `spots` times finer.
    """
    points = points.join(rounds(points["date"], snap_days), on="date").filter(damage="destroyed")
    place = pl.col("grid_row", "grid_column")
    points = points.select("first", place // spots, (place % spots).name.suffix("_within"))
    struck = patches.with_row_index("patch").filter(label_on(date, snap_days) == 1)
    struck = struck.join(points, on=["grid_row", "grid_column"])
    struck = struck.filter(pl.col("first") <= pl.max_horizontal("destroyed_by", pl.lit(date)))
    ruins = np.zeros((patches.height, spots, spots), bool)
    ruins[*struck.select("patch", "grid_row_within", "grid_column_within").to_numpy().T] = True
    return ruins


def destroyed_at_baseline(baseline: datetime.date, first_later: datetime.date | None, snap_days: int) -> pl.Expr:
    """An assessment just after the baseline describes the baseline only if no later image is nearer to it."""
    lead = (pl.col("destroyed_by") - baseline).dt.total_days()
    gap = (first_later - baseline).days if first_later else 2 * snap_days + 1
    return ((lead <= snap_days) & (2 * lead < gap)).fill_null(False)


def dates_with_both_classes(
    patches: pl.DataFrame, dates: Iterable[datetime.date], snap_days: int
) -> list[datetime.date]:
    """On any other date, a network could score perfectly by recognising the date."""
    histories = patches.filter(pl.col("split").is_not_null()).select("intact_until", "destroyed_by").unique()
    return [date for date in dates if histories.select(label_on(date, snap_days).drop_nulls().n_unique()).item() == 2]
