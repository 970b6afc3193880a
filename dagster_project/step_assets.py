"""A step as a Dagster asset: one node for each table, with its schema, row counts, figure and checks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError, one_line
from ..core.progress import log
from ..planner.runner import make, publish
from ..planner.steps import WHOLE_STUDY, Step
from ..storage.catalog import refresh_catalog
from ..storage.schema import Table
from .checks import check_specs, run_checks
from .events import DATA_VERSION, Materializations, has_figure
from .instance import alive
from .io_manager import io_manager_key
from .lakehouse import Lakehouse

KEYS_PER_RUN = 64


class Options(dg.Config):
    force: bool = Field(default=False, description="Make the partitions again even if they are fresh.")


def keys_per_run(step: Step[Any]) -> int:
    """Cells and dates are many and share a model. Any other partition has a run, and a result, of its own."""
    return KEYS_PER_RUN if step.over.split else 1


def as_asset(
    step: Step[Any], group: str, files: list[dg.AssetKey], lakehouse: Lakehouse, loaded: StudyPlan
) -> dg.AssetsDefinition:
    partitions = lakehouse.partitions(step, loaded)
    deps = [*map(dg.AssetDep, files), *_deps(step, lakehouse, loaded)]
    specs = [
        dg.AssetSpec(
            lakehouse.key(table.name),
            description=table.description,
            group_name=lakehouse.name(group),
            deps=deps,
            partitions_def=partitions,
            code_version=str(step.version),
            kinds={"parquet"},
            metadata={"dagster/column_schema": _schema(table)},
            skippable=True,
        ).with_io_manager_key(io_manager_key(lakehouse))
        for table in step.tables
    ]

    @dg.multi_asset(
        name=lakehouse.name(step.name),
        specs=specs,
        check_specs=check_specs(step, lakehouse),
        backfill_policy=dg.BackfillPolicy.multi_run(keys_per_run(step)) if partitions else None,
        pool=lakehouse.name("lake"),
    )
    def asset(context: dg.AssetExecutionContext, config: Options) -> Iterator[Any]:
        keys = list(context.partition_keys) if partitions else [WHOLE_STUDY]
        failures = []
        with alive(loaded.lake, context.run.run_id), _logging_to(context), loaded.lake.writing():
            plan = lakehouse.plan()
            events = Materializations(lakehouse, step, plan)
            for outcome in make(step, keys, plan, config.force):
                if outcome.error:
                    failures.append(plan.shareable(f"{step.name} [{outcome.key}]: {one_line(outcome.error)}"))
                    is_bug = not isinstance(outcome.error, EarthtallyError | OSError)
                    context.log.error(failures[-1], exc_info=outcome.error if is_bug else None)
                    continue
                for table in step.tables:
                    event = events.of(table, outcome.key, outcome.result, has_figure(step, outcome.key, keys))
                    # A result lets the run's later steps start, but speaks for every key of a range at once.
                    if len(keys) > 1:
                        context.log_event(event)
                    else:
                        yield _as_result(event)
            refresh_catalog(plan.lake)
            yield from run_checks(step, keys, lakehouse, plan.again())
        if failures:
            publish(lakehouse.plan())  # There may be no sensor to put a banner on the report.
            raise dg.Failure("\n".join(failures), allow_retries=False)

    return asset


def _as_result(event: dg.AssetMaterialization) -> dg.MaterializeResult[Any]:
    version = dg.DataVersion((event.tags or {})[DATA_VERSION])
    return dg.MaterializeResult(asset_key=event.asset_key, metadata=event.metadata, data_version=version)


def _deps(step: Step[Any], lakehouse: Lakehouse, plan: StudyPlan) -> Iterator[dg.AssetDep]:
    upstream = plan.upstream_steps(step)
    # A step over the whole study, such as the report, needs no edge to what its other edges already lead to.
    reached = set() if step.over.name else {other for each in upstream for other in plan.upstream_steps(each)}
    for table in dict.fromkeys(each.table for each in (*step.reads, *step.after)):
        writer = plan.writers[table]
        if writer in upstream and writer not in reached:
            yield dg.AssetDep(lakehouse.key(table.name), partition_mapping=_mapping(step, writer))


def _mapping(step: Step[Any], upstream: Step[Any]) -> dg.PartitionMapping | None:
    """Between different key sets Dagster's default is identity, and a backfill would drop the downstream asset."""
    if not (step.over.name and upstream.over.name):
        return None
    return dg.IdentityPartitionMapping() if step.over is upstream.over else dg.AllPartitionMapping()


def _schema(table: Table) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(column.name, column.sql_type, column.description) for column in table.columns]
    )


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            context.log.log(record.levelno, record.getMessage())

    log.addHandler(handler := Forward())
    try:
        yield
    finally:
        log.removeHandler(handler)
