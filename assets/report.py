"""The report, as an asset, and the few pixels that it shows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.cells import cells_near
from ..core.errors import EarthtallyError
from ..core.files import written_aside
from ..core.grid import Grid
from ..sources.sections import Detector, Imagery, Site
from ..sources.study import Study
from ..storage.tables.detection import DETECTIONS
from ..storage.tables.lake import REPORT
from .detections import detections
from .detectors import detector_row
from .imagery import mosaic_near
from .mechanism.plan import Plan
from .mechanism.runner import publish
from .mechanism.steps import Partition, Partitioning, Step, step
from .patch_scores import imaged_sites
from .sites import lattice_of, mosaic_on

if TYPE_CHECKING:
    from ..reports.destruction import PatchCrop
    from ..reports.detection import SampleWindow
    from ..reports.views import Views

WINDOWS = 3
WINDOW_PX = 320
CROPS = 8
CROP_PX = 120


def report_after(steps: Sequence[Step]) -> Step:
    def whole_study(study: Study) -> list[Partition]:
        return [Partition({}, study)] if any(each.over.sections(study) for each in steps) else []

    @step(REPORT, over=Partitioning("", whole_study), deps=steps)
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
            with suppress(
                EarthtallyError
            ):  # The imagery may be gone, or on another disk. The page then has no samples.
                pixels.windows[imagery.name, detector.name] = _sample_windows(imagery, detector, plan)
    for site in imaged_sites(plan.study):
        with suppress(EarthtallyError):
            pixels.crops[site.name] = _top_crops(site, views, plan)
    file = plan.study.file
    html = page.report_html(file.parent.name if file.stem == "earthtally" else file.stem, views, pixels)
    with written_aside(plan.lake.report) as aside:
        aside.write_text(html, encoding="utf-8")


def _sample_windows(imagery: Imagery, detector: Detector, plan: Plan) -> list["SampleWindow"]:
    """Around objects drawn at random, so that the page does not show only the best."""
    from ..reports.detection import SampleWindow

    keys = plan.partitions(detections, imagery=imagery.name, detector=detector.name)
    fresh = [key for key in keys if plan.status(detections, key).state == "fresh"]
    random, windows = np.random.default_rng(0), []
    for key in np.tile(random.permutation(fresh)[: 10 * WINDOWS], WINDOWS):
        counts = pl.col("score") >= detector_row(detector, plan)["min_score"]
        found = plan.lake.read(DETECTIONS, [key]).filter(counts)
        if found.height and len(windows) < WINDOWS:
            centre = found[int(random.integers(found.height))]
            bounds = ground.square_bounds(
                centre["lon"].to_numpy(), centre["lat"].to_numpy(), WINDOW_PX * detector.pixel_m
            )
            grid, (west, south, east, north) = Grid.over(bounds[0], detector.pixel_m), bounds[0]
            cells = cells_near(ground.boxes(bounds))
            near = plan.lake.read(DETECTIONS, [other for other in fresh if keys[other].names["cell"] in cells])
            near = near.filter(counts, pl.col("lon").is_between(west, east), pl.col("lat").is_between(south, north))
            outlines = map(
                shapely.get_coordinates, grid.shapes_to_pixels(shapely.from_wkb(near["geometry"].to_numpy()))
            )
            rgb = mosaic_near(imagery, ground.boxes(bounds), plan).read(grid).rgb
            windows.append(SampleWindow(rgb, list(outlines), near["class_name"].to_list()))
    return windows


def _top_crops(site: Site, views: "Views", plan: Plan) -> list["PatchCrop"]:
    """The best patch of each of several blocks, with half a patch around it."""
    from ..reports.destruction import PatchCrop

    query = """
        SELECT patch_id, date, score, crs, grid_column, grid_row
        FROM destruction_panel JOIN patches USING (site, patch_id)
        WHERE site = ? AND is_destroyed
        QUALIFY row_number() OVER (PARTITION BY block_id ORDER BY score DESC, date DESC, patch_id) = 1
        ORDER BY score DESC, patch_id LIMIT ?
    """
    rows, crops = views.query(query, site.name, CROPS), []
    for patch_id, date, score, _, column, row in rows.rows():
        grid = lattice_of(rows, plan).grid(column, row, 1, 1, CROP_PX // 2)
        grid = grid.window(-CROP_PX // 4, -CROP_PX // 4, CROP_PX, CROP_PX)
        crops.append(
            PatchCrop(patch_id, date, score, *(mosaic_on(site, day, plan).read(grid).rgb for day in (None, date)))
        )
    return crops
