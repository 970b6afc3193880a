"""An imagery's ground: which cells it touches, and the scenes, area and cloud of any part of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.cells import cells_near
from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..sources.masks import CloudMasks
from ..sources.mosaic import Mosaic
from ..sources.sections import Imagery, Site
from ..sources.vectors import read_area
from .mechanism.plan import Plan, per_plan
from .scan_task import TrialGround
from .scenes import last_scene_index, open_scenes, scene_index
from .surveys import check_survey_ground, survey_cells

TRIAL_WINDOW_PX = 512
TRIAL_WINDOWS = 1000
# Below this, checking a fast back end takes longer than it could save, and there is too little ground to check it on.
MIN_TRIAL_PIXELS = 16e6


@dataclass(frozen=True)
class Limits:
    area: shapely.Geometry | None
    clouds: CloudMasks


@per_plan
def limits(source: Imagery | Site, plan: Plan) -> Limits:
    area = read_area(source.area)
    shapely.prepare(area)
    return Limits(area, CloudMasks(source.masks, last_scene_index(source, plan)["scene"].to_list()))


@per_plan
def footprints(source: Imagery | Site, plan: Plan) -> np.ndarray:
    """One for each row of the scene index. None where a file has never been readable."""
    return np.asarray(shapely.from_wkb(last_scene_index(source, plan)["geometry"].to_numpy()))


@per_plan
def wanted_ground(imagery: Imagery, plan: Plan) -> np.ndarray:
    shapes = footprints(imagery, plan).copy()
    with suppress(EarthtallyError):  # The cells report a bad area file themselves.
        if (area := limits(imagery, plan).area) is not None:
            crossing = ~shapely.contains_properly(area, shapes)
            shapes[crossing] = shapely.intersection(shapes[crossing], area)
    return shapes[np.nan_to_num(shapely.area(shapes)) > 0]


@per_plan
def cells_to_scan(imagery: Imagery, plan: Plan) -> dict[str, np.ndarray]:
    """Each cell that holds wanted ground, with the footprints that touch it."""
    shapes = wanted_ground(imagery, plan)
    cells = cells_near(shapes, margin_m=-0.01)  # A scene that ends on a cell's edge does not touch the next.
    if imagery.surveys_only:
        wanted = {cell for survey in plan.study.surveys_on(imagery.name) for cell in survey_cells(survey, plan)}
        cells = {cell: touching for cell, touching in cells.items() if cell in wanted}
    return {cell: shapes[touching] for cell, touching in cells.items()}


def check_cells_are_known(imagery: Imagery, plan: Plan) -> None:
    scene_index(imagery, plan)
    for survey in plan.study.surveys_on(imagery.name) if imagery.surveys_only else []:
        check_survey_ground(survey, plan)


def check_ground(imagery: Imagery, plan: Plan) -> None:
    if limits(imagery, plan).area is not None and not len(wanted_ground(imagery, plan)):
        raise EarthtallyError(f"{imagery.key('area')} touches none of the scenes.")


def limits_near(
    source: Imagery | Site, names: Sequence[str], near: shapely.Geometry, plan: Plan
) -> tuple[shapely.Geometry | None, dict[str, shapely.Geometry]]:
    """The area (None if it holds all of the ground) and the cloud over each scene, near some ground."""
    area, clouds = limits(source, plan).area, limits(source, plan).clouds
    clipped = None if area is None or shapely.covers(area, near) else shapely.intersection(area, near)
    return clipped, clouds.over(names, near)


def mosaic_near(imagery: Imagery, shapes: np.ndarray, plan: Plan) -> Mosaic:
    """The readable scenes that touch any of the shapes."""
    touching = np.unique(shapely.STRtree(footprints(imagery, plan)).query(shapes, predicate="intersects")[1])
    rows = scene_index(imagery, plan)[touching].filter(pl.col("error").is_null())
    area, clouds = limits_near(imagery, rows["scene"].to_list(), shapely.union_all(shapes), plan)
    return Mosaic(open_scenes(rows, imagery), area, clouds)


def trial_ground(imagery: Imagery, name: str, pixel_m: float, plan: Plan) -> TrialGround | None:
    """Distinct windows, drawn in proportion to area."""
    shapes = wanted_ground(imagery, plan)
    parts = shapely.get_parts(shapes)
    bounds = shapely.bounds(parts)
    areas = shapely.area(parts) * np.prod(ground.metres_per_degree(bounds[:, 1]), axis=0)
    if areas.sum() / pixel_m**2 < MIN_TRIAL_PIXELS:
        return None
    random = np.random.default_rng(0)
    drawn = random.choice(len(parts), TRIAL_WINDOWS, p=areas / areas.sum())
    lon, lat = random.uniform(bounds[drawn, :2], bounds[drawn, 2:]).T
    side_m = TRIAL_WINDOW_PX * pixel_m
    high = side_m / float(ground.metres_per_degree(0)[1])
    lat = (np.floor(lat / high) + 0.5) * high
    wide = side_m / ground.metres_per_degree(lat)[0]
    centres = np.array(list(dict.fromkeys(zip((np.floor(lon / wide) + 0.5) * wide, lat, strict=True))))
    windows = ground.square_bounds(centres[:, 0], centres[:, 1], side_m)
    grids = [Grid.over(window, pixel_m) for window in windows]
    return TrialGround(name, mosaic_near(imagery, ground.boxes(windows), plan), grids)
