"""A user's table: columns found in any letter case, and converted only when used."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import polars as pl

from ..core.errors import EarthtallyError, suggest
from .paths import Paths
from .spellings import date_readings, decimal_mark, is_missing, read_numbers
from .table_files import GEOMETRY_LAT, GEOMETRY_LON, read_table_file

USUAL_LAT = (GEOMETRY_LAT, "lat", "latitude", "latnum", "lat_mod", "lat_modified", "lat_dd_mod", "gps_lat")
USUAL_LAT += ("y", "point_y")
USUAL_LON = (GEOMETRY_LON, "lon", "longitude", "long", "lng", "longnum", "lon_mod", "lon_modified", "lon_dd_mod")
USUAL_LON += ("gps_lon", "x", "point_x")


@dataclass(frozen=True)
class Table:
    name: str
    cells: pl.DataFrame
    is_typed: bool = False

    @classmethod
    def of(cls, name: str, cells: pl.DataFrame, is_typed: bool) -> "Table":
        """Trims the cells and drops the empty rows."""
        trimmed = pl.DataFrame(column.str.strip_chars().replace("", None) for column in cells.iter_columns())
        return cls(name, trimmed.filter(pl.any_horizontal(pl.all().is_not_null())), is_typed)

    @classmethod
    def from_file(cls, path: Path) -> "Table":
        return cls.of(path.name, *read_table_file(path))

    @classmethod
    def read(cls, paths: Paths) -> "Table":
        """All the files, one under another."""
        first, *others = tables = [cls.from_file(path) for path in paths.all()]
        spelled = {name.casefold(): name for name in first.cells.columns}
        for other in others:
            if differing := set(spelled) ^ {name.casefold() for name in other.cells.columns}:
                raise EarthtallyError(f'Only one of {first.name} and {other.name} has a column "{min(differing)}".')
        frames = [first.cells, *(other.cells.rename(lambda name: spelled[name.casefold()]) for other in others)]
        cells = pl.concat(frames, how="diagonal")
        if cells.is_empty():
            raise EarthtallyError(f"{first.name} has a header but no rows ({paths.key}).")
        return cls(", ".join(table.name for table in tables[:3]), cells, all(table.is_typed for table in tables))

    def find(self, *names: str) -> str | None:
        """The first of the names that is a column, as the file spells it."""
        for name in names:
            found = [column for column in self.cells.columns if column.strip().casefold() == name.strip().casefold()]
            if len(found) > 1:
                raise EarthtallyError(f'{self.name} has {len(found)} columns named "{name}". Rename all but one.')
            if found:
                return found[0]
        return None

    def column(self, name: str | None, key: str, usual: Sequence[str] = ()) -> str:
        """The column that the study names under `key` or, if it names none, a usual one."""
        if found := self.find(name) if name else self.find(*usual):
            return found
        if name:
            raise EarthtallyError(f'{self.name} has no column "{name}" ({key}). {suggest(name, self.cells.columns)}')
        tried = ", ".join(name for name in usual if name not in (GEOMETRY_LAT, GEOMETRY_LON))
        raise EarthtallyError(
            f"{self.name} has no column with a usual name ({tried}). {f'Set {key}.' if key else 'Rename one.'}"
        )

    def matching(self, patterns: Sequence[str], key: str) -> list[str]:
        found: list[str] = []
        for pattern in patterns:
            matches = [name for name in self.cells.columns if fnmatchcase(name.casefold(), pattern.casefold())]
            found += [self.column(name, key) for name in matches or [pattern]]
        return sorted(set(found), key=str.casefold)

    def ids(self, column: str) -> pl.Series:
        if (ids := self.cells[column]).has_nulls():
            raise self.fault(column, ids.is_null(), "but every row needs an id")
        return ids

    def text(self, column: str) -> pl.Series:
        return self.cells[column].set(is_missing(self.cells[column]), None)

    def numbers(self, column: str) -> pl.Series:
        text = self.text(column)
        marks = "." if self.is_typed or (self._decimal == "." and not text.str.contains(",").any()) else ".,"
        readings = {mark: read_numbers(text, mark) for mark in marks}
        unread = {mark: text.is_not_null() & ~values.is_finite().fill_null(False) for mark, values in readings.items()}
        whole = {mark: values for mark, values in readings.items() if not unread[mark].any()}
        if not whole:
            raise self.fault(column, min(unread.values(), key=lambda bad: bad.sum()), "which is not a number")
        if len(whole) == 1 or whole["."].equals(whole[","]):
            return next(iter(whole.values()))
        if self._decimal is None and text.str.contains(",").any():
            reason = "where the comma could mark decimals or thousands. Save numbers without thousands separators"
            raise self.fault(column, whole["."] != whole[","], reason)
        return whole[self._decimal or "."]

    def dates(self, *columns: str) -> list[pl.Series]:
        """Columns read together share their evidence on whether the day or the month comes first."""
        texts = [self.text(column) for column in columns]
        readings = date_readings(pl.concat(texts).drop_nulls().unique())
        dates: dict[str, datetime.date] = {}
        for column, text in zip(columns, texts, strict=True):
            for spelling in text.drop_nulls().unique(maintain_order=True):
                found = set(readings[spelling].values())
                if len(found) != 1:
                    reason = "where the day or the month could come first" if found else "which is not a date"
                    raise self.fault(column, text == spelling, f"{reason}. Write dates as 2017-10-21")
                dates[spelling] = found.pop()
        return [text.replace_strict(dates, default=None, return_dtype=pl.Date) for text in texts]

    def locations(self, lon: str | None, lat: str | None, key: str) -> pl.DataFrame:
        """Columns `lon` and `lat`, both NULL where either is missing or both are 0, as surveys mark a missing fix."""
        found = {}
        for axis, name, usual, limit in (("lon", lon, USUAL_LON, 180), ("lat", lat, USUAL_LAT, 90)):
            column = self.column(name, key and f"{key}.{axis}", usual)
            found[axis] = self.numbers(column)
            if (outside := found[axis].abs() > limit).any():
                raise self.fault(column, outside, f"which is not in degrees between -{limit} and {limit}")
        is_placed = ((pl.col("lon") != 0) | (pl.col("lat") != 0)) & pl.all_horizontal(pl.all().is_not_null())
        return pl.DataFrame(found).select(pl.when(is_placed).then(pl.col(axis)).alias(axis) for axis in found)

    def fault(self, column: str, rows: pl.Series, reason: str) -> EarthtallyError:
        """An error about the first of the marked rows."""
        row = rows.arg_true()[0]
        value = self.cells[column][row]
        holds = "nothing" if value is None else f'"{value[:60]}"'
        return EarthtallyError(f'{self.name}, data row {row + 1}: column "{column}" holds {holds}, {reason}.')

    @cached_property
    def _decimal(self) -> str | None:
        return decimal_mark(self.cells)
