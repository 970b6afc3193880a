"""The first stage: each site scored on each date."""

import datetime
from dataclasses import dataclass
from typing import Annotated

import polars as pl

from ...models.destruction.baseline import Image
from ...models.destruction.panel import ScoredSite
from ...planner.inputs import Name, Rows, Selected, Selection, Unchecked
from ...planner.steps import Partition, Partitioning, Upstream, each, step
from ...storage.stored import StoredRows
from ...storage.tables.destruction import PATCH_NETWORKS, PATCH_SCORES, PATCHES
from ...storage.tables.lake import SCENES
from ...study.destruction import Site
from ..common import Backend, LakeModels, StudyPlan
from ..imagery.scenes import scene_index, scenes_key
from .patch_networks import training_dates
from .sites import image_on, site_dates

PLACING_COLUMNS = ["patch_id", "crs", "grid_column", "grid_row", "fold"]


@dataclass(frozen=True)
class SiteDate:
    site: Site
    date: datetime.date


def _dates(site: Partition[Site], plan: StudyPlan) -> list[Partition[SiteDate]]:
    later = site_dates(site.subject, plan).later
    return [Partition(site.names | {"date": date.isoformat()}, SiteDate(site.subject, date)) for date in later]


EACH_DATE = Partitioning[SiteDate]("site_dates", each("site", lambda study: study.imaged_sites), _dates, scene_index)


def _pixels(day: SiteDate, plan: StudyPlan) -> Selection[Image]:
    image = image_on(day.site, day.date, plan)
    return Selection({"images": image.fingerprint}, image.image)


def _baseline(day: SiteDate, plan: StudyPlan) -> Selection[Image]:
    image = image_on(day.site, None, plan)
    return Selection({"baseline": image.fingerprint}, image.image)


def _is_labelled(day: SiteDate, plan: StudyPlan) -> bool:
    return day.date in training_dates(day.site, plan)


def _trial_pixels(day: SiteDate, plan: StudyPlan) -> Image:
    """The last labelled date that can be read, since it has ruins to count."""
    dates = training_dates(day.site, plan) or site_dates(day.site, plan).later[:1]
    readable = [date for date in dates if not image_on(day.site, date, plan).rows["error"].count()]
    return image_on(day.site, max(readable, default=None), plan).image()


@step(
    PATCH_SCORES,
    over=EACH_DATE,
    after=[Upstream(SCENES, lambda day, _: [scenes_key(day.site)])],
    version=2,
    is_costly=True,
    is_portable=True,
    never_mixes=PATCH_NETWORKS,
)
def patch_scores(
    date: Annotated[str, Name("date")],
    pixels: Annotated[Image, Selected(_pixels)],
    baseline: Annotated[Image, Selected(_baseline)],
    patches: Annotated[pl.DataFrame, Rows(PATCHES, columns=PLACING_COLUMNS)],
    network: Annotated[pl.DataFrame, Rows(PATCH_NETWORKS)],
    backend: Backend,
    models: LakeModels,
    # These two only pick among back ends that agree.
    trial: Annotated[Image, Unchecked(_trial_pixels)],
    is_labelled: Annotated[bool, Unchecked(_is_labelled)],
) -> pl.DataFrame:
    """How likely each patch is to hold a ruin, from its pixels on this date beside those at the baseline."""
    from ...models.destruction.scoring import SiteScorer

    weights = network["weights"].item()
    scorer = SiteScorer(models.file(weights), models.cache(weights), models.features, backend, patches, baseline, trial)
    return scorer.score(datetime.date.fromisoformat(date), pixels, is_labelled)


def scored_site(patches: pl.DataFrame, scores: StoredRows) -> ScoredSite:
    """Each date's scores are in the order of the patches, since both tables are sorted by patch_id."""
    dates = [datetime.date.fromisoformat(date) for date in scores.names_in("date")]
    return ScoredSite.of(patches, dates, scores.read(["cnn_score"]).to_numpy())
