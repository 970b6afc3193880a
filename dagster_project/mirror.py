"""Having Dagster show the state of the lake, where it would show only what its own runs did.

It is the lake that says what is made. Each tick of the sensor reports what has changed.
"""

import time
from typing import Any

import dagster as dg
from dagster._core.storage.partition_status_cache import AssetPartitionStatus

from ..assets.common import StudyPlan
from ..planner.states import State
from ..planner.steps import WHOLE_STUDY, Step
from ..storage.schema import Table
from .checks import FRESHNESS_CHECK, Verdict, freshness
from .events import Materializations, has_figure
from .lakehouse import Lakehouse
from .lineage import LOADED_CHECK, STUDY_FILE

BUDGET_S = 20  # A tick may take a minute. What is left of a large lake is reported by the next.
FOUND = "found in the lake"


def mirror_lake(instance: dg.DagsterInstance, lakehouse: Lakehouse, plan: StudyPlan) -> None:
    deadline, verdicts = time.monotonic() + BUDGET_S, {}
    for step in plan.steps:
        events, verdict = Materializations(lakehouse, step, plan), freshness(step, plan)
        for table in step.tables:
            verdicts[dg.AssetCheckKey(lakehouse.key(table.name), FRESHNESS_CHECK)] = verdict
            unreported = _unreported(instance, lakehouse, step, table, plan)
            for key in unreported:
                if time.monotonic() < deadline:
                    instance.report_runless_asset_event(events.of(table, key, FOUND, has_figure(step, key, unreported)))
    report_checks(instance, verdicts)


def report_study(instance: dg.DagsterInstance, lakehouse: Lakehouse, loaded: StudyPlan, fault: str | None) -> None:
    """While the study file is broken or waits to be reloaded, no table can be vouched for."""
    verdict = Verdict(fault is None, fault or "The definitions are those of the study file.")
    keys = [dg.AssetCheckKey(lakehouse.key(STUDY_FILE), LOADED_CHECK)]
    if fault:
        tables = [table for step in loaded.steps for table in step.tables]
        keys += [dg.AssetCheckKey(lakehouse.key(table.name), FRESHNESS_CHECK) for table in tables]
    report_checks(instance, dict.fromkeys(keys, verdict))


def report_checks(instance: dg.DagsterInstance, verdicts: dict[dg.AssetCheckKey, Verdict]) -> None:
    """Only those that differ from what Dagster last heard."""
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(verdicts))
    for key, verdict in verdicts.items():
        last = latest[key].evaluation if key in latest else None
        if not last or (last.passed, last.description) != (verdict.passed, verdict.description):
            instance.report_runless_asset_event(dg.AssetCheckEvaluation(key.asset_key, key.name, **verdict._asdict()))


def _unreported(
    instance: dg.DagsterInstance, lakehouse: Lakehouse, step: Step[Any], table: Table, plan: StudyPlan
) -> list[str]:
    """The partitions that the lake holds, and that Dagster shows as missing, or as failed though they are fresh."""
    asset, states = lakehouse.key(table.name), {key: plan.status(step, key).state for key in plan.partitions(step)}
    held = [key for key, state in states.items() if state is not State.MISSING and plan.stamp(step, key)]
    shown = _shown(instance, lakehouse, step, asset, plan)
    if any(shown.get(key) is AssetPartitionStatus.MATERIALIZED for key in states.keys() - set(held)):
        instance.wipe_assets([asset])  # Dagster's open-source storage cannot forget a single partition.
        return held
    is_red = {key for key in held if shown.get(key) is AssetPartitionStatus.FAILED and states[key] is State.FRESH}
    return [key for key in held if shown.get(key) is None or key in is_red]


def _shown(
    instance: dg.DagsterInstance, lakehouse: Lakehouse, step: Step[Any], asset: dg.AssetKey, plan: StudyPlan
) -> dict[str, AssetPartitionStatus | None]:
    if partitions := lakehouse.partitions(step, plan):
        with dg.partition_loading_context(dynamic_partitions_store=instance):
            return dict(instance.get_status_by_partition(asset, list(plan.partitions(step)), partitions) or {})
    entry = next((record.asset_entry for record in instance.get_asset_records([asset])), None)
    if not (entry and (made := entry.last_materialization)):
        return {}
    run = instance.get_run_record_by_id(entry.last_run_id) if entry.last_run_id else None
    has_failed = run and run.dagster_run.is_failure and (run.end_time or 0) > made.timestamp
    # Dagster calls an asset "unsynced" once anything upstream is newer, even if none of it mattered.
    upstream = [lakehouse.key(table.name) for other in plan.upstream_steps(step) for table in other.tables]
    newer = instance.get_latest_materialization_events(upstream).values()
    is_overtaken = any(event and event.timestamp > made.timestamp for event in newer)
    is_in_doubt = has_failed or (is_overtaken and plan.status(step, WHOLE_STUDY).is_fresh)
    return {WHOLE_STUDY: AssetPartitionStatus.FAILED if is_in_doubt else AssetPartitionStatus.MATERIALIZED}
