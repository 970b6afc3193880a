"""`earthtally sql`."""

import json
import math
import re
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from ..assets.own_views import may_have_views, refresh_own_views
from ..core.errors import EarthtallyError
from ..core.locations import locate
from ..storage.catalog import connect, open_lake, refresh_catalog
from ..storage.derived_views import first_line
from ..storage.export import write_csv
from ..storage.lake import Lake

TABLE_ROWS = 200


def open_views(study: Path | None, lake_folder: Path | None, query: str) -> duckdb.DuckDBPyConnection:
    study_file, root = locate(study, lake_folder)
    lake = Lake(root)
    if not lake.exists and study_file.is_file():
        lake.create()
    marker = open_lake(lake).marker
    owner = marker and marker.owner_file(root)
    is_another_study = study and not lake_folder and owner not in (None, study_file)
    asks_for_states = re.search(r"\bpartitions\b", query, re.IGNORECASE) and study_file.is_file()
    if is_another_study or asks_for_states or (owner is None and may_have_views(study_file)):
        from ..assets.ownership import AnotherStudysLakeError
        from ..assets.registry import open_plan
        from ..planner.runner import publish

        # A lake that is asked for by name answers for itself, whichever study lies in this folder.
        with suppress(*[AnotherStudysLakeError] if lake_folder else []):
            publish(open_plan(study_file, root))
    refresh_own_views(lake)
    with suppress(EarthtallyError, OSError):  # On a full disk, the query can do without the catalog.
        refresh_catalog(lake)
    return connect(lake)


@contextmanager
def relation(database: duckdb.DuckDBPyConnection, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """DuckDB is lazy, so a fault in the query may show at any point until its rows are read."""
    _stop_at_ctrl_c(database)
    try:
        if _only_changes_the_session(database, query):
            raise EarthtallyError(
                "What this makes would vanish with the command. To keep a view, save its SELECT as NAME.sql, "
                'and name that file in the study: [sql] views = "NAME.sql". To keep rows, use earthtally export.'
            )
        rows = database.sql(query)
        yield database.sql("SELECT true AS success") if rows is None else rows
    except duckdb.Error as error:
        raise EarthtallyError(first_line(error)) from None


def _only_changes_the_session(database: duckdb.DuckDBPyConnection, query: str) -> bool:
    """Whether it ends by creating something, with no database attached that could keep it."""
    kinds = [statement.type for statement in database.extract_statements(query)]
    return kinds[-1:] == [duckdb.StatementType.CREATE] and duckdb.StatementType.ATTACH not in kinds


def _stop_at_ctrl_c(database: duckdb.DuckDBPyConnection) -> None:
    """Python runs no signal handler while Arrow waits for DuckDB's rows, so a thread hears the signal instead."""
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.fileno())

    def wait() -> None:
        with listener, bell:
            while listener.recv(1):
                database.interrupt()

    threading.Thread(target=wait, daemon=True).start()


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
