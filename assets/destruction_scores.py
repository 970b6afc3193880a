"""How well the panel does on test ground, and the timeline that this lets us estimate."""

import polars as pl

from ..models.destruction.scores import labelled_rows, score_stages
from ..models.destruction.smoothing import Smoother
from ..models.destruction.timeline import timeline
from ..sources.sections import Destruction, Site
from ..storage.tables import destruction as tables
from .destruction_panel import destruction_panel, load_smoother, neighbourhood, panel_with_blocks
from .mechanism.plan import Plan
from .mechanism.steps import step
from .patch_networks import (
    ONE_MODEL,
)
from .sites import EACH_SITE, imaged_sites, is_imaged, site_dates

POOLED = "all"


def _tested(site: Site, smoother: Smoother, plan: Plan) -> pl.DataFrame:
    """The labelled test rows, each also with the score that it had while its image was the newest."""
    dates = site_dates(site, plan)[1]
    panel = plan.read(tables.DESTRUCTION_PANEL, site=site.name).with_columns(index=pl.int_range(pl.len()).over("date"))
    rows, scores = labelled_rows(panel), neighbourhood(site, dates, plan)
    frames = [rows.filter(~pl.col("holds_both")).with_columns(score_as_newest=pl.lit(None, pl.Float64))]
    for (date,), own in rows.filter("holds_both").partition_by("date", as_dict=True).items():
        features = scores.features(dates.index(date), later=0, patches=own["index"].to_numpy())
        frames.append(own.with_columns(score_as_newest=smoother.score(features)))
    return pl.concat(frames)


@step(tables.DESTRUCTION_SCORES, tables.PRECISION_RECALL, over=ONE_MODEL, deps=[destruction_panel])
def destruction_scores(_: Destruction, plan: Plan) -> list[pl.DataFrame]:
    smoother = load_smoother(plan)[1]
    tested = {site.name: _tested(site, smoother, plan) for site in imaged_sites(plan.study)}
    found = {name: score_stages(rows) for name, rows in (tested | {POOLED: pl.concat(tested.values())}).items()}
    named = [
        [frame.with_columns(site=pl.lit(name)) for frame in frames]
        for name, frames in found.items()
        if frames[0].height
    ]
    return [pl.concat(frames, how="vertical_relaxed") for frames in zip(*named, strict=True)] or [pl.DataFrame()] * 2


@step(tables.DESTRUCTION_TIMELINE, over=EACH_SITE, deps=[destruction_panel, destruction_scores], when=is_imaged)
def destruction_timeline(site: Site, plan: Plan) -> pl.DataFrame:
    cutoff = plan.read(tables.DESTRUCTION_SCORES).filter(site=site.name, stage="smoothed")
    rates = {name: pl.lit(cutoff[name].first(), pl.Float64) for name in ("precision", "recall")}
    return timeline(panel_with_blocks(site, plan)).with_columns(**rates)
