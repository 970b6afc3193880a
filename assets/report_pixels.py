"""The few pixels that the report shows."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.cells import cells_near
from ..core.grid import Grid
from ..sources.sections import Detector, Imagery, Site
from ..storage.tables.detection import DETECTIONS
from .detections import detections
from .detectors import detector_row
from .imagery import mosaic_near
from .mechanism.plan import Plan
from .patches import lattice_of
from .sites import mosaic_on

if TYPE_CHECKING:
    from ..reports.destruction import PatchCrop
    from ..reports.detection import SampleWindow
    from ..reports.views import Views

WINDOWS = 3
WINDOW_PX = 320
CROPS = 8
CROP_PX = 120


def sample_windows(imagery: Imagery, detector: Detector, plan: Plan) -> list["SampleWindow"]:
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


def top_crops(site: Site, views: "Views", plan: Plan) -> list["PatchCrop"]:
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
