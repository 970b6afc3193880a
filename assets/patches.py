"""The patches that a site is cut into, with their labels and their split."""

from typing import Any

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.errors import EarthtallyError
from ..models.destruction.labels import destroyed_at_baseline, patch_history
from ..models.destruction.patches import NO_FOLD, Lattice, deal_folds, imaged_patches
from ..sources.sections import Site
from ..sources.vectors import read_area
from ..storage.tables.destruction import DAMAGE_LABELS, PATCHES
from .damage_labels import damage_labels
from .imagery import limits
from .limits import refuse_too_many_patches
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import step
from .sites import EACH_SITE, SITE_SCENES, is_imaged, mosaic_on, pixels_on, scenes_on, site_dates


def lattice_of(patches: pl.DataFrame, plan: Plan) -> Lattice:
    return Lattice(patches["crs"][0], plan.study.destruction.pixel_m * plan.study.destruction.patch_px)


@per_plan
def site_patches(site: Site, plan: Plan) -> pl.DataFrame:
    return plan.read(PATCHES, [name for name in PATCHES.schema.names if name != "geometry"], site=site.name)


def split_units(plan: Plan) -> pl.Expr:
    """What is held out whole. The name holds across studies, so that a kept model knows its training ground."""
    return pl.format("{}/{}", "crs", "block_id" if plan.study.destruction.split == "blocks" else "patch_id")


def _patch_inputs(site: Site, plan: Plan) -> dict[str, Any]:
    model, (baseline, later) = plan.study.destruction, site_dates(site, plan)
    # The next image matters only when it is near enough to the baseline to compete with it for an assessment.
    rival = (
        next((date for date in later if (date - baseline).days <= 2 * model.snap_days), None) if site.damage else None
    )
    return {
        "baseline": (pixels_on(site, None, plan), baseline, rival),
        "area": [site.area, site.no_analysis, *(release.area for release in site.damage or [])],
    } | {name: getattr(model, name) for name in ("pixel_m", "patch_px", "snap_days", "split", "weights")}


def _check_site(site: Site, plan: Plan) -> None:
    if scenes_on(site, None, plan).is_empty():
        raise EarthtallyError(f"No image is dated on or before {site.baseline} ({site.key('baseline')}).")
    for paths in (site.area, site.no_analysis, *(release.area for release in site.damage or [])):
        read_area(paths)


@step(
    PATCHES,
    over=EACH_SITE,
    deps=[damage_labels],
    after=[SITE_SCENES],
    inputs=_patch_inputs,
    when=is_imaged,
    check=_check_site,
)
def patches(site: Site, plan: Plan) -> pl.DataFrame:
    rows, model = _cut_into_patches(site, plan), plan.study.destruction
    points = plan.read(DAMAGE_LABELS, site=site.name)
    spots = lattice_of(rows, plan).locate(points["lon"].to_numpy(), points["lat"].to_numpy())
    points = points.hstack(spots).join(rows.select(spots.columns).with_row_index("patch"), on=spots.columns, how="left")
    if site.damage and not points["patch"].count():
        raise EarthtallyError(f"No point of {site.key('damage')} lies on imaged ground. Are lat and lon swapped?")

    def inside(area: shapely.Geometry | None, otherwise: bool) -> np.ndarray:
        return np.full(rows.height, otherwise) if area is None else _inside(area, rows)

    left_out = inside(read_area(site.no_analysis), False)
    covered = {
        index: inside(read_area(release.area), True) & ~left_out for index, release in enumerate(site.damage or [])
    }
    baseline, later = site_dates(site, plan)
    rows = rows.hstack(patch_history(rows.height, points, covered, model.snap_days)).with_columns(
        is_no_analysis=left_out,
        was_destroyed_at_baseline=destroyed_at_baseline(baseline, min(later, default=None), model.snap_days),
        is_destroyed=pl.col("destroyed_by").is_not_null(),
        unit=split_units(plan),
    )
    is_usable = (pl.col("is_destroyed") | pl.col("intact_until").is_not_null()) & ~pl.col("was_destroyed_at_baseline")
    fold = pl.col("unit").replace_strict(_folds(rows.filter(is_usable), plan), default=NO_FOLD, return_dtype=pl.Int64)
    return rows.with_columns(
        fold=pl.when(is_usable & (fold != NO_FOLD)).then(fold),
        split=pl.when(is_usable).then(pl.when(fold == NO_FOLD).then(pl.lit("test")).otherwise(pl.lit("train"))),
    )


def _inside(area: shapely.Geometry, rows: pl.DataFrame) -> np.ndarray:
    return shapely.contains_xy(area, rows["lon"].to_numpy(), rows["lat"].to_numpy())


def _folds(usable: pl.DataFrame, plan: Plan) -> dict[str, int]:
    """With a kept model, all ground that it did not train on is test ground."""
    if weights := plan.study.destruction.weights:
        from ..models.destruction.model_files import load_model

        return load_model(weights.one(), "trained_on")["trained_on"]
    return deal_folds(usable)


def _cut_into_patches(site: Site, plan: Plan) -> pl.DataFrame:
    _check_site(site, plan)
    mosaic, area, model = mosaic_on(site, None, plan), limits(site, plan).area, plan.study.destruction
    outlines = mosaic.footprints if area is None else shapely.intersection(mosaic.footprints, area)
    outlines, patch_m = outlines[shapely.area(outlines) > 0], model.pixel_m * model.patch_px
    refuse_too_many_patches(site, outlines, model)
    rows = pl.DataFrame()
    if len(outlines):
        lon, lat = shapely.get_coordinates(shapely.centroid(shapely.get_parts(outlines))).T
        lattice = Lattice(ground.utm_zone(float(np.median(ground.unbroken(lon))), float(np.median(lat))), patch_m)
        if (rows := imaged_patches(lattice, outlines, mosaic.read, model.patch_px)).height:
            rows = lattice.describe(rows)
            rows = rows if area is None else rows.filter(_inside(area, rows))
    if rows.is_empty():
        raise EarthtallyError(
            f"The baseline images of {site.key()} observe no whole patch{' of its area' * bool(area)}."
        )
    return rows
