"""The few windows of scanned imagery that the report shows."""

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.cells import cells_near
from ...core.grid import Grid
from ...reports.background import SampleWindow
from ...sources.areas import read_named_areas
from ...sources.surveys import MIN_CLUSTERS
from ...storage.tables.detection import DETECTIONS, DETECTOR_SCORES
from ...storage.tables.poverty import SURVEYED_CLUSTERS
from ...study.detection import Detector
from ...study.imagery import Imagery
from ..common import StudyPlan
from ..detection.detections import detections
from ..imagery.ground import mosaic_near, wanted_ground

WINDOWS = 3
WINDOW_PX = 320
NEAR_CLUSTER_M = 10_000
THROUGHOUT = 0.9


def sample_windows(imagery: Imagery, detector: Detector, plan: StudyPlan) -> list[SampleWindow] | None:
    """Around objects drawn at random, so that the page does not show only the best. None if no pixel may be shown."""
    if shapely.is_empty(public := _public_ground(imagery, plan)):
        return None
    keys = plan.partitions(detections, imagery=imagery.name, detector=detector.name)
    fresh = [key for key in keys if plan.status(detections, key).is_fresh]
    random, windows = np.random.default_rng(0), []
    counts = pl.col("score") >= pl.lit(plan.read(DETECTOR_SCORES, detector=detector.name)["min_score"].first())
    for key in np.tile(random.permutation(fresh)[: 10 * WINDOWS], WINDOWS):
        found = plan.lake.read(DETECTIONS, [key]).filter(counts)
        found = found.filter(shapely.contains_xy(public, found["lon"].to_numpy(), found["lat"].to_numpy()))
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


def _public_ground(imagery: Imagery, plan: StudyPlan) -> shapely.Geometry:
    """Where a window says nothing of any cluster. Anyone can find its place by matching it against a base map.

    Imagery that lies in many patches, or under a survey, may have been bought around clusters. Of that, only the
    districts that it covers throughout are shown.
    """
    imaged = shapely.union_all(wanted_ground(imagery, plan))
    clusters = plan.read(SURVEYED_CLUSTERS).drop_nulls("lon")
    reach = ground.square_bounds(clusters["lon"].to_numpy(), clusters["lat"].to_numpy(), NEAR_CLUSTER_M)
    is_under_survey = plan.study.surveys_on(imagery.name) or shapely.intersects(imaged, ground.boxes(reach)).any()
    if not is_under_survey and shapely.get_num_geometries(imaged) < MIN_CLUSTERS:
        return shapely.box(-180, -90, 180, 90)
    maps = [survey.map for survey in plan.study.surveys.values() if survey.map and survey.map.area]
    districts = np.array([area for wanted in maps for area in read_named_areas(wanted).outlines], object)
    share_imaged = shapely.area(shapely.intersection(districts, imaged)) / shapely.area(districts)
    return shapely.union_all(districts[share_imaged >= THROUGHOUT])
