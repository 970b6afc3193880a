"""What a site's assessments say: the ground that each round looked at, and each ruin that they found."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ..coverage import covered_ground
from .labels import rounds

SAME_RUIN_M = 2
# An assessment that lists intact buildings too has a point on every building, so it shows its ground more exactly.
SHARE_INTACT_OF_A_CENSUS = 0.2
REACH_OF_A_CENSUS = {"widest_empty_m": 250, "margin_m": 50}
REACH_OF_DAMAGE = {"widest_empty_m": 1000, "margin_m": 100}


@dataclass(frozen=True)
class Round:
    first: datetime.date
    last: datetime.date
    ground: shapely.Geometry

    def holds(self, places: pl.DataFrame) -> np.ndarray:
        shapely.prepare(self.ground)
        return shapely.contains_xy(self.ground, places["lon"].to_numpy(), places["lat"].to_numpy())


@dataclass(frozen=True)
class Baseline:
    date: datetime.date
    rival: datetime.date | None
    """The next image's date, if it is near enough to compete with the baseline for an assessment."""

    def is_described_by(self, assessed: pl.Expr, snap_days: int) -> pl.Expr:
        """An assessment just after the baseline describes it only if no later image is nearer to it."""
        lead = (assessed - self.date).dt.total_days()
        gap = (self.rival - self.date).days if self.rival else 2 * snap_days + 1
        return (lead <= snap_days) & (2 * lead < gap)


@dataclass(frozen=True)
class Assessments:
    points: pl.DataFrame
    """Rows of `damage_labels`."""
    areas: Sequence[shapely.Geometry | None]
    """The ground that each release assessed, where the study says."""
    left_out: shapely.Geometry | None
    counted: Sequence[str]
    """The classes that count as destroyed."""
    baseline: Baseline | None
    snap_days: int

    @property
    def is_census(self) -> bool:
        return _is_census(self.points)

    @cached_property
    def rounds(self) -> list[Round]:
        """In order. Of a release's own ground, a round has the pieces that it has a point in, such as one town."""
        found = []
        covered = {release: self._ground_of(release) for release in self.points["release"].unique()}
        for (first, last), own in sorted(self._dated.partition_by("first", "last", as_dict=True).items()):
            pieces = []
            for (release,), points in own.partition_by("release", as_dict=True).items():
                parts = shapely.get_parts(covered[release])
                if self.areas[release] is None:
                    places = np.asarray(shapely.points(points.select("lon", "lat").to_numpy()))
                    parts = parts[np.unique(shapely.STRtree(places).query(parts, predicate="intersects")[0])]
                pieces += list(parts)
            assessed = shapely.union_all(pieces)
            found.append(Round(first, last, shapely.difference(assessed, self.left_out) if self.left_out else assessed))
        return found

    @cached_property
    def ruins(self) -> pl.DataFrame:
        """Each destroyed building once: lon, lat, `found_on` (its first round's first day), and `is_old`.

        Once destroyed, always destroyed, whatever later rounds say.
        """
        from scipy.spatial import KDTree

        ruins = pl.DataFrame(schema={"lon": pl.Float64, "lat": pl.Float64, "found_on": pl.Date})
        for each in self.rounds:
            own = self._dated.filter(pl.col("damage").is_in(self.counted), first=each.first)
            own = own.filter(each.holds(own)).select("lon", "lat", found_on="first").unique(maintain_order=True)
            if ruins.height and own.height:
                own = own.filter(KDTree(_in_space(ruins)).query(_in_space(own))[0] > SAME_RUIN_M)
            ruins = pl.concat([ruins, own])
        is_old = self.baseline.is_described_by(pl.col("found_on"), self.snap_days) if self.baseline else False
        return ruins.with_columns(is_old=is_old)

    def history(self, places: pl.DataFrame) -> pl.DataFrame:
        """The `intact_until` and `destroyed_by` of places with lon, lat, and the `found_on` of their first ruin."""
        intact_until = np.full(places.height, "NaT", "datetime64[D]")
        for each in self.rounds:
            intact_until[each.holds(places) & ~(places["found_on"] <= each.first).fill_null(False).to_numpy()] = (
                each.last
            )
        return pl.DataFrame({"intact_until": intact_until, "destroyed_by": places["found_on"]})

    @cached_property
    def _dated(self) -> pl.DataFrame:
        return self.points.join(rounds(self.points["date"], self.snap_days), on="date", maintain_order="left")

    def _ground_of(self, release: int) -> shapely.Geometry:
        if (area := self.areas[release]) is not None:
            return area
        own = self.points.filter(release=release)
        reach = REACH_OF_A_CENSUS if _is_census(own) else REACH_OF_DAMAGE
        return covered_ground(own["lon"].to_numpy(), own["lat"].to_numpy(), **reach)


def _is_census(points: pl.DataFrame) -> bool:
    """UNOSAT also gives "none" to a point in the rounds before it was hit, so the last round decides."""
    last = points.filter(pl.col("date") == pl.max("date").over("lon", "lat"))
    return bool(last.height) and (last["damage"] == "none").sum() >= SHARE_INTACT_OF_A_CENSUS * last.height


def _in_space(places: pl.DataFrame) -> np.ndarray:
    return ground.in_space(places["lon"].to_numpy(), places["lat"].to_numpy())
