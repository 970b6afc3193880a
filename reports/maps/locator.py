"""A small globe that shows where a map is.

land.wkt is the land of Natural Earth at 1:110 million (public domain), simplified. It has no borders, so that a report
takes no side on any.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ...core import ground
from ..figures.canvas import outline_patch
from .districts import equal_area_crs

RADIUS_M = 4e6
HEMISPHERE_DEGREES = 90
SEA, LAND, MARK = "#dcebf5", "#b9bfb4", "#111111"


def locator(lon: float, lat: float) -> Figure:
    figure = Figure(figsize=(1.2, 1.2), facecolor="none")
    draw_locator(figure.add_axes((0.02, 0.02, 0.96, 0.96)), lon, lat)
    return figure


def draw_locator(axes: Any, lon: float, lat: float) -> None:
    globe = axes.add_patch(Circle((0, 0), RADIUS_M, facecolor=SEA, edgecolor="#7a8691", linewidth=0.8, clip_on=False))
    for land in _land_around(lon, lat):
        axes.add_artist(outline_patch(land, facecolor=LAND, linewidth=0)).set_clip_path(globe)
    axes.plot(0, 0, "o", color=MARK, markersize=6, markeredgecolor="white")
    axes.set(xlim=(-RADIUS_M, RADIUS_M), ylim=(-RADIUS_M, RADIUS_M), aspect=1)
    axes.set_axis_off()


def _land_around(lon: float, lat: float) -> np.ndarray:
    """Without the far side of the earth, which the projection would wrap around the near one."""
    south, north = lat - HEMISPHERE_DEGREES, lat + HEMISPHERE_DEGREES
    near = [shapely.clip_by_rect(_land(), lon + turn - 150, south, lon + turn + 150, north) for turn in (-360, 0, 360)]
    parts = shapely.get_parts(near)
    return ground.projected(shapely.segmentize(parts[shapely.area(parts) > 0], 2), equal_area_crs(lon, lat))


@cache
def _land() -> shapely.Geometry:
    return shapely.from_wkt(Path(__file__).with_name("land.wkt").read_text(encoding="utf-8"))
