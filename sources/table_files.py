"""The table in a file of any format, as text, and only in the columns that a study wants."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import shapely

from ..core.errors import EarthtallyError
from ..core.paths import Paths
from .archives import Member, members, refuse_if_huge, respelled, respelled_column
from .delimited import Delimited
from .layout import HEADER_WITHIN_ROWS, Wanted, columns_to_read, header_row, unique_names, without_notes
from .spellings import NO_ANSWER
from .vectors import VECTOR_SUFFIXES, Layer, list_layers

SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
STATISTICS_READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".sas7bdat": "read_sas7bdat"}
TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt"}
GEOMETRY_LON, GEOMETRY_LAT = "geometry.lon", "geometry.lat"


@dataclass(frozen=True)
class Contents:
    cells: pl.DataFrame
    """The wanted columns, as trimmed text, without empty rows."""
    header: list[str]
    """The names of all the columns."""
    typed: frozenset[str] = frozenset()
    """The columns that the file stores as numbers, and not as people spell them."""
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column of codes, the words that the file gives them."""
    first_rows: list[list[str]] = field(default_factory=list)
    """In all the columns. Their numbers may show which decimal mark the file uses."""

    @classmethod
    def of(cls, frame: pl.DataFrame, header: list[str] | None = None) -> "Contents":
        kept = [
            column for column in frame.iter_columns() if not (column.dtype.is_nested() or column.dtype == pl.Binary)
        ]
        cells = pl.DataFrame([_as_text(column) for column in kept])
        if kept:
            cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
        typed = frozenset(column.name for column in kept if column.dtype.is_numeric())
        return cls(cells, [name for name in header or frame.columns if name], typed)


@dataclass(frozen=True)
class Part:
    """A sheet, a layer or a packed file that might be the table."""

    header: Callable[[], list[str]]
    read: Callable[[], Contents]


def read_table_file(path: Path, paths: Paths, wanted: Wanted) -> Contents:
    """Of several parts, the one that has the most needed columns."""
    refuse_if_huge(path)
    if path.is_file() and not path.stat().st_size:
        raise EarthtallyError(f"{path.name} is empty.")
    with _naming(path):
        parts = dict(_parts(path, wanted))
        if not parts:
            raise EarthtallyError(f"{path.name} holds no table ({paths.key}).")
        fitting = list(parts)
        if len(parts) > 1 and not paths.choice:
            met = {name: wanted.needs_met(part.header()) for name, part in parts.items()}
            fitting = [name for name in parts if met[name] == max(met.values())]
            if not any(met.values()):
                fitting = fitting[:1]  # None fits, and the column that the first lacks is the better error.
        word = "sheet" if path.suffix.lower() in SPREADSHEET_SUFFIXES else "layer"
        return parts[paths.choose(path, word, list(parts), fitting)].read()


def located(attributes: pl.DataFrame, shapes: np.ndarray) -> Contents:
    """A vector layer's attributes, with the centre of each shape."""
    west, south, *_ = shapely.bounds(shapely.centroid(shapes)).T
    centres = {GEOMETRY_LON: pl.Series(west, nan_to_null=True), GEOMETRY_LAT: pl.Series(south, nan_to_null=True)}
    return Contents.of(pl.DataFrame(attributes.to_dict() | centres))


def _as_text(column: pl.Series) -> pl.Series:
    """Whole numbers are written in full and without ".0", so that an id is the same in every format."""
    if not column.dtype.is_float():
        return column.cast(pl.String).str.strip_chars().str.strip_chars_end("\0").replace("", None)
    number = pl.first().cast(pl.Float64)
    whole = number.cast(pl.Int64, strict=False)
    text = pl.when(whole.cast(pl.Float64) == number).then(whole.cast(pl.String)).otherwise(number.cast(pl.String))
    return column.to_frame().select(text.alias(column.name)).to_series()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except EarthtallyError:
        raise
    except Exception as error:  # Each format's library has error types of its own.
        cause = " ".join(str(error).splitlines()[:3])
        raise EarthtallyError(f"{path.name} cannot be read as a table: {cause}") from None


def _parts(path: Path, wanted: Wanted) -> Iterator[tuple[str, Part]]:
    is_zip = path.suffix.lower() == ".zip"
    if is_zip or path.suffix.lower() in VECTOR_SUFFIXES | {".dbf"}:
        yield from ((layer.label, _layer(layer)) for layer in list_layers(path))
        if not is_zip:
            return
    for member in members(path):
        if member.suffix in SPREADSHEET_SUFFIXES:
            yield from _sheets(member, wanted, f"{member.name}/" if is_zip else "")
        elif member.suffix in STATISTICS_READERS:
            yield member.name, _statistics(member, wanted)
        elif member.suffix == ".parquet":
            yield member.name, _parquet(member, wanted)
        elif member.suffix in TEXT_SUFFIXES or not is_zip:
            yield member.name, _text(member, wanted)


def _layer(layer: Layer) -> Part:
    if not layer.has_geometry:
        return Part(layer.fields, lambda: Contents.of(layer.read()[0]))
    return Part(lambda: [*layer.fields(), GEOMETRY_LON, GEOMETRY_LAT], lambda: located(*layer.read()))


def _laid_out(body: pl.DataFrame, names: list[str], places: list[int], first_rows: list[list[str]]) -> Contents:
    """A table that people laid out, and so may have put notes around."""
    body.columns = [names[place] for place in places]
    contents = Contents.of(body, names)
    return replace(contents, cells=without_notes(contents.cells), first_rows=first_rows)


def _text(member: Member, wanted: Wanted) -> Part:
    parse = cache(lambda: Delimited.parse(member, wanted))

    def read() -> Contents:
        names = unique_names(parse().header)
        places = columns_to_read(names, wanted)
        return _laid_out(parse().read(places), names, places, parse().first_rows)

    def header() -> list[str]:
        try:
            return parse().header
        except EarthtallyError:  # An empty README beside the table.
            return []

    return Part(header, read)


def _sheets(member: Member, wanted: Wanted, prefix: str) -> Iterator[tuple[str, Part]]:
    import fastexcel

    book = fastexcel.read_excel(member.read())

    @cache
    def top(sheet: str) -> tuple[int, list[str]]:
        """The rows down to the header, and its names."""
        options: Any = {"header_row": None, "skip_rows": 0, "n_rows": HEADER_WITHIN_ROWS, "dtypes": "string"}
        rows = book.load_sheet(sheet, **options).to_polars().rows()
        place = header_row(rows, wanted)
        return (0, []) if place is None else (place + 1, unique_names(rows[place]))

    def read(sheet: str) -> Contents:
        skipped, names = top(sheet)
        if not names:
            raise EarthtallyError(f"{member.name} is empty.")
        places = columns_to_read(names, wanted)
        body = book.load_sheet(
            sheet,
            header_row=None,
            skip_rows=skipped,
            schema_sample_rows=None,
            use_columns=lambda column: column.index in places,
        )
        return _laid_out(body.to_polars(), names, places, [])

    for sheet in book.sheet_names:
        yield prefix + sheet, Part(lambda sheet=sheet: top(sheet)[1], partial(read, sheet))


def _parquet(member: Member, wanted: Wanted) -> Part:
    def header() -> list[str]:
        with member.open() as file:
            return list(pl.read_parquet_schema(file))

    def read() -> Contents:
        names = header()
        with member.open() as file:
            return Contents.of(pl.read_parquet(file, columns=columns_to_read(names, wanted)), names)

    return Part(header, read)


def _statistics(member: Member, wanted: Wanted) -> Part:
    """Stata, SPSS or SAS. Cells keep their codes, since value labels may repeat."""
    import pyreadstat

    # Stata's text is in its author's encoding, even in the versions that promise UTF-8.
    is_stata = member.suffix == ".dta"

    def load(**options: Any) -> tuple[pl.DataFrame, Any]:
        reader = getattr(pyreadstat, STATISTICS_READERS[member.suffix])
        with member.open() as file:
            return reader(file, encoding="latin1" if is_stata else None, output_format="polars", **options)

    def spelled(texts: list[str]) -> list[str]:
        return respelled(texts) if is_stata else texts

    stored_names = cache(lambda: load(metadataonly=True)[1].column_names)

    def read() -> Contents:
        names = dict(zip(stored_names(), spelled(stored_names()), strict=True))
        frame, about = load(usecols=[stored_names()[place] for place in columns_to_read([*names.values()], wanted)])
        if is_stata:
            frame = frame.with_columns(*map(respelled_column, frame.select(pl.col(pl.String)).iter_columns()))
        contents, labels = Contents.of(frame.rename(names, strict=False), [*names.values()]), {}
        for stored, words in about.variable_value_labels.items():
            if stored in frame.columns:
                codes = [f"{code:.15g}" if isinstance(code, float) else str(code) for code in words]
                labels[names[stored]] = dict(zip(codes, spelled(list(words.values())), strict=True))
        unanswered = [
            pl.col(name).replace({code: None for code, word in words.items() if NO_ANSWER.fullmatch(word.strip())})
            for name, words in labels.items()
        ]
        return replace(contents, cells=contents.cells.with_columns(unanswered), labels=labels)

    return Part(lambda: spelled(stored_names()), read)
