"""How a table is declared. Its Arrow schema, check, catalog comments and dictionary entry all come from this."""

import json
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl
import pyarrow as pa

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

    @property
    def columns(self) -> list[Column]:
        return self.key + self.values

    @cached_property
    def schema(self) -> pa.Schema:
        metadata = {"geo": json.dumps(GEOPARQUET)} if any(c.name == "geometry" for c in self.values) else None
        return pa.schema([(column.name, column.type) for column in self.columns], metadata=metadata)

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(self.schema.empty_table())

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
