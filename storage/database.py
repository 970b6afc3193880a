"""DuckDB, as earthtally opens it."""

import tempfile
from pathlib import Path

import duckdb

from .lake import Lake

WORKING_MEMORY = "3GB"


def open_database(lake: Lake, **settings: str) -> duckdb.DuckDBPyConnection:
    """An empty database in memory, which spills into the lake if it can."""
    spill = lake.cache / "spill" if lake.is_writable else Path(tempfile.gettempdir(), "earthtally-spill")
    database = duckdb.connect(config={"temp_directory": str(spill), **settings})
    # Geometries stay WKB, since a DuckDB 1.x client cannot open a catalog that names the GEOMETRY type.
    database.execute("SET enable_geoparquet_conversion = false; SET enable_progress_bar = false")
    return database
