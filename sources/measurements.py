"""A raster of measurements, such as nightlights or population, which may come in tiles or in a file for each band."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from rasterio.enums import ColorInterp

from ..core.errors import EarthtallyError, listed
from ..core.grid import Grid
from ..core.paths import Paths
from ..core.remote import is_remote
from ..core.threads import map_ahead
from .codes import blanked, extremes
from .land_cover import class_shares, classes_of
from .masks import masked_by_raster
from .products import Delivery, deliveries, part_of, untagged_scaling
from .raster_files import Raster, grid_of, number_in_tags, open_bands, reading, scenes_in

Span = tuple[int, int]

OF_PEOPLE = re.compile(r"pop|people|ppp|constrained", re.IGNORECASE)
MANY_BANDS = 16
PIXELS_ACROSS = 16
CLASS_PIXELS_ACROSS = 64
ALPHAEARTH_UNIT, ALPHAEARTH_FILL = 127.5, -128
SAMPLES_ACROSS = 12
SAMPLES_ACROSS_A_URL = 4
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
    classes: dict[str, int] | None = None
    """For land cover, the code of each class. Its bands are then the share of each."""
    is_alphaearth: bool = False
    overviews: tuple[int, ...] = ()
    step: int = 1
    """How many of the file's pixels span one of `grid`."""

    @property
    def is_plain(self) -> bool:
        """Whether its values are measurements as they stand, among which a fill may hide."""
        return not (self.classes or self.is_alphaearth)

    def for_boxes(self, side_m: float) -> "Tile":
        """Land cover and embeddings are too large to sum pixel by pixel, so they are as coarse as a box allows."""
        across = side_m / max(self.grid.pixel_size_m())
        if self.classes:
            steps = [2**power for power in range(1, 8) if across / 2**power >= CLASS_PIXELS_ACROSS]
        else:
            steps = [
                step for step in self.overviews if len(self.bands) >= MANY_BANDS and across / step >= PIXELS_ACROSS
            ]
        step = max((step for step in steps if step <= min(self.grid.width, self.grid.height)), default=1)
        return replace(self, grid=self.grid.coarser(step), step=step)

    @property
    def name(self) -> str:
        return self.files[0]

    @contextmanager
    def opened(self) -> Iterator[Raster]:
        with reading(self.name), open_bands(self.paths, self.files) as raster:
            yield raster

    def stored(self, raster: Raster, bands: Sequence[str], rows: Span, columns: Span) -> np.ndarray:
        """Bands × rows × columns as the file holds them, with NaN for what it marks as no data or cloud."""
        window = tuple((start * self.step, end * self.step) for start, end in (rows, columns))
        if self.classes:
            codes = raster.read(1, window=window, masked=True)
            return class_shares(codes, [self.classes[band] for band in bands], self.declared_fills, self.step)
        shape = len(bands), rows[1] - rows[0], columns[1] - columns[0]
        values = raster.read([self.bands[band] for band in bands], window=window, out_shape=shape, masked=True)
        values = blanked(values.astype(float).filled(np.nan), self.declared_fills)
        if self.mask:
            grid = self.grid.window(columns[0], rows[0], columns[1] - columns[0], rows[1] - rows[0])
            values[:, masked_by_raster(self.paths, self.mask, grid)] = np.nan
        return values

    def in_units(self, stored: np.ndarray, bands: Sequence[str]) -> np.ndarray:
        if self.classes:
            return stored
        if self.is_alphaearth:
            return np.sign(stored) * (stored / ALPHAEARTH_UNIT) ** 2
        places = [self.bands[band] - 1 for band in bands]
        values = stored * self.scales[places, None, None] + self.offsets[places, None, None]
        return np.where(np.isfinite(values), values, np.nan)


def tiles_of(paths: Paths) -> list[Tile]:
    """They have the same bands, though perhaps in another order."""
    parts = [part for delivery in deliveries(paths.root, paths.names()) for part in scenes_in(delivery, paths)]
    first, *others = tiles = list(map_ahead(lambda part: _tile(paths, part), parts))
    if all(len(tile.bands) == 1 for tile in tiles) and (classes := classes_of(paths, [tile.name for tile in tiles])):
        return [replace(tile, classes=classes, bands=dict.fromkeys(classes, 1)) for tile in tiles]
    if paths.categorical:
        raise EarthtallyError(f"{first.name} is not one band of whole numbers, so it has no classes ({paths.key}).")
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
    if not tiles[0].is_plain:
        return False
    if not is_remote(tiles[0].name):
        return _is_constrained(tiles)
    question = repr(
        [paths.key, paths.options(), [paths.servers.signature(tile.name) for tile in tiles if is_remote(tile.name)]]
    )
    return paths.servers.ask(tiles[0].name, lambda: _is_constrained(tiles), question)


def _is_constrained(tiles: list[Tile]) -> bool:
    paths, pairs, gaps = tiles[0].paths, 0, 0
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
    across = SAMPLES_ACROSS_A_URL if is_remote(tile.name) else SAMPLES_ACROSS
    steps = [max(SAMPLE_PX, size // across) for size in (height, width)]
    tops, lefts = (range(0, size, step) for size, step in zip((height, width), steps, strict=True))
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
        is_alphaearth, overviews = raster.dtypes == ("int8",) * 64 and (scales == 1).all(), tuple(raster.overviews(1))
    tile = Tile(
        paths, files, delivery.mask, grid, bands, is_named, is_byte, scales, offsets, fills, overviews=overviews
    )
    return replace(tile, is_alphaearth=True, declared_fills=[*fills, ALPHAEARTH_FILL]) if is_alphaearth else tile
