"""Handing a table or a view to anyone's asset that takes it as an argument."""

import dagster as dg
import duckdb
import pyarrow as pa

from ..sql import identifier
from ..storage.catalog import connect
from ..storage.lake import Lake
from ..storage.tables import TABLES
from .lakehouse import Lakehouse


def io_manager_key(lakehouse: Lakehouse) -> str:
    return lakehouse.name("earthtally")


class LakeIOManager(dg.IOManager):
    def __init__(self, lakehouse: Lakehouse) -> None:
        self._lakehouse = lakehouse

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """Our assets write their own tables."""

    def load_input(self, context: dg.InputContext) -> object:
        """All rows or, for a partitioned asset, those of its partitions. Polars, unless the argument's type says."""
        name, lake = context.asset_key.path[-1], Lake(self._lakehouse.lake)
        database = connect(lake)
        table = next((table for table in TABLES if table.name == name), None)
        if table and context.has_partition_key and context.has_asset_partitions:
            rows = database.from_arrow(lake.read(table, context.asset_partition_keys).to_arrow())
        else:
            rows = database.sql(f"FROM {identifier(name)}")
        wanted = context.dagster_type.typing_type
        if wanted is duckdb.DuckDBPyRelation:
            return rows
        if wanted is pa.Table:
            return rows.to_arrow_table()
        return rows.df() if getattr(wanted, "__module__", "").startswith("pandas") else rows.pl()
