"""Making partitions: skip what is fresh, compute the rest, and commit and report them one at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import polars as pl

from ..core.errors import EarthtallyError, one_line
from ..core.progress import log, track
from ..core.remote import is_remote
from ..storage.catalog import refresh_catalog
from ..storage.lake import Attempts
from ..storage.packs import pack
from ..storage.stamps import digest
from ..storage.tables import PACKED
from ..storage.tables.lake import PARTITIONS
from .plan import Plan
from .states import State
from .steps import WHOLE_STUDY, Frames, Step
from .workers import run_tasks

OUTAGE_S = 3600
WORK_PER_PACKING = 50  # Between packings, work goes on for this many times as long as the last one took.


class Result(StrEnum):
    WRITTEN = "written"
    FRESH = "fresh"
    RESTORED = "restored"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    key: str
    result: Result
    error: Exception | None = None


def make(step: Step[Any], keys: Sequence[str], plan: Plan[Any], force: bool = False) -> Iterator[Outcome]:
    """The caller holds the lake's writer lock. A partition that fails does not stop the others.

    With `force`, partitions are computed even if they are fresh, or were set aside.
    """
    _clear_other_versions(step, keys, plan)
    set_aside_orphans(plan, [step])
    next_packing = 0.0
    for done, outcome in enumerate(_outcomes(step, keys, plan, force), 1):
        start = time.monotonic()
        if _is_packed(step) and (start > next_packing or done == len(keys)):
            pack(plan.lake)
            next_packing = start + WORK_PER_PACKING * (time.monotonic() - start)
        yield outcome


def _outcomes(step: Step[Any], keys: Sequence[str], plan: Plan[Any], force: bool) -> Iterator[Outcome]:
    lake, partitions = plan.lake, plan.partitions(step)
    due = []
    for key in keys:
        status = plan.status(step, key) if key in partitions else None
        if status is None:
            yield Outcome(key, Result.FAILED, EarthtallyError("is no longer in the study"))
        elif status.fingerprint is None:
            yield Outcome(key, Result.FAILED, EarthtallyError(f"cannot run: {status.reason}"))
        elif force:
            due.append(key)
        elif status.is_fresh:
            yield Outcome(key, Result.FRESH)
        elif _restore(step, key, status.fingerprint, plan):
            lake.record_attempts(step.name, key, None)
            yield Outcome(key, Result.RESTORED)
        else:
            due.append(key)
    plan.hashes.save()

    def record(key: str, error: str | None) -> None:
        status = plan.status(step, key)
        retry_at = time.time() + OUTAGE_S if error and any(map(is_remote, status.files)) else None
        lake.record_attempts(step.name, key, Attempts(digest(status.fingerprint), status.attempts + 1, error, retry_at))

    def prepare(key: str) -> Callable[[], Frames]:
        record(key, None)  # Before the work, so that an attempt which kills its process still counts.
        if not step.applies_to(partitions[key].subject):
            return lambda: [table.empty() for table in step.tables]
        return partial(step, **plan.arguments(step, key))

    scheduler = plan.rules.scheduler if step.is_portable else None
    for key, result in track(run_tasks(due, prepare, scheduler), f"{step.name} partitions", len(due)):
        try:
            _commit(step, key, result(), plan)
        except Exception as error:
            with suppress(OSError):  # A full disk cannot take the note either.
                record(key, one_line(error))
            yield Outcome(key, Result.FAILED, error)
        else:
            yield Outcome(key, Result.WRITTEN)


def set_aside_orphans(plan: Plan[Any], steps: Sequence[Step[Any]]) -> None:
    for step in steps:
        for key in plan.orphans(step):
            plan.lake.set_aside(step.tables, key)
        if _is_packed(step):
            pack(plan.lake)


def publish(plan: Plan[Any]) -> pl.DataFrame:
    """Bring the `partitions` view, the catalog and the report's banner up to date, writing only what differs."""
    rows = []
    for step, key, status in plan.statuses():
        stamp = None if status.state is State.MISSING else plan.stamp(step, key)
        made_by = stamp.made_by if stamp else None
        rows += [(table.name, key, status.state.value, status.reason, made_by) for table in step.tables]
    states = PARTITIONS.conform(pl.DataFrame(rows, schema=PARTITIONS.empty().schema, orient="row"))
    lake = plan.lake
    is_current = lake.stamp([PARTITIONS], WHOLE_STUDY) and states.equals(lake.read(PARTITIONS, [WHOLE_STUDY]))
    if lake.is_writable and not is_current:
        lake.write({PARTITIONS: states}, WHOLE_STUDY, {})
    plan.rules.announce(lake, states)
    refresh_catalog(lake)
    return states


def _is_packed(step: Step[Any]) -> bool:
    return any(table in PACKED for table in step.tables)


def _restore(step: Step[Any], key: str, fingerprint: dict[str, str], plan: Plan[Any]) -> bool:
    if fault := plan.lake.fault(step.tables, key):
        log.warning("%s, and is made again", plan.shareable(fault))
    return plan.lake.restore(step.tables, key, fingerprint)


def _commit(step: Step[Any], key: str, result: Frames, plan: Plan[Any]) -> None:
    status, names = plan.status(step, key), plan.partitions(step)[key].names

    def require_unchanged() -> None:
        if changed := plan.hashes.changed(status.files):
            raise EarthtallyError(f"{changed} changed while it was being read. Run again.")

    def conformed(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        yield from (step.tables[0].conform(batch, **names) for batch in batches)
        require_unchanged()

    if isinstance(result, Iterator):
        plan.lake.write_batches(step.tables[0], conformed(result), key, status.fingerprint or {})
    else:
        require_unchanged()
        frames = [result] if isinstance(result, pl.DataFrame) else result
        rows = {table: table.conform(frame, **names) for table, frame in zip(step.tables, frames, strict=True)}
        if step.is_costly and not status.is_fresh:
            plan.lake.set_aside(step.tables, key, stay_visible=True)
        plan.lake.write(rows, key, status.fingerprint or {})
    plan.lake.record_attempts(step.name, key, None)


def _clear_other_versions(step: Step[Any], keys: Sequence[str], plan: Plan[Any]) -> None:
    """Before the first partition from a new model lands, set aside all those from the old one."""
    if step.never_mixes is None:
        return
    model, partitions = plan.writers[step.never_mixes], plan.partitions(step)
    starting = [partitions[key] for key in keys if key in partitions and plan.status(step, key).is_ready]
    starting = [part for part in starting if step.applies_to(part.subject)]
    for model_key in {key for part in starting for key in plan.partitions(model, **part.names)}:
        current = plan.rows_digest(model, [model_key])
        for key in plan.partitions(step, **plan.partitions(model)[model_key].names):
            stamps = [plan.lake.stamp([table], key) for table in step.tables]
            is_made_by_model = step.applies_to(partitions[key].subject)
            if is_made_by_model and {stamp.inputs.get(model.name) for stamp in stamps if stamp} != {current}:
                plan.lake.set_aside(step.tables, key)
