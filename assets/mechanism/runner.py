"""Making partitions: skip what is fresh, compute the rest, and commit and report them one at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from ...core.errors import EarthtallyError, one_line
from ...core.progress import log, track
from ...storage.catalog import refresh_catalog
from ...storage.lake import Attempts
from ...storage.packs import pack
from ...storage.stamps import digest
from ...storage.tables import PACKED
from ...storage.tables.lake import PARTITIONS
from .plan import Plan
from .steps import Step
from .workers import run_tasks

WORK_PER_PACKING = 50  # Between packings, work goes on for this many times as long as the last one took.


@dataclass(frozen=True)
class Outcome:
    key: str
    result: Literal["written", "fresh", "restored", "failed"]
    error: Exception | None = None


def make(step: Step, keys: Sequence[str], plan: Plan) -> Iterator[Outcome]:
    """The caller holds the lake's writer lock. A partition that fails does not stop the others."""
    _clear_other_versions(step, keys, plan)
    set_aside_orphans(plan, [step])
    next_packing = 0.0
    for done, outcome in enumerate(_outcomes(step, keys, plan), 1):
        if _is_packed(step) and ((start := time.monotonic()) > next_packing or done == len(keys)):
            pack(plan.lake)
            next_packing = start + WORK_PER_PACKING * (time.monotonic() - start)
        yield outcome


def _outcomes(step: Step, keys: Sequence[str], plan: Plan) -> Iterator[Outcome]:
    lake, partitions = plan.lake, plan.partitions(step)
    due = []
    for key in keys:
        if key not in partitions:
            yield Outcome(key, "failed", EarthtallyError("is no longer in the study"))
        elif (status := plan.status(step, key)).state == "fresh":
            yield Outcome(key, "fresh")
        elif status.inputs is None:
            yield Outcome(key, "failed", EarthtallyError(f"cannot run: {status.reason}"))
        elif _restore(step, key, status.inputs, plan):
            lake.record_attempts(step.name, key, None)
            yield Outcome(key, "restored")
        else:
            due.append(key)
    plan.hashes.save()

    def record(key: str, error: str | None) -> None:
        status = plan.status(step, key)
        lake.record_attempts(step.name, key, Attempts(digest(status.inputs), status.attempts + 1, error))

    def prepare(key: str) -> Callable[[], Any]:
        record(key, None)  # Before the work, so that an attempt which kills its process still counts.
        subject = partitions[key].subject
        if not step.when(subject):
            return lambda: [table.empty() for table in step.tables]
        return step.function(subject, plan) if step.is_portable else lambda: step.function(subject, plan)

    address = plan.study.compute.dask if step.is_portable else None
    for key, result in track(run_tasks(due, prepare, address), f"{step.name} partitions", len(due)):
        try:
            _commit(step, key, result(), plan)
        except Exception as error:
            with suppress(OSError):  # A full disk cannot take the note either.
                record(key, one_line(error))
            yield Outcome(key, "failed", error)
        else:
            yield Outcome(key, "written")


def set_aside_orphans(plan: Plan, steps: Sequence[Step]) -> None:
    for step in steps:
        for key in plan.orphans(step):
            plan.lake.set_aside(step.tables, key)
        if _is_packed(step):
            pack(plan.lake)


def publish(plan: Plan) -> pl.DataFrame:
    """Bring the `partitions` view and the catalog up to date, writing only what differs."""
    rows = [(table.name, key, s.state, s.reason) for step, key, s in plan.statuses() for table in step.tables]
    states = PARTITIONS.conform(pl.DataFrame(rows, schema=PARTITIONS.empty().schema, orient="row"))
    is_current = plan.lake.stamp([PARTITIONS], "study") and states.equals(plan.lake.read(PARTITIONS, ["study"]))
    if plan.lake.is_writable and not is_current:
        plan.lake.write({PARTITIONS: states}, "study", {})
    refresh_catalog(plan.lake)
    return states


def _is_packed(step: Step) -> bool:
    return any(table in PACKED for table in step.tables)


def _restore(step: Step, key: str, inputs: dict[str, str], plan: Plan) -> bool:
    if fault := plan.lake.fault(step.tables, key):
        log.warning("%s, and is made again", plan.shareable(fault))
    return plan.lake.restore(step.tables, key, inputs)


def _commit(step: Step, key: str, result: pl.DataFrame | Sequence[pl.DataFrame], plan: Plan) -> None:
    status, names = plan.status(step, key), plan.partitions(step)[key].names
    if changed := plan.hashes.changed(status.files):
        raise EarthtallyError(f"{changed} changed while it was being read. Run again.")
    frames = [result] if isinstance(result, pl.DataFrame) else result
    rows = {table: table.conform(frame, **names) for table, frame in zip(step.tables, frames, strict=True)}
    if step.is_costly:
        plan.lake.set_aside(step.tables, key, stay_visible=True)
    plan.lake.write(rows, key, status.inputs or {})
    plan.lake.record_attempts(step.name, key, None)


def _clear_other_versions(step: Step, keys: Sequence[str], plan: Plan) -> None:
    """Before the first partition from a new model lands, set aside all those from the old one."""
    if (model := step.never_mixes) is None:
        return
    partitions = plan.partitions(step)
    starting = [partitions[key] for key in keys if key in partitions and plan.status(step, key).is_ready]
    for model_key in {key for part in starting for key in plan.partitions(model, **part.names)}:
        current = plan.upstream_digest(model, [model_key])
        for key in plan.partitions(step, **plan.partitions(model)[model_key].names):
            stamps = [plan.lake.stamp([table], key) for table in step.tables]
            if {stamp.inputs.get(model.name) for stamp in stamps if stamp} != {current}:
                plan.lake.set_aside(step.tables, key)
