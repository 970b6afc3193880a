"""Scenes of any CRS, size and rotation, seen as one image on a grid of our choosing."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError

from ..core.errors import UnreadableSceneError
from ..core.grid import UNOBSERVED_GREY, Grid, Pixels
from .masks import inside
from .pixels import read_rgb
from .raster_files import gdal_settings
from .scenes import OBLONG, ROUNDING, Scene, block_of

GDAL_CACHE_BYTES = 256 * 2**20
OPEN_FILES_PER_THREAD = 16
CONTROL_POINTS = 9
AFFINE_TOLERANCE_PX = 0.2


class Mosaic:
    """Where scenes overlap, the first that observed a pixel wins. Safe to read from several threads."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        area: shapely.Geometry | None = None,
        masks: Mapping[str, shapely.Geometry] | None = None,
    ) -> None:
        """`area` bounds all scenes; `masks` holds the cloud over each scene, by name."""
        self.scenes = list(scenes)
        self.names = [scene.name for scene in scenes]
        self.area = area
        self.masks = dict(masks or {})
        self.footprints = np.array([scene.grid.footprint() for scene in scenes], dtype=object)
        self._tree = shapely.STRtree(self.footprints)
        self._open: dict[int, OrderedDict[int, rasterio.DatasetReader]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Mosaic, (self.scenes, self.area, self.masks)

    def extent(self, grid: Grid) -> shapely.Geometry:
        """The part of a grid that may hold observed pixels, in its pixel coordinates."""
        outline = grid.footprint()
        covered = shapely.intersection(shapely.union_all(self.footprints[self._tree.query(outline)]), outline)
        if self.area is not None:
            covered = shapely.intersection(covered, self.area)
        return shapely.union_all(shapely.make_valid(grid.shapes_to_pixels(shapely.get_parts(covered))))

    def read(self, grid: Grid, is_glance: bool = False) -> Pixels:
        rgb = np.full((grid.height, grid.width, 3), UNOBSERVED_GREY, np.uint8)
        source = np.full((grid.height, grid.width), -1, np.int32)
        outline = grid.footprint()
        wanted = np.ones(source.shape, bool) if self.area is None else inside(self.area, grid, outline)
        with gdal_settings(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_ERROR_ON_LIBJPEG_WARNING=True):
            for index in np.sort(self._tree.query(outline, predicate="intersects")).tolist():
                if not wanted.any():
                    break
                colours, seen = self._warp(index, grid, is_glance)
                seen &= wanted
                if (cloud := self.masks.get(self.scenes[index].name)) is not None:
                    seen &= ~inside(cloud, grid, outline)
                if self.scenes[index].mask_files and seen.any():
                    seen &= ~self.scenes[index].masked(grid)
                if seen.all():  # The usual case, which needs no copying.
                    return Pixels(grid, colours, np.broadcast_to(np.int32(index), seen.shape))
                cv2.copyTo(colours, seen.view(np.uint8), rgb)
                np.copyto(source, index, where=seen)
                wanted ^= seen
        return Pixels(grid, rgb, source)

    def _warp(self, index: int, grid: Grid, is_glance: bool) -> tuple[np.ndarray, np.ndarray]:
        scene = self.scenes[index]
        steps = np.linspace(0, 1, CONTROL_POINTS)
        x, y = np.meshgrid(steps * grid.width, steps * grid.height)
        columns, rows = scene.grid.to_pixels(*grid.to_lonlat(x, y))

        # Finer pixels are averaged in whole blocks first, since interpolation alone would alias.
        ratios = _ratios(columns, rows, grid)
        step = max(1, int(ratios.min() / 3))
        if is_glance:
            step = max([step, *(factor for factor in self._overviews(index) if factor <= ratios.min() + ROUNDING)])
        across, down = block_of(ratios / step).tolist()
        top, bottom = _span(rows, scene.grid.height, step * down)
        left, right = _span(columns, scene.grid.width, step * across)
        if top >= bottom or left >= right:
            return np.zeros((grid.height, grid.width, 3), np.uint8), np.zeros((grid.height, grid.width), bool)
        try:
            raster = self._raster(index)
            colours, valid = read_rgb(raster, scene, (top, bottom), (left, right), step)
        except RasterioError as error:
            raise UnreadableSceneError(scene.name, error) from None

        height, width = colours.shape[:2]
        at = np.stack([(columns - left) * width / (right - left), (rows - top) * height / (bottom - top)], axis=-1)
        mask = np.ones((height, width), np.uint8) if valid is None else valid.view(np.uint8)
        if across * down > 1:
            colours = cv2.copyMakeBorder(colours, 0, -height % down, 0, -width % across, cv2.BORDER_REPLICATE)
            colours = cv2.resize(colours, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_AREA)
        colours = _resample(colours, at / [across, down], grid, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
        if valid is None and at.min() >= 0 and (at <= [width, height]).all():
            return colours, np.ones((grid.height, grid.width), bool)
        return colours, _resample(mask, at, grid, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT).view(bool)

    def _overviews(self, index: int) -> list[int]:
        try:
            return self._raster(index).overviews(self.scenes[index].indexes[0])
        except RasterioError as error:
            raise UnreadableSceneError(self.scenes[index].name, error) from None

    def _raster(self, index: int) -> rasterio.DatasetReader:
        """GDAL's handles cannot be shared between threads, and keeping them open keeps their decoded blocks."""
        handles = self._open.setdefault(threading.get_ident(), OrderedDict())
        if index not in handles:
            handles[index] = self.scenes[index].open()
            if len(handles) > OPEN_FILES_PER_THREAD:
                handles.popitem(last=False)[1].close()
        handles.move_to_end(index)
        return handles[index]


def _ratios(columns: np.ndarray, rows: np.ndarray, grid: Grid) -> np.ndarray:
    """How many of a scene's columns, and of its rows, span a pixel of the grid, given where the control points lie."""
    along = np.array([columns[0, -1] - columns[0, 0], rows[0, -1] - rows[0, 0]]) / grid.width
    down = np.array([columns[-1, 0] - columns[0, 0], rows[-1, 0] - rows[0, 0]]) / grid.height
    ratios = np.hypot(along, down)
    return ratios if ratios.max() >= OBLONG * ratios.min() else np.full(2, np.hypot(*along))


def _span(positions: np.ndarray, size: int, scale: int) -> tuple[int, int]:
    first, last = int(positions.min() // scale) - 1, int(positions.max() // scale) + 2
    return max(0, first * scale), min(size, last * scale)


def _resample(image: np.ndarray, at: np.ndarray, grid: Grid, method: int, border: int) -> np.ndarray:
    """Sample the image on the grid, given where in the image each of the grid's control points lies."""
    steps = np.linspace(0, 1, CONTROL_POINTS)
    x, y = np.meshgrid(steps * grid.width - 0.5, steps * grid.height - 0.5)
    design, at = np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)]), at - 0.5  # OpenCV counts from centres.
    matrix = np.linalg.lstsq(design, at.reshape(-1, 2))[0]
    if np.abs(design @ matrix - at.reshape(-1, 2)).max() < AFFINE_TOLERANCE_PX:
        flags = method | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix.T, (grid.width, grid.height), flags=flags, borderMode=border)
    down, across = (
        np.column_stack([np.interp((np.arange(size) + 0.5) / size, steps, unit) for unit in np.eye(CONTROL_POINTS)])
        for size in (grid.height, grid.width)
    )
    columns, rows = ((down @ at[..., axis] @ across.T).astype(np.float32) for axis in (0, 1))
    return cv2.remap(image, columns, rows, method, borderMode=border)
