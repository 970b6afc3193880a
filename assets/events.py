"""Reported events beside the panel."""

import polars as pl
import shapely

from ..models.destruction.event_study import event_study as estimate
from ..sources.events import read_events
from ..sources.sections import Site
from ..storage.tables.destruction import EVENT_STUDY, SITE_EVENTS
from .destruction_panel import destruction_panel, panel_with_blocks
from .mechanism.plan import Plan
from .mechanism.steps import step
from .patches import lattice_of, patches, site_patches
from .sites import EACH_SITE, is_imaged, site_dates

AT_SITE_M = 1000


def _has_events(site: Site) -> bool:
    return is_imaged(site) and site.events is not None


@step(
    SITE_EVENTS,
    over=EACH_SITE,
    deps=[patches],
    inputs=lambda site, plan: {"events": site.events, "baseline": site_dates(site, plan)[0]},
    version=2,
    when=_has_events,
    check=lambda site, _: read_events(site.events),
)
def site_events(site: Site, plan: Plan) -> pl.DataFrame:
    assert site.events
    events, ground_rows = read_events(site.events), site_patches(site, plan)
    lattice, (baseline, _) = lattice_of(ground_rows, plan), site_dates(site, plan)
    spots = lattice.locate(events["lon"].to_numpy(), events["lat"].to_numpy())
    hull = shapely.convex_hull(shapely.multipoints(ground_rows.select(spots.columns).to_numpy()))
    is_near = shapely.contains_xy(shapely.buffer(hull, AT_SITE_M / lattice.patch_m), *spots.to_numpy().T)
    events = events.hstack(spots).with_columns(
        is_at_site=pl.col("is_local") & pl.Series(is_near),
        is_after_baseline=pl.col("date_end") > baseline,
        counted_from=pl.when(pl.col("date_end") > baseline).then(
            pl.max_horizontal("date", pl.lit(baseline).dt.offset_by("1d"))
        ),
    )
    events = events.join(ground_rows.select("patch_id", *spots.columns), on=spots.columns, how="left")
    events = events.with_columns(
        excluded=pl.coalesce("excluded", pl.when(pl.col("patch_id").is_null()).then(pl.lit("outside the patches")))
    )
    events = events.with_columns(patch_id=pl.when(pl.col("excluded").is_null()).then("patch_id"))
    return events.sort("date", "date_end", "lon", "lat", "deaths", "excluded", "is_at_site")


@step(EVENT_STUDY, over=EACH_SITE, deps=[destruction_panel, site_events], when=_has_events)
def event_study(site: Site, plan: Plan) -> pl.DataFrame:
    return estimate(panel_with_blocks(site, plan), plan.read(SITE_EVENTS, site=site.name))
