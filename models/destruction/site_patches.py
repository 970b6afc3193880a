"""Cutting a site into patches, labelling them, and splitting them into training and test ground."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.errors import EarthtallyError, PastLimitError
from ...core.grid import PixelSource
from .labels import destroyed_at_baseline, patch_history
from .patches import NO_FOLD, Lattice, deal_folds, imaged_patches

MAX_PATCHES = 5_000_000


@dataclass(frozen=True)
class Assessments:
    points: pl.DataFrame
    """Rows of `damage_labels`."""
    areas: Sequence[shapely.Geometry | None]
    """The ground that each release assessed. None for the whole site."""
    left_out: shapely.Geometry | None


@dataclass(frozen=True)
class Baseline:
    date: datetime.date
    rival: datetime.date | None
    """The next image's date, if it is near enough to compete with the baseline for an assessment."""


def refuse_too_many_patches(outlines: np.ndarray, patch_m: float, key: str) -> None:
    count = ground.area_m2(shapely.union_all(outlines)) / patch_m**2
    if count > MAX_PATCHES:
        raise PastLimitError(
            f"{key} would have {count:,.0f} patches, and the limit is {MAX_PATCHES:,}. "
            "Check destruction.pixel_m against the images, or set a smaller area."
        )


def cut_into_patches(
    baseline: PixelSource, area: shapely.Geometry | None, pixel_m: float, patch_px: int, key: str
) -> pl.DataFrame:
    """Those that the baseline observes, and whose centres lie in the area."""
    outlines = baseline.footprints if area is None else shapely.intersection(baseline.footprints, area)
    outlines = outlines[shapely.area(outlines) > 0]
    refuse_too_many_patches(outlines, pixel_m * patch_px, key)
    if len(outlines):
        lon, lat = shapely.get_coordinates(shapely.centroid(shapely.get_parts(outlines))).T
        zone = ground.utm_zone(float(np.median(ground.unbroken(lon))), float(np.median(lat)))
        lattice = Lattice(zone, pixel_m * patch_px)
        observed = imaged_patches(lattice, outlines, baseline.read, patch_px)
        if observed.height:
            patches = lattice.describe(observed)
            patches = patches.filter(_inside(area, patches, otherwise=True))
            if patches.height:
                return patches
    within = "" if area is None else " of its area"
    raise EarthtallyError(f"The baseline images of {key} observe no whole patch{within}.")


def label_patches(
    patches: pl.DataFrame, lattice: Lattice, assessed: Assessments, baseline: Baseline, snap_days: int, key: str
) -> pl.DataFrame:
    """Adds what the assessments say of each patch."""
    points = assessed.points
    spots = lattice.locate(points["lon"].to_numpy(), points["lat"].to_numpy())
    numbered = patches.select(spots.columns).with_row_index("patch")
    points = points.hstack(spots).join(numbered, on=spots.columns, how="left")
    if assessed.areas and not points["patch"].count():
        raise EarthtallyError(f"No point of {key} lies on imaged ground. Are lat and lon swapped?")

    is_left_out = _inside(assessed.left_out, patches, otherwise=False)
    covered = [_inside(area, patches, otherwise=True) & ~is_left_out for area in assessed.areas]
    history = patch_history(patches.height, points, dict(enumerate(covered)), snap_days)
    return patches.hstack(history).with_columns(
        is_no_analysis=is_left_out,
        was_destroyed_at_baseline=destroyed_at_baseline(baseline.date, baseline.rival, snap_days),
        is_destroyed=pl.col("destroyed_by").is_not_null(),
    )


def split_patches(patches: pl.DataFrame, split: str, trained_on: dict[str, int] | None) -> pl.DataFrame:
    """Adds `split` and `fold`. With a kept model's `trained_on`, all other ground is test ground."""
    patches = patches.with_columns(unit=split_units(split))
    is_labelled = pl.col("is_destroyed") | pl.col("intact_until").is_not_null()
    is_usable = is_labelled & ~pl.col("was_destroyed_at_baseline")
    folds = deal_folds(patches.filter(is_usable)) if trained_on is None else trained_on
    fold = pl.col("unit").replace_strict(folds, default=NO_FOLD, return_dtype=pl.Int64)
    return patches.with_columns(
        fold=pl.when(is_usable & (fold != NO_FOLD)).then(fold),
        split=pl.when(is_usable).then(pl.when(fold == NO_FOLD).then(pl.lit("test")).otherwise(pl.lit("train"))),
    )


def split_units(split: str) -> pl.Expr:
    """What is held out whole. The name holds across studies, so that a kept model knows its training ground."""
    return pl.format("{}/{}", "crs", "block_id" if split == "blocks" else "patch_id")


def _inside(area: shapely.Geometry | None, patches: pl.DataFrame, otherwise: bool) -> np.ndarray:
    if area is None:
        return np.full(patches.height, otherwise)
    return shapely.contains_xy(area, patches["lon"].to_numpy(), patches["lat"].to_numpy())
