"""A user's table: columns found in any letter case, and converted only when used."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from ..core.errors import EarthtallyError, suggest
from ..core.paths import Paths
from ..core.privacy import without_decimals
from ..core.progress import warn_once
from .codes import blanked, codes_in_column, is_code
from .layout import NameTest, Wanted, named
from .spellings import NO_ANSWER, column_key, date_readings, decimal_mark, is_missing, read_numbers
from .table_files import GEOMETRY_LAT, GEOMETRY_LON, Contents, read_table_file

USUAL_LAT = (GEOMETRY_LAT, "lat", "latitude", "latnum", "lat_mod", "lat_modified", "lat_dd_mod", "gps_lat")
USUAL_LAT += ("y", "point_y")
USUAL_LON = (GEOMETRY_LON, "lon", "longitude", "long", "lng", "longnum", "lon_mod", "lon_modified", "lon_dd_mod")
USUAL_LON += ("gps_lon", "x", "point_x")
DHS_FIX_SOURCE = "source"

# Surveys put a missing fix at (0, 0), which lies in open sea. Reprojection blurs it, and displacement moves it by km.
BLURRED_ZERO_DEGREES = 1e-4
DISPLACED_ZERO_DEGREES = 0.2


def place_columns(lon: str | None, lat: str | None) -> list[NameTest]:
    """What `Table.locations` needs."""
    return [named(lon) if lon else named(*USUAL_LON), named(lat) if lat else named(*USUAL_LAT)]


@dataclass(frozen=True)
class Table:
    name: str
    contents: Contents
    paths: Paths
    _measured: dict[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Paths, wanted: Wanted) -> "Table":
        """All the files, one under another."""
        files = paths.all()
        first, *others = tables = [cls(path.name, read_table_file(path, paths, wanted), paths) for path in files]
        frames, labels, typed = [first.cells], first.contents.labels, first.contents.typed
        for other in others:
            for one, another in ((first, other), (other, first)):
                if lacking := [name for name in one.cells.columns if wanted.takes(name) and not another.find(name)]:
                    raise EarthtallyError(f'Only one of {first.name} and {other.name} has a column "{lacking[0]}".')
            spelled = {name: first.find(name) or name for name in other.cells.columns}
            frames.append(other.cells.rename(spelled))
            typed &= {spelled[name] for name in other.contents.typed}
            labels = _merged_labels(labels, {spelled[n]: words for n, words in other.contents.labels.items()})
        cells = pl.concat(frames, how="diagonal")
        if cells.is_empty():
            raise EarthtallyError(f"{first.name} has a header but no rows ({paths.key}).")
        contents = Contents(cells, first.contents.header, typed, labels, first.contents.first_rows)
        return cls(", ".join(table.name for table in tables[:3]), contents, paths)

    @property
    def cells(self) -> pl.DataFrame:
        return self.contents.cells

    def find(self, *names: str) -> str | None:
        """The first of the names that is a column, as the file spells it. "Event date" will do for event_date."""
        for name in names:
            found = [column for column in self.cells.columns if column.strip().casefold() == name.strip().casefold()]
            found = found or [column for column in self.cells.columns if column_key(column) == column_key(name)]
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
            raise EarthtallyError(f'{self.name} has no column "{name}" ({key}). {suggest(name, self.contents.header)}')
        tried = ", ".join(name for name in usual if name not in (GEOMETRY_LAT, GEOMETRY_LON))
        raise EarthtallyError(
            f"{self.name} has no column with a usual name ({tried}). {f'Set {key}.' if key else 'Rename one.'}"
        )

    def matching(self, patterns: Sequence[str], key: str) -> list[str]:
        found: list[str] = []
        for pattern in patterns:
            matches = [pattern] if self.find(pattern) else list(filter(named(pattern), self.cells.columns))
            found += [self.column(name, key) for name in matches or [pattern]]
        return sorted(set(found), key=str.casefold)

    def ids(self, column: str) -> pl.Series:
        if (ids := self.cells[column]).has_nulls():
            raise self.fault(column, ids.is_null(), "but every row needs an id")
        if (rounded := ids.str.contains(r"^\d[.,]\d{1,6}E\+\d\d$")).any():
            raise self.fault(column, rounded, "an id that a spreadsheet has rounded. Save the column as text")
        if (ids.str.contains(".", literal=True) == ids.str.contains(r"^\d+\.0+$")).all():
            return ids.str.replace(r"\.0+$", "")  # As pandas writes whole numbers.
        return ids

    def unique_ids(self, column: str) -> pl.Series:
        ids = self.ids(column)
        if (repeated := ~ids.is_first_distinct()).any():
            raise self.fault(column, repeated, "a duplicate id")
        return ids

    def text(self, column: str) -> pl.Series:
        return self.cells[column].set(is_missing(self.cells[column]), None)

    def words(self, column: str) -> pl.Series:
        """The text, with each code that has a label in the file as that label."""
        return self.text(column).replace(self.contents.labels.get(column, {}))

    def answers(self, column: str) -> pl.Series:
        """The text of a column of categories, with NULL for "don't know" and for a code such as -99."""
        text = self.text(column)
        numbers, codes = text.cast(pl.Float64, strict=False), self.paths.missing_in(column)
        if codes is None:
            is_numeric = numbers.count() == text.count() and column not in self.contents.labels
            codes = codes_in_column(numbers.drop_nulls().to_numpy()).sure if is_numeric else []
        is_unanswered = text.is_in([word for word in text.drop_nulls().unique() if NO_ANSWER.fullmatch(word)])
        return text.set((is_unanswered | numbers.is_in([*map(float, codes)])).fill_null(False), None)

    def holds_words(self, column: str) -> bool:
        """Whether most cells are not numbers. A few that are not are typing errors."""
        text = self.text(column).drop_nulls()
        return all(2 * read_numbers(text, mark).null_count() > len(text) for mark in ".,")

    def numbers(self, column: str) -> pl.Series:
        """Every number as it stands."""
        text = self.text(column)
        marks = "." if column in self.contents.typed else ".,"
        if marks == ".," and not text.str.contains(r",|\.\d{3}(\.|$)").any():
            marks = "."  # The only reading, and much the quicker.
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

    def measures(self, column: str) -> pl.Series:
        """The numbers, with NULL for a code such as -99."""
        if column not in self._measured:
            values = self.numbers(column)
            codes = self.paths.missing_in(column)
            if codes is None:
                codes = self._codes(column, values)
            self._measured[column] = pl.Series(column, blanked(values.to_numpy(), codes), nan_to_null=True)
        return self._measured[column]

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
        # Shapefiles and spreadsheets spell "no date" as the first that they have, and databases as the last.
        real = {spelling: date for spelling, date in dates.items() if 1900 < date.year < 9999}
        return [text.replace_strict(real, default=None, return_dtype=pl.Date) for text in texts]

    def location_columns(self, lon: str | None, lat: str | None, key: str) -> tuple[str, str]:
        return self.column(lon, key and f"{key}.lon", USUAL_LON), self.column(lat, key and f"{key}.lat", USUAL_LAT)

    def locations(self, lon: str | None, lat: str | None, key: str) -> pl.DataFrame:
        """Columns `lon` and `lat`, both NULL where the file marks the fix as missing."""
        found = {}
        for axis, column, limit in zip(("lon", "lat"), self.location_columns(lon, lat, key), (180, 90), strict=True):
            values = self.numbers(column)
            codes = [value for value in values.filter(values.abs() > limit).unique() if is_code(value)]
            # -99 is a longitude too, but not if it lies far from all the others.
            codes += [code for code in codes_in_column(values.drop_nulls().to_numpy()).sure if abs(code) >= 99]
            found[axis] = values.set(values.is_in(codes).fill_null(False), None)
            if (outside := found[axis].abs() > limit).any():
                raise self.fault(column, outside, f"which is not in degrees between -{limit} and {limit}")
        from_zero = pl.max_horizontal(pl.col("lon").abs(), pl.col("lat").abs())
        is_zero = (from_zero < BLURRED_ZERO_DEGREES) | (
            (from_zero < DISPLACED_ZERO_DEGREES) & (from_zero.median() > 10 * DISPLACED_ZERO_DEGREES)
        )
        is_placed = ~is_zero & pl.all_horizontal(pl.all().is_not_null())
        if source := self.find(DHS_FIX_SOURCE):
            is_placed &= (self.cells[source] != "MIS").fill_null(True)
        return pl.DataFrame(found).select(pl.when(is_placed).then(pl.col(axis)).alias(axis) for axis in found)

    def fault(self, column: str, rows: pl.Series, reason: str) -> EarthtallyError:
        """An error about the first of the marked rows."""
        row = rows.arg_true()[0]
        value = self.cells[column][row]
        if value and named(*USUAL_LON, *USUAL_LAT, "*lat*", "*lon*", "*gps*")(column):
            value = without_decimals(value)
        holds = "nothing" if value is None else f'"{value[:60]}"'
        return EarthtallyError(f'{self.name}, data row {row + 1}: column "{column}" holds {holds}, {reason}.')

    def _codes(self, column: str, values: pl.Series) -> list[float]:
        codes = codes_in_column(values.drop_nulls().to_numpy())
        if codes.doubtful:
            listed = ", ".join(f"{code:.10g}" for code in sorted(codes.sure + codes.doubtful))
            setting = self.paths.example(f'missing = {{ "{column}" = [{listed}] }}')
            reason = f"which may be a code for no value. If so, set {setting}; if not, leave that list empty"
            raise self.fault(column, values.is_in(codes.doubtful), reason)
        for code in codes.sure:
            count = (values == code).sum()
            warn_once(f'{self.name}: {code:.10g} is taken as no value in {count} rows of "{column}"')
        return codes.sure

    @cached_property
    def _decimal(self) -> str | None:
        """What the wanted columns settle on, or else the first rows of the others."""
        spelled = [self.cells[name].head(2000) for name in self.cells.columns if name not in self.contents.typed]
        rows = self.contents.first_rows
        others = pl.Series([cell.strip() for row in rows for cell in row], dtype=pl.String)
        return decimal_mark(pl.concat(spelled), len(spelled[0])) or decimal_mark(others, len(rows))


def _merged_labels(first: dict[str, dict[str, str]], other: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Files may label one code differently, as each country's regions. Such a column keeps only its codes."""
    merged = {}
    for column in first.keys() | other.keys():
        ours, theirs = first.get(column, {}), other.get(column, {})
        agree = all(ours[code].casefold() == theirs[code].casefold() for code in ours.keys() & theirs.keys())
        merged[column] = theirs | ours if agree else {code: code for code in ours | theirs}
    return merged
