"""The boxes of a poverty map, and how they divide among its named areas."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.errors import PastLimitError
from .box_features import Boxes

MAX_MAP_BOXES = 500_000
# Latitudes, and their distances from the south pole along a meridian.
LATITUDES = np.linspace(-90, 90, 18001)
NORTH_M = np.r_[0, np.cumsum(ground.metres_per_degree(LATITUDES[:-1] + 0.005)[1] * 0.01)]


@dataclass(frozen=True)
class MapBoxes(Boxes):
    shares: pl.DataFrame
    """Columns box and area (indices), and share: the part of each box that lies in each area."""


def tile_areas(shapes: np.ndarray, box_km: float, key: str) -> MapBoxes:
    """Squares the size of a cluster's box, in rows that are fixed on the earth, whatever the area."""
    side_m = box_km * 1000
    _refuse_too_many(sum(map(ground.area_m2, shapes)) / side_m**2, key)
    found: dict[str, tuple[float, float, float, float]] = {}
    for part in shapely.get_parts(shapes):
        for row, bottom, top, strip in _strips(part, side_m):
            # A whole number fit round the earth, so that none straddles the antimeridian.
            wide = 360 / max(1, round(360 * float(ground.metres_per_degree((bottom + top) / 2)[0]) / side_m))
            for west, _, east, _ in shapely.bounds(strip):
                for column in range(int((west + 180) // wide), int(min(east + 180, 360 - 1e-9) // wide) + 1):
                    found[f"{row}_{column}"] = (column * wide - 180, bottom, (column + 1) * wide - 180, top)
            _refuse_too_many(len(found), key)

    ids, bounds = np.array(list(found)), np.array(list(found.values()))
    boxes = shapely.box(*bounds.T)
    shapely.prepare(shapes)
    area, box = shapely.STRtree(boxes).query(shapes, predicate="intersects")
    share, on_edge = np.ones(len(box)), ~shapely.contains(shapes[area], boxes[box])
    clipped = [shapely.clip_by_rect(shapes[a], *bounds[b]) for a, b in zip(area[on_edge], box[on_edge], strict=True)]
    share[on_edge] = shapely.area(clipped) / shapely.area(boxes[box[on_edge]])
    used, index = np.unique(box[share > 0], return_inverse=True)
    shares = pl.DataFrame({"box": index, "area": area[share > 0], "share": share[share > 0]})
    return MapBoxes(ids[used].tolist(), bounds[used], shares)


def _strips(polygon: shapely.Geometry, side_m: float) -> Iterator[tuple[int, float, float, np.ndarray]]:
    """Each row of boxes with its latitudes and its pieces of the polygon, so that a thin area lays out few boxes."""
    west, south, east, north = shapely.bounds(polygon)
    first, last = (np.interp([south, north], LATITUDES, NORTH_M) // side_m).astype(int)
    for row in range(first, last + 1):
        bottom, top = np.interp([row * side_m, (row + 1) * side_m], NORTH_M, LATITUDES)
        yield row, bottom, top, shapely.get_parts(shapely.clip_by_rect(polygon, west - 1, bottom, east + 1, top))


def _refuse_too_many(count: float, key: str) -> None:
    if count > MAX_MAP_BOXES:
        raise PastLimitError(
            f"{key} needs at least {count:,.0f} boxes, and the limit is {MAX_MAP_BOXES:,}. Map a smaller area."
        )
