"""The report, as an asset."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from ..core.errors import EarthtallyError
from ..core.files import written_aside
from ..sources.study import Study
from ..storage.tables.lake import REPORT
from ..storage.upkeep import make_way
from .mechanism.plan import Plan
from .mechanism.runner import publish
from .mechanism.steps import Partition, Partitioning, Step, step
from .report_pixels import sample_windows, top_crops
from .sites import imaged_sites


def report_after(steps: Sequence[Step]) -> Step:
    def whole_study(study: Study) -> list[Partition]:
        return [Partition({}, study)] if any(each.over.sections(study) for each in steps) else []

    @step(REPORT, over=Partitioning("", whole_study), deps=steps, version=2)
    def report(_: Study, plan: Plan) -> pl.DataFrame:
        write_report(plan)
        return pl.DataFrame([{"file": plan.lake.report.name, "size_bytes": plan.lake.report.stat().st_size}])

    return report


def write_report(plan: Plan) -> None:
    """From whatever the lake holds. The page says what of it is out of date."""
    from ..reports import page
    from ..reports.views import Views

    publish(plan)
    views, pixels = Views(plan.lake), page.Imagery()
    for imagery in plan.study.imagery.values():
        for detector in plan.study.detectors_of(imagery.name):
            with suppress(EarthtallyError):  # If the imagery is gone, the page has no samples.
                pixels.windows[imagery.name, detector.name] = sample_windows(imagery, detector, plan)
    for site in imaged_sites(plan.study):
        with suppress(EarthtallyError):
            pixels.crops[site.name] = top_crops(site, views, plan)
    file = plan.study.file
    html = page.report_html(file.parent.name if file.stem == "earthtally" else file.stem, views, pixels)
    if plan.lake.report.exists() and not page.is_ours(plan.lake.report.read_bytes()):
        make_way(plan.lake.report)
    with written_aside(plan.lake.report) as aside:
        aside.write_text(html, encoding="utf-8")
