"""A site's damage points, and the patches that it is cut into, with their labels and their split."""

from dataclasses import dataclass
from typing import Annotated

import polars as pl

from ...core.errors import EarthtallyError
from ...core.paths import Paths
from ...models.destruction.assessments import Assessments, Baseline
from ...models.destruction.labels import newest_wins
from ...models.destruction.patches import Lattice
from ...models.destruction.site_patches import cut_into_patches, label_patches, split_patches, with_verdicts
from ...planner.inputs import From, Keys, Parsed, Rows, Selected, Selection, Value
from ...planner.steps import step
from ...sources.damage import read_damage
from ...sources.mosaic import Mosaic
from ...sources.vectors import read_area
from ...sources.verdicts import read_verdicts
from ...storage.tables.destruction import DAMAGE_LABELS, PATCHES, VERDICTS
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


def _verdicts(site: Annotated[Site, Keys("reviews")]) -> pl.DataFrame:
    assert site.reviews
    return read_verdicts(site.reviews, site.name)


@step(VERDICTS, over=EACH_SITE, when=lambda site: site.reviews)
def verdicts(rows: Annotated[pl.DataFrame, Parsed(_verdicts)]) -> pl.DataFrame:
    return rows


@dataclass(frozen=True)
class AssessmentSettings:
    left_out: Paths | None
    areas: list[Paths | None]
    """Of each release."""
    counted: list[str]
    baseline: Baseline | None
    snap_days: int

    def read(self, points: pl.DataFrame) -> Assessments:
        areas = [read_area(paths) for paths in self.areas]
        return Assessments(points, areas, read_area(self.left_out), self.counted, self.baseline, self.snap_days)


def assessment_settings(site: Site, plan: StudyPlan) -> AssessmentSettings:
    snap_days, baseline = plan.study.destruction.snap_days, site.baseline and Baseline(site.baseline, None)
    if site.is_imaged:
        dates = site_dates(site, plan)
        rivals = [date for date in dates.later if (date - dates.baseline).days <= 2 * snap_days] if site.damage else []
        baseline = Baseline(dates.baseline, min(rivals, default=None))
    areas = [release.area for release in site.damage or []]
    return AssessmentSettings(site.no_analysis, areas, list(site.counts_as_destroyed), baseline, snap_days)


def _assessments(
    settings: Annotated[AssessmentSettings, Value("assessments", assessment_settings)],
    points: Annotated[pl.DataFrame, Rows(DAMAGE_LABELS)],
) -> Assessments:
    return settings.read(points)


Assessed = Annotated[Assessments, From(_assessments)]
Verdicts = Annotated[pl.DataFrame, Rows(VERDICTS)]


def _baseline_pixels(site: Site, plan: StudyPlan) -> Selection[Mosaic]:
    image = image_on(site, None, plan)
    if image.rows.is_empty():
        raise EarthtallyError(f"No image is dated on or before {site.baseline} ({site.key('baseline')}).")
    return Selection({"baseline": image.fingerprint}, image.mosaic)


def _check_areas(site: Site, _: StudyPlan) -> None:
    for paths in (site.area, site.no_analysis, *(release.area for release in site.damage or [])):
        read_area(paths)


@step(PATCHES, over=EACH_SITE, after=[SITE_SCENES], version=2, when=is_imaged, check=_check_areas)
def patches(
    site: Annotated[Site, Keys("area")],
    model: Annotated[Destruction, Keys("pixel_m", "patch_px", "split", "weights", of=the_model)],
    pixels: Annotated[Mosaic, Selected(_baseline_pixels)],
    assessed: Assessed,
    verdicts: Verdicts,
) -> pl.DataFrame:
    """The squares of ground that the baseline observes, what is known of each, and which are held out."""
    rows = cut_into_patches(pixels, read_area(site.area), model.pixel_m, model.patch_px, site.key())
    if strangers := set(verdicts["patch_id"]) - set(rows["patch_id"]):
        raise EarthtallyError(
            f"{site.key('reviews')} judges the patch {min(strangers)}, which is not in the site. "
            "Its area, pixel_m and patch_px must be as they were for the review."
        )
    rows = label_patches(rows, Lattice.of(rows, model.pixel_m * model.patch_px), assessed, site.key("damage"))
    rows = split_patches(rows, model.split, _trained_on(model.weights) if model.weights else None)
    return rows if model.weights else with_verdicts(rows, verdicts)


def _trained_on(weights: Paths) -> dict[str, int]:
    from ...models.destruction.model_files import load_model

    return load_model(weights.one(), "trained_on")["trained_on"]
