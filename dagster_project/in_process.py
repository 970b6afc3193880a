"""What `earthtally run` does once there is work: Dagster runs in this process, so that models load once."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import dagster as dg
from sqlalchemy.exc import DatabaseError

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError
from ..core.progress import duration, log, track
from ..planner.steps import Step
from .batches import batches, console
from .build import build_definitions
from .instance import open_instance, sync_partitions
from .lakehouse import Lakehouse

QUIET = console("CRITICAL")


def run_steps(
    steps: Sequence[Step[Any]], forced: Collection[Step[Any]], plan: StudyPlan
) -> tuple[StudyPlan, list[str]]:
    """The plan as it stands afterwards, and a line for each failure."""
    try:
        return _run_steps(steps, forced, plan)
    except DatabaseError as error:
        raise EarthtallyError(
            f"Dagster's history in {plan.lake.dagster_home} cannot be written: {error.orig}. "
            "Finished partitions are kept. Is the disk full? If not, delete its history folder, which is only a log."
        ) from None


def _run_steps(
    steps: Sequence[Step[Any]], forced: Collection[Step[Any]], plan: StudyPlan
) -> tuple[StudyPlan, list[str]]:
    lakehouse, failures = Lakehouse(plan.study.file, plan.lake.root, asked_since=plan.study.servers.since), []
    definitions = build_definitions(plan.study.file, plan.lake.root)
    with open_instance(lakehouse) as instance:
        for step in steps:
            statuses = {key: plan.status(step, key) for key in plan.partitions(step)}
            due = {key for key, status in statuses.items() if status.is_ready or (status.is_fresh and step in forced)}
            if not due:
                continue
            if step.over.split:
                sync_partitions(instance, lakehouse, plan)
            log.info("%s: %d %s", step.name, len(due), "partition" if len(due) == 1 else "partitions")
            start, job = time.monotonic(), definitions.resolve_job_def(lakehouse.job_name(step))
            settings = QUIET | {"ops": {step.name: {"config": {"force": step in forced}}}}
            runs = list(batches(step, due, lakehouse, plan, instance))
            for batch in track(runs, f"{step.name} runs", len(runs)):
                failures += _failures(
                    step, job.execute_in_process(settings, instance, tags=batch.tags, raise_on_error=False)
                )
            if (seconds := time.monotonic() - start) > 10:
                log.info("%s took %s", step.name, duration(seconds))
            plan = plan.again()
    return plan, failures


def _failures(step: Step[Any], result: dg.ExecuteInProcessResult) -> Iterator[str]:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and failure.user_failure_data.description:
            yield from failure.user_failure_data.description.splitlines()
        elif failure.error and "Interrupt" in (failure.error.cls_name or ""):
            raise KeyboardInterrupt
        else:
            cause = failure.error and (failure.error.cause or failure.error).message
            yield f"{step.name}: {' '.join(str(cause).split())}"
