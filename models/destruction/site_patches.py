"""Cutting a site into patches, labelling them, and splitting them into training and test ground."""

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.errors import EarthtallyError, PastLimitError
from ...core.grid import PixelSource
from .assessments import Assessments
from .patches import FOLDS, NO_FOLD, Lattice, deal_folds, imaged_patches

MAX_PATCHES = 5_000_000
FEWEST_RUINS = 10
UNIMAGED_PATCH_M = 50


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
        lattice = Lattice.over(outlines, pixel_m * patch_px)
        observed = imaged_patches(lattice, outlines, baseline.read, patch_px)
        if observed.height:
            patches = lattice.describe(observed)
            patches = patches.filter(_inside(area, patches, otherwise=True))
            if patches.height:
                return patches
    within = "" if area is None else " of its area"
    raise EarthtallyError(f"The baseline images of {key} observe no whole patch{within}.")


def label_patches(patches: pl.DataFrame, lattice: Lattice, assessed: Assessments, key: str) -> pl.DataFrame:
    """Adds what the assessments say of each patch. An old ruin does not hide new ones beside it."""
    if assessed.areas and (lattice.index_of(assessed.points, patches) < 0).all():
        raise EarthtallyError(f"No point of {key} lies on imaged ground. Are lat and lon swapped?")
    ruins = assessed.ruins.with_columns(patch=lattice.index_of(assessed.ruins, patches)).filter(pl.col("patch") >= 0)
    return patches.hstack(assessed.history(with_first_ruins(patches, ruins))).with_columns(
        is_no_analysis=_inside(assessed.left_out, patches, otherwise=False),
        was_destroyed_at_baseline=np.isin(np.arange(patches.height), ruins.filter("is_old")["patch"]),
    )


def with_first_ruins(patches: pl.DataFrame, ruins: pl.DataFrame) -> pl.DataFrame:
    """Each patch's lon and lat, and the `found_on` of its first new ruin. The ruins have a column `patch`."""
    firsts = ruins.filter(is_old=False).group_by("patch").agg(pl.min("found_on"))
    return patches.select("lon", "lat", patch=pl.int_range(pl.len())).join(
        firsts, on="patch", how="left", maintain_order="left"
    )


def assessed_patches(assessed: Assessments, area: shapely.Geometry | None, key: str) -> tuple[pl.DataFrame, Lattice]:
    """For a site with no images: squares over its area, or else over the ground that was assessed."""
    outlines = shapely.get_parts(shapely.union_all([each.ground for each in assessed.rounds]) if area is None else area)
    refuse_too_many_patches(outlines, UNIMAGED_PATCH_M, key)
    lattice = Lattice.over(outlines, UNIMAGED_PATCH_M)
    patches = lattice.describe(lattice.within(outlines))
    touching = shapely.STRtree(shapely.from_wkb(patches["geometry"].to_numpy())).query(outlines, predicate="intersects")
    return patches[np.unique(touching[1])], lattice


def split_patches(patches: pl.DataFrame, split: str, trained_on: dict[str, int] | None) -> pl.DataFrame:
    """Adds `split` and `fold`. With a kept model's `trained_on`, all other ground is test ground."""
    patches = patches.with_columns(unit=split_units(split), is_destroyed=pl.col("destroyed_by").is_not_null())
    is_labelled = pl.col("is_destroyed") | pl.col("intact_until").is_not_null()
    folds = deal_folds(patches.filter(is_labelled)) if trained_on is None else trained_on
    fold = pl.col("unit").replace_strict(folds, default=NO_FOLD, return_dtype=pl.Int64)
    return patches.with_columns(
        fold=pl.when(is_labelled & (fold != NO_FOLD)).then(fold),
        split=pl.when(is_labelled).then(pl.when(fold == NO_FOLD).then(pl.lit("test")).otherwise(pl.lit("train"))),
        review_chance=pl.lit(None, pl.Float64),
    )


def with_verdicts(patches: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Makes training labels of them, where they say more than the assessments do and lie on no test ground.

    They are never test labels, since the model had a say in which patches were looked at.
    """
    is_ruin = pl.col("verdict") == "destroyed"
    said = (
        verdicts.filter(pl.col("verdict") != "unsure")
        .group_by("patch_id")
        .agg(
            seen_ruined=pl.col("date").filter(is_ruin).min(),
            seen_intact=pl.col("date").filter(~is_ruin).max(),
            chance=pl.col("chance").fill_null(1).max(),
        )
    )
    rows = patches.join(said, on="patch_id", how="left", maintain_order="left")
    is_news = pl.col("destroyed_by").is_null() & pl.col("chance").is_not_null()
    is_news &= (pl.coalesce("seen_ruined", "seen_intact") > pl.col("intact_until")).fill_null(True)
    rows = rows.with_columns(is_used=is_news & ~(pl.col("split") == "test").any().over("unit"))
    used = rows.filter("is_used").with_columns(is_destroyed=pl.col("seen_ruined").is_not_null())
    ruined = used.filter("is_destroyed")
    can_teach = (
        ruined.height >= FEWEST_RUINS
        and ruined["unit"].n_unique() >= FOLDS
        and used.height >= ruined.height + FEWEST_RUINS
    )
    if not (can_teach or patches["fold"].count()):
        return patches
    is_used, dealt = pl.col("is_used"), deal_folds(used, range(FOLDS))
    fold = pl.coalesce(
        pl.max("fold").over("unit"), pl.col("unit").replace_strict(dealt, default=None, return_dtype=pl.Int64)
    )
    seen_intact = pl.when((pl.col("seen_intact") < pl.col("seen_ruined")).fill_null(True)).then("seen_intact")
    news = {
        "destroyed_by": pl.col("seen_ruined"),
        "intact_until": pl.max_horizontal("intact_until", seen_intact),
        "fold": fold,
        "split": pl.lit("train"),
        "review_chance": pl.col("chance"),
    }
    return rows.with_columns(pl.when(is_used).then(value).otherwise(name).alias(name) for name, value in news.items())


def split_units(split: str) -> pl.Expr:
    """What is held out whole. The name holds across studies, so that a kept model knows its training ground."""
    return pl.format("{}/{}", "crs", "block_id" if split == "blocks" else "patch_id")


def _inside(area: shapely.Geometry | None, patches: pl.DataFrame, otherwise: bool) -> np.ndarray:
    if area is None:
        return np.full(patches.height, otherwise)
    return shapely.contains_xy(area, patches["lon"].to_numpy(), patches["lat"].to_numpy())
