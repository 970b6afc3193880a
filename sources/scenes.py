"""What one scene is: its files, where it lies, when it was taken, and how its pixels become RGB."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from affine import Affine

from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.paths import Paths, date_in_path
from .bands import BandsFrom, choose_bands, overlooked_alpha
from .codes import fills_among
from .masks import CloudMasks, inside, masked_by_raster
from .products import EXTRA, MASK, Delivery, part_of
from .raster_files import Raster, grid_of, open_bands, reading
from .stac import ItemFiles

STRETCH_PERCENTILES = (0.5, 99.5)
THUMBNAIL_PX = 1024
MIN_CLEAR_PIXELS = 100
SAMPLE_PX = 128
FEWEST_LEVELS = 32
OBLONG = 1.1
"""Pixels with one side this much longer, as square degrees are past 25° of latitude, are averaged apart each way."""
ROUNDING = 0.3


def block_of(ratio: np.ndarray) -> np.ndarray:
    """How many of a scene's pixels are averaged into one, given how many span a pixel of the grid."""
    return (ratio + ROUNDING).astype(int).clip(1)


def is_averaged_unevenly(shorter_m: np.ndarray, longer_m: np.ndarray, pixel_m: float) -> np.ndarray:
    """Given the sides of scenes' pixels."""
    return (longer_m >= OBLONG * shorter_m) & (block_of(pixel_m / shorter_m) != block_of(pixel_m / longer_m))


@dataclass(frozen=True)
class Scene:
    paths: Paths
    name: str
    grid: Grid
    bands: tuple[int, ...]
    bands_from: BandsFrom
    date: datetime.date | None
    band_files: tuple[str, ...] = ()
    """Red, green and blue, where each has a file of its own."""
    mask_files: tuple[str, ...] = ()
    alpha_band: int | None = None
    fills: tuple[float, ...] = ()
    """Values that mean no data, though the file does not tag them."""
    stretch: tuple[float, ...] | None = None
    """Each band's value for black, then each band's value for white. None for 8-bit files."""
    stretch_skips_cloud: bool = False
    was_8_bit: bool = False

    def open(self) -> Raster:
        return open_bands(self.paths, self.band_files or [self.name])

    @property
    def indexes(self) -> tuple[int, ...]:
        """Where the bands are in what `open` gives."""
        return tuple(range(1, len(self.band_files) + 1)) or self.bands

    def masked(self, grid: Grid) -> np.ndarray:
        """Where its mask files show cloud."""
        return np.any([masked_by_raster(self.paths, name, grid) for name in self.mask_files], axis=0)


def describe_scene(
    paths: Paths,
    delivery: Delivery,
    bands: Sequence[int] | None,
    bands_key: str,
    clouds: CloudMasks | None = None,
    grid: Grid | None = None,
) -> Scene:
    """`grid` places an image that has no georeference."""
    name, clouds = delivery.name, clouds or CloudMasks()
    colours = delivery.colours(bands, bands_key) if len(delivery.images) > 1 else []
    band_files = tuple(delivery.bands()[colour] for colour in colours)
    with reading(name), open_bands(paths, band_files or [name]) as raster:
        grid = grid or grid_of(raster, name)
        if raster.count == 1 and re.fullmatch(f"{MASK}|{EXTRA}", part_of(name)):
            raise EarthtallyError(f"{name} is a product's mask, and none of that product's bands is in {paths.key}.")
        if band_files:
            numbers = [int(colour[1:]) if colour[1:].isdigit() else place for place, colour in enumerate(colours, 1)]
            chosen, origin = tuple(numbers), BandsFrom.STUDY if bands else BandsFrom.NUMBERS
        else:
            chosen, origin = choose_bands(raster, name, bands, bands_key)
        masks = (*filter(None, [delivery.mask]), *clouds.rasters_over(name, grid.footprint()))
        alpha = None if band_files else overlooked_alpha(raster, chosen)
        scene = Scene(paths, name, grid, chosen, origin, date_in_path(name), band_files, masks, alpha)
        if raster.dtypes[scene.indexes[0] - 1] == "uint8":
            return replace(scene, fills=tuple(paths.missing_in() or ()))
        if isinstance(paths, ItemFiles) and (stretch := paths.stretch(band_files)):
            return replace(scene, stretch=stretch)
        return _measured(scene, raster, clouds)


def _measured(scene: Scene, raster: Raster, clouds: CloudMasks) -> Scene:
    """One stretch for the whole scene: stretching each window would change an object's look with its neighbours."""
    count, shape = len(scene.indexes), (min(raster.height, THUMBNAIL_PX), min(raster.width, THUMBNAIL_PX))
    thumbnail = raster.read(scene.indexes, out_shape=(count, *shape), masked=True).astype(float).filled(np.nan)
    is_seen = np.isfinite(thumbnail).all(0) & thumbnail.any(0)
    if scene.alpha_band:
        is_seen &= raster.read(scene.alpha_band, out_shape=shape) > 0
    if (fills := scene.paths.missing_in()) is None:
        fills = fills_among(thumbnail[:, is_seen])
    is_seen &= ~np.isin(thumbnail, fills).any(0) & (thumbnail != 65535).any(0)

    scale = Affine.scale(raster.width / shape[1], raster.height / shape[0])
    grid, is_clear = Grid(scene.grid.crs, scene.grid.transform @ scale, shape[1], shape[0]), is_seen.copy()
    for cloud in clouds.over([scene.name], grid.footprint()).values():
        is_clear &= ~inside(cloud, grid, grid.footprint())
    if scene.mask_files:
        is_clear &= ~scene.masked(grid)
    skips_cloud = bool(MIN_CLEAR_PIXELS <= is_clear.sum() < is_seen.sum())

    if bytes_stretch := _stretch_of_bytes(scene, raster, thumbnail[:, is_seen]):
        return replace(scene, fills=tuple(fills), stretch=bytes_stretch, was_8_bit=True)
    seen = thumbnail[:, is_clear if skips_cloud else is_seen]
    stretch = np.percentile(seen, STRETCH_PERCENTILES, axis=1).ravel() if seen.size else np.repeat([0.0, 1.0], count)
    return replace(scene, fills=tuple(fills), stretch=tuple(stretch.tolist()), stretch_skips_cloud=skips_cloud)


def _stretch_of_bytes(scene: Scene, raster: Raster, seen: np.ndarray) -> tuple[float, ...] | None:
    """An 8-bit image that was saved in a wider type has at most 256 evenly spaced values. It is read as it was."""
    if not seen.size:
        return None
    if raster.overviews(scene.indexes[0]):  # They blend the values, so the file's own pixels are read.
        corners = product(*(range(0, size, max(SAMPLE_PX, size // 4)) for size in raster.shape))
        windows = (((top, top + SAMPLE_PX), (left, left + SAMPLE_PX)) for top, left in corners)
        own = np.concatenate([raster.read(scene.indexes, window=window).ravel() for window in windows])
        levels = np.unique(own[(own >= seen.min()) & (own <= seen.max())]).astype(float)
    else:
        levels = np.unique(seen)
    if not FEWEST_LEVELS <= len(levels) <= 256:
        return None
    span = levels[-1] - levels[0]
    step = span / round(span / np.diff(levels).min())
    places = (levels - levels[0]) / step
    black = levels[0] - step * np.floor(levels[0] / step + 0.01)
    if np.abs(places - places.round()).max() > 0.01 or span > 255.5 * step:
        return None
    if levels[0] < 0 or seen.max() > black + 255.5 * step:
        if step == 1:  # A sensor's own numbers, over a narrow range.
            return None
        black = seen.min()
    white = black + 255 * step
    return (*[float(black)] * len(seen), *[float(white)] * len(seen)) if seen.max() <= white + step / 2 else None
