"""The definitions for one study. Loading them reads the study file and its views, and nothing else."""

from pathlib import Path

import dagster as dg

from ..assets.registry import GROUPS
from .automation import build_schedule, build_sensor
from .io_manager import LakeIOManager, io_manager_key
from .lakehouse import Lakehouse
from .lineage import input_files, study_file_assets, view_specs
from .step_assets import as_asset


def build_definitions(study_file: Path, lake: Path, prefix: str = "") -> dg.Definitions:
    lakehouse = Lakehouse(study_file, lake, prefix)
    plan = lakehouse.plan()
    if not plan.steps:
        return dg.Definitions()
    files = input_files(lakehouse, plan)
    assets, jobs = [], []
    for group, steps in GROUPS.items():
        for step in (step for step in steps if step in plan.steps):
            asset = as_asset(step, group, [file.spec.key for file in files if step in file.readers], lakehouse, plan)
            assets.append(asset)
            name, executor = lakehouse.job_name(step), dg.in_process_executor
            jobs.append(dg.define_asset_job(name, [asset], tags=lakehouse.tags, executor_def=executor))
    study, is_loaded = study_file_assets(lakehouse, plan)
    return dg.Definitions(
        assets=[*assets, *view_specs(lakehouse, plan), *(file.spec for file in files), study],
        asset_checks=[is_loaded],
        jobs=jobs,
        schedules=[build_schedule(lakehouse, plan.study.schedule)] if plan.study.schedule.cron else [],
        sensors=[build_sensor(lakehouse, jobs, plan)],
        resources={io_manager_key(lakehouse): LakeIOManager(lakehouse)},
    )
