"""`earthtally sql`."""

import json
import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from ..core.errors import EarthtallyError
from ..storage.catalog import connect, refresh_catalog
from ..storage.export import write_csv
from ..storage.lake import Lake

TABLE_ROWS = 200


def open_views(study_file: Path, lake_folder: Path, query: str) -> duckdb.DuckDBPyConnection:
    lake = Lake(lake_folder)
    if not lake.exists and study_file.is_file():
        lake.create()
    if lake.exists and os.access(lake.root, os.W_OK):
        refresh_catalog(lake.create())
        if re.search(r"\bpartitions\b", query, re.IGNORECASE) and study_file.is_file():
            from ..assets.mechanism.runner import publish
            from ..assets.registry import open_plan

            publish(open_plan(study_file, lake.root))
    return connect(lake)


@contextmanager
def relation(database: duckdb.DuckDBPyConnection, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """DuckDB is lazy, so a fault in the query may show at any point until its rows are read."""
    try:
        rows = database.sql(query)
        yield database.sql("SELECT true AS success") if rows is None else rows
    except duckdb.Error as error:
        raise EarthtallyError(str(error).partition("\nLINE")[0]) from None


def print_rows(database: duckdb.DuckDBPyConnection, query: str, format: str) -> None:
    with relation(database, query) as rows:
        if format == "csv":
            write_csv(rows, sys.stdout.buffer)
        elif format == "json":
            names, separator = rows.columns, "["
            for row in rows.iter_rows():
                sys.stdout.write(separator + json.dumps(_plain(dict(zip(names, row, strict=True))), default=str))
                separator = ",\n"
            print("[]" if separator == "[" else "]")
        else:
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000
            rows.show(max_rows=TABLE_ROWS, max_width=width, max_col_width=width)


def _plain(value: Any) -> Any:
    """JSON has no NaN, decimals or bytes."""
    if isinstance(value, dict):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value.hex() if isinstance(value, bytes) else value
