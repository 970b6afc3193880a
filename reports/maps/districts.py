"""Districts laid flat: outlines light enough for a page, and the scale from which each name has room."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ...core import ground

MOST_POINTS = 120_000
DETAIL = 3000
"""Outlines are true to one part in this many of the map's width."""
DETAIL_OF_SMALL = 60
"""And a small district's, to one part in this many of its own."""
LETTER_PX, LINE_PX, GAP_PX = 6.8, 15, 8
OVERHANG = 2
"""A name may be this many times as wide as its district."""
ALWAYS_NAMED = 3


@dataclass(frozen=True)
class Districts:
    """Positions are metres east and north."""

    names: list[str]
    outlines: np.ndarray
    label_points: np.ndarray
    label_scales: np.ndarray
    """The pixels to a metre from which each name is shown."""

    @classmethod
    def of(cls, names: list[str], outlines: np.ndarray, crs: str) -> "Districts":
        """From outlines in degrees. The first few are named however small they are."""
        flat = _lightened(ground.projected(outlines, crs))
        largest = np.array([max(shapely.get_parts(each), key=shapely.area) for each in flat], object)
        points = shapely.get_coordinates(shapely.get_point(shapely.maximum_inscribed_circle(largest), 0))
        west, _, east, _ = shapely.bounds(largest).reshape(-1, 4).T
        widths = np.array([LETTER_PX * len(name) + GAP_PX for name in names])
        fitting = widths / OVERHANG / (east - west)
        fitting[:ALWAYS_NAMED] = 0
        return cls(names, flat, points, label_scales(points, widths, fitting))

    @property
    def bounds(self) -> np.ndarray:
        return shapely.total_bounds(self.outlines)

    def for_page(self) -> list[dict[str, Any]]:
        """Each ring as east, north, east, north, with each point a step from the last."""
        described = zip(self.names, self.outlines, self.label_points.round(), self.label_scales, strict=True)
        return [
            {"name": name, "rings": _steps(outline), "label": point.tolist(), "labelScale": float(f"{scale:.3g}")}
            for name, outline, point, scale in described
        ]


def equal_area_crs(lon: float, lat: float) -> str:
    return f"+proj=laea +lon_0={lon:.2f} +lat_0={lat:.2f} +datum=WGS84 +units=m"


def middle_of(outlines: np.ndarray) -> tuple[float, float]:
    """In degrees, also for outlines astride the antimeridian."""
    lon, lat = shapely.get_coordinates(shapely.envelope(shapely.get_parts(outlines))).T
    lon = ground.unbroken(lon)
    return float(ground.wrap((lon.min() + lon.max()) / 2)), float(lat.min() + lat.max()) / 2


def label_scales(points: np.ndarray, widths: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The scale from which each label is clear of all that show by then. Those that may show soonest go first."""
    scales, order = least.astype(float), np.argsort(least, kind="stable")
    for place, label in enumerate(order):
        earlier = order[:place]
        across, down = np.abs(points[earlier] - points[label]).clip(1e-3).T
        parting = np.minimum((widths[earlier] + widths[label]) / 2 / across, LINE_PX / down)
        scales[label] = parting[parting > scales[earlier]].max(initial=scales[label])
    return scales


def _lightened(outlines: np.ndarray) -> np.ndarray:
    west, south, east, north = shapely.total_bounds(outlines)
    widths = np.sqrt(shapely.area(outlines))
    tolerance = np.minimum(max(east - west, north - south) / DETAIL, widths / DETAIL_OF_SMALL)
    # A district is never less than a triangle, so very many cannot be brought under the limit.
    most = max(MOST_POINTS, 12 * len(outlines))
    while True:
        outlines = np.array([_simplified(*each) for each in zip(outlines, tolerance, strict=True)], object)
        if shapely.get_num_coordinates(outlines).sum() <= most or (tolerance > widths).all():
            return outlines
        tolerance = tolerance * 2


def _simplified(outline: shapely.Geometry, tolerance: float) -> shapely.Geometry:
    """Specks of islands go, but a district never does."""
    rough = shapely.simplify(outline, tolerance, preserve_topology=False)
    parts = shapely.get_parts(rough if shapely.area(rough) > 0 else shapely.convex_hull(outline))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _steps(outline: shapely.Geometry) -> list[list[int]]:
    rings = (shapely.get_coordinates(ring)[:-1].round() for ring in shapely.get_rings(shapely.get_parts(outline)))
    return [np.diff(ring, axis=0, prepend=0).astype(int).ravel().tolist() for ring in rings]
