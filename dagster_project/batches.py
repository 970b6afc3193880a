"""The planner's ready partitions as bounded range runs. `run`, the schedule and the sensor all start these."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from ..assets.mechanism.plan import Plan, Status
from ..assets.mechanism.steps import Step
from .step_assets import KEYS_PER_RUN


@dataclass(frozen=True)
class Batch:
    step: Step
    keys: list[str]
    """The keys with work to do. The range may also hold fresh ones between them."""

    @property
    def job_name(self) -> str:
        return f"make_{self.step.name}"

    @property
    def tags(self) -> dict[str, str]:
        if not self.step.over.name:
            return {}
        return {"dagster/asset_partition_range_start": self.keys[0], "dagster/asset_partition_range_end": self.keys[-1]}


def console(level: str) -> dict[str, Any]:
    """Run settings that keep Dagster's own events off the terminal. The UI still shows them all."""
    return {"loggers": {"console": {"config": {"log_level": level}}}}


def batches(step: Step, plan: Plan, instance: dg.DagsterInstance, is_due: Callable[[Status], bool]) -> Iterator[Batch]:
    partitions = plan.partitions(step)
    # A range follows Dagster's order, which for cells and dates is the order in which they were added.
    order = instance.get_dynamic_partitions(step.over.name) if step.over.split else list(partitions)
    keys, start = [], 0
    for place, key in enumerate(order):
        status = plan.status(step, key) if key in partitions else Status("orphaned")
        is_wanted = status.is_ready and is_due(status)
        if keys and (place - start >= KEYS_PER_RUN or not (is_wanted or status.state == "fresh")):
            yield Batch(step, keys)
            keys = []
        if is_wanted:
            start = start if keys else place
            keys.append(key)
    if keys:
        yield Batch(step, keys)
