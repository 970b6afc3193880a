"""Sites, their dates, and their pixels on each."""

import datetime
from typing import Any

import polars as pl
import shapely

from ..sources.mosaic import Mosaic
from ..sources.sections import Site
from ..sources.study import Study
from .imagery import limits
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partitioning, Upstream, each
from .scenes import last_scene_index, open_scenes, scene_index, scene_inputs, scenes, scenes_key

EACH_SITE = Partitioning("sites", each("site", lambda study: study.sites.values()))


def is_imaged(site: Site) -> bool:
    return site.images is not None


def imaged_sites(study: Study) -> list[Site]:
    return [site for site in study.sites.values() if is_imaged(site)]


SITE_SCENES = Upstream(scenes, lambda site, _: [scenes_key(site)] if site.images else [])


@per_plan
def site_dates(site: Site, plan: Plan) -> tuple[datetime.date, list[datetime.date]]:
    """The baseline, and the dates after it."""
    dates = last_scene_index(site, plan)["date"].drop_nulls().unique().sort().to_list()
    baseline = site.baseline or min(dates, default=datetime.date.max)
    return baseline, [date for date in dates if date > baseline]


def scenes_on(site: Site, date: datetime.date | None, plan: Plan) -> pl.DataFrame:
    """The scenes of a date or, with None, of the baseline."""
    index = scene_index(site, plan)
    return index.filter(pl.col("date") == date if date else pl.col("date") <= site_dates(site, plan)[0])


def mosaic_on(site: Site, date: datetime.date | None, plan: Plan) -> Mosaic:
    rows = scenes_on(site, date, plan)
    return Mosaic(open_scenes(rows, site), masks=_clouds(site, rows, plan))


def pixels_on(site: Site, date: datetime.date | None, plan: Plan) -> tuple[Any, ...]:
    """What the pixels of a date depend on."""
    rows = scenes_on(site, date, plan)
    clouds = [shapely.to_wkb(cloud, hex=True) for cloud in _clouds(site, rows, plan).values()]
    inputs = scene_inputs(site, rows["scene"].to_list(), plan)
    return [content for _, content in inputs.files], site.bands, clouds, *(inputs.readings or ())


def _clouds(site: Site, rows: pl.DataFrame, plan: Plan) -> dict[str, shapely.Geometry]:
    return limits(site, plan).clouds.over(rows["scene"].to_list(), shapely.box(-180, -90, 180, 90))
