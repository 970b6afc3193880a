"""Dagster's own state, kept in the lake so that `run` and `ui` share one history."""

import glob
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import dagster as dg
from filelock import Timeout

from ..assets.mechanism.plan import Plan
from ..core.errors import EarthtallyError, one_line
from ..core.files import written_aside
from ..storage.lake import Lake

Status = dg.DagsterRunStatus
WORKING = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]
START_GRACE_S = 180

# pyfixest turns on the root logger when it is imported, and Dagster's migrations would then speak on every run.
logging.getLogger("alembic").setLevel(logging.WARNING)


def open_instance(lake: Lake) -> dg.DagsterInstance:
    settings = lake.dagster_home / "dagster.yaml"
    with lake.lock("dagster"):  # Two processes that create its databases at once would trip over each other.
        if not settings.exists():
            with written_aside(settings) as aside:
                aside.write_bytes(Path(__file__).with_name("dagster.yaml").read_bytes())
        try:
            instance = dg.DagsterInstance.from_config(str(home_of(lake)))
        except Exception as error:  # A user's own settings may name a missing package, variable or server.
            cause = one_line(error).rpartition("Error: ")[2].partition(" Stack Trace")[0]
            raise EarthtallyError(f"Dagster cannot start with {settings}: {cause}") from None
        fail_dead_runs(instance, lake)
    return instance


@cache
def home_of(lake: Lake) -> Path:
    """Dagster reads its home's path as a glob, and would miss its settings under a name with brackets."""
    if not glob.has_magic(str(lake.dagster_home)):
        return lake.dagster_home
    link = Path(tempfile.mkdtemp(prefix="earthtally-"), "dagster")
    link.symlink_to(lake.dagster_home)
    return link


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
