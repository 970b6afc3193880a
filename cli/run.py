"""`earthtally run`."""

from contextlib import suppress
from typing import Any

import duckdb

from ..assets.common import StudyPlan
from ..assets.detection.cells import km2_to_scan
from ..assets.detection.detections import detections
from ..assets.own_views import views_in
from ..assets.registry import REPORT_STEP
from ..assets.report.page import contents_of, write_report
from ..core.errors import EarthtallyError, RunFailedError, listed, suggest
from ..core.progress import log
from ..planner.runner import make, publish, set_aside_orphans
from ..planner.steps import WHOLE_STUDY, Step
from ..preflight.faults import input_faults
from ..storage.catalog import faults_of_own_views
from ..storage.derived_views import in_order, tables_behind
from ..storage.tables.lake import REPORT
from ..storage.upkeep import strays

MAX_ERRORS_SHOWN = 10
Steps = list[Step[Any]]


def run_study(plan: StudyPlan, only: list[str], force: bool = False) -> None:
    """With `force`, the assets that are named, or else all, are made again even if they are fresh."""
    named = _named(plan, only)
    steps, forced = _with_upstream(named, plan), named if force else []
    try:
        _check_inputs(steps, plan)
    except EarthtallyError:
        _warn_readers(plan)
        raise
    plan = _settled(plan)
    report_strays(plan)
    has_work, failures = bool(forced) or any(_late(steps, plan).values()), []
    if has_work:
        from ..dagster_project.in_process import run_steps

        plan, failures = run_steps(steps, forced, plan)
        plan = _settled(plan)

    late = [(step, key) for step, keys in _late(steps, plan).items() for key in keys]
    if late or failures:
        if has_work and not only and any(step is not REPORT_STEP for step, _ in late):
            with suppress(EarthtallyError, OSError, duckdb.Error):  # The old page stays, under its banner.
                report_now(plan)
        failures = failures or [f"{step.name} [{key}]: {plan.status(step, key).reason}" for step, key in late[:1]]
        summary = f"{len(late)} partitions are not up to date. `earthtally status` lists them."
        lines = [plan.shareable(line) for line in failures[:MAX_ERRORS_SHOWN]]
        raise RunFailedError(lines, summary if late else "The earlier results are kept, and are up to date.")
    if not only and (faults := faults_of_own_views(plan.lake)):
        raise RunFailedError(faults, "Every table is up to date.")
    if has_work:
        log.info("Done. The lake is at %s", plan.lake.root)
        if not only:
            log.info("Read the answers in %s", plan.lake.report)
    else:
        log.info("Everything is fresh." if steps else "The study has no sections yet, so there is nothing to make.")


def list_work(plan: StudyPlan, only: list[str], force: bool = False) -> None:
    named = _named(plan, only)
    steps = _with_upstream(named, plan)
    _check_inputs(steps, plan)
    work = _late(steps, plan) | {step: list(plan.partitions(step)) for step in named if force}
    for step, keys in work.items():
        if keys:
            reason = plan.status(step, keys[0]).reason or "forced"
            line = f"{step.name}: {len(keys)} of {len(plan.partitions(step))} ({reason})"
            if step is detections:
                km2 = sum(km2_to_scan(plan.partitions(detections)[key].subject, plan) for key in keys)
                line += f", {km2:,.2f} km² to scan"
            print(plan.shareable(line))
    if not any(work.values()):
        print("Everything is fresh.")


def report_strays(plan: StudyPlan) -> None:
    if names := strays(plan.lake):
        log.warning("Ignoring files that earthtally did not write: %s", plan.shareable(listed(names)))


def report_now(plan: StudyPlan) -> None:
    """From whatever the lake holds. While any of that is out of date, the page says so, and does not count as made."""
    if plan.partitions(REPORT_STEP) and plan.status(REPORT_STEP, WHOLE_STUDY).fingerprint:
        with plan.lake.writing():
            for outcome in make(REPORT_STEP, [WHOLE_STUDY], plan.again(), force=True):
                if outcome.error:
                    raise outcome.error
    else:
        record = plan.lake.path(REPORT, WHOLE_STUDY)
        record.unlink(missing_ok=True)
        write_report(contents_of(plan.again()))
        record.unlink(missing_ok=True)  # A run may have finished meanwhile, and its page is the one just replaced.
    publish(plan.again())


def _warn_readers(plan: StudyPlan) -> None:
    """The fault that stopped the run is the one to show, whatever else goes wrong here."""
    if plan.lake.report.exists():
        with suppress(EarthtallyError, OSError):
            publish(plan)


def _settled(plan: StudyPlan) -> StudyPlan:
    """Have the views show all that the study has made, and nothing else."""
    if any(plan.orphans(step) for step in plan.all_steps):
        with plan.lake.writing():
            set_aside_orphans(plan.again(), plan.all_steps)
        plan = plan.again()
    publish(plan)
    return plan


def _late(steps: Steps, plan: StudyPlan) -> dict[Step[Any], list[str]]:
    return {step: [key for key in plan.partitions(step) if not plan.status(step, key).is_fresh] for step in steps}


def _named(plan: StudyPlan, only: list[str]) -> Steps:
    """The steps behind some tables and views, or all."""
    own = views_in(plan.study)
    if not only:
        return list(plan.steps)
    writers = {table.name: step for step in plan.steps for table in step.tables}
    views, named = in_order(own), []
    for name in (part for names in only for part in names.split(",")):
        behind = [writers[table] for table in tables_behind(name, views) if table in writers]
        if not behind:
            raise EarthtallyError(f'This study has no asset "{name}". {suggest(name, writers)}')
        named += behind
    return named


def _with_upstream(steps: Steps, plan: StudyPlan) -> Steps:
    wanted = set(steps)
    for step in reversed(plan.steps):
        if step in wanted:
            wanted.update(plan.upstream_steps(step))
    return [step for step in plan.steps if step in wanted]


def _check_inputs(steps: Steps, plan: StudyPlan) -> None:
    """Stop at the first fault in the user's files, before any long work starts."""
    try:
        if fault := next(input_faults(steps, plan), None):
            raise EarthtallyError(plan.shareable(fault))
    finally:
        plan.hashes.save()
