"""The `earthtally` command. Each command imports what it needs, so that `--help` answers at once."""

import io
import logging
import os
import signal
import sys
import threading
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import EarthtallyError, RunFailedError, one_line
from ..core.locations import locate
from ..core.progress import log
from ..core.version import VERSION

if TYPE_CHECKING:
    from ..assets.common import StudyPlan

INTERRUPTED = 130

app = typer.Typer(
    help="Turn satellite imagery into tables for poverty and conflict research.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
StudyFile = Annotated[Path | None, typer.Option(help="The study file. [default: EARTHTALLY_STUDY or earthtally.toml]")]
LakeFolder = Annotated[Path | None, typer.Option(help="The lake. [default: EARTHTALLY_LAKE or lake/ beside the study]")]
Query = Annotated[str, typer.Argument(help="A DuckDB query over the lake's views.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _plan(study: Path | None, lake: Path | None) -> "StudyPlan":
    from ..assets.registry import open_plan

    return open_plan(*locate(study, lake))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"earthtally {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo-study")) -> None:
    """Draw a synthetic study, run it, and show what it finds."""
    from ..demo.study import write_demo
    from .run import run_study
    from .summary import print_demo_summary

    study = write_demo(folder)
    plan = _plan(study, folder / "lake")
    run_study(plan, [])
    print_demo_summary(plan.again(), study)


@app.command()
def init(words: Annotated[list[str] | None, typer.Argument(metavar="[JOB] [DIR]")] = None) -> None:
    """Write a short study for one job: poverty, destruction, audit or objects."""
    from .init import write_study

    write_study(words or [])


@app.command()
def check(study: StudyFile = None, lake: LakeFolder = None) -> None:
    """Read every input, say how it was understood, and say how long a run will take. Runs nothing."""
    from .check import print_check

    print_check(*locate(study, lake))


@app.command(context_settings={"allow_extra_args": True})
def run(
    context: typer.Context,
    only: Annotated[list[str] | None, typer.Option(metavar="ASSET…", help="These assets and their upstream.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the work, and do none of it.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Redo the assets of --only, or all, even if fresh.")] = False,
    study: StudyFile = None,
    lake: LakeFolder = None,
) -> None:
    """Make whatever is missing or stale. Exits with 0 only if all of it succeeds."""
    from .run import list_work, run_study

    if context.args and not only:
        raise EarthtallyError(f'"{context.args[0]}" is not an option. Use --study FILE or --only ASSET.')
    (list_work if dry_run else run_study)(_plan(study, lake), [*(only or []), *context.args], force)


@app.command()
def status(study: StudyFile = None, lake: LakeFolder = None) -> None:
    """Show which partitions are fresh, stale, missing or failed, and why."""
    from .status import print_status

    print_status(_plan(study, lake))


@app.command()
def prune(
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
    study: StudyFile = None,
    lake: LakeFolder = None,
) -> None:
    """List the results that the study no longer uses, then delete them."""
    from .prune import prune_lake

    prune_lake(_plan(study, lake), lambda: yes or typer.confirm("Delete these for good?"))


@app.command()
def verify(study: StudyFile = None, lake: LakeFolder = None) -> None:
    """Read every file of the lake through, and name those that are damaged."""
    from ..storage.lake import Lake
    from .verify import verify_lake

    verify_lake(Lake(locate(study, lake)[1]))


@app.command()
def adopt(study: StudyFile = None, lake: LakeFolder = None) -> None:
    """Hand a lake over to this study. Its next run sets aside the results that it does not use."""
    from ..assets.registry import open_plan

    plan = open_plan(*locate(study, lake), adopt=True)
    print(f"The lake at {plan.lake.root} now belongs to {plan.study.file}.")


@app.command()
def sql(
    query: Query,
    format: Annotated[Format, typer.Option(help="json is an array of row objects.")] = Format.table,
    study: StudyFile = None,
    lake: LakeFolder = None,
) -> None:
    """Query the views. Only data goes to stdout."""
    from .query import open_views, print_rows

    print_rows(open_views(study, lake, query), query, format.value)


@app.command()
def export(
    query: Query,
    file: Annotated[Path, typer.Argument(help="Ends in .gpkg, .geojson, .tif, .parquet, .csv, .xlsx or .dta.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    study: StudyFile = None,
    lake: LakeFolder = None,
) -> None:
    """Write a query's rows to a file for GIS, a spreadsheet or Stata."""
    from ..storage.export import export_rows
    from .query import open_views, relation

    if file.exists() and not overwrite:
        raise EarthtallyError(f"{file} exists already. Pass --overwrite to replace it.")
    database = open_views(study, lake, query)
    with relation(database, query) as rows:
        log.info("Wrote %d rows to %s", export_rows(rows, file), file)


@app.command()
def report(study: StudyFile = None, lake: LakeFolder = None) -> None:
    """Write report.html and its maps into the lake, from the results that it holds now."""
    from .run import report_now

    plan = _plan(study, lake)
    report_now(plan)
    print(plan.lake.report)


@app.command()
def ui(
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = 3000,
    study: StudyFile = None,
    lake: LakeFolder = None,
) -> None:
    """Open the Dagster UI, and keep the lake up to date while it runs."""
    from .ui import serve

    serve(_plan(study, lake), port)


def _repeat_a_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands while it collects garbage, and the run would go on."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    """Whatever goes wrong ends in one line. With EARTHTALLY_DEBUG set, it ends in a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8")  # Windows would write a pipe in a code page that lacks most scripts.
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.propagate = False
    interruptions = []

    def interrupt(number: int, _frame: object) -> None:
        interruptions.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = _repeat_a_lost_interrupt
    try:
        app()
    except BaseException as error:  # DuckDB turns Ctrl-C into an error of its own, and a Polars panic is no Exception.
        if interruptions or isinstance(error, KeyboardInterrupt) or getattr(error, "code", None) == INTERRUPTED:
            log.error("Interrupted. Whatever was finished is kept.")
            sys.exit(INTERRUPTED)
        if isinstance(error, SystemExit) or os.environ.get("EARTHTALLY_DEBUG"):
            raise
        if isinstance(error, RunFailedError):
            sys.exit("\n".join([*(f"Error: {line}" for line in error.failures), error.summary]))
        sys.exit(f"Error: {one_line(error)}")
