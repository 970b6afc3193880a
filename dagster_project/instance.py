"""Dagster's own state, kept in the lake so that `run` and `ui` share one history."""

import re
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError, one_line
from ..core.files import atomic_write
from ..core.progress import log
from ..storage.lake import Lake
from .lakehouse import Lakehouse

Status = dg.DagsterRunStatus
WORKING = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]
START_GRACE_S = 180


def open_instance(lakehouse: Lakehouse) -> dg.DagsterInstance:
    lake = Lake(lakehouse.lake)
    settings = lake.dagster_home / "dagster.yaml"
    with lake.lock("dagster"):  # Two processes that create its databases at once would trip over each other.
        _retire_damaged_history(lake)
        if not settings.exists() or not settings.read_bytes().strip(b"\0"):
            with atomic_write(settings) as draft:
                draft.write_bytes(Path(__file__).with_name("dagster.yaml").read_bytes())
        try:
            instance = dg.DagsterInstance.from_config(str(home_of(lake)))
        except Exception as error:  # A user's own settings may name a missing package, variable or server.
            cause = one_line(error).rpartition("Error: ")[2].partition(" Stack Trace")[0]
            raise EarthtallyError(f"Dagster cannot start with {settings}: {cause}") from None
        fail_dead_runs(instance, lakehouse)
    return instance


def home_of(lake: Lake) -> Path:
    """Dagster reads its home's path both as a glob and as a URL, so one with `[`, `?` or `%` is reached by a link."""
    return _link_to(lake.dagster_home) if re.search(r"[][*?%#]", str(lake.dagster_home)) else lake.dagster_home


@cache
def _link_to(folder: Path) -> Path:
    link = Path(tempfile.mkdtemp(prefix="earthtally-"), "dagster")
    try:
        link.symlink_to(folder, target_is_directory=True)
    except OSError:  # Windows allows links only in its developer mode.
        raise EarthtallyError(f"Dagster cannot work in {folder}. Use a path without [ ] % or #.") from None
    return link


@contextmanager
def alive(lake: Lake, run_id: str) -> Iterator[None]:
    """Hold a lock while a run works. Its mark is removed on the way out, so one left unlocked shows a killed run."""
    lock, mark = _signs_of_life(lake, run_id)
    try:
        with lock:
            mark.touch()
            try:
                yield
            finally:
                mark.unlink(missing_ok=True)
    finally:
        _remove(lock)


def fail_dead_runs(instance: dg.DagsterInstance, lakehouse: Lakehouse) -> None:
    """Those that were killed while working on this lake, or that are wholly its own and never began."""
    lake = Lake(lakehouse.lake)
    for record in instance.get_run_records(dg.RunsFilter(statuses=WORKING)):
        lock, mark = _signs_of_life(lake, record.dagster_run.run_id)
        is_silent = lakehouse.owns(record.dagster_run) and time.time() - _last_sign(instance, record) > START_GRACE_S
        if mark.exists() or is_silent:
            with suppress(Timeout):
                with lock.acquire(blocking=False):
                    instance.report_run_failed(record.dagster_run, "The run's process is gone.")
                    mark.unlink(missing_ok=True)
                _remove(lock)


def _signs_of_life(lake: Lake, run_id: str) -> tuple[FileLock, Path]:
    """The mark is a file apart, since on Windows a lock's own file cannot be removed while it is held."""
    lock = lake.lock(f"run-{run_id}")
    return lock, Path(f"{lock.lock_file}.working")


def _remove(lock: FileLock) -> None:
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def sync_partitions(instance: dg.DagsterInstance, lakehouse: Lakehouse, plan: StudyPlan) -> None:
    """Tell Dagster which cells and dates there are now."""
    for step in plan.steps:
        if step.over.split:
            name = lakehouse.partitions_name(step)
            known, wanted = set(instance.get_dynamic_partitions(name)), plan.partitions(step)
            with plan.lake.lock("dagster"):
                instance.add_dynamic_partitions(name, [key for key in wanted if key not in known])
            for key in known - set(wanted):
                instance.delete_dynamic_partition(name, key)


def _retire_damaged_history(lake: Lake) -> None:
    """The history is only a log, so one that cannot be opened gives way to a new one."""
    for folder in (lake.dagster_home / "history", lake.dagster_home / "schedules"):
        for file in [*folder.glob("*.db"), *folder.glob("runs/index.db")]:
            try:
                with closing(sqlite3.connect(file)) as database:
                    database.execute("SELECT * FROM sqlite_master").fetchall()
            except sqlite3.OperationalError:  # It is locked, or the disk is full.
                continue
            except sqlite3.DatabaseError:
                kept = folder.rename(folder.with_name(f"{folder.name}-damaged-{time.time():.0f}"))
                log.warning("%s is damaged. It is kept in %s, and a new history starts", lake.name_of(file), kept.name)
                break


def _last_sign(instance: dg.DagsterInstance, record: dg.RunRecord) -> float:
    events = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    return events[0].timestamp if events else record.create_timestamp.timestamp()
