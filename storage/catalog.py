"""The DuckDB views over a lake: in memory for `connect`, and in `lake.duckdb` for any other client."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from ..core.errors import EarthtallyError
from ..core.files import written_aside
from ..sql import View, identifier, literal, transform, views
from .database import WORKING_MEMORY, open_database
from .lake import NO_ROWS, Lake, digest
from .packs import catch_up
from .schema import Table
from .tables import PACKED, TABLES
from .tables.poverty import CLUSTER_FEATURES


def connect(lake: Path | str | Lake) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view of the lake. It holds no lock, and sees new results as they land."""
    lake = lake if isinstance(lake, Lake) else Lake(lake)
    if not lake.exists:
        raise EarthtallyError(f"There is no lake at {lake.root}. Make one with `earthtally run`.")
    database = open_database(lake)
    _create(database, _all_views(lake.create()))
    return database


def refresh_catalog(lake: Lake) -> None:
    """Build `lake.duckdb` aside and swap it in, if it is missing, has moved or lacks a view."""
    wanted = _all_views(lake)
    signature, marker = digest([repr(view) for view in wanted]), lake.cache / "catalog"
    if lake.catalog.exists() and marker.exists() and marker.read_text() == signature:
        return
    with written_aside(lake.catalog) as aside:
        with open_database(lake) as database:
            database.execute(f"ATTACH {literal(str(aside))} AS lake (STORAGE_VERSION 'v1.2.0'); USE lake")
            _create(database, wanted)
        aside.chmod(0o444)
    with written_aside(marker) as aside:
        aside.write_text(signature)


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


def _all_views(lake: Lake) -> list[View]:
    """In an order in which each comes after those that it reads."""
    catch_up(lake)
    ordered = [_table_view(lake, table) for table in TABLES]
    features = lake.read(CLUSTER_FEATURES, lake.keys(CLUSTER_FEATURES), ["feature"])["feature"].unique().sort()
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


def _table_view(lake: Lake, table: Table) -> View:
    one = lake.pack(table, NO_ROWS) if table in PACKED else lake.path(table, NO_ROWS)
    files = literal(f"{glob.escape(str(one.parent))}/*{one.suffix}")
    columns = {column.name: column.description for column in table.columns}
    query = f"SELECT {', '.join(map(identifier, columns))} FROM read_parquet({files}, hive_partitioning = false)"
    return View(table.name, table.description, columns, query)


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
    for view in wanted:
        database.execute(f"CREATE VIEW {view.name} AS {view.query}")
        comments = [f"COMMENT ON VIEW {view.name} IS {literal(view.description)}"] + [
            f"COMMENT ON COLUMN {view.name}.{identifier(column)} IS {literal(view.columns[column])}"
            for column in database.view(view.name).columns
        ]
        database.execute(";".join(comments))
