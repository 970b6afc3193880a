"""The answer: how many patches, buildings and people's homes are destroyed, in each site and district."""

import datetime
from typing import Annotated

import numpy as np
import polars as pl
import shapely

from ...core.areas import NamedAreas
from ...core.errors import EarthtallyError
from ...models.destruction.evidence import Evidence
from ...models.destruction.patches import Lattice
from ...models.destruction.site_counts import (
    SiteState,
    count_rows,
    district_rows,
    from_footprints,
    from_points,
    patch_totals,
)
from ...models.destruction.site_patches import assessed_patches
from ...models.destruction.spots import unpacked
from ...planner.inputs import From, Keys, Parsed, Rows, Stored, Value
from ...planner.steps import step
from ...sources.areas import read_named_areas
from ...sources.objects import read_footprints
from ...sources.rasters import count_people, population_tiles
from ...sources.vectors import read_area
from ...storage.stored import StoredRows
from ...storage.tables import destruction as tables
from ...study.destruction import Destruction, Districts, Site
from .patches import Assessed, Verdicts
from .sites import EACH_SITE, the_model


def _ground(
    site: Annotated[Site, Keys("area")],
    model: Annotated[Destruction, Keys("pixel_m", "patch_px", of=the_model)],
    patches: Annotated[
        pl.DataFrame,
        Rows(tables.PATCHES, columns=["patch_id", "lon", "lat", "crs", "grid_column", "grid_row", "geometry"]),
    ],
    assessed: Assessed,
) -> tuple[pl.DataFrame, Lattice]:
    """A site with no images is the ground that was assessed."""
    if patches.is_empty():
        return assessed_patches(assessed, read_area(site.area), site.key())
    return patches, Lattice.of(patches, model.pixel_m * model.patch_px)


Ground = Annotated[tuple[pl.DataFrame, Lattice], From(_ground)]


@step(tables.SITE_BUILDINGS, over=EACH_SITE, when=lambda site: site.buildings)
def site_buildings(site: Annotated[Site, Keys("buildings", "area")], ground: Ground) -> pl.DataFrame:
    assert site.buildings
    patches, lattice = ground
    rows = read_footprints(site.buildings, patches["lon"].to_numpy(), patches["lat"].to_numpy(), 2 * lattice.patch_m)
    if (area := read_area(site.area)) is not None:
        rows = rows.filter(shapely.contains_xy(area, rows["lon"].to_numpy(), rows["lat"].to_numpy()))
    if rows.is_empty():
        raise EarthtallyError(f"No footprint of {site.key('buildings')} lies on the site.")
    return rows


def _districts(section: Annotated[Districts, Value("districts")]) -> NamedAreas:
    return read_named_areas(section)


@step(
    tables.DESTRUCTION_TIMELINE,
    tables.DESTRUCTION_AREAS,
    tables.BUILDING_DAMAGE,
    over=EACH_SITE,
    version=2,
    check=lambda site, _: site.population and population_tiles(site.population),
)
def destruction_timeline(
    site: Annotated[Site, Keys("population", "area")],
    ground: Ground,
    assessed: Assessed,
    verdicts: Verdicts,
    panel: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_PANEL)],
    spots: Annotated[StoredRows, Stored(tables.PATCH_SCORES)],
    scores: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_SCORES)],
    footprints: Annotated[pl.DataFrame, Rows(tables.SITE_BUILDINGS)],
    districts: Annotated[NamedAreas | None, Parsed(_districts, when=lambda site: site.districts)],
    is_imaged: Annotated[bool, Value("is imaged", lambda site, _: site.is_imaged)],
) -> list[pl.DataFrame]:
    """What is known counts as known. The rest is estimated from the images, as far as labels bear them out."""
    (patches, lattice), dates = ground, panel["date"].unique().sort().to_list()
    numbered = verdicts.join(patches.select("patch_id", patch=pl.int_range(pl.len())), on="patch_id")
    outlines = shapely.from_wkb(patches["geometry"].to_numpy())
    people = count_people(site.population, np.asarray(outlines))["people"].to_numpy() if site.population else None
    state = SiteState(
        patches,
        lattice,
        read_area(site.area),
        assessed.baseline.date if assessed.baseline else datetime.date.min,
        panel["score"].to_numpy().astype(np.float32).reshape(len(dates), patches.height),
        Evidence(assessed, numbered, dates),
        districts,
        people,
    )
    if not (dates if is_imaged else state.dates):
        return [pl.DataFrame()] * 3

    if footprints.height:
        odds = unpacked(spots.read(["spot_scores"])["spot_scores"])
        odds = odds.reshape(len(dates), patches.height, *odds.shape[1:])
        counts = from_footprints(state, footprints.drop("site"), odds, has_model=bool(panel["is_destroyed"].count()))
    else:
        counts = from_points(state)
    rows = count_rows(state, counts)
    timeline = rows.filter(group=0).join(_of_patches(state, panel), on="date", how="left")
    smoothed = scores.filter(site=site.name, stage="smoothed")
    rates = {name: pl.lit(smoothed[name].first(), pl.Float64) for name in ("precision", "recall")}
    timeline = timeline.with_columns(
        is_known=pl.coalesce("are_patches_known", "is_known")
        & (pl.col("is_known") | pl.col("buildings_destroyed").is_null()),
        **rates,
    )
    return [timeline, district_rows(rows, districts) if districts else pl.DataFrame(), counts.rows]


def _of_patches(state: SiteState, panel: pl.DataFrame) -> pl.DataFrame:
    flags = panel.group_by("date").agg(
        pl.first("is_provisional", "is_validated"),
        n_observed=pl.count("score"),
        n_flagged=pl.when(pl.count("is_destroyed") > 0).then(pl.sum("is_destroyed")),
        share_flagged=pl.mean("is_destroyed"),
        n_destroyed_at_baseline=pl.sum("was_destroyed_at_baseline"),
    )
    return flags.join(patch_totals(state), on="date")
