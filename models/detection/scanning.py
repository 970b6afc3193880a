"""Scanning ground window by window, from pixels to boxes on the map."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from ...core import ground
from ...core.grid import Grid, Pixels
from ...core.hardware import cores
from ...core.progress import track
from ...core.threads import map_ahead
from .boxes import CLASS, HEIGHT, SCORE, WIDTH, X, Y, corners, distinct_boxes
from .observed import Observed, observed_in
from .windows import Window, claimed, join_windows, owned_alone

if TYPE_CHECKING:
    from ..engines.running import Engine

SOURCE = CLASS + 1

Read = Callable[[Grid], Pixels]


@dataclass(frozen=True)
class Scan:
    boxes: np.ndarray
    """In the grid's pixels, north to south, with a last column for the scene."""
    ground: Observed


def scan(grid: Grid, windows: Sequence[Window], read: Read, engine: "Engine") -> Scan:
    """The objects centred on the grid's observed ground. Windows may reach beyond it, for context."""
    found, ground_seen = _run(grid, windows, read, engine)
    claims = [boxes[claimed(boxes, window)] for window, boxes in found.items()]
    boxes = join_windows(claims, list(found)) if found else np.zeros((0, SOURCE + 1))
    return Scan(_on_grid(boxes, grid), Observed.joined(ground_seen))


def scan_apart(grid: Grid, windows: Sequence[Window], read: Read, engine: "Engine") -> np.ndarray:
    """The objects centred in each window's core, with no regard to what its neighbours found."""
    found, _ = _run(grid, windows, read, engine)
    owned = [boxes[owned_alone(boxes, window)] for window, boxes in found.items()]
    return _on_grid(np.concatenate([np.zeros((0, SOURCE + 1)), *owned]), grid)


def _on_grid(boxes: np.ndarray, grid: Grid) -> np.ndarray:
    boxes = boxes[((boxes[:, :2] >= 0) & (boxes[:, :2] < [grid.width, grid.height])).all(1)]
    return boxes[np.lexsort((boxes[:, X], boxes[:, Y]))]


def _run(
    grid: Grid, windows: Sequence[Window], read: Read, engine: "Engine"
) -> tuple[dict[Window, np.ndarray], list[Observed]]:
    """The boxes on observed ground in each window that has any such ground, and that ground."""
    ground_seen: list[Observed] = []

    def load(window: Window) -> tuple[Window, Pixels, Observed]:
        left, top, right, bottom = window.read
        pixels = read(grid.window(left, top, right - left, bottom - top))
        return window, pixels, observed_in(grid, window, pixels)

    def settle(item: tuple[tuple[Window, np.ndarray], np.ndarray]) -> tuple[Window, np.ndarray]:
        (window, source), anchors = item
        boxes = distinct_boxes(anchors).astype(float)
        columns, rows = boxes[:, :2].astype(int).clip(0, np.array(source.shape[::-1]) - 1).T
        boxes = np.column_stack([boxes, source[rows, columns]])
        boxes[:, :2] += window.read[:2]
        return window, boxes[boxes[:, SOURCE] >= 0]

    def images() -> Iterator[tuple[tuple[Window, np.ndarray], np.ndarray]]:
        for window, pixels, seen in track(map_ahead(load, windows), "Scanning windows", len(windows)):
            ground_seen.append(seen)
            if pixels.source.max() >= 0:
                yield (window, pixels.source), pixels.rgb

    return dict(map_ahead(settle, engine.run(images()), max(1, cores() // 4))), ground_seen


def on_the_map(grid: Grid, boxes: np.ndarray) -> pl.DataFrame:
    """Boxes as rows in degrees and metres."""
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
