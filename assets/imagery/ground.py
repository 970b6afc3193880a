"""For planning: the ground that scenes cover, and the scenes, area and cloud of any part of it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
import shapely

from ...core.errors import EarthtallyError
from ...sources.masks import CloudMasks
from ...sources.mosaic import Mosaic
from ...sources.scene_index import open_scenes
from ...sources.vectors import read_area
from ...study.imagery import Imagery
from ..common import StudyPlan, per_plan
from .scenes import Source, files_of, last_scene_index, scene_index

Clouds = dict[str, shapely.Geometry]
"""The cloud over each scene, by name."""


@per_plan
def area_of(source: Source, _: StudyPlan) -> shapely.Geometry | None:
    area = read_area(source.area)
    shapely.prepare(area)
    return area


@per_plan
def clouds_of(source: Source, plan: StudyPlan) -> CloudMasks:
    return CloudMasks(source.masks, last_scene_index(source, plan)["scene"].to_list())


@per_plan
def footprints(source: Source, plan: StudyPlan) -> np.ndarray:
    """One for each row of the scene index. None where a file has never been readable."""
    return np.asarray(shapely.from_wkb(last_scene_index(source, plan)["geometry"].to_numpy()))


@per_plan
def wanted_ground(imagery: Imagery, plan: StudyPlan) -> np.ndarray:
    shapes = footprints(imagery, plan).copy()
    with suppress(EarthtallyError):  # The cells report a bad area file themselves.
        if (area := area_of(imagery, plan)) is not None:
            crossing = ~shapely.contains_properly(area, shapes)
            shapes[crossing] = shapely.intersection(shapes[crossing], area)
    return shapes[np.nan_to_num(shapely.area(shapes)) > 0]


def limits_near(
    imagery: Imagery, names: Sequence[str], near: shapely.Geometry, plan: StudyPlan
) -> tuple[shapely.Geometry | None, Clouds]:
    """The area (None if it holds all of the ground) and the cloud, near some ground."""
    area = area_of(imagery, plan)
    clipped = None if area is None or shapely.covers(area, near) else shapely.intersection(area, near)
    return clipped, clouds_of(imagery, plan).over(names, near)


def mosaic_near(imagery: Imagery, shapes: np.ndarray, plan: StudyPlan) -> Mosaic:
    """The readable scenes that touch any of the shapes."""
    touching = np.unique(shapely.STRtree(footprints(imagery, plan)).query(shapes, predicate="intersects")[1])
    rows = scene_index(imagery, plan)[touching].filter(pl.col("error").is_null())
    area, clouds = limits_near(imagery, rows["scene"].to_list(), shapely.union_all(shapes), plan)
    return Mosaic(open_scenes(rows, files_of(imagery, plan), imagery.date), area, clouds)
