"""Some partitions of one table, and no others."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from .catalog import run_transform
from .lake import Lake
from .schema import Table


class StoredRows:
    def __init__(self, lake: Lake, table: Table, names: Mapping[str, Mapping[str, str]]) -> None:
        """`names` holds the key columns of each partition, by key."""
        self._lake, self._table, self._names = lake, table, names

    def where(self, **names: str) -> "StoredRows":
        agreeing = {key: own for key, own in self._names.items() if names.items() <= own.items()}
        return StoredRows(self._lake, self._table, agreeing)

    def among(self, column: str, names: Collection[str]) -> "StoredRows":
        return StoredRows(
            self._lake, self._table, {key: own for key, own in self._names.items() if own[column] in names}
        )

    def names_in(self, column: str) -> list[str]:
        return [own[column] for own in self._names.values()]

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return self._lake.read(self._table, self._names, columns)

    def transform(self, name: str, frames: dict[str, pl.DataFrame], **values: object) -> pl.DataFrame:
        """Run one of `sql/transforms` over them, without holding them in memory."""
        return run_transform(self._lake, name, self._table, self._names, frames, **values)

    def in_boxes(
        self, name: str, bounds: np.ndarray, frames: dict[str, pl.DataFrame] | None = None, **values: object
    ) -> pl.DataFrame:
        """The same for one that joins them to boxes, which are numbered in order."""
        boxes = pl.DataFrame(bounds, ["west", "south", "east", "north"], orient="row").with_row_index("box")
        longest_side = float((bounds[:, 2:] - bounds[:, :2]).max())
        return self.transform(name, {"boxes": boxes, **(frames or {})}, step=longest_side * 1.001, **values)
