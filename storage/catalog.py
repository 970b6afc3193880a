"""The DuckDB views over a lake: in memory for `connect`, and in `lake.duckdb` for any other client."""

import glob
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from ..core.errors import EarthtallyError, one_line
from ..core.files import read_note, replace_patiently, signature, write_note, written_aside
from ..sql import View, identifier, literal, transform, views
from . import table_views
from .database import WORKING_MEMORY, open_database
from .folders import NO_ROWS
from .lake import Lake
from .packs import catch_up
from .schema import Table
from .stamps import digest
from .tables import PACKED, TABLES
from .tables.poverty import CLUSTER_FEATURES
from .upkeep import make_way


def open_lake(lake: Lake) -> Lake:
    if not lake.exists:
        raise EarthtallyError(f"There is no lake at {lake.root}. Make one with `earthtally run`.")
    return lake.create()


def connect(lake: Path | str | Lake) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view of the lake. It holds no lock, and sees new results as they land."""
    lake = open_lake(lake if isinstance(lake, Lake) else Lake(lake))
    has_packs = catch_up(lake)
    database = open_database(lake)
    _create(database, _all_views(lake, table_views.from_packs if has_packs else table_views.from_cells))
    return database


def refresh_catalog(lake: Lake) -> None:
    """Build `lake.duckdb` aside and swap it in, if it is missing, damaged, has moved or lacks a view."""
    if not (lake.is_writable and catch_up(lake)):
        return
    # The views name their files by full paths. An empty schema ties the catalog to them, so that a copy can tell.
    home = f"home_{digest(str(lake.root))}"
    is_at_home = table_views.no_faults(f"""
        SELECT path || ' was copied or moved. Mend it with: earthtally sql "SELECT 1" --lake ITS_FOLDER. '
            || 'If it was not, open it by its full path.' AS fault
        FROM duckdb_schemas() JOIN duckdb_databases() USING (database_name)
        WHERE schema_name = '{home}' AND replace(path, chr(92), '/') <> {literal(lake.catalog.as_posix())}
    """)
    wanted = _all_views(lake, table_views.from_packs)
    wanted[: len(TABLES)] = [replace(view, query=f"{view.query} AND {is_at_home}") for view in wanted[: len(TABLES)]]
    note, views_digest = lake.cache / "catalog", digest([repr(view) for view in wanted])
    if lake.catalog.exists():
        if read_note(note) == {"views": views_digest, "file": signature(lake.catalog.stat())}:
            return
        if _holds_users_work(lake, {view.name for view in wanted}):
            make_way(lake.catalog)
    # Built elsewhere, since DuckDB cannot write in a folder with a "?" in its name.
    with tempfile.TemporaryDirectory() as folder, written_aside(lake.catalog, replace=_swap_in_read_only) as aside:
        try:
            with open_database(lake) as database:
                database.execute(f"ATTACH {literal(f'{folder}/lake')} AS lake (STORAGE_VERSION 'v1.2.0'); USE lake")
                database.execute(f"CREATE SCHEMA {home}")
                _create(database, wanted)
                database.execute("CHECKPOINT")
        except duckdb.Error as error:
            raise EarthtallyError(f"{lake.catalog} cannot be written. ({one_line(error)})") from None
        shutil.copyfile(Path(folder, "lake"), aside)
    write_note(note, {"views": views_digest, "file": signature(lake.catalog.stat())})


def _holds_users_work(lake: Lake, ours: set[str]) -> bool:
    query = """
        SELECT table_name FROM duckdb_tables() WHERE database_name = 'old'
        UNION ALL SELECT view_name FROM duckdb_views() WHERE database_name = 'old' AND NOT internal
    """
    with suppress(duckdb.Error), open_database(lake) as database:  # One that cannot be opened is damaged.
        database.execute(f"ATTACH {literal(str(lake.catalog))} AS old (READ_ONLY)")
        return any(name not in ours for (name,) in database.sql(query).fetchall())
    return False


def _swap_in_read_only(aside: Path, catalog: Path) -> None:
    """Read-only, so that no client locks the others out. Windows can replace only a file that is writable."""
    with suppress(FileNotFoundError):
        catalog.chmod(0o644)
    replace_patiently(aside, catalog)
    catalog.chmod(0o444)


def run_transform(
    lake: Lake, name: str, table: Table, keys: Iterable[str], frames: dict[str, pl.DataFrame], **values: Any
) -> pl.DataFrame:
    """Run one of `sql/transforms` over some partitions of a table."""
    files = [glob.escape(str(lake.path(table, key))) for key in [NO_ROWS, *keys]]
    with open_database(lake, memory_limit=WORKING_MEMORY) as database:
        # DuckDB guesses the table's size from one file, and may hold all of it in memory. Keep the joins as written.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        for alias, frame in frames.items():
            database.register(alias, frame)
        return database.sql(transform(name), params={"files": files, **values}).pl()


def tables_behind(name: str) -> list[str]:
    """The tables that a view reads, or the name itself if it is a table's."""
    view = next((view for view in [*views(), _wide_view([])] if view.name == name), None)
    return [table for read in _reads(view) for table in tables_behind(read)] if view else [name]


def _all_views(lake: Lake, of_cells: Callable[[Lake, Table], str]) -> list[View]:
    """The tables' views, then the others in an order in which each comes after those that it reads."""
    ordered = []
    for table in TABLES:
        query = of_cells(lake, table) if table in PACKED else table_views.from_files(lake, table)
        ordered.append(View(table.name, table.description, {c.name: c.description for c in table.columns}, query))
    surveys = lake.folder(CLUSTER_FEATURES).listing().intact
    features = lake.read(CLUSTER_FEATURES, surveys, ["feature"])["feature"].unique().sort()
    waiting = [*views(), _wide_view(features)]
    while waiting:
        ready = next(view for view in waiting if not any(other.name in _reads(view) for other in waiting))
        waiting.remove(ready)
        read = [view for name in reversed(_reads(ready)) for view in ordered if view.name == name]
        inherited = {name: text for view in read for name, text in view.columns.items()}
        ordered.append(View(ready.name, ready.description, inherited | ready.columns, ready.query))
    return ordered


def _reads(view: View) -> list[str]:
    return re.findall(r"^\s*(?:FROM|JOIN|LEFT JOIN) (\w+)", view.query, re.MULTILINE)


def _wide_view(features: Iterable[str]) -> View:
    """Written here, since its columns depend on the lake and a view cannot hold an open PIVOT."""
    key = ["survey", "feature_set", "cluster_id"]
    taken, columns, cells = set(key), {}, []
    for feature in features:
        name = feature
        while name.casefold() in taken:  # Column names ignore letter case.
            name += "_"
        taken.add(name.casefold())
        columns[name] = f"The value of the feature {feature}."
        cells.append(f"max(value) FILTER (WHERE feature = {literal(feature)}) AS {identifier(name)}")
    description = "cluster_features with a column for each feature. Features of other sets are NULL."
    query = f"SELECT {', '.join(key + cells)}\nFROM cluster_features GROUP BY {', '.join(key)}"
    return View("features_wide", description, columns, query)


def _create(database: duckdb.DuckDBPyConnection, wanted: list[View]) -> None:
    database.execute(";".join(f"CREATE VIEW {view.name} AS {view.query}\n" for view in wanted))
    described = {view.name: view.columns for view in wanted}
    columns = database.sql("SELECT table_name, column_name FROM duckdb_columns() WHERE NOT internal").fetchall()
    comments = [f"COMMENT ON VIEW {view.name} IS {literal(view.description)}" for view in wanted]
    comments += [f"COMMENT ON COLUMN {v}.{identifier(c)} IS {literal(described[v][c])}" for v, c in columns]
    database.execute(";".join(comments))
