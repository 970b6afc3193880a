"""A pixel grid on the ground, and the pixels seen on it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike

from . import ground
from .ground import WGS84

MERCATOR = "EPSG:3857"
UNOBSERVED_GREY = 114  # What Ultralytics pads images with, so that its networks know it as nothing.


@dataclass(frozen=True)
class Grid:
    """Pixel positions are continuous: (0, 0) is the outer corner of the first pixel."""

    crs: str
    transform: Affine
    width: int
    height: int

    @classmethod
    def over(cls, bounds: ArrayLike, pixel_m: float, multiple: int = 1) -> "Grid":
        """A north-up grid that fills the bounds (in degrees) with whole pixels of about `pixel_m` on the ground."""
        west, south, east, north = np.asarray(bounds, dtype=float)
        east_m, north_m = ground.metres_per_degree((south + north) / 2)
        width = multiple * max(1, round(float((east - west) * east_m / pixel_m / multiple)))
        height = multiple * max(1, round(float((north - south) * north_m / pixel_m / multiple)))
        return cls(WGS84, Affine((east - west) / width, 0, west, 0, (south - north) / height, north), width, height)

    def window(self, left: int, top: int, width: int, height: int) -> "Grid":
        return Grid(self.crs, self.transform @ Affine.translation(left, top), int(width), int(height))

    def coarser(self, factor: int) -> "Grid":
        return Grid(self.crs, self.transform @ Affine.scale(factor), self.width // factor, self.height // factor)

    def to_lonlat(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes are continuous across the grid, so they may pass ±180."""
        east, north = _apply(self.transform, x, y)
        if self.crs == WGS84:
            return east, north
        to_degrees = ground.transformer(self.crs, WGS84).transform
        lon, lat = to_degrees(east, north)
        middle, _ = to_degrees(*self._centre)
        return middle + ground.wrap(np.asarray(lon) - middle), np.asarray(lat)

    def to_pixels(self, lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        east, north = np.asarray(lon, dtype=float), np.asarray(lat, dtype=float)
        if self.crs != WGS84:
            east, north = ground.transformer(WGS84, self.crs).transform(east, north)
        # These two repeat with each turn of the earth; take the turn that the grid is on.
        if turn := {WGS84: 360, MERCATOR: 2 * np.pi * ground.RADIUS_M}.get(self.crs):
            east = east - turn * np.round((east - self._centre[0]) / turn)
        return _apply(~self.transform, east, north)

    def shape_to_lonlat(self, shape: shapely.Geometry) -> shapely.Geometry:
        return ground.fold(shapely.transform(shape, lambda points: np.column_stack(self.to_lonlat(*points.T))))

    def shapes_to_pixels(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(shapes, lambda points: np.column_stack(self.to_pixels(*points.T)))

    def footprint(self) -> shapely.Geometry:
        outline = shapely.box(0, 0, self.width, self.height)
        if self.crs not in (WGS84, MERCATOR):
            outline = shapely.segmentize(outline, max(self.width, self.height) / 8)
        return self.shape_to_lonlat(outline)

    def pixel_size_m(self) -> tuple[float, float]:
        """The ground length of a pixel's two sides, at the centre."""
        lon, lat = self.to_lonlat(self.width / 2 + np.array([0, 1, 0]), self.height / 2 + np.array([0, 0, 1]))
        east_m, north_m = ground.metres_per_degree(lat[0])
        across, down = np.hypot((lon[1:] - lon[0]) * east_m, (lat[1:] - lat[0]) * north_m)
        return float(across), float(down)

    @property
    def _centre(self) -> tuple[np.ndarray, np.ndarray]:
        return _apply(self.transform, self.width / 2, self.height / 2)


@dataclass(frozen=True)
class Pixels:
    """RGB bytes with their mask and georeference, so that unobserved ground cannot get lost."""

    grid: Grid
    rgb: np.ndarray
    source: np.ndarray
    """The index of the scene that each pixel came from, or -1 where the ground is unobserved."""

    @property
    def valid(self) -> np.ndarray:
        return self.source >= 0


class PixelSource(Protocol):
    """Scenes seen as one image, wherever they come from."""

    names: list[str]
    footprints: np.ndarray

    def extent(self, grid: Grid) -> shapely.Geometry:
        """The part of a grid that may hold observed pixels, in its pixel coordinates."""
        ...

    def read(self, grid: Grid, is_glance: bool = False) -> Pixels:
        """A glance takes a file's overviews as they are, however they were made."""
        ...


def _apply(t: Affine, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    return t.a * x + t.b * y + t.c, t.d * x + t.e * y + t.f
