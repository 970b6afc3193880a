"""Rasters of measurements, such as nightlights or population, summarised over boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError

from ..core import ground
from ..core.errors import EarthtallyError
from .paths import Paths
from .scenes import UnreadableSceneError, grid_of


@dataclass(frozen=True)
class BoxSums:
    """Boxes × bands. Pixels count by the share of them that lies in the box."""

    bands: list[str]
    total: np.ndarray
    pixels: np.ndarray
    coverage: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.where(self.pixels > 0, self.pixels, np.nan)


def band_names(paths: Paths) -> list[str]:
    """The names of the bands. Several files must be tiles of one raster."""
    names, outlines = [], []
    for path in paths.all():
        with _open(path) as raster:
            outlines.append(grid_of(raster, path.name).footprint())
            described = len(set(raster.descriptions) - {None}) == raster.count
            names.append(list(raster.descriptions) if described else [f"band_{band}" for band in raster.indexes])
    overlap = 1 - shapely.area(shapely.union_all(outlines)) / shapely.area(outlines).sum()
    if overlap > 0.01 or any(len(own) != len(names[0]) for own in names):
        raise EarthtallyError(f"The files of {paths.key} overlap or differ in their bands. Give each its own set.")
    return names[0]


def sum_over_boxes(paths: Paths, bounds: np.ndarray) -> BoxSums:
    return sum_over_shapes(paths, ground.boxes(bounds))


def sum_over_shapes(paths: Paths, shapes: np.ndarray) -> BoxSums:
    bands = band_names(paths)
    total, pixels, coverage = (np.zeros((len(shapes), len(bands))) for _ in range(3))
    parts, owner = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, owner = parts[shapely.area(parts) > 0], owner[shapely.area(parts) > 0]
    shares = shapely.area(parts) / shapely.area(shapes)[owner]
    for path in paths.all():
        with _open(path) as raster:
            outlines = grid_of(raster, path.name).shapes_to_pixels(parts)
            for outline, shape, share in zip(outlines, owner, shares, strict=True):
                if (found := _weighted_sums(raster, path, outline)) is not None:
                    total[shape] += found[0]
                    pixels[shape] += found[1]
                    coverage[shape] += share * found[1] / shapely.area(outline)
    return BoxSums(bands, total, pixels, coverage.round(9).clip(0, 1))


def sample_boxes(paths: Paths, bounds: np.ndarray, side_px: int) -> np.ndarray:
    """Boxes × rows × columns of the first band, by nearest pixel. NaN where there is no value."""
    chips = np.full((len(bounds), side_px, side_px), np.nan, np.float32)
    across, down = np.meshgrid(*[(np.arange(side_px) + 0.5) / side_px] * 2)
    for path in paths.all():
        with _open(path) as raster:
            grid = grid_of(raster, path.name)
            for chip, (west, south, east, north) in zip(chips, bounds, strict=True):
                x, y = np.floor(grid.to_pixels(west + across * (east - west), north - down * (north - south)))
                inside = (x >= 0) & (x < grid.width) & (y >= 0) & (y < grid.height)
                if inside.any():
                    x, y = x[inside].astype(int), y[inside].astype(int)
                    values = _read(raster, path, (y.min(), y.max() + 1), (x.min(), x.max() + 1))
                    chip[inside] = values[0, y - y.min(), x - x.min()]
    return chips


def _weighted_sums(
    raster: rasterio.DatasetReader, path: Path, outline: shapely.Geometry
) -> tuple[np.ndarray, np.ndarray] | None:
    x0, y0, x1, y1 = shapely.bounds(outline)
    if not (x1 > 0 and x0 < raster.width and y1 > 0 and y0 < raster.height):
        return None
    left, right = max(0, int(x0)), min(raster.width, int(np.ceil(x1)))
    top, bottom = max(0, int(y0)), min(raster.height, int(np.ceil(y1)))
    columns, rows = np.arange(left, right + 1), np.arange(top, bottom + 1)
    if shapely.area(outline) > (x1 - x0) * (y1 - y0) * (1 - 1e-6):
        weights = np.outer(np.diff(rows.clip(y0, y1)), np.diff(columns.clip(x0, x1)))
    else:  # Not an upright box on this grid, so the pixels on its edge are clipped one by one.
        across, down = np.meshgrid(columns[:-1], rows[:-1])
        weights = shapely.contains_xy(outline, across + 0.5, down + 0.5).astype(float)
        edge = shapely.contains_xy(shapely.buffer(shapely.boundary(outline), 0.75), across + 0.5, down + 0.5)
        squares = shapely.box(across[edge], down[edge], across[edge] + 1, down[edge] + 1)
        weights[edge] = shapely.area(shapely.intersection(squares, outline))
    values = _read(raster, path, (top, bottom), (left, right))
    return np.nansum(values * weights, axis=(1, 2)), (np.isfinite(values) * weights).sum(axis=(1, 2))


def _read(raster: rasterio.DatasetReader, path: Path, rows: tuple[int, int], columns: tuple[int, int]) -> np.ndarray:
    try:
        stored = raster.read(window=(rows, columns), masked=True).astype(float).filled(np.nan)
    except RasterioError as error:
        raise UnreadableSceneError(path.name, error) from None
    values = stored * np.reshape(raster.scales, (-1, 1, 1)) + np.reshape(raster.offsets, (-1, 1, 1))
    return np.where(np.isfinite(values), values, np.nan)


def _open(path: Path) -> rasterio.DatasetReader:
    try:
        return rasterio.open(path)
    except RasterioError as error:
        raise UnreadableSceneError(path.name, error) from None
