"""What Dagster is told of a partition that the lake holds."""

from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from ..assets.common import StudyPlan
from ..planner.steps import Step
from ..storage.schema import Table
from .lakehouse import Lakehouse

DATA_VERSION = "dagster/data_version"


class Materializations:
    """For the partitions of one step. It counts each table's rows once, and then keeps up."""

    def __init__(self, lakehouse: Lakehouse, step: Step[Any], plan: StudyPlan) -> None:
        self._lakehouse, self._step, self._plan = lakehouse, step, plan
        self._rows: dict[Table, dict[str, int]] = {}

    def of(self, table: Table, key: str, result: str, with_figure: bool) -> dg.AssetMaterialization:
        lake, is_partitioned = self._plan.lake, bool(self._step.over.name)
        stamp = lake.stamp([table], key)
        assert stamp
        if table not in self._rows:
            self._rows[table] = {other: self._count(table, other) for other in lake.folder(table).listing().intact}
        self._rows[table][key] = self._count(table, key)
        metadata: dict[str, Any] = {
            "dagster/row_count": sum(self._rows[table].values()),
            "result": str(result),
            "made_by": f"earthtally {stamp.made_by or '0.1.0'}",
            "path": dg.MetadataValue.path(lake.path(table, key)),
        }
        if is_partitioned:
            metadata["dagster/partition_row_count"] = self._rows[table][key]
        if with_figure:
            from ..reports.figures.key_figures import key_figure

            if figure := key_figure(table.name, self._plan.partitions(self._step)[key].names, lake):
                metadata["figure"] = dg.MetadataValue.md(figure)
        return dg.AssetMaterialization(
            self._lakehouse.key(table.name),
            partition=key if is_partitioned else None,
            metadata=metadata,
            tags={DATA_VERSION: stamp.content, f"{DATA_VERSION}_is_user_provided": "true"},
        )

    def _count(self, table: Table, key: str) -> int:
        with self._plan.lake.path(table, key).open("rb") as file:
            return pq.read_metadata(file).num_rows


def has_figure(step: Step[Any], key: str, keys: list[str]) -> bool:
    """Cells share one figure, so a range draws it once."""
    return not step.over.split or key == keys[-1]
