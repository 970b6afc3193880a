"""A site's damage points, and the patches that it is cut into, with their labels and their split."""

from dataclasses import dataclass
from typing import Annotated

import polars as pl

from ...core.errors import EarthtallyError
from ...core.paths import Paths
from ...models.destruction.labels import newest_wins
from ...models.destruction.patches import Lattice
from ...models.destruction.site_patches import Assessments, Baseline, cut_into_patches, label_patches, split_patches
from ...planner.inputs import Keys, Parsed, Rows, Selected, Selection, Value
from ...planner.steps import step
from ...sources.damage import read_damage
from ...sources.mosaic import Mosaic
from ...sources.vectors import read_area
from ...storage.tables.destruction import DAMAGE_LABELS, PATCHES
from ...study.destruction import Destruction, Site
from ..common import StudyPlan
from .sites import EACH_SITE, SITE_SCENES, SnapDays, image_on, is_imaged, site_dates, the_model


def _points(site: Annotated[Site, Keys("damage")], snap_days: SnapDays) -> pl.DataFrame:
    releases = [
        read_damage(path, release).with_columns(release=index)
        for index, release in enumerate(site.damage or [])
        for path in release.file.all()
    ]
    return newest_wins(releases, snap_days).sort("date", "lon", "lat", "damage", "release")


@step(DAMAGE_LABELS, over=EACH_SITE, version=2, when=lambda site: site.damage)
def damage_labels(points: Annotated[pl.DataFrame, Parsed(_points)]) -> pl.DataFrame:
    """Each assessed point on each date. Where two releases describe the same, the newer wins."""
    return points


@dataclass(frozen=True)
class Areas:
    monitored: Paths | None
    left_out: Paths | None
    assessed: list[Paths | None]
    """By each release."""


def _areas(site: Site, _: StudyPlan) -> Areas:
    return Areas(site.area, site.no_analysis, [release.area for release in site.damage or []])


def _baseline(site: Site, plan: StudyPlan) -> Baseline:
    dates, reach = site_dates(site, plan), 2 * plan.study.destruction.snap_days
    rivals = [date for date in dates.later if (date - dates.baseline).days <= reach] if site.damage else []
    return Baseline(dates.baseline, min(rivals, default=None))


def _baseline_pixels(site: Site, plan: StudyPlan) -> Selection[Mosaic]:
    image = image_on(site, None, plan)
    if image.rows.is_empty():
        raise EarthtallyError(f"No image is dated on or before {site.baseline} ({site.key('baseline')}).")
    return Selection({"baseline": image.fingerprint}, image.mosaic)


def _check_areas(site: Site, plan: StudyPlan) -> None:
    areas = _areas(site, plan)
    for paths in (areas.monitored, areas.left_out, *areas.assessed):
        read_area(paths)


@step(PATCHES, over=EACH_SITE, after=[SITE_SCENES], when=is_imaged, check=_check_areas)
def patches(
    site: Annotated[Site, Keys()],
    model: Annotated[Destruction, Keys("pixel_m", "patch_px", "snap_days", "split", "weights", of=the_model)],
    pixels: Annotated[Mosaic, Selected(_baseline_pixels)],
    baseline: Annotated[Baseline, Value("baseline date", _baseline)],
    areas: Annotated[Areas, Value("area", _areas)],
    points: Annotated[pl.DataFrame, Rows(DAMAGE_LABELS)],
) -> pl.DataFrame:
    """The squares of ground that the baseline observes, what the assessments say of each, and which are held out."""
    rows = cut_into_patches(pixels, read_area(areas.monitored), model.pixel_m, model.patch_px, site.key())
    assessed = Assessments(points, [read_area(paths) for paths in areas.assessed], read_area(areas.left_out))
    lattice = Lattice.of(rows, model.pixel_m * model.patch_px)
    rows = label_patches(rows, lattice, assessed, baseline, model.snap_days, site.key("damage"))
    return split_patches(rows, model.split, _trained_on(model.weights) if model.weights else None)


def _trained_on(weights: Paths) -> dict[str, int]:
    from ...models.destruction.model_files import load_model

    return load_model(weights.one(), "trained_on")["trained_on"]
