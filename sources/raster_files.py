"""Opening a raster however it is packed: compressed, as one variable among several, or as a file for each band."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import rasterio
import shapely
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from ..core.errors import EarthtallyError, UnreadableSceneError
from ..core.grid import Grid
from ..core.ground import WGS84
from ..core.paths import Paths
from ..core.remote import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, RETRIES, buckets, is_remote
from ..core.remote.servers import Servers
from .archives import zip_names
from .products import Delivery

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img", ".asc", ".bil", ".png", ".jpg")
SAME_GROUND = 0.9
RETRY_DELAY_S = 0.5

Raster = rasterio.DatasetReader

# `grid_of` says so in its own words. Files are opened from many threads, where a filter cannot be set and unset.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
warnings.filterwarnings("ignore", category=NodataShadowWarning)  # The alpha band is read apart.


def gdal_settings(**others: Any) -> rasterio.Env:
    """GDAL writes no notes beside a file, and forgets one on a server once it is closed, since it may change."""
    return rasterio.Env(
        session=DummySession(),  # GDAL finds credentials for itself.
        CPL_VSIL_GZIP_WRITE_PROPERTIES=False,
        CPL_VSIL_CURL_NON_CACHED="/vsicurl:/vsis3/:/vsigs/:/vsiaz/",
        GDAL_HTTP_CONNECTTIMEOUT=CONNECT_TIMEOUT_S,
        GDAL_HTTP_LOW_SPEED_LIMIT=1,
        GDAL_HTTP_LOW_SPEED_TIME=READ_TIMEOUT_S,
        GDAL_HTTP_MAX_RETRY=RETRIES,
        GDAL_HTTP_RETRY_DELAY=RETRY_DELAY_S,
        GDAL_HTTP_MERGE_CONSECUTIVE_RANGES=True,
        **buckets.gdal_options(),
        **others,
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Names the file in GDAL's errors."""
    try:
        with gdal_settings():
            yield
    except RasterioError as error:
        raise UnreadableSceneError(name, error) from None


def open_raster(paths: Paths, name: str) -> Raster:
    if is_remote(name) and (raster := _open_in_place(paths.servers, name)):
        return raster
    path = paths.file(name)
    dataset = f"/vsigzip/{path.as_posix()}" if path.suffix.lower() == ".gz" else path
    if path.suffix.lower() == ".zip":
        if not (inside := [each for each in zip_names(path) if each.lower().endswith(RASTER_SUFFIXES)]):
            raise EarthtallyError(f"{name} holds no GeoTIFF or other raster ({paths.key}). Unpack it.")
        dataset = f"/vsizip/{path.as_posix()}/{paths.choose(path, 'layer', inside, inside)}"
    try:
        with reading(name):
            raster = rasterio.open(dataset)
    except UnreadableSceneError:
        if path.is_dir():
            raise EarthtallyError(f'{name} is a folder. Name the images in it, as in "{name}/**/*.tif".') from None
        raise
    if raster.count:
        return raster
    with raster, reading(name):
        # GDAL's own names: rasterio's lose the quotes around the path.
        datasets = [value for key, value in raster.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        found = {dataset.rpartition(":")[2].lstrip("/"): dataset for dataset in datasets}
        variables = {
            full if list(map(_last, found)).count(_last(full)) > 1 else _last(full): d for full, d in found.items()
        }
        if not variables:
            raise EarthtallyError(f"{name} holds no raster ({paths.key}).")
        return rasterio.open(variables[paths.choose(path, "variable", list(variables), list(variables))])


def _open_in_place(servers: Servers, name: str) -> Raster | None:
    """A tiled GeoTIFF is read by range. Anything else is quicker to download."""
    if name.lower().endswith(".vrt"):
        raise EarthtallyError(f"{name} is a list of other files. Name those, or keep a copy of it beside the study.")
    file = servers.describe(name)
    if not (file.has_ranges and file.file_name.lower().endswith((".tif", ".tiff"))):
        return None
    with reading(name), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        raster = rasterio.open(servers.for_gdal(name))
    if raster.profile["tiled"]:
        return raster
    raster.close()
    return None


def open_bands(paths: Paths, names: Sequence[str]) -> Raster:
    """Files of one band each as one raster, on the grid of the finest."""
    if len(names) == 1:
        return open_raster(paths, names[0])
    with ExitStack() as stack:
        bands = [stack.enter_context(open_raster(paths, name)) for name in names]
        grids = [grid_of(band, name) for band, name in zip(bands, names, strict=True)]
        finest = max(grids, key=lambda grid: grid.width)
        stacked = Element("VRTDataset", rasterXSize=str(finest.width), rasterYSize=str(finest.height))
        SubElement(stacked, "SRS").text = finest.crs
        SubElement(stacked, "GeoTransform").text = ", ".join(map(repr, finest.transform.to_gdal()))
        for number, (band, grid) in enumerate(zip(bands, grids, strict=True), 1):
            stacked.append(_virtual_band(number, band, ~finest.transform @ grid.transform))
    with reading(names[0]):
        return rasterio.open(tostring(stacked, encoding="unicode"))


def scenes_in(delivery: Delivery, paths: Paths) -> list[Delivery]:
    """Itself if its files are bands. Tiles can have names such as B2 and B3 too, but show different ground."""
    outlines = []
    for name in delivery.images if len(delivery.images) > 1 else []:
        with suppress(EarthtallyError), open_raster(paths, name) as raster:
            outlines.append(grid_of(raster, name).footprint() if raster.count == 1 else shapely.Polygon())
    if not outlines or shapely.intersection_all(outlines).area > SAME_GROUND * shapely.union_all(outlines).area:
        return [delivery]
    return [Delivery((name,), delivery.mask) for name in delivery.images]


def grid_of(raster: Raster, name: str) -> Grid:
    if raster.crs is not None and not raster.transform.is_identity:
        code = raster.crs.to_epsg(confidence_threshold=100)
        return Grid(f"EPSG:{code}" if code else raster.crs.to_wkt(), raster.transform, raster.width, raster.height)
    if transform := _transform_in_degrees(raster):
        return Grid(WGS84, transform, raster.width, raster.height)
    # A file cut short inside its header opens with no georeference. Reading it tells the two apart.
    with reading(name):
        raster.read(1, window=((raster.height - 1, raster.height), (raster.width - 1, raster.width)))
    raise EarthtallyError(f"{name} has no georeference. Give it a CRS and a transform, as with gdal_translate.")


def number_in_tags(tags: dict[str, str], ending: str) -> float | None:
    """HDF5 gives a variable's attributes as tags, with its path before their names."""
    values = (
        re.match(r"\s*[-+]?[\d.]+(e[-+]?\d+)?", value.lower()) for key, value in tags.items() if key.endswith(ending)
    )
    return next((float(value[0]) for value in values if value), None)


def _transform_in_degrees(raster: Raster) -> Affine | None:
    """NetCDF says in its axes' units that they are degrees. NASA's HDF5 tiles give their bounds as attributes."""
    tags = raster.tags()
    if not raster.transform.is_identity:
        return raster.transform if {"degrees_east", "degrees_north"} <= set(tags.values()) else None
    west, south, east, north = (
        number_in_tags(tags, f"{side}BoundingCoord") for side in ("West", "South", "East", "North")
    )
    if west is None or south is None or east is None or north is None:
        return None
    return Affine((east - west) / raster.width, 0, west, 0, (south - north) / raster.height, north)


def _virtual_band(number: int, file: Raster, placement: Affine) -> Element:
    band = Element("VRTRasterBand", dataType=typename_fwd[dtype_rev[file.dtypes[0]]], band=str(number))
    for tag, value in (("NoDataValue", file.nodata), ("Scale", file.scales[0]), ("Offset", file.offsets[0])):
        if value is not None:
            SubElement(band, tag).text = repr(value)
    source = SubElement(band, "SimpleSource")
    SubElement(source, "SourceFilename").text = file.name
    SubElement(source, "SourceBand").text = "1"
    whole = (0, 0, file.width, file.height)
    placed = (placement.c, placement.f, placement.a * file.width, placement.e * file.height)
    for tag, sides in (("SrcRect", whole), ("DstRect", placed)):
        SubElement(
            source,
            tag,
            {key: f"{side:.6f}" for key, side in zip(("xOff", "yOff", "xSize", "ySize"), sides, strict=True)},
        )
    return band


def _last(variable: str) -> str:
    return variable.rpartition("/")[2]
