"""Exact sums of pixels inside polygons, with each pixel counted by the share of it that lies inside.

By Green's theorem, the sum inside an outline is a walk along it over each row's running total. The work grows with
the outline's length and not its area, and all outlines are walked at once.
"""

from dataclasses import dataclass

import numpy as np
import shapely

STEPS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class _Edges:
    owner: np.ndarray
    start: np.ndarray
    """Rows of x and y."""
    end: np.ndarray

    def cut(self, axis: int, size: int) -> "_Edges":
        """At each whole number from 0 to `size` along an axis."""
        begins, ends = self.start[:, axis], self.end[:, axis]
        first = (np.floor(np.minimum(begins, ends)) + 1).clip(0, size + 1)
        last = (np.ceil(np.maximum(begins, ends)) - 1).clip(-1, size)
        pieces = (last - first + 1).clip(0).astype(int) + 1
        edge = np.repeat(np.arange(len(pieces)), pieces)
        place = np.arange(len(edge)) - (np.cumsum(pieces) - pieces)[edge]

        start, is_cut = self.start[edge], place > 0
        cut, passed = edge[is_cut], place[is_cut] - 1
        line = np.where(ends[cut] > begins[cut], first[cut] + passed, last[cut] - passed)
        slope = (self.end[cut] - self.start[cut]) / (ends - begins)[cut, None]
        start[is_cut] += slope * (line - begins[cut])[:, None]
        start[is_cut, axis] = line
        end = np.roll(start, -1, axis=0)
        end[np.cumsum(pieces) - 1] = self.end
        return _Edges(self.owner[edge], start, end)

    def within_rows(self, height: int) -> "_Edges":
        """Those that go up or down, and not wholly above or below the pixels."""
        y = np.column_stack([self.start[:, 1], self.end[:, 1]]).clip(0, height)
        counts = y[:, 0] != y[:, 1]
        return _Edges(self.owner[counts], self.start[counts], self.end[counts])


def sums_inside(polygons: np.ndarray, layers: np.ndarray, corner: tuple[int, int]) -> np.ndarray:
    """Polygons × layers. The polygons are in pixels, and the layers' first pixel is at `corner`, as x and y."""
    from scipy.sparse import coo_array

    count, height, width = layers.shape
    running = np.zeros((height, width + 1, count))
    np.cumsum(np.moveaxis(layers, 0, -1), axis=1, out=running[:, 1:])
    running = running.reshape(-1, count)

    sums = np.zeros((len(polygons), count))
    batch = np.cumsum(np.minimum(shapely.length(polygons), height * width)) // STEPS_AT_ONCE
    for members in np.split(np.arange(len(polygons)), np.flatnonzero(np.diff(batch)) + 1):
        steps = _edges(polygons[members], corner).within_rows(height).cut(1, height).within_rows(height).cut(0, width)
        x, y = ((steps.start + steps.end) / 2).T
        column, row = x.clip(0, width - 1).astype(int), y.clip(0, height - 1).astype(int)
        pixel, across = row * (width + 1) + column, x.clip(0, width) - column
        rise = steps.end[:, 1] - steps.start[:, 1]
        for side, share in ((pixel, 1 - across), (pixel + 1, across)):
            sums[members] += coo_array((rise * share, (steps.owner, side)), (len(members), len(running))) @ running
    return sums


def _edges(polygons: np.ndarray, corner: tuple[int, int]) -> _Edges:
    rings, owner = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points, is_edge = points - corner, ring[1:] == ring[:-1]
    return _Edges(owner[ring[1:][is_edge]], points[:-1][is_edge], points[1:][is_edge])
