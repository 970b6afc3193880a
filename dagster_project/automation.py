"""The sensor that keeps a lake up to date, and the schedule that says when it should."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import dagster as dg
from filelock import Timeout

from ..assets.mechanism.plan import MAX_ATTEMPTS, Plan
from ..assets.mechanism.runner import publish, set_aside_orphans
from ..core.errors import EarthtallyError
from ..sources.sections import Schedule
from ..storage.stamps import digest
from .batches import batches, console
from .instance import WORKING, fail_dead_runs, sync_partitions
from .resources import Lakehouse

RUNS_PER_TICK = 8
TICK_S = 10
SWEEP_JOB = "start_sweep"


def build_sensor(lakehouse: Lakehouse, jobs: Sequence[Any], loaded: Plan) -> dg.SensorDefinition:
    @dg.sensor(jobs=jobs, minimum_interval_seconds=TICK_S, default_status=dg.DefaultSensorStatus.RUNNING)
    def new_files(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Starts what is stale and ready: at any time or, with `watch = false`, after each tick of the schedule."""
        instance = context.instance
        fail_dead_runs(instance, loaded.lake)
        if instance.get_runs_count(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *WORKING])):
            return dg.SkipReason("A run is in progress.")
        try:
            plan = lakehouse.plan(is_tick=True)
        except EarthtallyError as error:
            return dg.SkipReason(str(error))
        if _outline(plan) != _outline(loaded):
            return dg.SkipReason("The study's sections have changed. Reload the definitions.")
        sync_partitions(instance, plan)

        sweep = next(iter(instance.get_run_ids(dg.RunsFilter(job_name=SWEEP_JOB), limit=1)), None)
        is_on = plan.study.schedule.watch or sweep != context.cursor
        if is_on:
            with suppress(Timeout), plan.lake.writing(wait=False):
                set_aside_orphans(plan, plan.all_steps)
        states = publish(plan)
        if not is_on:
            return dg.SkipReason("Waiting for the schedule.")
        if requests := ready_runs(plan, instance):
            return dg.SensorResult(run_requests=requests)
        late = states.drop_nulls("reason")
        if sweep and not late["reason"].str.ends_with("to stop changing").any():
            context.update_cursor(sweep)
        lines = [f"{table} [{key}]: {reason}" for table, key, _, reason in late.sort("state").head(3).rows()]
        return dg.SkipReason(plan.shareable("; ".join(lines)) or "Everything is fresh.")

    return new_files


def build_schedule(lakehouse: Lakehouse, schedule: Schedule) -> dg.ScheduleDefinition:
    """A tick can start only what is ready at that moment, so it opens a sweep, which the sensor sees through."""

    @dg.op
    def list_work(context: dg.OpExecutionContext) -> None:
        plan = lakehouse.plan(is_tick=True)
        for step, key, status in islice((s for s in plan.statuses() if s[2].reason), 100):
            context.log.info(plan.shareable(f"{step.name} [{key}] is {status.state}: {status.reason}"))

    @dg.job(name=SWEEP_JOB, description="Lists what is stale, and has the sensor bring it up to date.")
    def start_sweep() -> None:
        list_work()

    return dg.ScheduleDefinition(
        name="sweep",
        job=start_sweep,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def ready_runs(plan: Plan, instance: dg.DagsterInstance) -> list[dg.RunRequest]:
    due = (batch for step in plan.steps for batch in batches(step, plan, instance, lambda s: s.attempts < MAX_ATTEMPTS))
    # Dagster never reuses a run key. With the last success in it, work that comes due again gets a new one, while a
    # run that dies before it can count an attempt is not started over and over.
    since = instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS]), limit=1)
    requests = []
    for batch in islice(due, RUNS_PER_TICK):
        work = [(key, (status := plan.status(batch.step, key)).inputs, status.attempts) for key in batch.keys]
        requests.append(
            dg.RunRequest(
                digest([batch.job_name, work, since]),
                job_name=batch.job_name,
                tags=batch.tags,
                run_config=console("WARNING"),
            )
        )
    return requests


def _outline(plan: Plan) -> dict[str, list[str]]:
    """What the definitions hold fixed once they are loaded."""
    return {step.name: [] if step.over.split else list(plan.partitions(step)) for step in plan.steps}
