"""Rasters of measurements, summarised over boxes and shapes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import shapely

from ..core import ground
from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.paths import Paths
from ..core.progress import warn_once
from .codes import blanked, extremes, fills_among
from .measurements import Span, Tile, gaps_are_zero, tiles_of
from .raster_files import Raster

STRIP_VALUES = 2**23
OF_DENSITY = re.compile(r"_pd_|gpw.*density", re.IGNORECASE)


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


@dataclass
class _Reader:
    """Reads a raster's tiles, and finds their untagged fills among the values that it has seen."""

    tiles: list[Tile]
    is_never_negative: bool = False
    fills: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    _extremes: dict[tuple[str, str], set[float]] = field(default_factory=dict)

    @property
    def bands(self) -> list[str]:
        return list(self.tiles[0].bands)

    def read(self, tile: Tile, raster: Raster, rows: Span, columns: Span) -> np.ndarray:
        stored = tile.stored(raster, self.bands, rows, columns)
        for band, values in zip(self.bands, stored, strict=True):
            values[:] = blanked(values, self.fills.get((tile.name, band), []))
            self._extremes.setdefault((tile.name, band), set()).update(extremes(values).tolist())
        values = tile.in_units(stored, self.bands)
        return np.where(values >= 0, values, np.nan) if self.is_never_negative else values

    def at(self, tile: Tile, raster: Raster, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each band's nearest pixel at some points, and whether the tile reaches them."""
        x, y = np.floor(tile.grid.to_pixels(lon, lat))
        is_inside = (x >= 0) & (x < tile.grid.width) & (y >= 0) & (y < tile.grid.height)
        values = np.full((len(self.bands), *x.shape), np.nan)
        if is_inside.any():
            x, y = x[is_inside].astype(int), y[is_inside].astype(int)
            window = self.read(tile, raster, (y.min(), y.max() + 1), (x.min(), x.max() + 1))
            values[:, is_inside] = window[:, y - y.min(), x - x.min()]
        return values, is_inside

    def finds_fills(self) -> bool:
        """Whether what was read held any, and so must be read again."""
        if self.fills or self.tiles[0].paths.missing_in() is not None:
            return False
        for tile in self.tiles:
            for band in self.bands:
                if fills := fills_among(np.array([*self._extremes.get((tile.name, band), ())]), tile.is_byte):
                    self.fills[tile.name, band] = fills
                    warn_once(f"{tile.name}: {' and '.join(f'{fill:g}' for fill in fills)} is taken as no data")
        return bool(self.fills)


def band_names(paths: Paths) -> list[str]:
    return list(tiles_of(paths)[0].bands)


def box_means(paths: Paths, bounds: np.ndarray) -> BoxSums:
    tiles = tiles_of(paths)
    return _sums(_Reader(tiles), ground.boxes(bounds), gaps_are_zero(tiles))


def count_people(paths: Paths, shapes: np.ndarray) -> np.ndarray:
    """NaN for a shape in which the raster has no value."""
    sums = _sums(_Reader(population_tiles(paths), is_never_negative=True), shapes, bool(paths.nodata_is_zero))
    if not (sums.total > 0).any():
        raise EarthtallyError(
            f"{paths.names()[0]} is empty over the map's area: it holds no people there ({paths.key})."
        )
    return np.where(sums.pixels > 0, sums.total, np.nan)[:, 0]


def population_tiles(paths: Paths) -> list[Tile]:
    first, *_ = tiles = tiles_of(paths)
    if len(first.bands) > 1:
        raise EarthtallyError(f"{paths.key} has several bands. Give a raster of one: people per pixel.")
    if OF_DENSITY.search(first.name.rpartition("/")[2]):
        raise EarthtallyError(f"{first.name} is named as people per km², but {paths.key} needs people per pixel.")
    return tiles


def sample_boxes(paths: Paths, bounds: np.ndarray, side_px: int) -> np.ndarray:
    """Boxes × rows × columns of the first band, by nearest pixel. NaN where there is no value."""
    reader = _Reader(tiles_of(paths))
    across, down = np.meshgrid(*[(np.arange(side_px) + 0.5) / side_px] * 2)
    while True:
        chips = np.full((len(bounds), side_px, side_px), np.nan, np.float32)
        for tile in reader.tiles:
            with tile.opened() as raster:
                for chip, (west, south, east, north) in zip(chips, bounds, strict=True):
                    values, _ = reader.at(tile, raster, west + across * (east - west), north - down * (north - south))
                    np.copyto(chip, values[0], "unsafe", where=np.isnan(chip))
        if not reader.finds_fills():
            return chips


@dataclass
class _Overlap:
    """Pixels with a value, those of them that an earlier tile has too, and those where the two differ."""

    read: int = 0
    shared: int = 0
    differing: int = 0
    tiles: tuple[str, str] = ("", "")

    @property
    def is_a_conflict(self) -> bool:
        """Countries' rasters may differ along a border. Two years of one country differ in more than that."""
        allowed = 0.001 if self.shared > 0.1 * self.read else 0.01
        return self.differing > allowed * self.read


def _sums(reader: _Reader, shapes: np.ndarray, gaps_are_zero: bool) -> BoxSums:
    """Where tiles overlap, the first that has a value wins.

    exactextract agrees to 1e-8 and is faster: 1.7 times on boxes, 13 on curved outlines. But it knows no untagged fills
    or overlapping tiles, and its single-precision shares would change the features that trained models rest on.
    """
    total, pixels, coverage = (np.zeros((len(shapes), len(reader.bands))) for _ in range(3))
    parts, owner = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, owner = parts[shapely.area(parts) > 0], owner[shapely.area(parts) > 0]
    shares = shapely.area(parts) / shapely.area(shapes)[owner]
    earlier: dict[int, list[Tile]] = {}
    overlap = _Overlap()
    for tile in reader.tiles:
        outlines = tile.grid.shapes_to_pixels(parts)
        with tile.opened() as raster:
            for part in _reaching(tile.grid, outlines):
                for rows, columns, weights in _strips(tile.grid, outlines[part], len(reader.bands)):
                    values = reader.read(tile, raster, rows, columns)
                    overlap.read += np.isfinite(values).sum()
                    is_new = _leave_to_earlier(reader, earlier.get(part, []), tile, values, rows, columns, overlap)
                    counted = (is_new if gaps_are_zero else np.isfinite(values)) * weights
                    total[owner[part]] += np.nansum(values * weights, axis=(1, 2))
                    pixels[owner[part]] += counted.sum(axis=(1, 2))
                    coverage[owner[part]] += shares[part] * counted.sum(axis=(1, 2)) / shapely.area(outlines[part])
                earlier.setdefault(part, []).append(tile)
    if reader.finds_fills():
        return _sums(reader, shapes, gaps_are_zero)
    if overlap.is_a_conflict:
        raise EarthtallyError(
            f"{' and '.join(overlap.tiles)} overlap with different values, so they are not tiles of one raster. "
            f"Give each its own set ({reader.tiles[0].paths.key})."
        )
    return BoxSums(reader.bands, total, pixels, coverage.round(9).clip(0, 1))


def _leave_to_earlier(
    reader: _Reader, earlier: list[Tile], tile: Tile, values: np.ndarray, rows: Span, columns: Span, overlap: _Overlap
) -> np.ndarray:
    """Blanks the values that earlier tiles have given, and returns the pixels that none of them reaches."""
    is_new = np.ones(values.shape, bool)
    for other in earlier:
        centres = tile.grid.to_lonlat(*np.meshgrid(np.arange(*columns) + 0.5, np.arange(*rows) + 0.5))
        with other.opened() as raster:
            theirs, is_reached = reader.at(other, raster, *centres)
        is_shared = np.isfinite(theirs) & np.isfinite(values)
        overlap.shared += is_shared.sum()
        if differing := (is_shared & ~np.isclose(theirs, values, rtol=1e-3, atol=0)).sum():
            overlap.differing += differing
            overlap.tiles = other.name, tile.name
        values[is_shared] = np.nan
        is_new &= ~is_reached
    return is_new


def _reaching(grid: Grid, outlines: np.ndarray) -> list[int]:
    left, top, right, bottom = shapely.bounds(outlines).reshape(-1, 4).T
    is_finite = np.isfinite(
        right - left + bottom - top
    )  # A projection may have no place for the far side of the earth.
    return np.flatnonzero(is_finite & (right > 0) & (left < grid.width) & (bottom > 0) & (top < grid.height)).tolist()


def _strips(grid: Grid, outline: shapely.Geometry, bands: int) -> Iterator[tuple[Span, Span, np.ndarray]]:
    """Windows of bounded size, each with the share of every pixel that lies in the outline."""
    x0, y0, x1, y1 = shapely.bounds(outline)
    left, right = max(0, int(x0)), min(grid.width, int(np.ceil(x1)))
    top, bottom = max(0, int(y0)), min(grid.height, int(np.ceil(y1)))
    columns, height = np.arange(left, right + 1), max(1, STRIP_VALUES // (bands * (right - left)))
    for start in range(top, bottom, height):
        rows = np.arange(start, min(bottom, start + height) + 1)
        if shapely.area(outline) > (x1 - x0) * (y1 - y0) * (1 - 1e-6):
            weights = np.outer(np.diff(rows.clip(y0, y1)), np.diff(columns.clip(x0, x1)))
        else:  # Not an upright box on this grid, so the pixels on its edge are clipped one by one.
            across, down = np.meshgrid(columns[:-1], rows[:-1])
            weights = shapely.contains_xy(outline, across + 0.5, down + 0.5).astype(float)
            edge = shapely.contains_xy(shapely.buffer(shapely.boundary(outline), 0.75), across + 0.5, down + 0.5)
            squares = shapely.box(across[edge], down[edge], across[edge] + 1, down[edge] + 1)
            weights[edge] = shapely.area(shapely.intersection(squares, outline))
        yield (start, int(rows[-1])), (left, right), weights
