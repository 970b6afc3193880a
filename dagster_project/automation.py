"""The sensor that keeps a lake up to date, and the schedule that says when it should."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import dagster as dg
from filelock import Timeout

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError
from ..planner.runner import publish, set_aside_orphans
from ..planner.states import State, Waiting
from ..storage.stamps import digest
from ..study.operations import Schedule
from .batches import Batch, batches, console
from .instance import WORKING, fail_dead_runs, sync_partitions
from .lakehouse import Lakehouse
from .mirror import mirror_lake, report_study

RUNS_PER_TICK = 8
TICK_S = 10
SWEEP_JOB = "start_sweep"


def build_sensor(lakehouse: Lakehouse, jobs: Sequence[Any], loaded: StudyPlan) -> dg.SensorDefinition:
    @dg.sensor(
        name=lakehouse.name("new_files"),
        jobs=jobs,
        minimum_interval_seconds=TICK_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def new_files(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Shows the lake's state, and starts what is stale: at any time or, with `watch = false`, on the schedule."""
        instance = context.instance
        fail_dead_runs(instance, lakehouse)
        under_way = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *WORKING]))
        if any(map(lakehouse.is_worked_on_by, under_way)):
            return dg.SkipReason("A run is in progress.")
        try:
            plan = lakehouse.plan(is_tick=True)
            _require_loaded(plan, loaded)
        except EarthtallyError as error:
            report_study(instance, lakehouse, loaded, str(error))
            return dg.SkipReason(str(error))
        report_study(instance, lakehouse, loaded, None)
        sync_partitions(instance, lakehouse, plan)

        sweeps = dg.RunsFilter(job_name=lakehouse.name(SWEEP_JOB), tags=lakehouse.tags)
        sweep = next(iter(instance.get_run_ids(sweeps, limit=1)), None)
        is_on = plan.study.schedule.watch or sweep != context.cursor
        with suppress(Timeout), plan.lake.writing(wait=False):  # A run from a terminal may be writing.
            if is_on and any(map(plan.orphans, plan.all_steps)):
                set_aside_orphans(plan, plan.all_steps)
                plan = plan.again()
            mirror_lake(instance, lakehouse, plan)
        publish(plan)
        if not is_on:
            return dg.SkipReason("Waiting for the schedule.")
        if requests := _ready_runs(lakehouse, plan, instance):
            return dg.SensorResult(run_requests=requests)
        if sweep and not any(status.waiting is Waiting.SETTLING for _, _, status in plan.statuses()):
            context.update_cursor(sweep)
        return dg.SkipReason("; ".join(_late(plan, 3)) or "Everything is fresh.")

    return new_files


def build_schedule(lakehouse: Lakehouse, schedule: Schedule) -> dg.ScheduleDefinition:
    """A tick can start only what is ready at that moment, so it opens a sweep, which the sensor sees through."""

    @dg.op(name=lakehouse.name("list_work"))
    def list_work(context: dg.OpExecutionContext) -> None:
        plan = lakehouse.plan(is_tick=True)
        plan.study.servers.since = time.time()  # So that the sweep begins from what the servers hold now.
        for line in _late(plan, 100):
            context.log.info(line)

    @dg.job(
        name=lakehouse.name(SWEEP_JOB),
        description="Lists what is stale, and has the sensor bring it up to date.",
        tags=lakehouse.tags,
        executor_def=dg.in_process_executor,
    )
    def start_sweep() -> None:
        list_work()

    return dg.ScheduleDefinition(
        name=lakehouse.name("sweep"),
        job=start_sweep,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def _late(plan: StudyPlan, most: int) -> list[str]:
    """A line for each of the first partitions that are not fresh, failures first."""
    late = [(step, key, status) for step, key, status in plan.statuses() if not status.is_fresh]
    late.sort(key=lambda each: each[2].state is not State.FAILED)
    return [
        plan.shareable(f"{step.name} [{key}] is {status.state}: {status.reason}") for step, key, status in late[:most]
    ]


def _ready_runs(lakehouse: Lakehouse, plan: StudyPlan, instance: dg.DagsterInstance) -> list[dg.RunRequest]:
    # Dagster never reuses a run key. With the last success in it, work that comes due again gets a new one, while a
    # run that dies before it can count an attempt is not started over and over.
    since = instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags=lakehouse.tags), limit=1)
    requests = []
    for batch in islice(_due(lakehouse, plan, instance), RUNS_PER_TICK):
        statuses = [plan.status(batch.step, key) for key in batch.keys]
        work = [batch.step.name, batch.keys, [(status.fingerprint, status.attempts) for status in statuses]]
        job, settings = lakehouse.job_name(batch.step), console("WARNING")
        requests.append(dg.RunRequest(digest([work, since]), job_name=job, tags=batch.tags, run_config=settings))
    return requests


def _due(lakehouse: Lakehouse, plan: StudyPlan, instance: dg.DagsterInstance) -> Iterator[Batch]:
    for step in plan.steps:
        statuses = {key: plan.status(step, key) for key in plan.partitions(step)}
        due = {key for key, status in statuses.items() if status.is_worth_trying}
        yield from batches(step, due, lakehouse, plan, instance)


def _require_loaded(plan: StudyPlan, loaded: StudyPlan) -> None:
    """The definitions hold the study's sections and its schedule fixed."""
    now, then = plan.study.schedule, loaded.study.schedule
    if _sections(plan) != _sections(loaded):
        raise EarthtallyError("The study's sections have changed, and all work waits. Reload the definitions.")
    if now.cron != then.cron or (now.cron and now.timezone != then.timezone):
        raise EarthtallyError("The study's schedule has changed, and all work waits. Reload the definitions.")


def _sections(plan: StudyPlan) -> dict[str, list[str]]:
    return {step.name: [] if step.over.split else list(plan.partitions(step)) for step in plan.steps}
