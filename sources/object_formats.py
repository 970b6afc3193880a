"""Files of footprints, roads and places as their providers ship them, read a batch at a time."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ..core.errors import EarthtallyError
from ..core.ground import WGS84
from ..core.paths import Paths
from ..core.remote import is_remote
from .archives import COMPRESSIONS
from .layout import Wanted, named
from .tables import Table, place_columns
from .vectors import VECTOR_SUFFIXES, attributes_of, list_layers

csv: Any = pyarrow.csv
BATCH_ROWS = 2**15
BATCH_BYTES = 2**23
HEAD_BYTES = 2**16
GOOGLE_COLUMNS = ["latitude", "longitude", "area_in_meters", "confidence", "geometry", "full_plus_code"]
GOOGLE_ROW = re.compile(r'(-?[\d.]+,){4}(?P<outline>"(MULTI)?POLYGON.*",)?\w{8}\+\w*')
FEATURE_ON_A_LINE = re.compile(r'\{.*"type"\s*:\s*"Feature".*\}')
CLASS_COLUMNS = ("class_name", "class", "subtype", "fclass", "building", "highway", "amenity", "type", "category")
SCORE_COLUMNS = ("confidence", "score")
AREA_COLUMNS = ("area_in_meters", "area_m2")
ID_COLUMNS = ("building_id", "id", "uid", "osm_id", "full_plus_code")
OUTLINE_COLUMNS = ("geometry", "wkt", "geom", "the_geom")
IS_USED = named(*CLASS_COLUMNS, *SCORE_COLUMNS, *AREA_COLUMNS, *ID_COLUMNS)

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Batch:
    rows: pl.DataFrame
    """Any of `outline` (WKB), `lon` and `lat`, `area_m2`, `score`, `class_name`, `kind` and `id`."""
    crs: str = WGS84


Batches = Iterator[Callable[[], Batch]]
"""Each is decoded when it is called, which may be on another thread."""


def batches_of(paths: Paths, name: str, within: Bounds | None) -> Batches:
    """`within` only spares reading: objects beyond it may come too."""
    if is_remote(name) and paths.servers.describe(name).file_name.lower().endswith("parquet"):
        return _parquet(paths.servers.in_parts(name) or paths.file(name), name, within)
    path = paths.file(name)
    suffix = PurePosixPath(path.stem if path.suffix.lower() in COMPRESSIONS else path.name).suffix.lower()
    if suffix in (".parquet", ".geoparquet"):
        return _parquet(path, name, within)
    if suffix in (".pbf", ".osm"):
        from .openstreetmap import osm_batches

        return osm_batches(path)
    line = _first_line(path) if path.is_file() else ""
    if FEATURE_ON_A_LINE.fullmatch(line) and "FeatureCollection" not in line:
        return _features_on_lines(path)
    if set(GOOGLE_COLUMNS[:4]) <= set(line.split(",")):
        return _open_buildings(path, None)
    if row := GOOGLE_ROW.fullmatch(line):
        return _open_buildings(path, [name for name in GOOGLE_COLUMNS if name != "geometry" or row["outline"]])
    if suffix in (*VECTOR_SUFFIXES, ".gml") or (suffix == ".zip" and list_layers(path)):
        return _vector_file(path, paths)
    return iter([partial(_table, paths, name)])


def _unpacked(path: Path) -> Any:
    return pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower()))


def _first_line(path: Path) -> str:
    with _unpacked(path) as file:
        return file.read(HEAD_BYTES).decode("utf-8-sig", "replace").lstrip().partition("\n")[0].strip()


def _in_sql(query: str, rows: Any) -> pl.DataFrame:
    """DuckDB turns text into WKB several times as fast as GEOS."""
    import duckdb

    with duckdb.connect(config={"threads": 1}) as database:
        database.register("batch", rows)
        return database.sql(query).pl()


def _with_outlines_from_text(rows: pl.DataFrame) -> pl.DataFrame:
    query = "SELECT st_aswkb(CAST(nullif(outline, '') AS GEOMETRY)) FROM batch"
    return rows.with_columns(outline=_in_sql(query, rows.select("outline").to_arrow()).to_series())


def _open_buildings(path: Path, columns: list[str] | None) -> Batches:
    """Google's, with outlines or only points, and with a header or none."""
    ours = {"longitude": "lon", "latitude": "lat", "area_in_meters": "area_m2", "confidence": "score"}
    types = dict.fromkeys(ours, pa.float64()) | {"geometry": pa.string()}

    def decode(batch: pa.RecordBatch) -> Batch:
        rows = pl.DataFrame(batch).rename(ours | {"geometry": "outline"})
        return Batch(_with_outlines_from_text(rows) if rows["outline"].count() else rows.drop("outline"))

    with _unpacked(path) as file:
        reading = csv.ReadOptions(column_names=columns, block_size=BATCH_BYTES)
        converting = csv.ConvertOptions(column_types=types, include_columns=list(types), include_missing_columns=True)
        yield from (partial(decode, batch) for batch in csv.open_csv(file, reading, convert_options=converting))


def _features_on_lines(path: Path) -> Batches:
    """Microsoft's, which are named .csv.gz, and any other GeoJSON with a feature on each line."""
    query = """
        SELECT st_aswkb(st_geomfromgeojson(nullif(parts[1], 'null'))) AS outline, parts[2]::VARCHAR AS properties
        FROM (SELECT json_extract(line, ['geometry', 'properties']) AS parts FROM batch WHERE trim(line) <> '')
    """

    def decode(batch: pa.RecordBatch) -> Batch:
        rows = _in_sql(query, batch)
        keys = set(re.findall(r'"([^"]+)"\s*:', "".join(rows["properties"].drop_nulls().gather_every(50).to_list())))
        fields = pl.Struct(dict.fromkeys(sorted({*filter(IS_USED, keys), "confidence", "class"}), pl.String))
        return Batch(_described(rows["properties"].str.json_decode(fields).struct.unnest(), rows["outline"]))

    with _unpacked(path) as file:
        reading = csv.ReadOptions(column_names=["line"], block_size=BATCH_BYTES)
        lines = csv.open_csv(file, reading, csv.ParseOptions(delimiter="\x01", quote_char=False))
        yield from (partial(decode, batch) for batch in lines)


def _parquet(source: Any, name: str, within: Bounds | None) -> Batches:
    """Overture's, and any other GeoParquet."""
    with pq.ParquetFile(source, pre_buffer=False) as file:
        columns, geo = file.schema_arrow.names, json.loads((file.metadata.metadata or {}).get(b"geo", "{}"))
        outline = geo.get("primary_column") or next(filter(named(*OUTLINE_COLUMNS), columns), None)
        about = geo.get("columns", {}).get(outline, {})
        if outline is None or about.get("encoding", "WKB") != "WKB":
            raise EarthtallyError(f"{name} has no column of WKB geometries. Save it as GeoParquet 1.0.")
        if {"building_id", "sources", "version"} <= set(columns):
            raise EarthtallyError(f"{name} holds parts of buildings, which would count twice. Use type=building.")
        crs = _crs_of(about.get("crs"))
        leaves = [file.schema.column(index).path for index in range(len(file.schema))]
        scores = [leaf for leaf in leaves if re.fullmatch(r"sources\..*\.confidence", leaf)]
        wanted = [outline, *filter(IS_USED, columns), *scores]

        def decode(batch: pa.RecordBatch) -> Batch:
            rows = pl.DataFrame(pa.Table.from_batches([batch.drop_columns([outline])])) if len(wanted) > 1 else None
            if rows is not None and scores:
                rows = rows.with_columns(confidence=pl.col("sources").list.first().struct["confidence"])
            return Batch(_described(rows, _as_bytes(batch[outline])), crs)

        for group in range(file.num_row_groups):
            if not (within and crs == WGS84) or _may_touch(file.metadata.row_group(group), leaves, within):
                yield from (partial(decode, batch) for batch in file.iter_batches(BATCH_ROWS, [group], wanted))


def _crs_of(declared: Any) -> str:
    from pyproj import CRS

    crs = CRS.from_user_input(declared or WGS84)
    return WGS84 if crs.equals(WGS84, ignore_axis_order=True) else crs.to_wkt()


def _may_touch(group: Any, leaves: list[str], within: Bounds) -> bool:
    """By the statistics of the `bbox` column, if there is one."""
    sides = [f"bbox.{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
    found = [group.column(leaves.index(side)).statistics if side in leaves else None for side in sides]
    if not all(each and each.has_min_max for each in found):
        return True
    (west, south, east, north), (left, bottom, right, top) = within, [each for each in found if each]
    is_across = any(left.min <= east + turn and right.max >= west + turn for turn in (-360, 0, 360))
    return is_across and bottom.min <= north and top.max >= south


def _vector_file(path: Path, paths: Paths) -> Batches:
    layers = {layer.label: layer for layer in list_layers(path) if layer.has_geometry}
    if not layers:
        raise EarthtallyError(f"{path.name} holds no layer with a geometry ({paths.key}).")
    layer = layers[paths.choose(path, "layer", list(layers), list(layers))]
    columns = list(filter(IS_USED, layer.fields()))
    for outlines, rows, crs in vector_batches(layer.dataset, layer=layer.name, columns=columns):
        yield partial(Batch, _described(rows, outlines), crs)


def vector_batches(dataset: str, **options: Any) -> Iterator[tuple[pl.Series, pl.DataFrame, str]]:
    """Outlines, their attributes and their CRS."""
    import pyogrio

    with pyogrio.open_arrow(dataset, use_pyarrow=True, batch_size=BATCH_ROWS, **options) as (meta, reader):
        outline = meta["geometry_name"] or "wkb_geometry"
        for batch in reader:
            attributes = attributes_of(pa.Table.from_batches([batch.drop_columns([outline])]))
            yield _as_bytes(batch[outline]), attributes, meta["crs"] or WGS84


def _as_bytes(outlines: Any) -> pl.Series:
    return pl.Series("outline", getattr(outlines, "storage", outlines).cast(pa.large_binary()))


def _table(paths: Paths, name: str) -> Batch:
    """Any table with a column of WKT or with coordinates, such as Google's file once a spreadsheet has saved it."""
    lon, lat = place_columns(None, None)
    is_outline = named(*OUTLINE_COLUMNS)
    wanted = Wanted([lambda column: lon(column) or is_outline(column)], lambda column: lat(column) or IS_USED(column))
    table = Table.read(paths.only(name), wanted)
    numbers = {column: table.numbers(column) for column in map(table.find, SCORE_COLUMNS + AREA_COLUMNS) if column}
    rows = _described(table.cells.with_columns(**numbers), None)
    if outline := table.find(*OUTLINE_COLUMNS):
        rows = _with_outlines_from_text(rows.with_columns(outline=table.text(outline)))
    if not outline or any(map(lon, table.cells.columns)):
        rows = rows.with_columns(table.locations(None, None, paths.key))
    return Batch(rows)


def _described(attributes: pl.DataFrame | None, outlines: pl.Series | None) -> pl.DataFrame:
    """What a file's own columns say of its objects."""
    schema = attributes.schema if attributes is not None else {}

    def columns(names: tuple[str, ...]) -> list[str]:
        return [column for name in names for column in schema if named(name)(column) and not schema[column].is_nested()]

    wanted = {
        "class_name": [pl.col(column) for column in columns(CLASS_COLUMNS) if schema[column] == pl.String],
        "score": [pl.col(column).cast(pl.Float64, strict=False) for column in columns(SCORE_COLUMNS)],
        "area_m2": [pl.col(column).cast(pl.Float64, strict=False) for column in columns(AREA_COLUMNS)],
        "id": [pl.col(column).cast(pl.String) for column in columns(ID_COLUMNS)[:1]],
    }
    found = {name: pl.coalesce(sources) for name, sources in wanted.items() if sources}
    series = attributes.select(**found).get_columns() if attributes is not None and found else []
    return pl.DataFrame([*series, *([] if outlines is None else [outlines.alias("outline")])])
