"""Cutting ground into overlapping windows, and joining their boxes so that each object counts once."""

from dataclasses import dataclass

import numpy as np
import shapely

from .boxes import ANGLE, HEIGHT, SAME_OBJECT_IOU, SCORE, WIDTH, X, bounds, overlap, rectangles, survivors

MAX_CORE_PX = 1472
MARGIN_PX = 32
MULTIPLE_PX = 64  # The coarsest stride of any Ultralytics network.
HALO_PX = 160  # Read beyond a cell's edge, so that an object up to twice this long is whole in the cell that owns it.
SLACK_PX = 6  # How far two windows may disagree about an object's centre or edge.

Bounds = tuple[int, int, int, int]


@dataclass(frozen=True)
class Window:
    """The cores of windows tile the ground; what is read adds a margin of context."""

    read: Bounds
    core: Bounds


def plan_windows(extent: shapely.Geometry) -> list[Window]:
    """The fewest windows of one size that tile the extent's bounds, each shrunk to the part that it holds."""
    if shapely.is_empty(extent):
        return []
    low, high = shapely.bounds(extent).reshape(2, 2)
    low = np.floor(low / MARGIN_PX) * MARGIN_PX
    count = np.ceil((high - low) / MAX_CORE_PX).clip(1)
    side = np.ceil((high - low) / count / MULTIPLE_PX).clip(1) * MULTIPLE_PX
    corners = low + side * np.mgrid[: count[1], : count[0]].reshape(2, -1)[::-1].T
    cores = np.hstack([corners, corners + side]).astype(int)
    cores = cores[shapely.area(shapely.intersection(rectangles(cores), extent)) > 0.25]
    full = cores + MARGIN_PX * np.array([-1, -1, 1, 1])
    held = shapely.bounds(shapely.intersection(rectangles(full), extent))
    start = full[:, :2] + (held[:, :2] - full[:, :2]) // MARGIN_PX * MARGIN_PX
    size = np.ceil((held[:, 2:] - start) / MULTIPLE_PX) * MULTIPLE_PX
    reads = np.hstack([start, start + size]).astype(int)
    return [Window(tuple(read), tuple(core)) for read, core in zip(reads.tolist(), cores.tolist(), strict=True)]


def claimed(boxes: np.ndarray, window: Window) -> np.ndarray:
    """Which of a window's boxes are centred in its core, or so near that a neighbour might not claim them.

    A window that is rounded up sees past its margin. Only the part of a box within the margin counts here.
    """
    core = np.array(window.core)
    edges = bounds(boxes).clip(np.tile(core[:2] - MARGIN_PX, 2), np.tile(core[2:] + MARGIN_PX, 2))
    centres = (edges[:, :2] + edges[:, 2:]) / 2
    return np.all((centres >= core[:2] - SLACK_PX) & (centres < core[2:] + SLACK_PX), axis=1)


def owned_alone(boxes: np.ndarray, window: Window) -> np.ndarray:
    """The same for a window whose neighbours may never be scanned: just those that are centred in its core."""
    return np.all((boxes[:, :2] >= window.core[:2]) & (boxes[:, :2] < window.core[2:]), axis=1)


def join_windows(found: list[np.ndarray], windows: list[Window]) -> np.ndarray:
    """All windows' claimed boxes, with each object on a seam reduced to one. Extra columns are carried along.

    Two boxes from different windows are one object if they agree on the ground that both windows saw. So the pieces
    of something longer than the overlap are joined, while touching neighbours stay apart.
    """
    boxes = np.concatenate(found).astype(float)
    owner = np.repeat(np.arange(len(windows)), [len(part) for part in found])
    views, cores = (np.array([getattr(window, part) for window in windows])[owner] for part in ("read", "core"))
    edges = bounds(boxes)
    inward = np.array([1, 1, -1, -1])
    on_seam = np.flatnonzero(((edges - cores) * inward < MARGIN_PX).any(1))
    is_cut = np.any((edges - views) * inward < SLACK_PX, axis=1)
    on_seam = on_seam[np.lexsort((-boxes[on_seam, SCORE], is_cut[on_seam]))]

    shapes = rectangles(edges[on_seam])
    first, second = shapely.STRtree(shapes).query(shapes)
    better, worse = on_seam[first[first < second]], on_seam[second[first < second]]
    low = np.tile(np.maximum(views[better, :2], views[worse, :2]), 2)
    high = np.tile(np.minimum(views[better, 2:], views[worse, 2:]), 2)
    agreement = overlap(edges[better].clip(low, high), edges[worse].clip(low, high))
    same = (owner[better] != owner[worse]) & (agreement > SAME_OBJECT_IOU)
    better, worse = better[same], worse[same]

    # Pieces of one object may form a chain across several windows, so they gather under the best of them.
    pieces = is_cut[better]
    rank = np.zeros(len(boxes), int)
    rank[on_seam] = np.arange(len(on_seam))
    best, ends = _best_of_chain(rank, better[pieces], worse[pieces]), np.r_[better[pieces], worse[pieces]]
    leader = on_seam[best[ends]]
    np.minimum.at(edges[:, :2], leader, edges[ends, :2])
    np.maximum.at(edges[:, 2:], leader, edges[ends, 2:])
    grown = leader[boxes[leader, ANGLE] == 0]
    boxes[grown, X:WIDTH] = (edges[grown, :2] + edges[grown, 2:]) / 2
    boxes[grown, WIDTH : HEIGHT + 1] = edges[grown, 2:] - edges[grown, :2]
    return boxes[survivors(len(boxes), better[~pieces], worse[~pieces]) & (best == rank)]


def _best_of_chain(rank: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each box, the least rank among those that the pairs link it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(rank), len(rank)))
    count, chain = connected_components(links, directed=False)
    best = np.full(count, len(rank))
    np.minimum.at(best, chain, rank)
    return best[chain]
