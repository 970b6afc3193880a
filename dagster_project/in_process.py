"""What `earthtally run` does once there is work: Dagster runs in this process, so that models load once."""

import time
from collections.abc import Sequence

from sqlalchemy.exc import DatabaseError

from ..assets.mechanism.plan import Plan
from ..assets.mechanism.steps import Step
from ..core.errors import EarthtallyError
from ..core.progress import duration, log, track
from .batches import batches, console
from .build import build_definitions
from .instance import open_instance, sync_partitions

QUIET = console("CRITICAL")


def run_steps(steps: Sequence[Step], plan: Plan) -> tuple[Plan, list[str]]:
    """The plan as it stands afterwards, and a line for each failure."""
    try:
        return _run_steps(steps, plan)
    except DatabaseError as error:
        raise EarthtallyError(
            f"Dagster's history in {plan.lake.dagster_home} cannot be written: {error.orig}. "
            "Finished partitions are kept. Is the disk full? If not, delete its history folder, which is only a log."
        ) from None


def _run_steps(steps: Sequence[Step], plan: Plan) -> tuple[Plan, list[str]]:
    definitions, failures = build_definitions(plan.study.file, plan.lake.root), []
    with open_instance(plan.lake) as instance:
        for step in steps:
            if step.over.split:
                sync_partitions(instance, plan)
            due = list(batches(step, plan, instance, lambda _: True))
            if not due:
                continue
            count, start = sum(len(batch.keys) for batch in due), time.monotonic()
            log.info("%s: %d %s", step.name, count, "partition" if count == 1 else "partitions")
            for batch in track(due, f"{step.name} runs", len(due)):
                job = definitions.resolve_job_def(batch.job_name)
                result = job.execute_in_process(QUIET, instance, tags=batch.tags, raise_on_error=False)
                for event in result.get_step_failure_events():
                    failure = event.step_failure_data
                    if failure.user_failure_data and failure.user_failure_data.description:
                        failures += failure.user_failure_data.description.splitlines()
                    elif failure.error and "Interrupt" in (failure.error.cls_name or ""):
                        raise KeyboardInterrupt
                    else:
                        cause = failure.error and (failure.error.cause or failure.error).message
                        failures.append(f"{step.name}: {' '.join(str(cause).split())}")
            if (seconds := time.monotonic() - start) > 10:
                log.info("%s took %s", step.name, duration(seconds))
            plan = plan.again()
    return plan, failures
