"""The first stage: each site scored on each date."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from ..sources.sections import Site
from ..storage.stamps import digest
from ..storage.tables.destruction import PATCH_NETWORKS, PATCH_SCORES
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partition, Partitioning, Upstream, each, step
from .patch_networks import patch_networks, training_dates
from .patches import lattice_of, patches, site_patches
from .scenes import scene_index, scenes, scenes_key
from .sites import imaged_sites, mosaic_on, pixels_on, scenes_on, site_dates

if TYPE_CHECKING:
    from .patch_task import SiteScorer


@dataclass(frozen=True)
class SiteDate:
    site: Site
    date: datetime.date


def _dates(site: Partition, plan: Plan) -> list[Partition]:
    later = site_dates(site.subject, plan)[1]
    return [Partition(site.names | {"date": date.isoformat()}, SiteDate(site.subject, date)) for date in later]


@per_plan
def _scorer(site: Site, plan: Plan) -> "SiteScorer":
    from .patch_task import SiteScorer

    weights, ground = plan.read(PATCH_NETWORKS)["weights"].item(), site_patches(site, plan)
    dates = training_dates(site, plan) or site_dates(site, plan)[1][:1]
    readable = [date for date in dates if not scenes_on(site, date, plan)["error"].count()]
    return SiteScorer(
        weights=plan.lake.root / weights,
        cache=plan.lake.model_cache(weights),
        backend=plan.study.compute.backend,
        baseline_id=digest([pixels_on(site, None, plan), ground["crs"][0]]),
        lattice=lattice_of(ground, plan),
        patches=ground.select("patch_id", "grid_column", "grid_row", "fold"),
        baseline=mosaic_on(site, None, plan),
        trial_date=mosaic_on(site, max(readable, default=None), plan),
    )


@step(
    PATCH_SCORES,
    over=Partitioning("site_dates", each("site", imaged_sites), _dates, scene_index),
    deps=[patch_networks, patches],
    after=[Upstream(scenes, lambda day, _: [scenes_key(day.site)])],
    inputs=lambda day, plan: {
        "images": pixels_on(day.site, day.date, plan),
        "baseline": pixels_on(day.site, None, plan),
        "backend": plan.study.compute.backend,
    },
    is_costly=True,
    is_portable=True,
    never_mixes=patch_networks,
)
def patch_scores(day: SiteDate, plan: Plan) -> Callable[[], pl.DataFrame]:
    return partial(_scorer(day.site, plan).score, day.date, mosaic_on(day.site, day.date, plan))
