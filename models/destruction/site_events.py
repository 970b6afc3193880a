"""Reported events, placed on a site's patches."""

import datetime

import polars as pl
import shapely

from .patches import Lattice

AT_SITE_M = 1000


def place_events(events: pl.DataFrame, patches: pl.DataFrame, patch_m: float, baseline: datetime.date) -> pl.DataFrame:
    spots = Lattice.of(patches, patch_m).locate(events["lon"].to_numpy(), events["lat"].to_numpy())
    hull = shapely.convex_hull(shapely.multipoints(patches.select(spots.columns).to_numpy()))
    is_near = shapely.contains_xy(shapely.buffer(hull, AT_SITE_M / patch_m), *spots.to_numpy().T)
    is_after_baseline, first_day = pl.col("date_end") > baseline, baseline + datetime.timedelta(days=1)
    events = events.hstack(spots).with_columns(
        is_at_site=pl.col("is_local") & pl.Series(is_near),
        is_after_baseline=is_after_baseline,
        counted_from=pl.when(is_after_baseline).then(pl.max_horizontal("date", pl.lit(first_day))),
    )
    events = events.join(patches.select("patch_id", *spots.columns), on=spots.columns, how="left")
    outside = pl.when(pl.col("patch_id").is_null()).then(pl.lit("outside the patches"))
    events = events.with_columns(excluded=pl.coalesce("excluded", outside))
    events = events.with_columns(patch_id=pl.when(pl.col("excluded").is_null()).then("patch_id"))
    return events.sort("date", "date_end", "lon", "lat", "deaths", "excluded", "is_at_site")
