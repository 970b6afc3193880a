"""The definitions for one study. Loading them reads the study file and nothing else."""

from pathlib import Path

import dagster as dg

from ..assets.registry import GROUPS, open_plan
from .automation import build_schedule, build_sensor
from .resources import Lakehouse
from .step_assets import as_asset


def build_definitions(study_file: Path, lake: Path) -> dg.Definitions:
    plan = open_plan(study_file, lake)
    assets = {
        step.name: as_asset(step, group, plan)
        for group, steps in GROUPS.items()
        for step in steps
        if step in plan.steps
    }
    jobs = [dg.define_asset_job(f"make_{name}", [asset]) for name, asset in assets.items()]
    lakehouse = Lakehouse(study_file=str(study_file), lake=str(lake))
    return dg.Definitions(
        assets=list(assets.values()),
        jobs=jobs,
        schedules=[build_schedule(lakehouse, plan.study.schedule)] if plan.study.schedule.cron and jobs else [],
        sensors=[build_sensor(lakehouse, jobs, plan)] if jobs else [],
        resources={"lakehouse": lakehouse},
        executor=dg.in_process_executor,
    )
