"""The report, as an asset."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl

from ...core.errors import EarthtallyError
from ...planner.runner import publish
from ...planner.steps import Input, Partition, Partitioning, Step, Upstream, Work, step
from ...reports.background import Background, Pictures
from ...reports.notice import banner_for
from ...storage.lake import Lake
from ...storage.tables.lake import REPORT, REPORT_MAPS
from ...study.file import Study
from ..common import StudyPlan
from .background import background_of
from .files import save_page, save_slides
from .site_pictures import site_pictures
from .windows import sample_windows

if TYPE_CHECKING:
    from ...reports.views import Views


@dataclass(frozen=True)
class Contents:
    views: "Views"
    background: Background
    pictures: Pictures
    banner: str
    lake: Lake


@dataclass(frozen=True)
class EveryResult(Input):
    steps: Sequence[Step[Any]]

    def upstream(self) -> Sequence[Upstream]:
        return [Upstream(table) for each in self.steps for table in each.tables]

    def fingerprint(self, work: Work) -> dict[str, object]:
        return {"credits": work.plan.study.report.credits}

    def load(self, work: Work) -> object:
        return contents_of(work.plan)


def report_after(steps: Sequence[Step[Any]]) -> Step[Study]:
    def whole_study(study: Study) -> list[Partition[Study]]:
        return [Partition({}, study)] if any(each.over.sections(study) for each in steps) else []

    @step(REPORT, REPORT_MAPS, over=Partitioning[Study]("", whole_study), version=3)
    def report(contents: Annotated[Contents, EveryResult(steps)]) -> tuple[pl.DataFrame, pl.DataFrame]:
        slides, page = write_report(contents), contents.lake.report
        size = pl.DataFrame([{"file": page.name, "size_bytes": page.stat().st_size}])
        return size, pl.DataFrame({"file": slides}, {"file": pl.String})

    return report


def contents_of(plan: StudyPlan) -> Contents:
    """From whatever the lake holds. If some imagery is gone, the page does without its pictures."""
    from ...reports.views import Views

    banner = banner_for(publish(plan), is_new_page=True)
    views, pictures = Views(plan.lake), Pictures()
    for imagery in plan.study.imagery.values():
        for detector in plan.study.detectors_of(imagery.name):
            with suppress(EarthtallyError):
                pictures.windows[imagery.name, detector.name] = sample_windows(imagery, detector, plan)
    for site in plan.study.imaged_sites:
        with suppress(EarthtallyError):
            pictures.sites[site.name] = site_pictures(site, views, plan)
    return Contents(views, background_of(plan), pictures, banner, plan.lake)


def write_report(contents: Contents) -> list[str]:
    """Gives the paths of its maps within the lake."""
    from ...reports.page import report_of

    report = report_of(contents.views, contents.background, contents.pictures, bool(contents.banner))
    save_page(contents.lake, report.html, contents.banner)
    return save_slides(contents.lake, report.slides)
