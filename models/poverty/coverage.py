"""The ground that a file of objects covers, judged from where its objects lie, since such files seldom say."""

import numpy as np
import shapely

from ...core import ground

WIDEST_EMPTY_M = 100_000
WIDEST_MARGIN_M = 10_000
LEAST_MARGIN_M = 100


def covered_ground(lon: np.ndarray, lat: np.ndarray) -> shapely.Geometry:
    """All between objects that are under 100 km apart, and a margin around that.

    The margin is as wide as the file's own empty stretches, since emptiness that the file also has inside is no sign
    of its edge. So a town that was cut out ends at its last houses, while villages have the land around them.
    """
    from scipy.spatial import KDTree

    scale = np.array(ground.metres_per_degree(np.median(lat)))
    points = np.column_stack([ground.unbroken(lon), lat]) * scale
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(points)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    triangles = triangles[np.linalg.norm(np.diff(corners, axis=1), axis=2).max(1) <= WIDEST_EMPTY_M]

    loneliest = np.asarray(KDTree(points).query(points, 2)[0])[:, 1].max() if len(points) > 1 else 0
    emptiest = np.sqrt(2 * shapely.area(triangles).max(initial=0))
    margin = np.clip(max(loneliest, emptiest), LEAST_MARGIN_M, WIDEST_MARGIN_M)

    between = shapely.coverage_union_all(triangles) if len(triangles) else shapely.Polygon()
    shapely.prepare(between)
    apart = shapely.points(points[~shapely.intersects_xy(between, points)])
    grown = shapely.union_all(shapely.buffer([between, *np.asarray(apart)], margin, quad_segs=4))
    return ground.fold(shapely.transform(shapely.simplify(grown, margin / 20), lambda points: points / scale))
