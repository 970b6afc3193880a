"""The map of a site: its damage on each date, over its own imagery, with its districts."""

import datetime
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.threads import map_ahead
from ..answers.destruction import Count
from ..background import Piece, SitePictures, SiteSettings
from ..pictures import picture
from ..views import Views
from ..wording import WHOLE, day, rounded
from .damage import Damage
from .districts import Districts
from .ranking import Entry, Ranking

# To the colour-blind, a plain red would sink into fields and sand. This one turns blue.
ASSESSED, ESTIMATED, UNSEEN = "#e61aab", "#ffd21f", "#f4f6f8"
MOST_DATES = 120
MOST_ENTRIES = 4000
"""Districts times dates."""
UNSEEN_PX = 256
PICTURE_BYTES = 4_800_000
"""For the imagery of all sites, as the page holds it."""
QUALITIES = (72, 50, 25, 5)


@dataclass(frozen=True)
class Moment:
    """The site on one date."""

    date: datetime.date
    count: Count | None
    ranking: Ranking | None
    unseen: Piece | None


@dataclass(frozen=True)
class SiteMap:
    damage: Damage
    baseline: datetime.date | None
    moments: list[Moment]
    districts: Districts | None
    pictures: SitePictures

    @classmethod
    def of(cls, views: Views, site: str, settings: SiteSettings, damage: Damage, pictures: SitePictures) -> "SiteMap":
        districts, ids = _districts(views, site, damage.crs)
        areas = views.query("SELECT * EXCLUDE (geometry) FROM destruction_areas WHERE site = ? ORDER BY ALL", site)
        timeline = views.rows("destruction_timeline", site=site)
        counts = {row["date"]: Count.of(row) for row in timeline.to_dicts()}
        dates = damage.dates if damage.assessed_ruins is None else list(counts) or damage.dates
        dates = evenly(dates, min(MOST_DATES, MOST_ENTRIES // max(1, len(ids))))
        unseen = _unseen(views, site, damage, settings.patch_m)
        axis = 0, areas.select(pl.max("buildings_high")).item() or 1
        moments = [
            Moment(date, counts.get(date), _ranking(areas.filter(date=date), ids, axis), unseen.get(date))
            for date in dates
        ]
        return cls(damage, settings.baseline, moments, districts, pictures)

    @property
    def legend(self) -> list[tuple[str, str]]:
        marks, legend = self.damage.marks, []
        if marks["assessed"].count():
            legend.append((ASSESSED, "Destroyed, as assessed"))
        if marks["estimated"].count():
            meaning = (
                "Changed most, and unchecked" if self.damage.is_only_ranked else "Probably destroyed, by the model"
            )
            legend.append((ESTIMATED, meaning))
        if any(moment.unseen for moment in self.moments):
            legend.append((UNSEEN, "Not seen on this date"))
        return legend

    def for_page(self, picture_bytes: int) -> dict[str, Any]:
        dates, marks = [moment.date for moment in self.moments], self.damage.marks
        corner = [marks[axis].min() or 0 for axis in ("column", "row")]

        def moment_of(column: str) -> list[int]:
            """The first on or after each date. One past the last means never."""
            return [bisect_left(dates, date) if date else len(dates) for date in marks[column]]

        return {
            "bounds": [round(edge) for edge in self.damage.bounds],
            "districts": self.districts.for_page() if self.districts else [],
            "marks": {
                "side": self.damage.side_m,
                "corner": corner,
                "columns": (marks["column"] - corner[0]).to_list(),
                "rows": (marks["row"] - corner[1]).to_list(),
                "estimated": moment_of("estimated"),
                "assessed": moment_of("assessed"),
            },
            "colours": {"assessed": ASSESSED, "estimated": ESTIMATED},
            "legend": self.legend,
            "pictures": self._encoded_pictures(picture_bytes),
            "moments": [self._described(moment) for moment in self.moments],
        }

    def position(self, lon: float, lat: float) -> list[int]:
        return [int(metres) for metres in ground.transformer(ground.WGS84, self.damage.crs).transform(lon, lat)]

    def _described(self, moment: Moment) -> dict[str, Any]:
        count = moment.count
        return {
            "date": day(moment.date),
            "count": f"{count.sentence}{f' ({count.span})' if count.span else ''}" if count else "",
            "picture": sum(date <= moment.date for date in self.pictures.later),
            "unseen": [_encoded(moment.unseen, "png")] if moment.unseen else [],
            "ranking": moment.ranking and moment.ranking.for_page(),
        }

    def _encoded_pictures(self, most_bytes: int) -> list[dict[str, Any]]:
        """The one from before, then the later ones, at the best quality that fits."""
        if not (self.pictures.before and self.baseline):
            return []
        dated = {self.baseline: self.pictures.before} | self.pictures.later
        found = []
        for quality in QUALITIES:
            encoded = map_ahead(
                lambda pieces, q=quality: [_encoded(each, "webp", q) for each in pieces], dated.values()
            )
            found = [{"date": day(date), "pieces": pieces} for date, pieces in zip(dated, encoded, strict=True)]
            if sum(len(piece["image"]) for each in found for piece in each["pieces"]) <= most_bytes:
                break
        return found


def evenly(dates: list[datetime.date], most: int) -> list[datetime.date]:
    """At most so many, with the last among them."""
    places = np.linspace(len(dates) - 1, 0, min(len(dates), max(1, most)))
    return [dates[round(place)] for place in places[::-1]]


def _districts(views: Views, site: str, crs: str) -> tuple[Districts | None, list[str]]:
    """Those that hold any of the site's ground, worst hit first, and their ids."""
    query = """
        SELECT area_id, area_name, geometry FROM destruction_areas WHERE site = ?
        QUALIFY date = max(date) OVER ()
            AND bool_or(share_observed > 0 OR buildings_destroyed IS NOT NULL) OVER (PARTITION BY area_id)
        ORDER BY buildings_destroyed DESC NULLS LAST, area_id
    """
    if (rows := views.query(query, site)).is_empty():
        return None, []
    outlines = np.asarray(shapely.from_wkb(rows["geometry"].to_numpy()))
    return Districts.of(rows["area_name"].to_list(), outlines, crs), rows["area_id"].to_list()


def _ranking(areas: pl.DataFrame, ids: list[str], axis: tuple[float, float]) -> Ranking | None:
    entries, places = [], {area: place for place, area in enumerate(ids)}
    for row in areas.sort("buildings_destroyed", descending=True, maintain_order=True).to_dicts():
        if count := Count.of(row):
            span = count.span or "counted"
            facts = [("Buildings destroyed", f"{count.number} ({span})")]
            if row["n_buildings"] is not None:
                facts.append(("Buildings in all", WHOLE(row["n_buildings"])))
            if row["people"] is not None:
                facts.append(("People who lived in them", rounded(row["people"])))
            facts.append(("Ground seen", f"{row['share_observed']:.0%}"))
            entries.append(
                Entry(places[row["area_id"]], count.estimate, count.low, count.high, count.number, span, facts)
            )
    return Ranking("Buildings destroyed", entries, axis=axis) if entries else None


def _unseen(views: Views, site: str, damage: Damage, patch_m: float) -> dict[datetime.date, Piece]:
    """A veil over the ground that was mostly hidden, for each date that has any."""
    west, south, east, north = damage.bounds
    cell_m = patch_m * np.ceil(max(east - west, north - south) / patch_m / UNSEEN_PX)
    query = """
        SELECT date, CAST(floor(((grid_column + 0.5) * $2 - $3) / $5) AS INTEGER) AS x,
            CAST(floor(((grid_row + 0.5) * $2 + $4) / $5) AS INTEGER) AS y
        FROM destruction_panel JOIN patches USING (site, patch_id)
        WHERE site = $1 GROUP BY ALL HAVING 2 * count(score) < count(*)
    """
    cells, veils = views.query(query, site, patch_m, west, north, float(cell_m)), {}
    for (date,), own in cells.partition_by("date", as_dict=True).items():
        height, width = own.select("y", "x").to_numpy().max(0) + 1
        rgba = np.zeros((height, width, 4), np.uint8)
        rgba[own["y"].to_numpy(), own["x"].to_numpy()] = [*bytes.fromhex(UNSEEN[1:]), 190]
        veils[date] = Piece(west, north - height * cell_m, west + width * cell_m, north, rgba)
    return veils


def _encoded(piece: Piece, kind: str, quality: int = 100) -> dict[str, Any]:
    bounds = [round(float(edge), 1) for edge in (piece.west, piece.south, piece.east, piece.north)]
    return {"bounds": bounds, "image": picture(piece.rgba, kind, quality)}
