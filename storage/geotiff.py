"""Rows with outlines as a GeoTIFF, with a band for each column of numbers."""

from pathlib import Path

import numpy as np
import polars as pl
import rasterio.features
import shapely
from affine import Affine
from rasterio.io import MemoryFile

from ..core import ground
from ..core.errors import EarthtallyError

# A map's rows of boxes do not line up, so a pixel must be a good deal smaller than a box.
PIXELS_ACROSS_A_SHAPE = 4
PIXELS_ACROSS_ALL = 1000
MAX_PIXELS = 100_000_000


def write_geotiff(frame: pl.DataFrame, draft: Path, name: str) -> None:
    bands = [column for column, kind in frame.schema.items() if kind.is_numeric() or kind == pl.Boolean]
    bands = [column for column in bands if column not in ("lon", "lat")]
    shapes = _shapes(frame, name)
    if not bands:
        raise EarthtallyError(f"{name} needs a column of numbers, such as predicted.")

    bounds = shapely.bounds(shapes)
    west, south, east, north = *bounds[:, :2].min(0), *bounds[:, 2:].max(0)
    side = np.median((bounds[:, 2:] - bounds[:, :2]).min(1)) / PIXELS_ACROSS_A_SHAPE
    side = min(side, max(east - west, north - south) / PIXELS_ACROSS_ALL)
    width, height = (int(np.ceil(extent / side)) for extent in (east - west, north - south))
    if width * height > MAX_PIXELS:
        raise EarthtallyError(f"{name} would have over {MAX_PIXELS:,} pixels. Select less ground, or export to .gpkg.")

    transform = Affine(side, 0, west, 0, -side, north)
    numbered = zip(shapes, range(1, len(shapes) + 1), strict=True)
    row = rasterio.features.rasterize(numbered, (height, width), transform=transform, dtype="int32")
    profile = {"width": width, "height": height, "count": len(bands), "crs": ground.WGS84, "transform": transform}
    profile |= {"dtype": "float32", "nodata": np.nan, "compress": "deflate", "tiled": True, "interleave": "band"}
    with MemoryFile() as memory:  # GDAL would not report a full disk.
        with memory.open(driver="GTiff", **profile) as raster:
            for number, column in enumerate(bands, 1):
                raster.write(np.r_[np.float32("nan"), frame[column].cast(pl.Float32).to_numpy()][row], number)
                raster.set_band_description(number, column)
        draft.write_bytes(memory.read())


def _shapes(frame: pl.DataFrame, name: str) -> np.ndarray:
    if frame.schema.get("geometry") != pl.Binary or frame.is_empty():
        raise EarthtallyError(f"{name} needs rows with outlines. Select geometry.")
    shapes = np.asarray(shapely.from_wkb(frame["geometry"].to_numpy()))
    if not (shapely.area(shapes) > 0).all():
        raise EarthtallyError(f"{name} needs an outline in every row. Export points to .gpkg.")
    if frame["geometry"].is_duplicated().any():
        raise EarthtallyError(
            f"A pixel of {name} can hold one row, but several have the same outline. Select one survey and "
            "feature_set, or one date."
        )
    return ground.unbroken_shapes(shapes)
