"""Dagster's own state, kept in the lake so that `run` and `ui` share one history."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import yaml
from filelock import Timeout

from ..assets.mechanism.plan import Plan
from ..core.files import written_aside
from ..storage.lake import Lake

CONFIG = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Both limits default to none. A pool by run, unlike one by step, holds no slot that a killed run could keep.
    "concurrency": {"runs": {"max_concurrent_runs": 2}, "pools": {"default_limit": 1, "granularity": "run"}},
    "retention": {"sensor": {"purge_after_days": {"skipped": 2}}},
}
Status = dg.DagsterRunStatus
WORKING = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]
START_GRACE_S = 180

# pyfixest turns on the root logger when it is imported, and Dagster's migrations would then speak on every run.
logging.getLogger("alembic").setLevel(logging.WARNING)


def open_instance(lake: Lake) -> dg.DagsterInstance:
    """dagster.yaml is written once, and is then the user's to edit."""
    settings = lake.dagster_home / "dagster.yaml"
    with lake.lock("dagster"):  # Two processes that create its databases at once would trip over each other.
        if not settings.exists():
            with written_aside(settings) as aside:
                aside.write_text(yaml.safe_dump(CONFIG))
        instance = dg.DagsterInstance.from_config(str(lake.dagster_home))
        fail_dead_runs(instance, lake)
    return instance


@contextmanager
def alive(lake: Lake, run_id: str) -> Iterator[None]:
    """Hold a lock while a run works. Its file is removed on the way out, so one left unheld marks a killed run."""
    with lake.lock(f"run-{run_id}") as lock:
        try:
            yield
        finally:
            Path(lock.lock_file).unlink(missing_ok=True)


def fail_dead_runs(instance: dg.DagsterInstance, lake: Lake) -> None:
    for record in instance.get_run_records(dg.RunsFilter(statuses=WORKING)):
        lock = lake.lock(f"run-{record.dagster_run.run_id}")
        file = Path(lock.lock_file)
        if file.exists() or time.time() - _last_sign(instance, record) > START_GRACE_S:
            with suppress(Timeout), lock.acquire(blocking=False):
                instance.report_run_failed(record.dagster_run, "The run's process is gone.")
                file.unlink(missing_ok=True)


def sync_partitions(instance: dg.DagsterInstance, plan: Plan) -> None:
    """Tell Dagster which cells and dates there are now."""
    for step in plan.steps:
        if step.over.split:
            known, wanted = set(instance.get_dynamic_partitions(step.over.name)), plan.partitions(step)
            with plan.lake.lock("dagster"):
                instance.add_dynamic_partitions(step.over.name, [key for key in wanted if key not in known])
            for key in known - set(wanted):
                instance.delete_dynamic_partition(step.over.name, key)


def _last_sign(instance: dg.DagsterInstance, record: dg.RunRecord) -> float:
    events = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    return events[0].timestamp if events else record.create_timestamp.timestamp()
