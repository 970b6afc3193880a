"""Where outlines lie, how large they are and which way they face, worked out on whole arrays of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute
import shapely

from ..core import ground

pc: Any = pyarrow.compute
ONE_RING = bytes([1, 3, 0, 0, 0, 1, 0, 0, 0])  # How WKB begins for a flat polygon with no holes.
RING_HEADER_BYTES = 13
POINT_BYTES = 16
PIECE_DEGREES = 0.0005  # About 50 m.
MEASURES = {"row": pl.Int64} | dict.fromkeys(["lon", "lat", "area_m2", "length_m", "bearing"], pl.Float64)


@dataclass(frozen=True)
class _Rings:
    """Closed rings, one after another."""

    points: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    """The outline that each belongs to, in order."""
    is_hole: np.ndarray


def measure(outlines: pa.Array, crs: str) -> pl.DataFrame:
    """From WKB, a row for each polygon and point, and for each piece of a line. `row` says which outline it is of."""
    is_plain = pc.and_(pc.starts_with(outlines, ONE_RING), pc.greater(pc.binary_length(outlines), RING_HEADER_BYTES))
    is_plain = is_plain.fill_null(False).to_numpy(zero_copy_only=False)
    found = [pl.DataFrame(schema=MEASURES)]
    if is_plain.any():
        plain = outlines if is_plain.all() else outlines.filter(is_plain)
        found.append(_polygons(_plain_rings(plain, np.flatnonzero(is_plain), crs)))
    if not is_plain.all():
        found += _others(outlines.filter(~is_plain), np.flatnonzero(~is_plain), crs)
    return pl.concat(found, how="diagonal")


def _plain_rings(outlines: pa.Array, rows: np.ndarray, crs: str) -> _Rings:
    """Nearly every building is such a polygon. Its points are read where they lie, far quicker than by shapely."""
    bodies = pc.binary_slice(outlines, RING_HEADER_BYTES, 2**30)
    sizes = pc.binary_length(bodies).to_numpy() // POINT_BYTES
    points = np.frombuffer(bodies.buffers()[2], "<f8", 2 * sizes.sum()).reshape(-1, 2)
    return _Rings(ground.in_degrees(points, crs), sizes, rows, np.zeros(len(rows), bool))


def _others(outlines: pa.Array, rows: np.ndarray, crs: str) -> list[pl.DataFrame]:
    shapes = shapely.from_wkb(outlines.to_numpy(zero_copy_only=False), on_invalid="fix")
    shapes = shapely.transform(shapes, lambda points: ground.in_degrees(points, crs))
    for _ in range(2):  # A collection may hold multiple polygons.
        shapes, whole = shapely.get_parts(shapes, return_index=True)
        rows = rows[whole]
    dimensions = np.where(shapely.is_empty(shapes), -1, shapely.get_dimensions(shapes))
    is_point, is_line, is_polygon = (dimensions == each for each in range(3))

    lon, lat = shapely.get_coordinates(shapes[is_point]).T
    found = [pl.DataFrame({"row": rows[is_point], "lon": lon, "lat": lat}), _pieces(shapes[is_line], rows[is_line])]
    if is_polygon.any():
        rings, polygon = shapely.get_rings(shapes[is_polygon], return_index=True)
        points, sizes = shapely.get_coordinates(rings), shapely.get_num_coordinates(rings)
        found.append(_polygons(_Rings(points, sizes, rows[is_polygon][polygon], np.diff(polygon, prepend=-1) == 0)))
    return found


def _polygons(rings: _Rings) -> pl.DataFrame:
    """By the shoelace formula, in metres from each ring's first point."""
    starts = np.cumsum(rings.sizes) - rings.sizes
    lon, lat = rings.points[starts].T
    east_m, north_m = ground.metres_per_degree(lat)
    x = ground.wrap(rings.points[:, 0] - np.repeat(lon, rings.sizes)) * np.repeat(east_m, rings.sizes)
    y = (rings.points[:, 1] - np.repeat(lat, rings.sizes)) * np.repeat(north_m, rings.sizes)
    next_x, next_y = np.roll(x, -1), np.roll(y, -1)  # A ring ends at 0, where the next begins, so none joins another.

    def of_rings(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    twice_swept = x * next_y - next_x * y
    signed_area = of_rings(twice_swept) / 2
    divisor = np.where(signed_area == 0, 1, 6 * signed_area)
    lon = lon + of_rings((x + next_x) * twice_swept) / divisor / east_m
    lat = lat + of_rings((y + next_y) * twice_swept) / divisor / north_m
    area = np.abs(signed_area) * np.where(rings.is_hole, -1, 1)

    # Walls at right angles agree once their bearings are multiplied by four. Each counts by its length, squared.
    east, north = next_x - x, next_y - y
    cos_twice, sin_twice = north * north - east * east, 2 * east * north
    squared = (north * north + east * east).clip(1e-12)
    walls = of_rings(2 * sin_twice * cos_twice / squared), of_rings((cos_twice**2 - sin_twice**2) / squared)

    firsts = np.flatnonzero(np.diff(rings.rows, prepend=-1))
    if len(firsts) < len(starts):
        weights, first_lon = np.where(area == 0, 1e-9, area), np.repeat(lon[firsts], np.diff(firsts, append=len(lon)))
        lon = first_lon + ground.wrap(lon - first_lon)
        lon, lat = (np.add.reduceat(each * weights, firsts) / np.add.reduceat(weights, firsts) for each in (lon, lat))
        area, walls = np.add.reduceat(area, firsts), [np.add.reduceat(each, firsts) for each in walls]
    bearing = np.degrees(np.arctan2(*walls)) / 4 % 90
    return pl.DataFrame({"row": rings.rows[firsts], "lon": lon, "lat": lat, "area_m2": area, "bearing": bearing})


def _pieces(lines: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
    """So that a box gets the part of a road that lies in it."""
    if len(lines):
        lines = ground.unbroken_shapes(lines)
    points, line = shapely.get_coordinates(shapely.segmentize(lines, PIECE_DEGREES), return_index=True)
    is_piece = line[1:] == line[:-1]
    start, end = points[:-1][is_piece], points[1:][is_piece]
    lon, lat = ((start + end) / 2).T
    length = np.hypot(*((end - start).T * ground.metres_per_degree(lat)))
    return pl.DataFrame({"row": rows[line[1:][is_piece]], "lon": lon, "lat": lat, "length_m": length})
