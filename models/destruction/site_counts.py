"""A site's answer: destroyed patches, buildings and people, for the site and each district, on each date."""

import datetime
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.areas import NamedAreas
from .buildings import BuildingModel, with_edges_filled, with_ruins
from .evidence import Evidence
from .patches import BLOCK_PATCHES, Lattice
from .people import buildings_from_points, people_per_share, share_of_home
from .site_patches import with_first_ruins
from .smoothing import choose_cutoff
from .totals import Check, Total, Units, totals

BLOCKS_PER_REGION = 3
EDGE_PATCHES = 1.5
"""A ruin or a footprint this near a patch's centre is the site's, though it lies on ground too small for a patch."""


@dataclass(frozen=True)
class SiteState:
    patches: pl.DataFrame
    lattice: Lattice
    area: shapely.Geometry | None
    baseline: datetime.date
    scores: np.ndarray
    """Dates × patches, NaN where unseen."""
    evidence: Evidence
    districts: NamedAreas | None
    people: np.ndarray | None
    """In each patch."""

    @property
    def dates(self) -> list[datetime.date]:
        """Without images, those of the assessments."""
        return self.evidence.dates or list(self.evidence.rounds_by_date)

    @cached_property
    def chances(self) -> np.ndarray:
        return np.fmax.accumulate(self.scores)

    @cached_property
    def ruins(self) -> pl.DataFrame:
        ruins = self.on_site(self.evidence.assessed.ruins)
        return (
            ruins
            if self.area is None
            else ruins.filter(shapely.intersects_xy(self.area, ruins.select("lon", "lat").to_numpy()))
        )

    def on_site(self, places: pl.DataFrame) -> pl.DataFrame:
        """Those of the places that are, each with its `patch` (or -1), and its `nearest` one."""
        from scipy.spatial import KDTree

        tree = KDTree(ground.in_space(*self.patches.select("lon", "lat").to_numpy().T))
        distance, nearest = tree.query(ground.in_space(*places.select("lon", "lat").to_numpy().T))
        places = places.with_columns(
            patch=self.lattice.index_of(places, self.patches), nearest=np.asarray(nearest, int)
        )
        return places.filter(np.asarray(distance) <= EDGE_PATCHES * self.lattice.patch_m)

    def units(
        self, nearest: np.ndarray, chances: np.ndarray, is_estimated: np.ndarray, is_count: bool = False
    ) -> Units:
        spots = self.patches.select("grid_column", "grid_row").to_numpy()
        sides = BLOCK_PATCHES, BLOCK_PATCHES * BLOCKS_PER_REGION
        cells = np.stack([np.unique(spots // side, axis=0, return_inverse=True)[1][nearest] for side in sides])
        before = np.full((1, len(nearest)), np.nan, np.float32)
        return Units([self.baseline, *self.evidence.dates], np.vstack([before, chances]), cells, is_estimated, is_count)

    def groups(self, places: pl.DataFrame) -> Any:
        """The whole site, then each district, × the places."""
        from scipy.sparse import csr_array

        place, group = np.arange(places.height), np.zeros(places.height, int)
        if self.districts:
            inside, district = self.districts.holding(places["lon"].to_numpy(), places["lat"].to_numpy())
            place, group = np.r_[place, inside], np.r_[group, district + 1]
        return csr_array((np.ones(len(place)), (group, place)), (1 + len(self.districts or ()), places.height))

    @cached_property
    def patch_units(self) -> Units:
        return self.units(np.arange(self.patches.height), self.chances, np.ones(self.patches.height, bool))

    def checks(self, checks: Any, patch_of: np.ndarray, ruins_in: Any, is_count: bool = False) -> list[Check]:
        return self.evidence.with_verdicts(checks, patch_of, self.patch_units.chances_on, ruins_in, is_count)


@dataclass(frozen=True)
class BuildingCounts:
    totals: list[Total]
    groups: Any
    people: np.ndarray
    """In each unit's buildings, or NaN."""
    rows: pl.DataFrame
    """Of building_damage."""
    n_buildings: np.ndarray | None = None


def patch_totals(site: SiteState) -> pl.DataFrame:
    places, patch_of = with_first_ruins(site.patches, site.ruins), np.arange(site.patches.height)
    checks = site.checks(site.evidence.of_places(places), patch_of, lambda said, _: (_is_ruined(said), False))
    rows = []
    for total in totals(site.patch_units, checks, site.dates, site.groups(places)[:1]):
        values = [total.estimate, *total.interval(), total.found, total.is_known]
        rows.append([total.date, *(each[0].item() for each in values)])
    return pl.DataFrame(
        rows, ["date", "estimated_destroyed", "low", "high", "n_known", "are_patches_known"], orient="row"
    )


def from_footprints(site: SiteState, footprints: pl.DataFrame, spots: np.ndarray, has_model: bool) -> BuildingCounts:
    rows = site.on_site(with_ruins(footprints, site.ruins.drop("patch", "nearest"), site.lattice))
    is_mapped, is_old, patch_of, nearest = (
        rows[name].to_numpy() for name in ("is_mapped", "is_old", "patch", "nearest")
    )
    assessed = []
    for check in site.evidence.of_places(rows):
        found = check.found * ~is_old
        unmapped = found[~is_mapped].sum() / max(1, found[is_mapped].sum())
        weights = check.weights * (is_mapped & ~is_old)
        assessed.append(replace(check, found=found, taught=found, weights=weights, unmapped=unmapped))
    model, dates = BuildingModel(rows, site.patches, site.lattice, site.chances, spots), site.evidence.dates
    labelled = [(dates.index(check.date), check) for check in assessed if check.date in dates]
    chances = model.chances(labelled)
    # A ruin on no footprint has no chance of its own, and is timed by its patch's.
    counted = with_edges_filled(chances, rows, 2 * EDGE_PATCHES * site.lattice.patch_m)
    units = site.units(nearest, np.where(is_mapped, counted, site.chances[:, nearest]), is_mapped & ~is_old)

    def ruins_in(said: pl.DataFrame, date: datetime.date) -> tuple[np.ndarray, bool]:
        """A patch's ruins, shared among its buildings by their chances."""
        own = np.nan_to_num(units.chances_on(date)) * units.is_estimated
        in_patch = np.bincount(patch_of + 1, own).clip(1e-9)[patch_of + 1]
        any_in_patch = -np.expm1(np.bincount(patch_of + 1, np.log1p(-own.clip(max=0.999))))[patch_of + 1]
        number = np.where(
            said["buildings"].is_null(), in_patch / any_in_patch.clip(1e-9), said["buildings"].fill_null(0)
        )
        return _is_ruined(said) * number * own / in_patch, _is_uncounted(said)

    shares = rows.select(share_of_home(pl.col("area_m2"))).to_numpy().ravel()
    people = shares * _people_per_share(site, np.bincount(nearest, shares, site.patches.height))[nearest]
    groups = site.groups(rows)
    found = list(totals(units, site.checks(iter(assessed), patch_of, ruins_in), site.dates, groups))
    rows = _described(site, rows, chances, _cutoff(chances, labelled) if has_model else np.inf).with_columns(
        people=people
    )
    return BuildingCounts(found, groups, people, rows, groups @ np.ones(rows.height))


def from_points(site: SiteState) -> BuildingCounts:
    """The units are the patches, for what is estimated, and then the ruins, which count where they lie."""
    ruins, count = site.ruins.filter(is_old=False), site.patches.height
    nearest, patch = np.r_[np.arange(count), ruins["nearest"]], ruins["patch"].to_numpy()
    places = site.patches.select("lon", "lat", found_on=pl.lit(None, pl.Date))
    places = pl.concat([places, ruins.select(places.columns)])
    is_patch = np.arange(len(nearest)) < count

    def in_patches(of_ruins: np.ndarray) -> np.ndarray:
        return np.bincount(patch[patch >= 0], of_ruins[count:][patch >= 0], len(nearest))

    def for_counts(check: Check) -> Check:
        is_known = check.is_known & (in_patches(~check.is_known) == 0)
        taught = in_patches(check.found)
        on_edges = check.found.sum() / max(1, taught.sum()) - (taught.sum() > 0)
        return replace(check, is_known=is_known, taught=taught, weights=check.weights * is_known, unmapped=on_edges)

    counted = site.evidence.verdicts.filter(verdict="destroyed")["buildings"].drop_nulls().to_numpy()
    examples = np.r_[counted, np.unique(patch[patch >= 0], return_counts=True)[1]]

    def ruins_in(said: pl.DataFrame, _: datetime.date) -> tuple[np.ndarray, bool]:
        return _is_ruined(said) * said["buildings"].fill_null(examples.mean()).to_numpy(), _is_uncounted(said)

    checks = map(for_counts, site.evidence.of_places(places))
    is_countable = len(examples) or not _is_ruined(site.evidence.verdicts).any()
    examples = examples if len(examples) else np.ones(1)
    checks = site.checks(checks, np.where(is_patch, nearest, -1), ruins_in, is_count=True) if is_countable else []
    units, groups = site.units(nearest, site.chances[:, nearest], is_patch, is_count=True), site.groups(places)

    assessed = site.evidence.assessed
    points = site.on_site(assessed.points.select("lon", "lat").unique())["nearest"]
    is_assessed = assessed.history(places[:count])["intact_until"].is_not_null().to_numpy()
    buildings = buildings_from_points(np.bincount(points, minlength=count), is_assessed, assessed.is_census)
    people = _people_per_share(site, np.nan_to_num(buildings))[nearest]
    return BuildingCounts(list(totals(units, checks, site.dates, groups)), groups, people, pl.DataFrame())


def count_rows(site: SiteState, counts: BuildingCounts) -> pl.DataFrame:
    """A row for each date and `group`: 0 for the site, and then each district."""
    ground_of, patch_m2 = site.groups(site.patches), site.lattice.patch_m**2
    whole = np.array(
        [site.patches.height, *(ground.area_m2(each) / patch_m2 for each in site.districts.outlines)]
        if site.districts
        else [site.patches.height]
    )
    frames = []
    for index, total in enumerate(counts.totals):
        is_observed = np.isfinite(site.scores[index]) if site.evidence.dates else np.zeros(site.patches.height, bool)
        for each in site.evidence.rounds_by_date.get(total.date, []):
            is_observed = is_observed | each.holds(site.patches)
        lived = counts.groups @ (total.by_unit * counts.people) / (counts.groups @ total.by_unit).clip(1e-9)
        low, high = total.interval()
        columns = {
            "group": np.arange(len(whole)),
            "buildings_destroyed": total.estimate,
            "buildings_low": low,
            "buildings_high": high,
            "people": lived * total.estimate,
            "is_known": total.is_known,
            "share_observed": (ground_of @ is_observed / whole).clip(0, 1),
            "n_buildings": np.full(len(whole), np.nan) if counts.n_buildings is None else counts.n_buildings,
        }
        frames.append(pl.DataFrame(columns, nan_to_null=True).with_columns(date=total.date))
    return pl.concat(frames)


def district_rows(rows: pl.DataFrame, districts: NamedAreas) -> pl.DataFrame:
    outlines = np.asarray(shapely.to_wkb(districts.outlines)).tolist()
    named = pl.DataFrame({"area_id": districts.ids, "area_name": districts.names, "geometry": outlines})
    return rows.join(named.with_columns(group=pl.int_range(1, pl.len() + 1)), on="group")


def _described(site: SiteState, rows: pl.DataFrame, chances: np.ndarray, cutoff: float) -> pl.DataFrame:
    """The images date a ruin within what the assessments allow."""
    history = site.evidence.assessed.history(rows)
    days = np.array([*site.evidence.dates, None], "datetime64[D]")
    is_allowed = ~(
        days[:-1, None] <= history["intact_until"].to_numpy() + np.timedelta64(site.evidence.assessed.snap_days, "D")
    )
    flagged = np.vstack([(chances >= cutoff) & is_allowed, np.ones(rows.height, bool)]).argmax(0)
    return rows.with_columns(
        score=chances[-1].astype(float).round(6) if len(chances) else None,
        first_destroyed=pl.when(~pl.col("is_old")).then(pl.min_horizontal(pl.Series(days[flagged]), "found_on")),
        is_assessed=history["intact_until"].is_not_null() | history["destroyed_by"].is_not_null(),
        destroyed_by="found_on",
    )


def _cutoff(chances: np.ndarray, checks: list[tuple[int, Check]]) -> float:
    kept = [(chances[date], check.taught, (check.weights > 0) & np.isfinite(chances[date])) for date, check in checks]
    scores, truth = (np.concatenate([np.zeros(0), *(each[part][each[2]] for each in kept)]) for part in (0, 1))
    return choose_cutoff(scores, truth, np.ones(len(truth)), "f1") if len(np.unique(truth)) == 2 else 0.5


def _people_per_share(site: SiteState, shares: np.ndarray) -> np.ndarray:
    if site.people is None:
        return np.full(site.patches.height, np.nan)
    return people_per_share(site.patches, site.people, shares, site.lattice.patch_m)


def _is_ruined(said: pl.DataFrame) -> np.ndarray:
    return (said["verdict"] == "destroyed").fill_null(False).to_numpy().astype(float)


def _is_uncounted(said: pl.DataFrame) -> bool:
    return said.filter(verdict="destroyed")["buildings"].has_nulls()
