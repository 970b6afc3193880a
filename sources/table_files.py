"""Any table file as a frame of text, with its header found."""

import tempfile
from pathlib import Path
from typing import cast

import duckdb
import numpy as np
import polars as pl
import shapely

from ..core.errors import EarthtallyError
from .vectors import VECTOR_SUFFIXES, read_vector

MAX_TABLE_BYTES = 2 * 2**30
HEADER_WITHIN_ROWS = 50
SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
GEOMETRY_LON, GEOMETRY_LAT = "geometry.lon", "geometry.lat"


def read_table_file(path: Path) -> tuple[pl.DataFrame, bool]:
    """The cells as text, and whether the format stores numbers as numbers."""
    refuse_if_huge(path)
    suffix = path.suffix.lower()
    if suffix in VECTOR_SUFFIXES:
        return located(*read_vector(path, "Point")), True
    try:
        if suffix == ".parquet":
            return as_text(pl.read_parquet(path, glob=False)), True
        if suffix == ".dta":
            return as_text(_read_stata(path)), True
        if suffix in SPREADSHEET_SUFFIXES:
            return _read_spreadsheet(path), False
        return _read_csv(path), False
    except EarthtallyError:
        raise
    except UnicodeDecodeError:
        raise EarthtallyError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except Exception as error:  # Each format's library has error types of its own.
        cause = " ".join(str(error).splitlines()[:3])
        raise EarthtallyError(f"{path.name} cannot be read as a table: {cause}") from None


def refuse_if_huge(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_TABLE_BYTES:
        raise EarthtallyError(
            f"{path.name} is {size / 2**30:.1f} GiB, and the limit for a table is {MAX_TABLE_BYTES // 2**30} GiB. "
            "Keep only the rows and columns that the study uses."
        )


def located(attributes: pl.DataFrame, shapes: np.ndarray) -> pl.DataFrame:
    """A vector layer's attributes as text, with the centre of each shape."""
    west, south, *_ = shapely.bounds(shapely.centroid(shapes)).T
    return as_text(pl.DataFrame({**attributes.to_dict(), GEOMETRY_LON: west, GEOMETRY_LAT: south}))


def as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Whole numbers lose their ".0", so that an id is the same in every format."""
    kept = frame.select(name for name, kind in frame.schema.items() if not (kind.is_nested() or kind == pl.Binary))
    return pl.DataFrame(
        column.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
        if column.dtype.is_float()
        else column.cast(pl.String)
        for column in kept.iter_columns()
    )


def _read_stata(path: Path) -> pl.DataFrame:
    import pyreadstat

    # Raw codes, because value labels may repeat.
    return cast(pl.DataFrame, pyreadstat.read_dta(str(path), apply_value_formats=False, output_format="polars")[0])


def _read_csv(path: Path) -> pl.DataFrame:
    with (
        tempfile.TemporaryDirectory() as folder,
        path.open(encoding="utf-8-sig") as lines,
        duckdb.connect() as database,
    ):
        # A line of spaces would read as a row of one cell, and hide the separator from DuckDB.
        with (tidy := Path(folder, "table.csv")).open("w", encoding="utf-8") as out:
            out.writelines(line for line in lines if not line.isspace())
        if not tidy.stat().st_size:
            raise EarthtallyError(f"{path.name} is empty.")
        query = """FROM read_csv(?, all_varchar = true, header = false, comment = '', quote = '"', escape = '"',
                                 sample_size = -1)"""
        cells = database.sql(query, params=[str(tidy)]).pl()
    if cells.width == 1:
        raise EarthtallyError(f"{path.name} does not split into columns: {_ragged_row(cells.to_series())}")
    header = _header_row(cells, path)
    return _named(cells[header + 1 :], cells.row(header))


def _ragged_row(lines: pl.Series) -> str:
    lines = lines.drop_nulls()
    counts = max((lines.str.count_matches(mark, literal=True) for mark in ",;\t|"), key=lambda count: count.sum())
    odd = lines.filter(counts != counts.median())
    if odd.is_empty():
        return "separate them with commas, semicolons or tabs."
    return f'the row "{odd[-1][:60]}" has another number of cells than the rest.'


def _read_spreadsheet(path: Path) -> pl.DataFrame:
    import fastexcel

    book = fastexcel.read_excel(path)
    top = book.load_sheet(0, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN_ROWS, dtypes="string").to_polars()
    header = _header_row(top, path)
    body = book.load_sheet(0, header_row=None, skip_rows=header + 1, schema_sample_rows=None).to_polars()
    return _named(as_text(body), top.row(header))


def _header_row(cells: pl.DataFrame, path: Path) -> int:
    """The first row that is about as full as any: titles and notes above it fill a cell or two."""
    filled = [sum(bool(cell and cell.strip()) for cell in row) for row in cells.head(HEADER_WITHIN_ROWS).rows()]
    if not any(filled):
        raise EarthtallyError(f"{path.name} is empty.")
    return next(row for row, count in enumerate(filled) if count >= 0.75 * max(filled))


def _named(body: pl.DataFrame, header: tuple[str | None, ...]) -> pl.DataFrame:
    """A repeated name gains a trailing space, so that only using it is an error."""
    columns: dict[str, pl.Series] = {}
    for name, column in zip(header, body.iter_columns(), strict=False):
        if name := (name or "").strip():
            while name in columns:
                name += " "
            columns[name] = column
    return pl.DataFrame(columns)
