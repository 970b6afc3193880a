"""A step as a Dagster asset: one node for each table, with its schema, row counts, figure and checks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from ..assets.mechanism.plan import Plan
from ..assets.mechanism.runner import Outcome, make
from ..assets.mechanism.steps import Step
from ..core.errors import EarthtallyError, one_line
from ..core.progress import log
from ..storage.catalog import refresh_catalog
from ..storage.schema import Table
from .instance import alive
from .resources import Lakehouse

KEYS_PER_RUN = 64
POOL = "lake"
DECLARATION_CHECK = "matches_declaration"


def partitions_of(step: Step, plan: Plan) -> dg.PartitionsDefinition | None:
    if step.over.split:
        return dg.DynamicPartitionsDefinition(name=step.over.name)
    return dg.StaticPartitionsDefinition(list(plan.partitions(step))) if step.over.name else None


def as_asset(step: Step, group: str, loaded: Plan) -> dg.AssetsDefinition:
    partitions = partitions_of(step, loaded)
    upstream = [each.step for each in (*step.deps, *step.after) if each.step in loaded.steps]
    # Between different key sets Dagster's default mapping is identity, and a backfill would drop the downstream asset.
    deps = [
        dg.AssetDep(table.name, partition_mapping=_mapping(step, other))
        for other in dict.fromkeys(upstream)
        if step.over.name or not _is_reached(other, upstream)
        for table in other.tables
    ]
    checks = [dg.AssetCheckSpec(DECLARATION_CHECK, asset=table.name) for table in step.tables]
    checks += [dg.AssetCheckSpec(caution.name, asset=caution.table.name) for caution in step.cautions]

    @dg.multi_asset(
        name=step.name,
        specs=[_spec(table, step, group, deps, partitions) for table in step.tables],
        check_specs=checks,
        backfill_policy=dg.BackfillPolicy.multi_run(KEYS_PER_RUN) if partitions else None,
        pool=POOL,
    )
    def asset(context: dg.AssetExecutionContext, lakehouse: Lakehouse) -> Iterator[Any]:
        keys, failed = list(context.partition_keys) if partitions else ["study"], []
        with alive(loaded.lake, context.run.run_id), _logging_to(context), loaded.lake.writing():
            plan = lakehouse.plan()
            for outcome in make(step, keys, plan):
                if outcome.error:
                    failed.append(plan.shareable(f"{step.name} [{outcome.key}]: {one_line(outcome.error)}"))
                    is_bug = not isinstance(outcome.error, EarthtallyError | OSError)
                    context.log.error(failed[-1], exc_info=outcome.error if is_bug else None)
                else:
                    _report(context, step, outcome, keys, plan)
            if not failed:
                # A result marks every key of the range as made, and lets later steps of the same run start.
                refresh_catalog(plan.lake)
                yield from (dg.MaterializeResult(asset_key=table.name) for table in step.tables)
            yield from _checks(step, keys, plan)
        if failed:
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return asset


def _mapping(step: Step, upstream: Step) -> dg.PartitionMapping | None:
    if not (step.over.name and upstream.over.name):
        return None
    return dg.IdentityPartitionMapping() if step.over is upstream.over else dg.AllPartitionMapping()


def _is_reached(step: Step, among: list[Step]) -> bool:
    """Whether another of the steps already follows it, so that the graph needs no edge of its own."""
    return any(each.step is step for other in among for each in (*other.deps, *other.after))


def _spec(
    table: Table, step: Step, group: str, deps: list[dg.AssetDep], partitions: dg.PartitionsDefinition | None
) -> dg.AssetSpec:
    columns = [dg.TableColumn(column.name, column.sql_type, column.description) for column in table.columns]
    return dg.AssetSpec(
        table.name,
        description=table.description,
        group_name=group,
        deps=deps,
        partitions_def=partitions,
        code_version=str(step.version),
        kinds={"parquet"},
        metadata={"dagster/column_schema": dg.TableSchema(columns)},
    )


def _report(context: dg.AssetExecutionContext, step: Step, outcome: Outcome, keys: list[str], plan: Plan) -> None:
    """In a range, each key is logged as it is committed, so that it shows as made even if another then fails."""
    from ..reports.key_figures import key_figure

    partition = outcome.key if step.over.name else None
    has_figure = not step.over.split or outcome.key == keys[-1]  # Cells share one figure, so a range draws it once.
    for table in step.tables:
        path = plan.lake.path(table, outcome.key)
        metadata = {
            "dagster/partition_row_count" if partition else "dagster/row_count": pq.read_metadata(path).num_rows,
            "result": outcome.result,
            "path": dg.MetadataValue.path(path),
        }
        if figure := has_figure and key_figure(table.name, plan.partitions(step)[outcome.key].names, plan.lake):
            metadata["figure"] = dg.MetadataValue.md(figure)
        context.add_asset_metadata(metadata, table.name, partition)
        if len(keys) > 1:
            context.log_event(dg.AssetMaterialization(table.name, partition=partition, metadata=metadata))


def _checks(step: Step, keys: list[str], plan: Plan) -> Iterator[dg.AssetCheckResult]:
    lake = plan.lake
    for table in step.tables:
        paths = [lake.path(table, key) for key in keys if lake.stamp([table], key)]
        wrong = [path.stem for path in paths if not pq.read_schema(path).equals(table.schema)]
        metadata = {"partitions_checked": len(paths), "with_other_columns": wrong}
        yield dg.AssetCheckResult(
            passed=not wrong, asset_key=table.name, check_name=DECLARATION_CHECK, metadata=metadata
        )
    for caution in step.cautions:
        count = lake.read(caution.table, lake.folder(caution.table).listing().intact).filter(caution.rows).height
        if count:
            log.warning("%s: %d %s", caution.table.name, count, caution.message)
        yield dg.AssetCheckResult(
            passed=not count,
            asset_key=caution.table.name,
            check_name=caution.name,
            severity=dg.AssetCheckSeverity.WARN,
            description=f"{count} {caution.message}",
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
