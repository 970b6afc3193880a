"""The report, as an asset."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl

from ...core.errors import EarthtallyError
from ...core.files import atomic_write
from ...planner.runner import publish
from ...planner.steps import Input, Partition, Partitioning, Step, Upstream, Work, step
from ...storage.tables.lake import REPORT
from ...storage.upkeep import make_way
from ...study.file import Study
from ..common import StudyPlan
from .pixels import sample_windows, top_crops

if TYPE_CHECKING:
    from ...reports.page import Imagery
    from ...reports.views import Views


@dataclass(frozen=True)
class Contents:
    title: str
    views: "Views"
    pixels: "Imagery"
    file: Path


@dataclass(frozen=True)
class EveryResult(Input):
    steps: Sequence[Step[Any]]

    def upstream(self) -> Sequence[Upstream]:
        return [Upstream(table) for each in self.steps for table in each.tables]

    def load(self, work: Work) -> object:
        return contents_of(work.plan)


def report_after(steps: Sequence[Step[Any]]) -> Step[Study]:
    def whole_study(study: Study) -> list[Partition[Study]]:
        return [Partition({}, study)] if any(each.over.sections(study) for each in steps) else []

    @step(REPORT, over=Partitioning[Study]("", whole_study), version=2)
    def report(contents: Annotated[Contents, EveryResult(steps)]) -> pl.DataFrame:
        write_report(contents)
        return pl.DataFrame([{"file": contents.file.name, "size_bytes": contents.file.stat().st_size}])

    return report


def contents_of(plan: StudyPlan) -> Contents:
    """From whatever the lake holds. The page says what of it is out of date."""
    from ...reports.page import Imagery
    from ...reports.views import Views

    publish(plan)
    views, pixels = Views(plan.lake), Imagery()
    for imagery in plan.study.imagery.values():
        for detector in plan.study.detectors_of(imagery.name):
            with suppress(EarthtallyError):  # If the imagery is gone, the page has no samples.
                pixels.windows[imagery.name, detector.name] = sample_windows(imagery, detector, plan)
    for site in plan.study.imaged_sites:
        with suppress(EarthtallyError):
            pixels.crops[site.name] = top_crops(site, views, plan)
    file = plan.study.file
    return Contents(file.parent.name if file.stem == "earthtally" else file.stem, views, pixels, plan.lake.report)


def write_report(contents: Contents) -> None:
    from ...reports.page import is_ours, report_html

    html = report_html(contents.title, contents.views, contents.pixels)
    if contents.file.exists() and not is_ours(contents.file.read_bytes()):
        make_way(contents.file)
    with atomic_write(contents.file) as draft:
        draft.write_text(html, encoding="utf-8")
