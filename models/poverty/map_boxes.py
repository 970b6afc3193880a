"""The boxes of a poverty map, and how they divide among its named areas."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.errors import EarthtallyError

MAX_MAP_BOXES = 500_000


@dataclass(frozen=True)
class MapBoxes:
    ids: list[str]
    bounds: np.ndarray
    shares: pl.DataFrame
    """Columns box (an index), area_name and share: the part of each box that lies in each area."""


def tile_areas(areas: dict[str, shapely.Geometry], box_km: float, key: str) -> MapBoxes:
    """Squares the size of a cluster's box, in rows that are fixed on the earth, whatever the area."""
    names, shapes = np.array(list(areas)), np.array(list(areas.values()))
    side_m = box_km * 1000
    if (count := sum(map(ground.area_m2, shapes)) / side_m**2) > MAX_MAP_BOXES:
        raise EarthtallyError(
            f"{key} needs {count:,.0f} boxes, and the limit is {MAX_MAP_BOXES:,}. Map a smaller area."
        )

    # Latitudes at equal distances along a meridian.
    latitudes = np.linspace(-90, 90, 18001)
    north_m = np.r_[0, np.cumsum(ground.metres_per_degree(latitudes[:-1] + 0.005)[1] * 0.01)]
    found = {}
    for west, south, east, north in shapely.bounds(shapely.get_parts(shapes)):
        first, last = (np.interp([south, north], latitudes, north_m) // side_m).astype(int)
        for row in range(first, last + 1):
            bottom, top = np.interp([row * side_m, (row + 1) * side_m], north_m, latitudes)
            # A whole number fit round the earth, so that none straddles the antimeridian.
            wide = 360 / max(1, round(360 * float(ground.metres_per_degree((bottom + top) / 2)[0]) / side_m))
            for column in range(int((west + 180) // wide), int(min(east + 180, 360 - 1e-9) // wide) + 1):
                found[f"{row}_{column}"] = (column * wide - 180, bottom, (column + 1) * wide - 180, top)

    ids, bounds = np.array(list(found)), np.array(list(found.values()))
    boxes = shapely.box(*bounds.T)
    shapely.prepare(shapes)
    area, box = shapely.STRtree(boxes).query(shapes, predicate="intersects")
    share, on_edge = np.ones(len(box)), ~shapely.contains(shapes[area], boxes[box])
    clipped = [shapely.clip_by_rect(shapes[a], *bounds[b]) for a, b in zip(area[on_edge], box[on_edge], strict=True)]
    share[on_edge] = shapely.area(clipped) / shapely.area(boxes[box[on_edge]])
    used, index = np.unique(box[share > 0], return_inverse=True)
    shares = pl.DataFrame({"box": index, "area_name": names[area[share > 0]], "share": share[share > 0]})
    return MapBoxes(ids[used].tolist(), bounds[used], shares)
