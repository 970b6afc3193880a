"""A raster of measurements, such as nightlights or population, which may come in tiles or in a file for each band."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

import numpy as np
from rasterio.enums import ColorInterp

from ..core.errors import EarthtallyError, listed
from ..core.grid import Grid
from ..core.paths import Paths
from .codes import blanked, extremes
from .masks import masked_by_raster
from .products import Delivery, deliveries, part_of, untagged_scaling
from .raster_files import Raster, grid_of, number_in_tags, open_bands, reading, scenes_in

Span = tuple[int, int]

OF_PEOPLE = re.compile(r"pop|people|ppp|constrained", re.IGNORECASE)
SAMPLES_ACROSS = 12
SAMPLE_PX = 64
RIDDLED = 0.3  # The share of a value's neighbours that are gaps. Along borders and coasts it is a few percent.


@dataclass(frozen=True)
class Tile:
    paths: Paths
    files: list[str]
    mask: str | None
    grid: Grid
    bands: dict[str, int]
    """Each band's name and number."""
    is_named: bool
    is_byte: bool
    scales: np.ndarray
    offsets: np.ndarray
    declared_fills: list[float]

    @property
    def name(self) -> str:
        return self.files[0]

    @contextmanager
    def opened(self) -> Iterator[Raster]:
        with reading(self.name), open_bands(self.paths, self.files) as raster:
            yield raster

    def stored(self, raster: Raster, bands: Sequence[str], rows: Span, columns: Span) -> np.ndarray:
        """Bands × rows × columns as the file holds them, with NaN for what it marks as no data or cloud."""
        values = raster.read([self.bands[band] for band in bands], window=(rows, columns), masked=True)
        values = blanked(values.astype(float).filled(np.nan), self.declared_fills)
        if self.mask:
            window = self.grid.window(columns[0], rows[0], columns[1] - columns[0], rows[1] - rows[0])
            values[:, masked_by_raster(self.paths.root, self.mask, window)] = np.nan
        return values

    def in_units(self, stored: np.ndarray, bands: Sequence[str]) -> np.ndarray:
        places = [self.bands[band] - 1 for band in bands]
        values = stored * self.scales[places, None, None] + self.offsets[places, None, None]
        return np.where(np.isfinite(values), values, np.nan)


def tiles_of(paths: Paths) -> list[Tile]:
    """They have the same bands, though perhaps in another order."""
    parts = [part for delivery in deliveries(paths.root, paths.names()) for part in scenes_in(delivery, paths)]
    first, *others = tiles = [_tile(paths, part) for part in parts]
    for other in others:
        is_single = len(first.bands) == len(other.bands) == 1
        if not is_single and (set(first.bands) != set(other.bands) or first.is_named != other.is_named):
            raise EarthtallyError(
                f"{first.name} has the bands {listed(first.bands)}, and {other.name} has {listed(other.bands)}. "
                f"Name them alike, or give each file its own set ({paths.key})."
            )
        if is_single:
            (number,) = other.bands.values()
            other.bands.clear()
            other.bands.update(dict.fromkeys(first.bands, number))
    return tiles


def gaps_are_zero(tiles: list[Tile]) -> bool:
    """Some rasters of people have no data wherever nobody lives. Their gaps lie all among their values."""
    paths = tiles[0].paths
    if paths.nodata_is_zero is not None:
        return paths.nodata_is_zero
    pairs = gaps = 0
    for values in (sample for tile in tiles[:SAMPLES_ACROSS] if not tile.mask for sample in _samples(tile)):
        if (ends := extremes(values)).size and ends.min() <= 0:
            return False  # It has its own way of saying none.
        for has_value in (np.isfinite(values), np.isfinite(values).T):
            pairs += has_value[1:].sum() + has_value[:-1].sum()
            gaps += (has_value[1:] != has_value[:-1]).sum()
    if gaps <= RIDDLED * pairs:
        return False
    if OF_PEOPLE.search(f"{paths.key.rpartition('.')[2]} {tiles[0].name.rpartition('/')[2]}"):
        return True
    raise EarthtallyError(
        f"{tiles[0].name} has no zeros, and gaps all among its values. If a gap means none, set "
        f"{paths.example('nodata_is_zero = true')}. If it means unobserved, set that to false."
    )


def _samples(tile: Tile) -> Iterator[np.ndarray]:
    """Small windows from all over the first band, since a world's raster takes minutes to read whole."""
    height, width = tile.grid.height, tile.grid.width
    tops, lefts = (range(0, size, max(SAMPLE_PX, size // SAMPLES_ACROSS)) for size in (height, width))
    with tile.opened() as raster:
        for top, left in product(tops, lefts):
            window = (top, min(height, top + SAMPLE_PX)), (left, min(width, left + SAMPLE_PX))
            yield tile.stored(raster, list(tile.bands)[:1], *window)[0]


def _tile(paths: Paths, delivery: Delivery) -> Tile:
    files = sorted(delivery.bands().values()) if len(delivery.images) > 1 else [delivery.name]
    with reading(delivery.name), open_bands(paths, files) as raster:
        numbers = [number for number, use in enumerate(raster.colorinterp, 1) if use != ColorInterp.alpha]
        names = [part_of(name).upper() for name in files] if len(files) > 1 else list(raster.descriptions)
        is_named = len({names[number - 1] for number in numbers} - {None}) == len(numbers)
        bands = {str(names[number - 1]) if is_named else f"band_{number}": number for number in numbers}
        scales, offsets = np.array(raster.scales), np.array(raster.offsets)
        tags = raster.tags(1) if raster.driver.startswith("HDF5") else {}
        if (scales == 1).all() and not offsets.any():
            scales, offsets = np.transpose([untagged_scaling(name) for name in files] * (raster.count // len(files)))
            scales = scales * (number_in_tags(tags, "scale_factor") or 1)
            offsets = offsets + (number_in_tags(tags, "offset") or 0)
        fills = [*(paths.missing_in() or []), *filter(None, [number_in_tags(tags, "_FillValue")])]
        grid, is_byte = grid_of(raster, delivery.name), raster.dtypes[0] == "uint8"
    return Tile(paths, files, delivery.mask, grid, bands, is_named, is_byte, scales, offsets, fills)
