"""Which squares of a site are destroyed, since when, and on whose word."""

import datetime
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ..background import SiteSettings
from ..views import Views

MOST_MARKS = 100_000
POINT_M = 10
MOST_CHANGED = 0.03
"""The share of patches that is marked where there is only a ranking."""
DENSE_M = 500
MARKS = {"column": pl.Int64, "row": pl.Int64, "estimated": pl.Date, "assessed": pl.Date}
PARTS = [["north-west", "north", "north-east"], ["west", "centre", "east"], ["south-west", "south", "south-east"]]


class Spot(NamedTuple):
    lon: float
    lat: float
    part: str


@dataclass(frozen=True)
class Damage:
    """Squares lie on a lattice in `crs`, whose columns run east and whose rows run south."""

    crs: str
    side_m: float
    bounds: tuple[float, float, float, float]
    """Of the site, in metres."""
    dates: list[datetime.date]
    marks: pl.DataFrame
    """A square's `column` and `row`, and the dates from which it is `estimated` and `assessed` as destroyed."""
    is_only_ranked: bool = False
    """Whether no model has a cutoff, so that the marks are only the squares that changed most."""
    assessed_ruins: int | None = None
    """For a site with no images, the points behind the marks."""

    @classmethod
    def of(cls, views: Views, site: str, settings: SiteSettings) -> "Damage | None":
        damage = _of_patches(views, site, settings) or _of_points(views, site, settings)
        return damage and damage._within_limit()

    @property
    def centre(self) -> tuple[float, float]:
        west, south, east, north = self.bounds
        return self._in_degrees((west + east) / 2, (south + north) / 2)

    def densest(self) -> Spot | None:
        if self.marks.is_empty():
            return None
        across = max(1, round(DENSE_M / self.side_m))
        squares = self.marks.group_by(x=pl.col("column") // across, y=pl.col("row") // across)
        densest = squares.agg(pl.mean("column", "row"), pl.len()).sort("len", "x", "y").row(-1, named=True)
        x, y = (densest["column"] + 0.5) * self.side_m, -(densest["row"] + 0.5) * self.side_m
        west, south, east, north = self.bounds
        down, over = (min(2, int(3 * way)) for way in ((north - y) / (north - south), (x - west) / (east - west)))
        return Spot(*self._in_degrees(x, y), PARTS[down][over])

    def _in_degrees(self, east: float, north: float) -> tuple[float, float]:
        lon, lat = ground.in_degrees(np.array([[east, north]]), self.crs)[0]
        return float(lon), float(lat)

    def _within_limit(self) -> "Damage":
        if self.marks.height <= MOST_MARKS:
            return self
        marks = _earliest(self.marks.with_columns(pl.col("column", "row") // 2))
        return replace(self, side_m=2 * self.side_m, marks=marks)._within_limit()


def _of_patches(views: Views, site: str, settings: SiteSettings) -> Damage | None:
    """An assessment outranks the model, both where it finds a ruin and where it finds none."""
    query = (
        "SELECT date, count(is_destroyed) AS judged FROM destruction_panel WHERE site = ? GROUP BY date ORDER BY date"
    )
    dates = views.query(query, site)
    query = """
        SELECT any_value(crs), min(grid_column), max(grid_row) + 1, max(grid_column) + 1, min(grid_row)
        FROM patches WHERE site = ?
    """
    crs, left, bottom, right, top = views.query(query, site).row(0)
    if dates.is_empty() or crs is None:
        return None
    is_only_ranked = not dates["judged"].sum()
    query = """
        WITH most_changed AS (SELECT quantile_cont(score, 1 - $2) AS edge FROM destruction_panel WHERE site = $1 AND $3)
        SELECT grid_column AS "column", grid_row AS "row",
            min(date) FILTER (WHERE label IS NULL AND coalesce(is_destroyed, score > edge)) AS estimated,
            min(date) FILTER (WHERE label = 1) AS assessed
        FROM destruction_panel JOIN patches USING (site, patch_id), most_changed
        WHERE site = $1 GROUP BY ALL HAVING coalesce(estimated, assessed) IS NOT NULL ORDER BY ALL
    """
    marks, side = views.query(query, site, MOST_CHANGED, is_only_ranked), settings.patch_m
    bounds = left * side, -bottom * side, right * side, -top * side
    return Damage(crs, side, bounds, dates["date"].to_list(), marks.cast(pl.Schema(MARKS)), is_only_ranked)


def _of_points(views: Views, site: str, settings: SiteSettings) -> Damage | None:
    points = views.rows("damage_labels", site=site)
    if settings.area is not None:
        points = points.filter(shapely.intersects_xy(settings.area, points.select("lon", "lat").to_numpy()))
    is_new = pl.col("date") > (settings.baseline or datetime.date.min)
    dates = points.filter(is_new)["date"].unique().sort().to_list()
    if not dates:
        return None
    lon, lat = points.select("lon", "lat").to_numpy().T
    crs = ground.utm_zone(float(np.median(ground.unbroken(lon))), float(np.median(lat)))
    east, north = ground.transformer(ground.WGS84, crs).transform(lon, lat)
    points = points.with_columns(column=np.floor(east / POINT_M), row=np.floor(-north / POINT_M))

    ruins = points.filter(pl.col("damage").is_in(settings.counted))
    ruins = ruins.group_by("lon", "lat", "column", "row").agg(pl.min("date")).filter(is_new)
    marks = _earliest(ruins.select("column", "row", estimated=None, assessed="date").cast(pl.Schema(MARKS)))
    margin = 10 * POINT_M
    bounds = east.min() - margin, north.min() - margin, east.max() + margin, north.max() + margin
    return Damage(crs, POINT_M, bounds, dates, marks, assessed_ruins=ruins.height)


def _earliest(marks: pl.DataFrame) -> pl.DataFrame:
    return marks.group_by("column", "row").agg(pl.min("estimated", "assessed")).sort("column", "row")
