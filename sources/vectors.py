"""Vector files, in WGS 84 whatever they were saved in."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..core import ground
from ..core.errors import EarthtallyError
from .paths import Paths

VECTOR_SUFFIXES = {".geojson", ".json", ".shp", ".gpkg", ".gdb", ".zip", ".kml", ".kmz", ".fgb", ".geojsonl"}


def list_layers(path: Path) -> list[tuple[str, str, str]]:
    """Each layer with a geometry, as (dataset, layer, geometry type). A zip may hold them in any folder."""
    try:
        datasets = [str(path)]
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            inner = {name.partition(".gdb/")[0] + ".gdb" if ".gdb/" in name else name for name in members}
            datasets = [
                f"/vsizip/{path}/{name}" for name in sorted(inner) if Path(name).suffix.lower() in VECTOR_SUFFIXES
            ]
        found = [(data, layer, kind) for data in datasets for layer, kind in pyogrio.list_layers(data) if kind]
    except (DataSourceError, zipfile.BadZipFile) as error:
        raise EarthtallyError(f"{path.name} cannot be read as a vector file: {error}") from None
    if not found:
        raise EarthtallyError(f"{path.name} holds no layer with a geometry.")
    return found


def read_layer(path: Path, dataset: str, layer: str) -> tuple[pl.DataFrame, np.ndarray]:
    """The attributes and the shapes."""
    try:
        meta, table = pyogrio.read_arrow(dataset, layer=layer)
    except (DataSourceError, DataLayerError) as error:
        raise EarthtallyError(f"{path.name} cannot be read as a vector file: {error}") from None
    column = meta["geometry_name"] or "wkb_geometry"
    shapes = shapely.force_2d(shapely.from_wkb(table[column].to_numpy(zero_copy_only=False), on_invalid="fix"))
    if meta["crs"] and meta["crs"] != ground.WGS84:
        to_degrees = ground.transformer(meta["crs"], ground.WGS84).transform
        shapes = shapely.transform(shapes, lambda points: np.column_stack(to_degrees(*points.T)))
    if (np.abs(shapely.get_coordinates(shapes)) > [360, 90]).any():
        raise EarthtallyError(f"{path.name} has coordinates that are not degrees. Its CRS (.prj) is missing or wrong.")
    return pl.DataFrame(table.drop_columns([column])), np.asarray(shapes)


def read_vector(path: Path, kind: str = "") -> tuple[pl.DataFrame, np.ndarray]:
    """The file's only layer, or its only layer of a kind such as "Polygon"."""
    layers = list_layers(path)
    layers = [layer for layer in layers if kind in layer[2]] or layers
    if len(layers) > 1:
        names = ", ".join(layer for _, layer, _ in layers)
        raise EarthtallyError(f"{path.name} holds several layers ({names}). Save the one you want as its own file.")
    return read_layer(path, *layers[0][:2])


def read_polygons(path: Path, key: str) -> tuple[pl.DataFrame, np.ndarray]:
    attributes, shapes = read_vector(path, "Polygon")
    present = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    if (shapely.get_dimensions(shapes[present]) < 2).any():
        raise EarthtallyError(f"{path.name} holds points or lines, but {key} needs polygons.")
    whole = shapely.make_valid(shapes[present], method="structure", keep_collapsed=False)
    return attributes.filter(present) if attributes.width else attributes, np.array([*map(ground.fold, whole)])


def read_area(paths: Paths | None) -> shapely.Geometry | None:
    """The union of all polygons in the files."""
    if paths is None:
        return None
    return shapely.union_all([shape for path in paths.all() for shape in read_polygons(path, paths.key)[1]])
