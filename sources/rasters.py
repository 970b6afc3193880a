"""Rasters of measurements, summarised over boxes and shapes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.paths import Paths
from ..core.progress import warn_once
from ..core.zonal import sums_inside
from .codes import blanked, extremes, fills_among
from .measurements import Span, Tile, gaps_are_zero, tiles_of
from .raster_files import Raster

WINDOW_VALUES = 2**20
CLASS_WINDOW_PX = 4096
DIGITS = 10
NOISE_PIXELS = 1e-9
OF_DENSITY = re.compile(r"_pd_|gpw.*density", re.IGNORECASE)


@dataclass(frozen=True)
class BoxSums:
    """Boxes × bands. Pixels count by the share of them that lies in the box."""

    bands: list[str]
    total: np.ndarray
    pixels: np.ndarray
    coverage: np.ndarray
    moments: np.ndarray
    """Boxes × 2: the first band's total times its mean longitude and latitude, where that was asked for."""

    @property
    def mean(self) -> np.ndarray:
        """Rounded, so that boxes over equal pixels tie, whatever the order of the sums."""
        means = self.total / np.where(self.pixels > 0, self.pixels, np.nan)
        return pl.Series(means.ravel()).round_sig_figs(DIGITS).to_numpy().reshape(means.shape)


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
        for band, values in zip(self.bands, stored, strict=True) if tile.is_plain else []:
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
    side_m = np.min((bounds[:, 3] - bounds[:, 1]) * ground.metres_per_degree(bounds[:, 1])[1], initial=1e6).round()
    return _sums(_Reader([tile.for_boxes(side_m) for tile in tiles]), ground.boxes(bounds), gaps_are_zero(tiles))


def count_people(paths: Paths, shapes: np.ndarray) -> pl.DataFrame:
    """The people in each shape, NULL where the raster has no value, and the lon and lat of their centre."""
    reader = _Reader(population_tiles(paths), is_never_negative=True)
    sums = _sums(reader, shapes, bool(paths.nodata_is_zero), with_moments=True)
    if not (sums.total > 0).any():
        raise EarthtallyError(
            f"{paths.names()[0]} is empty over the map's area: it holds no people there ({paths.key})."
        )
    lon, lat = (sums.moments / np.where(sums.total > 0, sums.total, np.nan)).T
    people = np.where(sums.pixels > 0, sums.total, np.nan)[:, 0]
    return pl.DataFrame({"people": people, "lon": ground.wrap(lon), "lat": lat}, nan_to_null=True)


def population_tiles(paths: Paths) -> list[Tile]:
    first, *_ = tiles = tiles_of(replace(paths, categorical=False))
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


def _sums(reader: _Reader, shapes: np.ndarray, gaps_are_zero: bool, with_moments: bool = False) -> BoxSums:
    """Where tiles overlap, the first that has a value wins. exactextract knows neither that nor untagged fills."""
    bands = len(reader.bands)
    total, pixels, coverage = (np.zeros((len(shapes), bands)) for _ in range(3))
    moments = np.zeros((len(shapes), 2))
    parts, owner = _polygons(shapes)
    shares = shapely.area(parts) / shapely.area(shapes)[owner]
    earlier: list[tuple[Tile, np.ndarray]] = []
    overlap = _Overlap()
    for tile in reader.tiles:
        outlines = tile.grid.shapes_to_pixels(parts)
        reaching = _reaching(tile.grid, outlines)
        if not len(reaching):
            continue
        with tile.opened() as raster:
            for rows, columns, inside in _windows(tile, outlines, reaching):
                values = reader.read(tile, raster, rows, columns)
                overlap.read += np.isfinite(values).sum()
                others = [other for other, reached in earlier if np.isin(inside, reached).any()]
                is_new = _leave_to_earlier(reader, others, tile, values, rows, columns, overlap)
                counted, values = is_new if gaps_are_zero else np.isfinite(values), np.nan_to_num(values)
                layers = [values, values != 0, counted]
                if with_moments:
                    layers.append(values[0] * np.stack(_centres(tile.grid, rows, columns)))
                sums = sums_inside(outlines[inside], np.concatenate(layers), (columns[0], rows[0]))
                summed, nonzero, seen, weighted = np.split(sums, [bands, 2 * bands, 3 * bands], axis=1)
                seen = np.where(seen > NOISE_PIXELS, seen, 0)  # Running totals cancel only to within rounding.
                np.add.at(total, owner[inside], np.where(nonzero > NOISE_PIXELS, summed, 0))
                np.add.at(pixels, owner[inside], seen)
                np.add.at(coverage, owner[inside], seen * (shares[inside] / shapely.area(outlines[inside]))[:, None])
                if with_moments:
                    np.add.at(moments, owner[inside], weighted)
        earlier.append((tile, reaching))
    if reader.finds_fills():
        return _sums(reader, shapes, gaps_are_zero, with_moments)
    if overlap.is_a_conflict:
        raise EarthtallyError(
            f"{' and '.join(overlap.tiles)} overlap with different values, so they are not tiles of one raster. "
            f"Give each its own set ({reader.tiles[0].paths.key})."
        )
    return BoxSums(reader.bands, total, pixels, coverage.round(9).clip(0, 1), moments)


def _polygons(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts that have an area, and the shape that each is of."""
    collected, shape = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, within = shapely.get_parts(collected, return_index=True)
    has_area = shapely.area(parts) > 0
    return parts[has_area], shape[within][has_area]


def _centres(grid: Grid, rows: Span, columns: Span) -> tuple[np.ndarray, np.ndarray]:
    return grid.to_lonlat(*np.meshgrid(np.arange(*columns) + 0.5, np.arange(*rows) + 0.5))


def _leave_to_earlier(
    reader: _Reader, earlier: list[Tile], tile: Tile, values: np.ndarray, rows: Span, columns: Span, overlap: _Overlap
) -> np.ndarray:
    """Blanks the values that earlier tiles have given, and returns the pixels that none of them reaches."""
    is_new = np.ones(values.shape, bool)
    for other in earlier:
        with other.opened() as raster:
            theirs, is_reached = reader.at(other, raster, *_centres(tile.grid, rows, columns))
        is_shared = np.isfinite(theirs) & np.isfinite(values)
        overlap.shared += is_shared.sum()
        is_comparable = tile.is_plain or tile.grid.crs == other.grid.crs  # Each UTM zone's are worked out apart.
        if is_comparable and (differing := (is_shared & ~np.isclose(theirs, values, rtol=1e-3, atol=0)).sum()):
            overlap.differing += differing
            overlap.tiles = other.name, tile.name
        values[is_shared] = np.nan
        is_new &= ~is_reached
    return is_new


def _reaching(grid: Grid, outlines: np.ndarray) -> np.ndarray:
    left, top, right, bottom = shapely.bounds(outlines).reshape(-1, 4).T
    is_finite = np.isfinite(
        right - left + bottom - top
    )  # A projection may have no place for the far side of the earth.
    return np.flatnonzero(is_finite & (right > 0) & (left < grid.width) & (bottom > 0) & (top < grid.height))


def _windows(tile: Tile, outlines: np.ndarray, reaching: np.ndarray) -> Iterator[tuple[Span, Span, np.ndarray]]:
    """Windows of bounded size that together hold the outlines, each with those that touch it."""
    grid, side = tile.grid, max(1, int((WINDOW_VALUES / len(tile.bands)) ** 0.5))
    if tile.classes:
        side = min(side, CLASS_WINDOW_PX // tile.step)
    bounds = shapely.bounds(outlines[reaching])
    first = np.floor(bounds[:, :2]).clip(0).astype(int)
    last = np.minimum(np.ceil(bounds[:, 2:]), [grid.width, grid.height]).astype(int)
    across, down = (range(first[:, axis].min(), last[:, axis].max(), side) for axis in (0, 1))
    for top, left in product(down, across):
        corner = np.array([left, top])
        touches = ((first < corner + side) & (last > corner)).all(1)
        if touches.any():
            starts, ends = np.maximum(first[touches].min(0), corner), np.minimum(last[touches].max(0), corner + side)
            columns, rows = zip(starts.tolist(), ends.tolist(), strict=True)
            yield rows, columns, reaching[touches]
