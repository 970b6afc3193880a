"""The ground that a file of places covers, judged from where they lie, since such files seldom say."""

import numpy as np
import shapely

from ..core import ground

WIDEST_EMPTY_M = 100_000
WIDEST_MARGIN_M = 10_000
LEAST_MARGIN_M = 100


def covered_ground(
    lon: np.ndarray, lat: np.ndarray, widest_empty_m: float = WIDEST_EMPTY_M, margin_m: float | None = None
) -> shapely.Geometry:
    """All between places that are not too far apart, and a margin around that."""
    scale = np.array(ground.metres_per_degree(np.median(lat)))
    points = np.column_stack([ground.unbroken(lon), lat]) * scale
    if margin_m:  # Detail far finer than the margin would only take time.
        points = np.unique((points / (margin_m / 4)).round(), axis=0) * (margin_m / 4)
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(points)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    triangles = triangles[np.linalg.norm(np.diff(corners, axis=1), axis=2).max(1) <= widest_empty_m]
    margin = margin_m or _as_wide_as_the_gaps(points, triangles)

    between = shapely.coverage_union_all(triangles) if len(triangles) else shapely.Polygon()
    shapely.prepare(between)
    apart = shapely.points(points[~shapely.intersects_xy(between, points)])
    grown = shapely.union_all(shapely.buffer([between, *np.asarray(apart)], margin, quad_segs=4))
    return ground.fold(shapely.transform(shapely.simplify(grown, margin / 20), lambda points: points / scale))


def _as_wide_as_the_gaps(points: np.ndarray, triangles: np.ndarray) -> float:
    """Emptiness that the file also has inside is no sign of its edge.

    So a town that was cut out ends at its last houses, while villages have the land around them.
    """
    from scipy.spatial import KDTree

    loneliest = np.asarray(KDTree(points).query(points, 2)[0])[:, 1].max() if len(points) > 1 else 0
    emptiest = np.sqrt(2 * shapely.area(triangles).max(initial=0))
    return float(np.clip(max(loneliest, emptiest), LEAST_MARGIN_M, WIDEST_MARGIN_M))
