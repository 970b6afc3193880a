"""For planning: sites, their dates, and their pixels on each."""

import datetime
from dataclasses import dataclass, replace
from typing import Annotated

import polars as pl
import shapely

from ...core.paths import Paths
from ...models.destruction.baseline import ComposedBaseline, Image
from ...planner.inputs import Rows, Value
from ...planner.steps import Partition, Partitioning, Select, Upstream, each
from ...sources.mosaic import Mosaic
from ...sources.scene_index import open_scenes
from ...storage.stamps import digest
from ...storage.tables.destruction import PATCHES
from ...storage.tables.lake import SCENES
from ...study.destruction import Destruction, Site
from ...study.file import Study
from ..common import StudyPlan, per_plan
from ..imagery.ground import Clouds, clouds_of
from ..imagery.scenes import files_of, fingerprint_scenes, last_scene_index, scene_index, scenes_key

PATCH_COLUMNS = [name for name in PATCHES.schema.names if name != "geometry"]


def is_imaged(site: Site) -> bool:
    return site.is_imaged


def the_model(_: object, plan: StudyPlan) -> Destruction:
    return plan.study.destruction


def _one_model(study: Study) -> list[Partition[Destruction]]:
    return [Partition({}, study.destruction)] if study.imaged_sites else []


def patch_rows(keys: Select | None = None) -> Rows:
    return Rows(PATCHES, keys, PATCH_COLUMNS)


EACH_SITE = Partitioning[Site]("sites", each("site", lambda study: study.sites.values()))
ONE_MODEL = Partitioning[Destruction]("", _one_model)
SITE_SCENES = Upstream(SCENES, lambda site, _: [scenes_key(site)] if site.is_imaged else [])

Patches = Annotated[pl.DataFrame, patch_rows()]
SnapDays = Annotated[int, Value("snap_days", lambda _, plan: plan.study.destruction.snap_days)]


@dataclass(frozen=True)
class SiteDates:
    baseline: datetime.date
    later: list[datetime.date]


@per_plan
def site_dates(site: Site, plan: StudyPlan) -> SiteDates:
    dates = last_scene_index(site, plan)["date"].drop_nulls().unique().sort().to_list()
    baseline = site.baseline or min(dates, default=datetime.date.max)
    return SiteDates(baseline, [date for date in dates if date > baseline])


@dataclass(frozen=True)
class SiteImage:
    """The scenes of a site on one date, or at its baseline."""

    files: Paths
    pixel_m: float
    rows: pl.DataFrame
    clouds: Clouds
    fingerprint: tuple[object, ...]

    def mosaic(self) -> Mosaic:
        return Mosaic(open_scenes(self.rows, self.files), masks=self.clouds)

    def image(self) -> Image:
        dates = sorted(self.rows.partition_by("date", as_dict=True).items(), reverse=True)
        mosaics = [replace(self, rows=rows).mosaic() for _, rows in dates]
        return Image(
            (ComposedBaseline(mosaics, self.pixel_m) if len(mosaics) > 1 else self.mosaic()).read,
            digest(self.fingerprint),
        )


def image_on(site: Site, date: datetime.date | None, plan: StudyPlan) -> SiteImage:
    """With None, the baseline."""

    def select() -> SiteImage:
        is_wanted = pl.col("date") == date if date else pl.col("date") <= site_dates(site, plan).baseline
        rows = scene_index(site, plan).filter(is_wanted)
        names = rows["scene"].to_list()
        clouds = clouds_of(site, plan).over(names, shapely.box(-180, -90, 180, 90))
        scenes = fingerprint_scenes(site, names, plan.study.destruction.pixel_m, plan)
        contents = [content for _, content in scenes.files]
        outlines = [shapely.to_wkb(cloud, hex=True) for cloud in clouds.values()]
        return SiteImage(
            files_of(site, plan),
            plan.study.destruction.pixel_m,
            rows,
            clouds,
            (contents, site.bands, outlines, *scenes.readings),
        )

    return plan.once(("image", site.name, date), select)
