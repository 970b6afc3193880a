"""A table of places to predict, such as villages."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.areas import NamedAreas
from ..core.errors import EarthtallyError, PastLimitError
from ..core.ground import unbroken
from ..core.progress import warn_once
from ..study.poverty import Map
from .areas import ids_and_names, read_named_areas
from .groups import categories
from .layout import Wanted, named
from .tables import DHS_FIX_SOURCE, Table, place_columns

MAX_POINTS = 1_000_000
APART_DEGREES = 1


@dataclass(frozen=True)
class PointsFile:
    rows: pl.DataFrame
    """Columns box_id, lon, lat, population, area (NULL outside all areas) and row, in id order."""
    areas: NamedAreas
    table: Table

    def features(self, names: list[str]) -> np.ndarray | None:
        """Points × features, or None if the file has none of those columns."""
        if not any(map(self.table.find, names)):
            return None
        columns = [self.table.column(name, self.table.paths.key) for name in names]
        return np.column_stack([self.table.measures(column).to_numpy() for column in columns])[self.rows["row"]]


def read_points(wanted: Map, features: list[str]) -> PointsFile:
    """With the columns that match `features`, where the file has them."""
    points = wanted.points
    assert points
    names = [points.id, points.population, *([] if wanted.area else [wanted.id, wanted.name])]
    needed = [*map(named, filter(None, names)), *place_columns(points.lon, points.lat)]
    table = Table.read(points.file, Wanted(needed, named(*features, DHS_FIX_SOURCE)))
    if table.cells.height > MAX_POINTS:
        raise PastLimitError(f"{table.name} has {table.cells.height:,} points, and the limit is {MAX_POINTS:,}.")

    rows = table.locations(points.lon, points.lat, points.key()).with_row_index("row")
    ids = _ids(table, points.id, points.key("id"))
    rows = rows.with_columns(box_id=ids, population=_people(table, points.population, points.key("population")))
    if wanted.area:
        areas = read_named_areas(wanted)
        point, area = areas.holding(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        first = pl.DataFrame({"row": point, "area": area}).cast({"row": pl.UInt32}).unique("row", keep="first")
        rows = rows.join(first, on="row", how="left")
    else:
        keys = ids_and_names(table, wanted)
        if wanted.name and not wanted.id:
            names = categories(pl.Series([name for _, name in keys]))
            _require_one_area_each(rows.with_columns(name=names).drop_nulls("lon"), wanted)
            keys = list(zip(names, names, strict=True))
        areas = NamedAreas.of(dict(keys), {})
        number = {key: index for index, key in enumerate(areas.ids)}
        rows = rows.with_columns(area=pl.Series([number[key] for key, _ in keys]))

    located = rows.drop_nulls("lon").sort("box_id")
    if not located["area"].count():
        raise EarthtallyError(f"No point of {table.name} has a location in the map's area ({points.key()}).")
    if unplaced := rows.height - located.height:
        warn_once(f"{points.key()} leaves out {unplaced} places that have no location")
    return PointsFile(located, areas, table)


def _require_one_area_each(rows: pl.DataFrame, wanted: Map) -> None:
    """A name whose points fall in two groups, much farther apart than they are wide, may be two districts."""
    if rows.is_empty():
        return
    rows = rows.with_columns(lon=unbroken(rows["lon"].to_numpy()))
    for axis in (pl.col("lon"), pl.col("lat")):
        gap = axis.sort().diff().slice(2, (pl.len().cast(pl.Int64) - 3).clip(0)).max()  # One stray is not a group.
        spans = rows.group_by("name").agg(gap=gap, width=axis.max() - axis.min() - gap)
        if (torn := spans.filter(pl.col("gap") > (2 * pl.col("width")).clip(APART_DEGREES))["name"]).len():
            raise EarthtallyError(
                f'The points called "{torn.min()}" lie in groups far apart, and may be different areas. Set '
                f'{wanted.key("id")} to a column that tells them apart, or to "{wanted.name}" if they are one.'
            )


def _ids(table: Table, name: str | None, key: str) -> pl.Series:
    if not name:
        return pl.int_range(1, table.cells.height + 1, eager=True).cast(pl.String)
    return table.unique_ids(table.column(name, key))


def _people(table: Table, name: str | None, key: str) -> pl.Series | pl.Expr:
    if not name:
        return pl.lit(None, pl.Float64)
    column = table.column(name, key)
    people = table.measures(column)
    if (unusable := (people < 0).fill_null(True)).any():
        raise table.fault(column, unusable, f"but every place needs its number of people, if only 0 ({key})")
    return people
