"""A quick look over a whole cell at coarse pixels: what ground is observed, and where the screen expects objects."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely

from ...core.grid import Grid, PixelSource
from ...core.threads import map_ahead
from .cover import BLOCK_PX, BLOCK_TILES, TILE_PX
from .observed import Observed, observed_in
from .windows import Window

if TYPE_CHECKING:
    from ..engines.running import Engine

COARSER = 4
TILE = TILE_PX // COARSER
"""In coarse pixels, as are the next two."""
CORE, MARGIN = 48 * TILE, TILE
ORIGIN_PX = -BLOCK_PX
"""Tiles start one block before the cell, so that they hold its halo."""


@dataclass(frozen=True)
class Screen:
    engine: "Engine"
    threshold: float | None
    """The heat under which ground is skipped. None if that would not pay; it can still guide a sample."""
    share_missed: float


@dataclass(frozen=True)
class Glance:
    """Rows × columns of tiles, a whole number of blocks each way."""

    is_observed: np.ndarray
    heat: np.ndarray
    """Zeros with no screen."""
    ground: Observed
    """Within the cell, in its own pixels."""


def glance_over(grid: Grid, extent: shapely.Geometry, mosaic: PixelSource, screen: Screen | None) -> Glance:
    """`extent` is what may be observed of the cell and its halo, in the cell's pixels."""
    blocks = -(-np.array([grid.height, grid.width]) // BLOCK_PX) + 2
    is_observed, heat = (np.zeros(blocks * BLOCK_TILES, kind) for kind in (bool, np.float32))
    coarse, parts = grid.coarser(COARSER), []

    def read(window: Window) -> tuple[Window, np.ndarray, np.ndarray, Observed]:
        left, top, right, bottom = window.read
        pixels = mosaic.read(coarse.window(left, top, right - left, bottom - top), is_glance=True)
        valid = pixels.valid.view(np.uint8)[MARGIN:-MARGIN, MARGIN:-MARGIN]
        tiles = cv2.resize(valid * np.float32(1), None, fx=1 / TILE, fy=1 / TILE, interpolation=cv2.INTER_AREA) > 0
        return window, pixels.rgb, tiles, observed_in(coarse, window, pixels)

    def images() -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        for window, rgb, tiles, ground in map_ahead(read, _windows(extent)):
            left, top, right, bottom = ((edge * COARSER - ORIGIN_PX) // TILE_PX for edge in window.core)
            is_observed[top:bottom, left:right] = tiles
            parts.append(ground)
            if tiles.any():
                yield (slice(top, bottom), slice(left, right)), rgb

    for tiles, output in screen.engine.run(images()) if screen else images():
        heat[tiles] = output[0, 1:-1, 1:-1] if screen else 0
    return Glance(is_observed, heat * is_observed, Observed.joined(parts).scaled(COARSER))


def _windows(extent: shapely.Geometry) -> Iterator[Window]:
    """In coarse pixels, each shrunk to the whole tiles that hold its part of the extent."""
    if shapely.is_empty(extent):
        return
    low, high = shapely.bounds(extent).reshape(2, 2) / COARSER
    for top in range(int(low[1] // TILE * TILE), int(np.ceil(high[1])), CORE):
        for left in range(int(low[0] // TILE * TILE), int(np.ceil(high[0])), CORE):
            held = shapely.clip_by_rect(extent, *np.array([left, top, left + CORE, top + CORE]) * COARSER)
            if shapely.area(held) > 0.25:
                edges = shapely.bounds(held) / TILE_PX
                core = np.r_[np.floor(edges[:2]), np.ceil(edges[2:])].astype(int) * TILE
                yield Window(tuple((core + MARGIN * np.array([-1, -1, 1, 1])).tolist()), tuple(core.tolist()))
