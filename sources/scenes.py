"""What one image file is: where it lies, when it was taken, and how its bands become RGB."""

import datetime
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..core.errors import EarthtallyError
from ..core.grid import Grid

STRETCH_PERCENTILES = (0.5, 99.5)
THUMBNAIL_PX = 1024
DATE_IN_PATH = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?:\d{6})?(?!\d)")

# `grid_of` says so in its own words. Files are opened from many threads, where a filter cannot be set and unset.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class UnreadableSceneError(EarthtallyError):
    """A corrupt or truncated file. It fails the ground that it touches, and nothing else."""

    def __init__(self, name: str, cause: BaseException | str) -> None:
        super().__init__(name, str(getattr(cause, "__cause__", None) or cause))

    def __str__(self) -> str:
        return f"{self.args[0]} is corrupt or truncated: replace or remove it. ({self.args[1]})"


@dataclass(frozen=True)
class Scene:
    path: Path
    name: str
    grid: Grid
    bands: tuple[int, ...]
    stretch: tuple[float, ...] | None
    """Each band's value for black, then each band's value for white. None for 8-bit files."""
    date: datetime.date | None


def describe_scene(path: Path, name: str, bands: list[int] | None, bands_key: str) -> Scene:
    try:
        with rasterio.open(path) as raster:
            grid = grid_of(raster, name)
            chosen = choose_bands(raster, name, bands, bands_key)
            return Scene(path, name, grid, chosen, measure_stretch(raster, chosen), date_in_path(name))
    except RasterioError as error:
        if path.is_dir():
            raise EarthtallyError(f'{name} is a folder. Name the images in it, as in "{name}/**/*.tif".') from None
        raise UnreadableSceneError(name, error) from None


def grid_of(raster: rasterio.DatasetReader, name: str) -> Grid:
    if raster.crs is None or raster.transform.is_identity:
        # A file cut short inside its header opens with no georeference. Reading it tells the two apart.
        raster.read(1, window=((raster.height - 1, raster.height), (raster.width - 1, raster.width)))
        raise EarthtallyError(f"{name} has no georeference. Give it a CRS and a transform, as with gdal_translate.")
    code = raster.crs.to_epsg(confidence_threshold=100)
    return Grid(f"EPSG:{code}" if code else raster.crs.to_wkt(), raster.transform, raster.width, raster.height)


def choose_bands(raster: rasterio.DatasetReader, name: str, asked: list[int] | None, key: str) -> tuple[int, ...]:
    if asked:
        if len(asked) not in (1, 3) or max(asked) > raster.count:
            raise EarthtallyError(f"{key} is {asked}, but should name one or three of the {raster.count} in {name}.")
        return tuple(asked)
    colours = ("red", "green", "blue")
    for labels in ([(text or "").lower() for text in raster.descriptions], [c.name for c in raster.colorinterp]):
        if all(colour in labels for colour in colours):
            return tuple(labels.index(colour) + 1 for colour in colours)
    if ColorInterp.palette in raster.colorinterp:
        raise EarthtallyError(f"{name} holds palette indices. Expand it first, with gdal_translate -expand rgb.")
    plain = tuple(band for band, use in enumerate(raster.colorinterp, 1) if use != ColorInterp.alpha)
    if len(plain) not in (1, 3):
        raise EarthtallyError(
            f"{name} has {raster.count} bands and does not say which are red, green and blue. "
            f"Set {key}, as in bands = [3, 2, 1]."
        )
    return plain


def measure_stretch(raster: rasterio.DatasetReader, bands: tuple[int, ...]) -> tuple[float, ...] | None:
    """One stretch for the whole scene: stretching each window would change an object's look with its neighbours."""
    if raster.dtypes[bands[0] - 1] == "uint8":
        return None
    shape = (len(bands), min(raster.height, THUMBNAIL_PX), min(raster.width, THUMBNAIL_PX))
    thumbnail = raster.read(bands, out_shape=shape, masked=True).astype(float).filled(np.nan).reshape(len(bands), -1)
    seen = thumbnail[:, np.isfinite(thumbnail).all(0) & thumbnail.any(0) & (thumbnail != 65535).any(0)]
    if not seen.size:
        return (0.0,) * len(bands) + (1.0,) * len(bands)
    return tuple(np.percentile(seen, STRETCH_PERCENTILES, axis=1).ravel().tolist())


def date_in_path(name: str) -> datetime.date | None:
    """The first date in the file's name, or else in its nearest folder that has one."""
    for text in [*reversed(name.split("/")), name]:
        for year, _, month, day in DATE_IN_PATH.findall(text):
            try:
                return datetime.date(int(year), int(month), int(day))
            except ValueError:
                continue
    return None
