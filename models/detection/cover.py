"""Covering the tiles that are worth a look with windows, at the least cost."""

import numpy as np

from .windows import MARGIN_PX, MAX_CORE_PX, MULTIPLE_PX, Bounds, Window

TILE_PX = MULTIPLE_PX
BLOCK_TILES = 4
BLOCK_PX = BLOCK_TILES * TILE_PX
"""What a sample is drawn in."""
MAX_TILES_ACROSS = MAX_CORE_PX // TILE_PX
MARGIN_TILES = 2 * MARGIN_PX // TILE_PX
START_UP_TILES = 3
"""Reading a window and starting the network cost about as much as running it on this many tiles."""


def cover(is_wanted: np.ndarray) -> list[Bounds]:
    """Rectangles of tiles, as left, top, right and bottom, that do not overlap and hold every wanted tile."""
    return _cover(is_wanted, 0, 0)[1]


def cost(rectangles: list[Bounds]) -> float:
    """In tiles that the network runs on."""
    return sum(_cost(right - left, bottom - top) for left, top, right, bottom in rectangles)


def window_on(tiles: Bounds, origin_px: int) -> Window:
    left, top, right, bottom = (origin_px + edge * TILE_PX for edge in tiles)
    return Window(
        (left - MARGIN_PX, top - MARGIN_PX, right + MARGIN_PX, bottom + MARGIN_PX), (left, top, right, bottom)
    )


def inside(rectangles: list[Bounds], shape: tuple[int, ...]) -> np.ndarray:
    is_inside = np.zeros(shape, bool)
    for left, top, right, bottom in rectangles:
        is_inside[top:bottom, left:right] = True
    return is_inside


def _cost(width: int, height: int) -> float:
    return (width + MARGIN_TILES) * (height + MARGIN_TILES) + START_UP_TILES


def _cover(is_wanted: np.ndarray, left: int, top: int) -> tuple[float, list[Bounds]]:
    """Trims the ground to what is wanted, and cuts it in two if the halves' own covers cost less."""
    down, across = is_wanted.sum(1), is_wanted.sum(0)
    rows, columns = np.flatnonzero(down), np.flatnonzero(across)
    if not len(rows):
        return 0, []
    y, x = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    is_wanted, down, across, left, top = is_wanted[y, x], down[y], across[x], left + int(x.start), top + int(y.start)
    height, width = is_wanted.shape
    whole = _cost(width, height), [(left, top, left + width, top + height)]
    fits = max(width, height) <= MAX_TILES_ACROSS
    if fits and is_wanted.size - down.sum() <= START_UP_TILES:
        return whole

    (down_loss, row), (across_loss, column) = _thinnest(down), _thinnest(across)
    if (width > height) if not fits else (across_loss < down_loss):
        halves = _cover(is_wanted[:, :column], left, top), _cover(is_wanted[:, column:], left + column, top)
    else:
        halves = _cover(is_wanted[:row], left, top), _cover(is_wanted[row:], left, top + row)
    apart = halves[0][0] + halves[1][0], halves[0][1] + halves[1][1]
    return whole if fits and whole[0] <= apart[0] else apart


def _thinnest(counts: np.ndarray) -> tuple[float, int]:
    """The cut that parts the fewest wanted tiles and lies near the middle, and how bad a cut it is."""
    if len(counts) < 2:
        return np.inf, 0
    cuts = np.arange(1, len(counts))
    loss = (np.minimum(counts[1:], counts[:-1]) + 0.5) / np.minimum(cuts, len(counts) - cuts) ** 0.5
    return float(loss.min()), int(cuts[loss.argmin()])
