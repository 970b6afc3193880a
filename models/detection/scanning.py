"""Scanning ground window by window, from pixels to boxes on the map."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import polars as pl
import pyarrow as pa
import shapely

from ...core import ground
from ...core.grid import Grid, Pixels
from ...core.progress import track
from ...core.threads import cores, map_ahead
from ..engines.running import Engine
from .boxes import CLASS, HEIGHT, SCORE, WIDTH, X, Y, corners, distinct_boxes
from .windows import Window, claimed, join_windows

SOURCE = CLASS + 1
SPECK_PX = 5


@dataclass(frozen=True)
class Scan:
    boxes: np.ndarray
    """In the grid's pixels, with a last column for the scene."""
    area_m2: float
    observed: shapely.Geometry
    """In the grid's pixels."""


def scan(grid: Grid, windows: Sequence[Window], read: Callable[[Grid], Pixels], engine: Engine) -> Scan:
    """The objects centred on the grid's observed ground. Windows may reach beyond it, for context."""
    ground_seen: list[tuple[float, list[shapely.Geometry]]] = []

    def load(window: Window) -> tuple[Window, Pixels, tuple[float, list[shapely.Geometry]]]:
        left, top, right, bottom = window.read
        pixels = read(grid.window(left, top, right - left, bottom - top))
        return window, pixels, _observed(grid, window, pixels)

    def settle(item: tuple[tuple[Window, np.ndarray], np.ndarray]) -> tuple[Window, np.ndarray]:
        (window, source), anchors = item
        boxes = distinct_boxes(anchors).astype(float)
        columns, rows = boxes[:, :2].astype(int).clip(0, np.array(source.shape[::-1]) - 1).T
        boxes = np.column_stack([boxes, source[rows, columns]])
        boxes[:, :2] += window.read[:2]
        return window, boxes[(boxes[:, SOURCE] >= 0) & claimed(boxes, window)]

    def images() -> Iterator[tuple[tuple[Window, np.ndarray], np.ndarray]]:
        for window, pixels, seen in track(map_ahead(load, windows), "Scanning windows", len(windows)):
            ground_seen.append(seen)
            if pixels.source.max() >= 0:
                yield (window, pixels.source), pixels.rgb

    found = list(map_ahead(settle, engine.run(images()), max(1, cores() // 4)))
    boxes = np.zeros((0, SOURCE + 1))
    if found:
        boxes = join_windows([boxes for _, boxes in found], [window for window, _ in found])
    inside = ((boxes[:, :2] >= 0) & (boxes[:, :2] < [grid.width, grid.height])).all(1)
    outline = shapely.simplify(shapely.union_all([part for _, parts in ground_seen for part in parts]), 0.75)
    return Scan(boxes[inside], sum(area for area, _ in ground_seen), outline)


def on_the_map(grid: Grid, boxes: np.ndarray) -> pl.DataFrame:
    """Boxes as rows in degrees and metres, north to south."""
    boxes = boxes[np.lexsort((boxes[:, X], boxes[:, Y]))]
    lon, lat = grid.to_lonlat(boxes[:, X], boxes[:, Y])
    across_m, down_m = grid.pixel_size_m()
    points = corners(boxes)[:, [0, 1, 2, 3, 0]]
    return pl.DataFrame(
        {
            "scene": boxes[:, SOURCE].astype(int),
            "class": boxes[:, CLASS].astype(int),
            "score": boxes[:, SCORE].round(6),
            "lon": ground.wrap(lon),
            "lat": lat,
            "width_m": (boxes[:, WIDTH] * across_m).round(3),
            "height_m": (boxes[:, HEIGHT] * down_m).round(3),
            "geometry": _polygons_as_wkb(np.stack(grid.to_lonlat(points[..., 0], points[..., 1]), axis=-1)),
        }
    )


def _polygons_as_wkb(rings: np.ndarray) -> pl.Series:
    """Written as one buffer, since a city has millions of boxes and shapely would make an object of each."""
    layout = np.dtype([("order", "u1"), ("type", "<u4"), ("rings", "<u4"), ("points", "<u4"), ("xy", "<f8", (5, 2))])
    records = np.zeros(len(rings), layout)
    records["order"], records["type"], records["rings"], records["points"], records["xy"] = 1, 3, 1, 5, rings
    fixed = pa.Array.from_buffers(pa.binary(layout.itemsize), len(rings), [None, pa.py_buffer(records.tobytes())])
    return pl.Series(fixed.cast(pa.large_binary()))


def _observed(grid: Grid, window: Window, pixels: Pixels) -> tuple[float, list[shapely.Geometry]]:
    """The area and outline of the observed pixels in the window's core."""
    left, top = np.max([window.core[:2], window.read[:2], (0, 0)], axis=0)
    right, bottom = np.min([window.core[2:], window.read[2:], (grid.width, grid.height)], axis=0)
    if left >= right or top >= bottom:
        return 0, []
    valid = pixels.source[top - window.read[1] :, left - window.read[0] :][: bottom - top, : right - left] >= 0
    area = np.count_nonzero(valid) * float(np.prod(pixels.grid.pixel_size_m()))
    if valid.all():
        return area, [shapely.box(left, top, right, bottom)]
    return area, _outlines(valid, left, top)


def _outlines(valid: np.ndarray, left: int, top: int) -> list[shapely.Geometry]:
    """The observed pixels as polygons, made from their runs along each row, with specks left out."""
    solid = cv2.medianBlur(valid.view(np.uint8), SPECK_PX)
    changes = np.flatnonzero(np.r_[True, (solid[1:] != solid[:-1]).any(1), True])
    band, edge = np.nonzero(np.diff(solid[changes[:-1]], axis=1, prepend=0, append=0))
    runs = shapely.box(left + edge[::2], top + changes[band[::2]], left + edge[1::2], top + changes[band[::2] + 1])
    return [shapely.union_all(runs)]
