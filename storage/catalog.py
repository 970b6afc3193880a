"""The DuckDB views over a lake: in memory for `connect`, and in `lake.duckdb` for any other client."""

import glob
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
from ..core.files import atomic_write, read_note, replace_patiently, signature, write_note
from ..core.progress import warn_once
from ..sql import View, identifier, literal, transform
from . import table_views
from .database import WORKING_MEMORY, open_database
from .derived_views import derived_views, first_line, reads
from .folders import NO_ROWS
from .lake import Lake
from .own_views import read_own_views
from .packs import catch_up
from .schema import Table
from .stamps import digest
from .tables import PACKED, TABLES
from .tables.detection import DETECTORS
from .upkeep import make_way


def open_lake(lake: Lake) -> Lake:
    if not lake.exists:
        raise EarthtallyError(f"There is no lake at {lake.root}. Make one with `earthtally run`.")
    return lake.create()


def connect(lake: Path | str | Lake) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view of the lake. It holds no lock, and sees new results as they land."""
    lake = open_lake(lake if isinstance(lake, Lake) else Lake(lake))
    database = open_database(lake)
    _create(database, _current_views(lake))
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
    with tempfile.TemporaryDirectory() as folder, atomic_write(lake.catalog, replace=_swap_in_read_only) as draft:
        try:
            with open_database(lake) as database:
                database.execute(f"ATTACH {literal(f'{folder}/lake')} AS lake (STORAGE_VERSION 'v1.2.0'); USE lake")
                database.execute(f"CREATE SCHEMA {home}")
                _create(database, wanted)
                database.execute("CHECKPOINT")
        except duckdb.Error as error:
            raise EarthtallyError(f"{lake.catalog} cannot be written. ({one_line(error)})") from None
        shutil.copyfile(Path(folder, "lake"), draft)
    write_note(note, {"views": views_digest, "file": signature(lake.catalog.stat())})


def _holds_users_work(lake: Lake, ours: set[str]) -> bool:
    """A view that has left the study is ours too: it has a comment, in a catalog that we made."""
    query = """
        SELECT table_name FROM duckdb_tables() WHERE database_name = 'old'
        UNION ALL
        SELECT view_name FROM duckdb_views() WHERE database_name = 'old' AND NOT internal AND (
            comment IS NULL OR NOT EXISTS (FROM duckdb_schemas() WHERE database_name = 'old' AND schema_name ^@ 'home_')
        )
    """
    with suppress(duckdb.Error), open_database(lake) as database:  # One that cannot be opened is damaged.
        database.execute(f"ATTACH {literal(str(lake.catalog))} AS old (READ_ONLY)")
        return any(name not in ours for (name,) in database.sql(query).fetchall())
    return False


def _swap_in_read_only(draft: Path, catalog: Path) -> None:
    """Read-only, so that no client locks the others out. Windows can replace only a file that is writable."""
    with suppress(FileNotFoundError):
        catalog.chmod(0o644)
    replace_patiently(draft, catalog)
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


def faults_of_own_views(lake: Lake) -> list[str]:
    if not read_own_views(lake):
        return []
    with open_database(lake) as database:
        return _create(database, _current_views(lake))


def _current_views(lake: Lake) -> list[View]:
    """Over the packs where they can be brought up to date, and else over the cells."""
    has_packs = catch_up(lake)
    return _all_views(lake, table_views.from_packs if has_packs else table_views.from_cells)


def _all_views(lake: Lake, of_cells: Callable[[Lake, Table], str]) -> list[View]:
    """The tables' views, then the others, whose columns are described as in the views that they read."""
    ordered = {}
    for table in TABLES:
        query = of_cells(lake, table) if table in PACKED else table_views.from_files(lake, table)
        if table is DETECTORS:
            query = table_views.with_chosen_threshold(lake, query)
        ordered[table.name] = View(table.name, table.description, {c.name: c.description for c in table.columns}, query)
    for view in derived_views(lake):
        read = [ordered[name] for name in reversed(reads(view.query)) if name in ordered]
        inherited = {name: text for other in read for name, text in other.columns.items()}
        ordered[view.name.lower() or view.file] = replace(view, columns=inherited | view.columns)
    return list(ordered.values())


def _create(database: duckdb.DuckDBPyConnection, wanted: list[View]) -> list[str]:
    """A faulty view of the analyst's stops no other: it fails when it is read. Returns a line for each of those."""
    database.execute(";".join(f"CREATE VIEW {view.name} AS {view.query}\n" for view in wanted if not view.file))
    faults = [fault for view in wanted if view.file and (fault := _create_own(database, view))]
    described = {view.name: view.columns for view in wanted}
    columns = database.sql("SELECT table_name, column_name FROM duckdb_columns() WHERE NOT internal").fetchall()
    comments = [f"VIEW {identifier(view.name)} IS {literal(view.description)}" for view in wanted if view.name]
    for view, column in columns:
        if description := described[view].get(column):
            comments.append(f"COLUMN {identifier(view)}.{identifier(column)} IS {literal(description)}")
    database.execute(";".join(f"COMMENT ON {comment}" for comment in comments))
    return faults


def _create_own(database: duckdb.DuckDBPyConnection, view: View) -> str | None:
    cause = view.fault
    if cause is None:
        try:
            database.execute(f"CREATE VIEW {identifier(view.name)} AS {view.query}")
        except duckdb.Error as error:
            cause = first_line(error)
        else:
            return None
    fault = f"{view.file} (sql.views): {cause}"
    warn_once(fault)
    if view.name:
        failing = table_views.no_faults(f"SELECT {literal(fault)} AS fault")
        database.execute(f"CREATE VIEW {identifier(view.name)} AS SELECT {literal(fault)} AS error WHERE {failing}")
    return fault
