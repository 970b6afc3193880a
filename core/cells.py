"""Cells: the fixed squares of ground, about 10 km wide, that are scanned and stored one at a time.

A cell is a zoom-12 tile of the Web Mercator pyramid, named by its quadkey.
"""

import numpy as np
import shapely

from . import ground

ZOOM = 12
SIDE = 2**ZOOM


def cell_bounds(cell: str) -> tuple[float, float, float, float]:
    """West, south, east and north, in degrees."""
    column = int("".join("01"[digit in "13"] for digit in cell), 2)
    row = int("".join("01"[digit in "23"] for digit in cell), 2)
    west, south, east, north = _bounds(np.array([column]), np.array([row]))[0]
    return float(west), float(south), float(east), float(north)


def cells_near(shapes: np.ndarray, margin_m: float = 0) -> dict[str, list[int]]:
    """Each cell that comes within the margin of any shape, with the indices of those shapes."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    west, south, east, north = shapely.bounds(parts).reshape(-1, 4).T
    margin = margin_m / ground.metres_per_degree(np.maximum(abs(south), abs(north)).clip(max=85))[0]
    left, right = _column(west - margin), _column(east + margin)
    top, bottom = _row(north + margin), _row(south - margin)

    across = right - left + 1
    count = across * (bottom - top + 1)
    part = np.repeat(np.arange(len(parts)), count)
    nth = np.arange(len(part)) - np.repeat(np.cumsum(count) - count, count)
    column, row = left[part] + nth % across[part], top[part] + nth // across[part]

    reach = _bounds(column, row) + margin[part, None] * [-1, -1, 1, 1]
    near = shapely.intersects(shapely.box(*reach.T), parts[part])
    codes = sum(((column >> bit & 1) + 2 * (row >> bit & 1)) * 10**bit for bit in range(ZOOM))
    found: dict[str, list[int]] = {}
    for code, index in np.unique(np.column_stack([codes, owner[part]])[near], axis=0).tolist():
        found.setdefault(f"{code:0{ZOOM}d}", []).append(index)
    return found


def _column(lon: np.ndarray) -> np.ndarray:
    return np.floor((lon + 180) / 360 * SIDE).astype(np.int64)


def _row(lat: np.ndarray) -> np.ndarray:
    mercator = np.arcsinh(np.tan(np.radians(lat.clip(-89, 89))))
    return np.floor((1 - mercator / np.pi) / 2 * SIDE).astype(np.int64).clip(0, SIDE - 1)


def _bounds(column: np.ndarray, row: np.ndarray) -> np.ndarray:
    north, south = (np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * edge / SIDE)))) for edge in (row, row + 1))
    return np.column_stack([column / SIDE * 360 - 180, south, (column + 1) / SIDE * 360 - 180, north])
