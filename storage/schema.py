"""How a table is declared. Its Arrow schema, check, catalog comments and dictionary entry all come from this."""

import json
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl
import pyarrow as pa

PLAIN_GEOMETRY = "geometry_wkb"
GEOPARQUET = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
}


@dataclass(frozen=True)
class Column:
    type: pa.DataType
    sql_type: str
    name: str
    description: str


text = partial(Column, pa.string(), "VARCHAR")
integer = partial(Column, pa.int64(), "BIGINT")
number = partial(Column, pa.float64(), "DOUBLE")
flag = partial(Column, pa.bool_(), "BOOLEAN")
date = partial(Column, pa.date32(), "DATE")
texts = partial(Column, pa.list_(pa.string()), "VARCHAR[]")
integers = partial(Column, pa.list_(pa.int64()), "BIGINT[]")
numbers = partial(Column, pa.list_(pa.float64()), "DOUBLE[]")
blob = partial(Column, pa.binary(), "BLOB")
geometry = partial(Column, pa.binary(), "BLOB", "geometry")

LON = number("lon", "Longitude of the centre, in WGS 84 degrees.")
LAT = number("lat", "Latitude of the centre, in WGS 84 degrees.")


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    description: str
    key: list[Column]
    """The columns that no two rows share. Empty where rows have no identity."""
    values: list[Column]
    has_plain_geometry: bool = False
    """Whether its files repeat `geometry` in a column that is not marked as one, for the views to read. With its
    spatial extension, DuckDB 1.x would change a marked column's type, and then refuse the view."""

    @property
    def columns(self) -> list[Column]:
        return self.key + self.values

    @cached_property
    def schema(self) -> pa.Schema:
        metadata = {"geo": json.dumps(GEOPARQUET)} if any(c.name == "geometry" for c in self.values) else None
        return pa.schema([(column.name, column.type) for column in self.columns], metadata=metadata)

    def as_stored(self, rows: pa.Table) -> pa.Table:
        rows = rows.cast(self.schema)
        return rows.append_column(PLAIN_GEOMETRY, rows["geometry"]) if self.has_plain_geometry else rows

    @cached_property
    def stored_schema(self) -> pa.Schema:
        if self.has_plain_geometry:
            return self.schema.append(self.schema.field("geometry").with_name(PLAIN_GEOMETRY))
        return self.schema

    def empty(self) -> pl.DataFrame:
        """Not by Arrow's own `empty_table`, which has every command import pandas."""
        return pl.DataFrame(schema=pl.Schema(self.schema))

    def fault_in(self, rows: pl.DataFrame) -> str | None:
        """How some rows depart from the declaration, if they do."""
        if list(rows.schema.items()) != list(pl.Schema(self.stored_schema).items()):
            return "has other columns or types than those declared"
        if self.key and rows.select(column.name for column in self.key).is_duplicated().any():
            return "has two rows with one key"
        return None

    def conform(self, rows: pl.DataFrame, **constants: str) -> pl.DataFrame:
        """The declared columns with their declared types, in key order. NaN is unobserved, so it becomes NULL."""
        if rows.is_empty():
            return self.empty()
        rows = rows.with_columns(
            **{name: pl.lit(value) for name, value in constants.items() if name not in rows.columns}
        )
        rows = rows.select(pl.col(name).cast(kind) for name, kind in self.empty().schema.items()).fill_nan(None)
        if key := [column.name for column in self.key]:
            rows = rows.sort(key)
            if (repeated := rows.select(key).is_duplicated()).any():
                raise ValueError(f"{self.name} would hold two rows for {rows.select(key).filter(repeated).row(0)}")
        return rows
