"""Vector files, in WGS 84 whatever they were saved in."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl
import pyarrow as pa
import shapely

from ..core import ground
from ..core.errors import EarthtallyError
from ..core.paths import Paths
from .archives import decode_all, zip_names
from .layout import named

KML_SUFFIXES = {".kml", ".kmz"}
VECTOR_SUFFIXES = {".geojson", ".json", ".shp", ".gpkg", ".gdb", ".fgb", ".geojsonl", ".topojson", *KML_SUFFIXES}

Features = tuple[pl.DataFrame, np.ndarray]
"""The attributes and the shapes."""


@dataclass(frozen=True)
class Layer:
    path: Path
    dataset: str
    name: str
    kind: str | None
    """The type of geometry that it declares: None for a plain table, and "Unknown" for mixed types."""
    label: str
    """What a study calls it."""

    @property
    def has_geometry(self) -> bool:
        return self.kind is not None

    def fields(self) -> list[str]:
        import pyogrio

        with naming(self.path.name):
            return list(pyogrio.read_info(self.dataset, layer=self.name)["fields"])

    def holds(self, dimensions: int) -> bool:
        """Whether it has points (0), lines (1) or polygons (2)."""
        declared = [word in (self.kind or "") for word in ("Point", "Line", "Polygon")]
        if any(declared) or not self.has_geometry:
            return declared[dimensions]
        return dimensions in shapely.get_dimensions(self.read()[1])

    def read(self) -> Features:
        import pyogrio.raw

        with naming(self.path.name):
            meta, table = pyogrio.read_arrow(self.dataset, layer=self.name)
            table = table.rename_columns(_column_names(table))
            if not self.has_geometry:
                return attributes_of(table), np.full(len(table), None)
            column = meta["geometry_name"] or "wkb_geometry"
            try:
                shapes = shapely.from_wkb(table[column].to_numpy(zero_copy_only=False), on_invalid="fix")
            except NotImplementedError:  # Curves, which only pyogrio's slower reader has GDAL draw as lines.
                shapes = shapely.from_wkb(pyogrio.raw.read(self.dataset, layer=self.name, columns=[])[2])
        shapes = shapely.force_2d(shapes)
        if meta["crs"]:
            shapes = shapely.transform(shapes, lambda points: ground.in_degrees(points, meta["crs"]))
        if (np.abs(shapely.get_coordinates(shapes)) > [360, 90]).any():
            raise EarthtallyError(
                f"{self.path.name} has coordinates that are not degrees. Its CRS (.prj) is missing or wrong."
            )
        return attributes_of(table.drop_columns([column])), np.asarray(shapes)


def list_layers(path: Path) -> list[Layer]:
    """A zip may hold them in any folder."""
    import pyogrio
    from pyogrio.errors import DataSourceError

    # pyogrio cuts a path at a "!", unless it is in one of GDAL's own forms, such as this one for a whole file.
    datasets = {"": f"/vsisubfile/0,{path}" if "!" in str(path) else str(path)}
    if path.suffix.lower() == ".zip":
        inner = {name.partition(".gdb/")[0] + ".gdb" if ".gdb/" in name else name for name in zip_names(path)}
        vectors = sorted(name for name in inner if PurePosixPath(name).suffix.lower() in VECTOR_SUFFIXES)
        datasets = {name: f"/vsizip/{path.as_posix()}/{name}" for name in vectors}
    elif path.suffix.lower() == ".gz":
        datasets = {"": f"/vsigzip/{path.as_posix()}"}
    layers: list[tuple[str, Layer]] = []
    for member, dataset in datasets.items():
        with naming(path.name):
            try:
                found = pyogrio.list_layers(dataset)
            except DataSourceError:
                if not member.endswith(".json"):  # Downloads come with their metadata.
                    raise
                continue
        layers += [(member, Layer(path, dataset, name, kind, name)) for name, kind in found]
    uses = Counter(layer.name for _, layer in layers)
    return [
        layer if uses[layer.name] == 1 else replace(layer, label=f"{member}/{layer.name}") for member, layer in layers
    ]


def read_shapes(path: Path, paths: Paths, column: str | None = None) -> Features:
    """The layer that the study chooses, or the only one with polygons and the column. KML's folders are one layer."""
    layers = {layer.label: layer for layer in list_layers(path) if layer.has_geometry}
    if not layers:
        raise EarthtallyError(f"{path.name} holds no layer with a geometry.")
    is_kml = all(PurePosixPath(layer.dataset).suffix.lower() in KML_SUFFIXES for layer in layers.values())
    fitting = list(layers)
    if len(layers) > 1 and not paths.choice:
        fitting = [label for label, layer in layers.items() if layer.holds(2)] or fitting[:1]
        if column and len(fitting) > 1 and not is_kml:
            fitting = [label for label in fitting if any(map(named(column), layers[label].fields()))] or fitting
    if not is_kml or paths.choice:
        fitting = [paths.choose(path, "layer", list(layers), fitting)]
    frames, shapes = zip(*(layers[label].read() for label in fitting), strict=True)
    attributes, shapes = pl.concat(frames, how="diagonal_relaxed"), np.concatenate(shapes)
    if is_kml and (is_area := shapely.get_dimensions(shapes) == 2).any():  # Google Earth pins a label on each.
        return attributes.filter(is_area), shapes[is_area]
    return attributes, shapes


def read_polygons(path: Path, paths: Paths, column: str | None = None) -> Features:
    attributes, shapes = read_shapes(path, paths, column)
    says_something = attributes.select(pl.any_horizontal(False, pl.all().is_not_null())).to_numpy().ravel()
    if (is_lost := shapely.is_missing(shapes) & (says_something if attributes.width else True)).any():
        raise EarthtallyError(
            f"{path.name}: feature {is_lost.argmax() + 1} has no readable outline. Mend or delete it ({paths.key})."
        )
    present = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    if (shapely.get_dimensions(shapes[present]) < 2).any():
        raise EarthtallyError(f"{path.name} holds points or lines, but {paths.key} needs polygons.")
    whole = shapely.make_valid(shapes[present], method="structure", keep_collapsed=False)
    return attributes.filter(present) if attributes.width else attributes, np.array([*map(ground.fold, whole)])


def read_area(paths: Paths | None) -> shapely.Geometry | None:
    """The union of all polygons in the files."""
    if paths is None:
        return None
    return shapely.union_all([shape for path in paths.all() for shape in read_polygons(path, paths)[1]])


@contextmanager
def naming(name: str) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        yield
    except (
        DataSourceError,
        DataLayerError,
        UnicodeDecodeError,
        pa.ArrowException,
        shapely.errors.GEOSException,
    ) as error:
        raise EarthtallyError(f"{name} cannot be read as a vector file: {error}") from None


def _column_names(table: pa.Table) -> list[str]:
    """GDAL passes on the file's bytes where no encoding is declared, and Arrow gives those only with its error."""
    names = []
    for field in table.schema:
        try:
            names.append(field.name.encode())
        except UnicodeDecodeError as error:
            names.append(error.object)
    return decode_all(names)


def attributes_of(table: pa.Table) -> pl.DataFrame:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            columns.append(_coded(name, column))
        elif pa.types.is_string(column.type):
            cells = pl.Series(name, column.cast(pa.binary()))
            distinct = cells.drop_nulls().unique().sort()
            texts = pl.Series(decode_all(distinct.to_list()), dtype=pl.String).str.normalize("NFC")
            columns.append(cells.replace_strict(distinct, texts, default=None, return_dtype=pl.String))
        elif not pa.types.is_nested(column.type):
            columns.append(pl.Series(name, column))
    return pl.DataFrame(columns)


def _coded(name: str, column: pa.ChunkedArray) -> pl.Series:
    """A geodatabase's codes as their words. One that its domain does not list stays a code."""
    cells = []
    for chunk in column.chunks:
        words = dict(enumerate(chunk.dictionary.to_pylist()))
        cells += [code if code is None else words.get(code) or str(code) for code in chunk.indices.to_pylist()]
    return pl.Series(name, cells, pl.String)
