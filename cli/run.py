"""`earthtally run`."""

import sys

from ..assets.detections import detections, km2_to_scan
from ..assets.mechanism.plan import Plan
from ..assets.mechanism.runner import publish, set_aside_orphans
from ..assets.mechanism.steps import Step
from ..core.errors import EarthtallyError, listed, one_line, suggest
from ..core.progress import log
from ..storage.catalog import tables_behind
from ..storage.upkeep import strays

MAX_ERRORS_SHOWN = 10


def run_study(plan: Plan, only: list[str]) -> None:
    steps = _chosen(plan, only)
    _check_inputs(steps, plan)
    plan = _settled(plan)
    report_strays(plan)
    if not any(_late(steps, plan).values()):
        log.info("Everything is fresh." if steps else "The study has no sections yet, so there is nothing to make.")
        return

    from ..dagster_project.in_process import run_steps

    plan, failures = run_steps(steps, plan)
    plan = _settled(plan)
    late = [(step, key) for step, keys in _late(steps, plan).items() for key in keys]
    if not late:
        log.info("Done. The lake is at %s", plan.lake.root)
        return
    failures = failures or [f"{step.name} [{key}]: {plan.status(step, key).reason}" for step, key in late[:1]]
    for line in failures[:MAX_ERRORS_SHOWN]:
        log.error("Error: %s", plan.shareable(line))
    log.error("%d partitions are not up to date. `earthtally status` lists them.", len(late))
    sys.exit(1)


def list_work(plan: Plan, only: list[str]) -> None:
    steps = _chosen(plan, only)
    _check_inputs(steps, plan)
    late = {step: keys for step, keys in _late(steps, plan).items() if keys}
    for step, keys in late.items():
        line = f"{step.name}: {len(keys)} of {len(plan.partitions(step))} ({plan.status(step, keys[0]).reason})"
        if step is detections:
            km2 = sum(km2_to_scan(plan.partitions(step)[key].subject, plan) for key in keys)
            line += f", {km2:,.2f} km² to scan"
        print(plan.shareable(line))
    if not late:
        print("Everything is fresh.")


def report_strays(plan: Plan) -> None:
    if names := strays(plan.lake):
        log.warning("Ignoring files that earthtally did not write: %s", plan.shareable(listed(names)))


def _settled(plan: Plan) -> Plan:
    """Have the views show all that the study has made, and nothing else."""
    if any(plan.orphans(step) for step in plan.all_steps):
        with plan.lake.writing():
            plan = plan.again()
            set_aside_orphans(plan, plan.all_steps)
    publish(plan)
    return plan


def _late(steps: list[Step], plan: Plan) -> dict[Step, list[str]]:
    return {step: [key for key in plan.partitions(step) if plan.status(step, key).state != "fresh"] for step in steps}


def _chosen(plan: Plan, only: list[str]) -> list[Step]:
    writers = {table.name: step for step in plan.steps for table in step.tables}
    wanted = set(plan.steps) if not only else set()
    for name in (part for names in only for part in names.split(",")):
        behind = [writers[table] for table in tables_behind(name) if table in writers]
        if not behind:
            raise EarthtallyError(f'This study has no asset "{name}". {suggest(name, writers)}')
        wanted.update(behind)
    for step in reversed(plan.steps):
        if step in wanted:
            wanted.update(upstream.step for upstream in (*step.deps, *step.after))
    return [step for step in plan.steps if step in wanted]


def _check_inputs(steps: list[Step], plan: Plan) -> None:
    """Stop at the first fault in the user's files, before any long work starts."""
    try:
        for step, keys in _late(steps, plan).items():
            for error in plan.undivided(step).values():
                raise error
            for key in keys:
                subject, status = plan.partitions(step)[key].subject, plan.status(step, key)
                if status.state == "failed" and not status.is_ready:
                    raise EarthtallyError(status.reason)
                if step.check and step.when(subject):
                    step.check(subject, plan)
    except EarthtallyError as error:
        raise EarthtallyError(plan.shareable(one_line(error))) from None
    finally:
        plan.hashes.save()
