"""The asset checks: whether a table is as declared, whether it is up to date, and each step's warnings."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dagster as dg
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..assets.common import StudyPlan
from ..core.progress import log
from ..planner.states import State, Status
from ..planner.steps import Step
from ..storage.schema import Table
from .lakehouse import Lakehouse

DECLARATION_CHECK = "matches_declaration"
FRESHNESS_CHECK = "up_to_date"
REASONS_SHOWN = 3


class Verdict(NamedTuple):
    passed: bool
    description: str
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR


def check_specs(step: Step[Any], lakehouse: Lakehouse) -> list[dg.AssetCheckSpec]:
    named = [(table, name) for table in step.tables for name in (FRESHNESS_CHECK, DECLARATION_CHECK)]
    named += [(warning.table, warning.name) for warning in step.warnings]
    return [dg.AssetCheckSpec(name, asset=lakehouse.key(table.name)) for table, name in named]


def run_checks(
    step: Step[Any], keys: list[str], lakehouse: Lakehouse, plan: StudyPlan
) -> Iterator[dg.AssetCheckResult]:
    """After a run of some partitions, with a plan of the lake as it then stands."""
    verdicts = {(table, FRESHNESS_CHECK): freshness(step, plan) for table in step.tables}
    verdicts |= {(table, DECLARATION_CHECK): _declaration(table, keys, plan) for table in step.tables}
    for warning in step.warnings:
        every = plan.lake.folder(warning.table).listing().intact
        counts = {key: plan.lake.read(warning.table, [key]).filter(warning.rows).height for key in every}
        for key in filter(counts.get, keys):
            log.warning("%s [%s]: %d %s", warning.table.name, key, counts[key], warning.message)
        count = sum(counts.values())
        verdicts[warning.table, warning.name] = Verdict(
            not count, f"{count} {warning.message}", dg.AssetCheckSeverity.WARN
        )
    for (table, name), verdict in verdicts.items():
        yield dg.AssetCheckResult(asset_key=lakehouse.key(table.name), check_name=name, **verdict._asdict())


def freshness(step: Step[Any], plan: StudyPlan) -> Verdict:
    """Only a warning where partitions are merely missing. Stale is an error, as the graph draws a warning green."""
    statuses = dict(plan.statuses_of(step))
    late = {key: status for key, status in statuses.items() if status.state not in (State.FRESH, State.ORPHANED)}
    if not late:
        return Verdict(True, "Every partition is fresh.")
    are_missing = all(status.state is State.MISSING for status in late.values())
    severity = dg.AssetCheckSeverity.WARN if are_missing else dg.AssetCheckSeverity.ERROR
    return Verdict(False, plan.shareable(_reasons(late)), severity)


def _reasons(late: dict[str, Status]) -> str:
    alike: dict[tuple[State, str], list[str]] = {}
    for key, status in sorted(late.items(), key=lambda item: item[1].state is not State.FAILED):
        cause = status.cause()
        reason = str(status.reason) if cause is status else f"{status.reason}, where the cause is: {cause.reason}"
        alike.setdefault((status.state, reason), []).append(key)
    lines = []
    for (state, reason), (key, *others) in list(alike.items())[:REASONS_SHOWN]:
        more = f" and {len(others)} more" if others else ""
        lines.append(f"{state.capitalize()} [{key}{more}]: {reason.rstrip('.')}.")
    return " ".join(lines)


def _declaration(table: Table, keys: Sequence[str], plan: StudyPlan) -> Verdict:
    """Reads the files back as any other program would. One with no key to check may be too large to hold."""
    for key in keys:
        path = plan.lake.path(table, key)
        if path.exists():
            try:
                with path.open("rb") as file:
                    fault = table.fault_in(
                        pl.read_parquet(file) if table.key else pl.DataFrame(pq.read_schema(file).empty_table())
                    )
            except (pl.exceptions.PolarsError, pa.ArrowException, OSError):
                fault = "cannot be read"
            if fault:
                return Verdict(False, plan.shareable(f"{plan.lake.name_of(path)} {fault}."))
    return Verdict(True, "The columns, their types and the key are as declared.")
