"""The ground that a scan has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from ...core.grid import Grid, Pixels
from .windows import Window

SPECK_PX = 5


@dataclass(frozen=True)
class Observed:
    area_m2: float
    outline: shapely.Geometry
    """In pixels."""

    @classmethod
    def joined(cls, parts: Sequence["Observed"]) -> "Observed":
        outline = shapely.simplify(shapely.union_all([part.outline for part in parts]), 0.75)
        return cls(sum(part.area_m2 for part in parts), outline)

    def scaled(self, factor: int) -> "Observed":
        return Observed(self.area_m2, shapely.transform(self.outline, lambda points: points * factor))


def observed_in(grid: Grid, window: Window, pixels: Pixels) -> Observed:
    """In the window's core, as far as that lies on the grid."""
    left, top = np.max([window.core[:2], window.read[:2], (0, 0)], axis=0)
    right, bottom = np.min([window.core[2:], window.read[2:], (grid.width, grid.height)], axis=0)
    if left >= right or top >= bottom:
        return Observed(0, shapely.GeometryCollection())
    valid = pixels.source[top - window.read[1] :, left - window.read[0] :][: bottom - top, : right - left] >= 0
    area = np.count_nonzero(valid) * float(np.prod(pixels.grid.pixel_size_m()))
    return Observed(area, shapely.box(left, top, right, bottom) if valid.all() else _outline(valid, left, top))


def _outline(valid: np.ndarray, left: int, top: int) -> shapely.Geometry:
    """The observed pixels as polygons, made from their runs along each row, with specks left out."""
    solid = cv2.medianBlur(valid.view(np.uint8), SPECK_PX)
    changes = np.flatnonzero(np.r_[True, (solid[1:] != solid[:-1]).any(1), True])
    band, edge = np.nonzero(np.diff(solid[changes[:-1]], axis=1, prepend=0, append=0))
    runs = shapely.box(left + edge[::2], top + changes[band[::2]], left + edge[1::2], top + changes[band[::2] + 1])
    return shapely.union_all(runs)
