"""Distances and areas on the WGS 84 ellipsoid, and shapes that may cross the antimeridian."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import Transformer
from shapely.affinity import translate

WGS84 = "EPSG:4326"
EQUAL_AREA = "EPSG:6933"
RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 0.00669437999014


def metres_per_degree(lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The length of a degree of longitude and of a degree of latitude."""
    phi = np.radians(lat)
    flattening = 1 - ECCENTRICITY_SQUARED * np.sin(phi) ** 2
    degree = RADIUS_M * np.pi / 180
    return degree * np.cos(phi) / np.sqrt(flattening), degree * (1 - ECCENTRICITY_SQUARED) / flattening**1.5


def wrap(lon: ArrayLike) -> np.ndarray:
    """Longitudes, or differences of them, in [-180, 180]. Those already in range are unchanged to the bit."""
    lon = np.asarray(lon, dtype=float)
    return lon - 360 * np.round(lon / 360)


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def in_degrees(points: np.ndarray, crs: str) -> np.ndarray:
    """Rows of x and y."""
    return points if crs == WGS84 else np.column_stack(transformer(crs, WGS84).transform(*points.T))


def square_bounds(lon: np.ndarray, lat: np.ndarray, side_m: float) -> np.ndarray:
    """West, south, east and north of squares centred on points. West and east may pass ±180."""
    east_m, north_m = metres_per_degree(lat)
    half_lon, half_lat = side_m / 2 / east_m, side_m / 2 / north_m
    return np.column_stack([lon - half_lon, lat - half_lat, lon + half_lon, lat + half_lat])


def fold(shape: shapely.Geometry) -> shapely.Geometry:
    """A shape whose longitudes run past ±180, cut at the antimeridian and brought back in range."""
    west, _, east, _ = shapely.bounds(shape)
    if west >= -180 and east <= 180:
        return shape
    world = shapely.box(-180, -90, 180, 90)
    pieces = shapely.get_parts([shapely.intersection(translate(shape, turn), world) for turn in (-360, 0, 360)])
    return shapely.union_all(pieces[shapely.area(pieces) > 0])


def boxes(bounds: np.ndarray) -> np.ndarray:
    """Polygons from rows of west, south, east and north."""
    shapes = np.asarray(shapely.box(*bounds.T))
    for index in np.flatnonzero((bounds[:, 0] < -180) | (bounds[:, 2] > 180)):
        shapes[index] = fold(shapes[index])
    return shapes


def projected(shapes: Any, crs: str) -> Any:
    """One shape in degrees, or an array of them."""
    transform = transformer(WGS84, crs).transform
    return shapely.transform(shapes, lambda points: np.column_stack(transform(*points.T)))


def area_m2(shape: shapely.Geometry) -> float:
    return float(shapely.area(projected(shape, EQUAL_AREA)))


def utm_zone(lon: float, lat: float) -> str:
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}"


def unbroken(lon: np.ndarray) -> np.ndarray:
    """Longitudes that keep neighbours together: a set astride the antimeridian is shifted to 0..360."""
    shifted = lon % 360
    return shifted if np.ptp(shifted) < np.ptp(lon) - 1 else lon


def unbroken_shapes(shapes: np.ndarray) -> np.ndarray:
    """The same for shapes."""
    return shapely.transform(shapes, lambda points: np.column_stack([unbroken(points[:, 0]), points[:, 1]]))


def in_space(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Rows of x, y and z in metres, on a sphere. Straight lines between them serve as distances anywhere."""
    across, up = np.radians(lon), np.radians(lat)
    return RADIUS_M * np.stack([np.cos(up) * np.cos(across), np.cos(up) * np.sin(across), np.sin(up)], axis=-1)
