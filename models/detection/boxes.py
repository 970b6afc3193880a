"""Boxes as rows of one array: x, y, width, height, angle, score, class."""

import numpy as np
import shapely

X, Y, WIDTH, HEIGHT, ANGLE, SCORE, CLASS = range(7)
LOWEST_SCORE = 0.05
SAME_OBJECT_IOU = 0.5
STRIP_PX = 64


def distinct_boxes(anchors: np.ndarray) -> np.ndarray:
    """One box per object from a network's raw output, best first. An object gets one class, and there is no cap."""
    boxes = anchors[:, anchors[SCORE] >= LOWEST_SCORE].T
    boxes = boxes[np.argsort(-boxes[:, SCORE], kind="stable")]
    if not boxes[:, ANGLE].any():
        return boxes[_distinct_upright(boxes)]

    shapes = np.asarray(shapely.polygons(corners(boxes)))
    better, worse = shapely.STRtree(shapes).query(shapes)
    better, worse = better[better < worse], worse[better < worse]
    shared = shapely.area(shapely.intersection(shapes[better], shapes[worse]))
    area = boxes[:, WIDTH] * boxes[:, HEIGHT]
    same = shared > SAME_OBJECT_IOU * (area[better] + area[worse] - shared)
    return boxes[survivors(len(boxes), better[same], worse[same])]


def _distinct_upright(ranked: np.ndarray) -> np.ndarray:
    """Suppression is quadratic, and a town has thousands of candidates. Thinning each strip first leaves few."""
    import torch
    from torchvision.ops import nms

    edges, merit = torch.from_numpy(bounds(ranked)).float(), -torch.arange(len(ranked), dtype=torch.float32)
    strips, by_strip = torch.from_numpy(ranked[:, Y] // STRIP_PX).sort(stable=True)
    sizes = strips.unique_consecutive(return_counts=True)[1].tolist()
    parts = zip(by_strip.split(sizes), edges[by_strip].split(sizes), merit[by_strip].split(sizes), strict=True)
    thinned = torch.cat([by_strip[:0], *(rows[nms(own, rank, SAME_OBJECT_IOU)] for rows, own, rank in parts)])
    return thinned[nms(edges[thinned], merit[thinned], SAME_OBJECT_IOU)].numpy()


def survivors(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """Greedy suppression over a list of pairs: a box goes only if a better one that stays is the same object."""
    kept = np.ones(count, bool)
    while not np.array_equal(kept, now := np.bincount(worse[kept[better]], minlength=count) == 0):
        kept = now
    return kept


def corners(boxes: np.ndarray) -> np.ndarray:
    """Boxes × 4 × (x, y)."""
    cos, sin = np.cos(boxes[:, ANGLE, None]), np.sin(boxes[:, ANGLE, None])
    along, across = boxes[:, WIDTH, None] * [-0.5, -0.5, 0.5, 0.5], boxes[:, HEIGHT, None] * [-0.5, 0.5, 0.5, -0.5]
    return boxes[:, None, :2] + np.stack([along * cos - across * sin, along * sin + across * cos], axis=-1)


def bounds(boxes: np.ndarray) -> np.ndarray:
    cos, sin = np.abs(np.cos(boxes[:, ANGLE, None])), np.abs(np.sin(boxes[:, ANGLE, None]))
    half = (boxes[:, [WIDTH, HEIGHT]] * cos + boxes[:, [HEIGHT, WIDTH]] * sin) / 2
    return np.hstack([boxes[:, :2] - half, boxes[:, :2] + half])


def rectangles(edges: np.ndarray) -> np.ndarray:
    return shapely.box(edges[:, 0], edges[:, 1], edges[:, 2], edges[:, 3])


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of upright bounds, pair by pair."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = [(box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second)]
    return shared / np.maximum(areas[0] + areas[1] - shared, 1e-30)
