"""The planner's ready partitions as bounded range runs. `run`, the schedule and the sensor all start these."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from ..assets.common import StudyPlan
from ..planner.steps import Step
from .lakehouse import Lakehouse
from .step_assets import keys_per_run


@dataclass(frozen=True)
class Batch:
    step: Step[Any]
    keys: list[str]
    """The keys with work to do. The range may also hold fresh ones between them."""

    @property
    def tags(self) -> dict[str, str]:
        if not self.step.over.name:
            return {}
        if len(self.keys) == 1:
            return {"dagster/partition": self.keys[0]}
        return {"dagster/asset_partition_range_start": self.keys[0], "dagster/asset_partition_range_end": self.keys[-1]}


def console(level: str) -> dict[str, Any]:
    """Run settings that keep Dagster's own events off the terminal. The UI still shows them all."""
    return {"loggers": {"console": {"config": {"log_level": level}}}}


def batches(
    step: Step[Any], due: Collection[str], lakehouse: Lakehouse, plan: StudyPlan, instance: dg.DagsterInstance
) -> Iterator[Batch]:
    partitions = plan.partitions(step)
    # A range follows Dagster's order, which for cells and dates is the order in which they were added.
    order = instance.get_dynamic_partitions(lakehouse.partitions_name(step)) if step.over.split else list(partitions)
    keys, start = [], 0
    for place, key in enumerate(order if due else []):
        may_lie_between = key in partitions and plan.status(step, key).is_fresh
        if keys and (place - start >= keys_per_run(step) or not (key in due or may_lie_between)):
            yield Batch(step, keys)
            keys = []
        if key in due:
            start = start if keys else place
            keys.append(key)
    if keys:
        yield Batch(step, keys)
