"""A query's rows as a file for GIS, a spreadsheet or Stata."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from ..core.errors import EarthtallyError
from ..core.files import atomic_write
from .schema import GEOPARQUET
from .stata import write_stata

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
SUFFIXES = (*DRIVERS, ".parquet", ".geoparquet", ".csv", ".xlsx", ".dta", ".tif", ".tiff")
EXCEL_ROWS = 1_048_575
EXCEL_CELL = 32_767
BATCH_ROWS = 100_000


def export_rows(rows: duckdb.DuckDBPyRelation, file: Path) -> int:
    """The place of each row is its `geometry`, or else its `lon` and `lat`. Returns the number of rows."""
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise EarthtallyError(f"{file.name} should end in one of {', '.join(SUFFIXES)}.")
    try:
        return _export(rows, file, suffix)
    except (OSError, FileCreateError) as error:
        raise EarthtallyError(f"{file.name} could not be written: {error}") from None


def _export(rows: duckdb.DuckDBPyRelation, file: Path, suffix: str) -> int:
    with atomic_write(file, keep_suffix=True) as draft:
        if suffix == ".csv":
            with draft.open("wb") as out:
                return write_csv(rows, out, for_spreadsheet=True)
        if suffix == ".xlsx":
            return _write_excel(rows, draft)
        frame = rows.pl() if suffix == ".dta" else _with_geometry(rows.pl())
        if suffix == ".dta":
            write_stata(_flat(frame), draft)
        elif suffix in (".tif", ".tiff"):
            from .geotiff import write_geotiff

            write_geotiff(frame, draft, file.name)
        elif suffix in DRIVERS:
            _write_vector(frame, draft, file)
        else:
            metadata = {"geo": json.dumps(GEOPARQUET)} if "geometry" in frame.columns else None
            pq.write_table(_arrow(frame).replace_schema_metadata(metadata), draft, compression="zstd")
        return frame.height


def write_csv(rows: duckdb.DuckDBPyRelation, out: IO[bytes], for_spreadsheet: bool = False) -> int:
    """For a spreadsheet, text that it would run as a formula gets a leading apostrophe."""

    def inert(text: pl.Expr) -> pl.Expr:
        return text.str.replace(r"^([=+@\t\r]|-[^\d.]|-[\d._]*[^\d._])", "'$1") if for_spreadsheet else text

    reader, count = rows.to_arrow_reader(BATCH_ROWS), 0
    pl.DataFrame([reader.schema.names], orient="row").select(inert(pl.all())).write_csv(out, include_header=False)
    for batch in reader:
        frame = _flat(
            pl.DataFrame(
                batch.rename_columns([f"{n}.{i}" if n != "geometry" else n for i, n in enumerate(batch.schema.names)])
            )
        )
        frame.with_columns(inert(pl.col(pl.String))).write_csv(out, include_header=False)
        count += frame.height
    return count


def _flat(frame: pl.DataFrame, keep: str = "") -> pl.DataFrame:
    """Geometries as WKT, and lists as JSON."""
    columns = []
    for column in frame.iter_columns():
        if column.name == keep:
            pass
        elif column.dtype == pl.Binary and column.name == "geometry":
            import shapely

            column = pl.Series(column.name, list(shapely.to_wkt(shapely.from_wkb(column.to_numpy()), 8)), pl.String)
        elif column.dtype == pl.Binary:
            column = column.bin.encode("hex")
        elif column.dtype.is_nested():
            column = pl.Series(
                column.name, [v if v is None else json.dumps(v, default=str) for v in column.to_list()], pl.String
            )
        elif column.dtype.is_decimal():
            column = column.cast(pl.Float64) if keep else column
        columns.append(column)
    return pl.DataFrame(columns)


def _with_geometry(frame: pl.DataFrame) -> pl.DataFrame:
    if "geometry" in frame.columns or not {"lon", "lat"} <= set(frame.columns):
        return frame
    import shapely

    places = frame.select(pl.col("lon", "lat").cast(pl.Float64))
    points = pl.Series(list(shapely.to_wkb(shapely.points(places.to_numpy()))), dtype=pl.Binary)
    return frame.with_columns(geometry=pl.when(pl.col("lon").is_not_null() & pl.col("lat").is_not_null()).then(points))


def _arrow(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def _write_vector(frame: pl.DataFrame, draft: Path, file: Path) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if frame.schema.get("geometry") != pl.Binary:
        raise EarthtallyError(f"{file.name} needs places. Select geometry, or lon and lat.")
    options: dict[str, Any] = {
        "layer": file.stem,
        "geometry_name": "geometry",
        "geometry_type": "Unknown",
        "crs": "EPSG:4326",
    }
    try:
        with tempfile.TemporaryDirectory() as folder:  # pyogrio cuts a path at a "!".
            scratch, rows = Path(folder, draft.name), _arrow(_flat(frame, keep="geometry"))
            pyogrio.write_arrow(rows, scratch, driver=DRIVERS[file.suffix.lower()], **options)
            shutil.copyfile(scratch, draft)
    except (DataLayerError, DataSourceError) as error:
        raise EarthtallyError(f"{file.name} could not be written: {error}") from None


def _write_excel(rows: duckdb.DuckDBPyRelation, draft: Path) -> int:
    frame = rows.limit(EXCEL_ROWS + 1).pl()
    if frame.height > EXCEL_ROWS:
        raise EarthtallyError(f"A sheet holds at most {EXCEL_ROWS:,} rows. Export to .csv or .parquet.")
    frame = _flat(frame)
    for column in frame.select(pl.col(pl.String)).iter_columns():
        if (column.str.len_chars() > EXCEL_CELL).any():
            raise EarthtallyError(f'"{column.name}" is too long for a cell. Leave it out, or export to another format.')
    options = {"nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd", "remove_timezone": True}
    with Workbook(draft, options | {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        # Left to itself, `write` makes formulas of text that starts with = or {=, and links of addresses.
        sheet.add_write_handler(str, lambda sheet, row, column, text, *_: sheet.write_string(row, column, text))
        sheet.write_row(0, 0, frame.columns)
        for number, row in enumerate(frame.iter_rows(), 1):
            sheet.write_row(number, 0, row)
    return frame.height
