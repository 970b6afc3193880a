"""The views that are queries over others: ours and the analyst's, each after those that it reads."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import duckdb
import polars as pl

from ..sql import View, identifier, literal, views
from .lake import Lake
from .own_views import OwnView, read_own_views
from .schema import Table
from .tables import TABLES
from .tables.poverty import CLUSTER_FEATURES, SURVEY_COLUMNS

CREATE_VIEW = re.compile(r"(?is)^((?:\s*--[^\n]*\n)*)\s*CREATE\s+(?:OR\s+REPLACE\s+)?VIEW\s+(\S+)\s+AS\b")


def derived_views(lake: Lake) -> list[View]:
    def stored(table: Table, *columns: str) -> pl.DataFrame:
        return lake.read(table, lake.folder(table).listing().intact, columns)

    features = stored(CLUSTER_FEATURES, "feature")["feature"].unique().sort()
    cells = stored(SURVEY_COLUMNS, "column_name", "number")
    are_numbers = cells.group_by("column_name").agg(pl.col("number").is_not_null().all()).sort("column_name")
    return in_order(read_own_views(lake), features, dict(are_numbers.rows()))


def in_order(
    own: Iterable[OwnView], features: Iterable[str] = (), are_numbers: dict[str, bool] | None = None
) -> list[View]:
    """One of the analyst's that cannot be a view has a `fault`."""
    named = {view.name: view for view in [*views(), _features_wide(features), _survey_wide(are_numbers or {})]}
    taken, refused = {*named, *(table.name for table in TABLES)}, []
    for file in own:
        if (name := file.name.lower()) in taken:
            refused.append(View("", "", {}, "", file.file, f'there is a view "{name}" already. Rename the file'))
        else:
            named[name] = _parsed(file)
            taken.add(name)
    while True:
        graph = {name: sorted(named.keys() & reads(view.query)) for name, view in named.items()}
        try:
            return [*(named[name] for name in TopologicalSorter(graph).static_order()), *refused]
        except CycleError as error:
            circle = error.args[1]
            fault = f"it reads itself, by way of {', '.join(circle[1:])}"
            named |= {name: replace(named[name], query="", fault=fault) for name in circle}


@cache
def reads(query: str) -> tuple[str, ...]:
    """The names after a query's FROMs and JOINs, as DuckDB's parser finds them, less those that it defines itself."""
    parsed = duckdb.default_connection().cursor().execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()
    nodes = list(_nodes(json.loads(parsed[0][0])))
    defined = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", [])}
    names = dict.fromkeys(node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE")
    return tuple(name for name in names if name not in defined)


def tables_behind(name: str, among: list[View]) -> set[str]:
    """The tables that a view reads, or the name itself if it is not a view's."""
    view = next((view for view in among if view.name.lower() == name.lower()), None)
    return {table for read in reads(view.query) for table in tables_behind(read, among)} if view else {name}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)


def _parsed(own: OwnView) -> View:
    """A first line of comment describes it."""
    comment = re.match(r"\s*--(.*)", own.text)
    view = View(own.name, comment[1].strip() if comment else f"From {own.file}.", {}, "", own.file)
    text = own.text
    if (opening := CREATE_VIEW.match(text)) and opening[2].strip('"').lower() == own.name.lower():
        text = text[opening.end() :]
    try:
        statements = duckdb.extract_statements(text)
    except duckdb.Error as error:
        return replace(view, fault=first_line(error))
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        return replace(view, fault="it should hold one SELECT, and nothing else. A PIVOT must list its values")
    return replace(view, query=statements[0].query)


def first_line(error: duckdb.Error) -> str:
    return " ".join(str(error).partition("\nLINE")[0].split())


def _features_wide(features: Iterable[str]) -> View:
    columns, query = _pivot(CLUSTER_FEATURES, dict.fromkeys(features, "value"))
    description = "cluster_features with a column for each feature. Features of other sets are NULL."
    return View("features_wide", description, columns, query)


def _survey_wide(are_numbers: dict[str, bool]) -> View:
    cells = {name: "number" if is_number else "value" for name, is_number in are_numbers.items()}
    columns, query = _pivot(SURVEY_COLUMNS, cells)
    return View(
        "survey_wide", "survey_columns with a column for each. Those of other surveys are NULL.", columns, query
    )


def _pivot(table: Table, cells: dict[str, str]) -> tuple[dict[str, str], str]:
    """A column for each value of the table's last key, taken from the column that `cells` gives for it.

    Written here, since the columns depend on the lake and a view cannot hold an open PIVOT.
    """
    *key, across = (column.name for column in table.key)
    taken, columns, selected = set(key), {}, list(key)
    for value, source in cells.items():
        name = value
        while name.casefold() in taken:  # Column names ignore letter case.
            name += "_"
        taken.add(name.casefold())
        columns[name] = f"The value of {value}."
        selected.append(f"max({source}) FILTER (WHERE {across} = {literal(value)}) AS {identifier(name)}")
    return columns, f"SELECT {', '.join(selected)}\nFROM {table.name} GROUP BY {', '.join(key)}"
