"""Synthetic buildings, written as each provider writes them."""

import gzip
import json

import geopandas as gpd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from shapely.affinity import rotate

UTM = "EPSG:32631"
EAST, NORTH = 400_000, 900_000


def village(random, east, north, count, bearing=None, spread=400):
    """Rectangles in metres. With a bearing, all face one way."""
    x, y = random.uniform(-spread, spread, (2, count)) + np.array([[east], [north]])
    widths, turns = random.uniform(3, 16, count), random.uniform(0, 90, count) if bearing is None else [bearing] * count
    return [
        rotate(shapely.box(a - w / 2, b - 4, a + w / 2, b + 4), -t)
        for a, b, w, t in zip(x, y, widths, turns, strict=True)
    ]


def villages(seed=0, across=6):
    """A grid of them 3 km apart, and a survey with a cluster in each. One has no building."""
    random, shapes, rows = np.random.default_rng(seed), [], []
    for number in range(across**2):
        east, north = EAST + 3000 * (number % across), NORTH + 3000 * (number // across)
        count = 0 if number == 14 else int(random.integers(5, 200))
        shapes += village(random, east, north, count, 20 if number % 2 else None)
        rows.append({"id": f"{number:02d}", "x": east, "y": north, "cons": 1 + count / 20, "planted": count})
    survey = pl.DataFrame(rows)
    places = gpd.points_from_xy(survey["x"], survey["y"], crs=UTM).to_crs(4326)
    buildings = gpd.GeoDataFrame(
        {"confidence": random.uniform(0.65, 1, len(shapes)).round(4)}, geometry=shapes, crs=UTM
    )
    return buildings, survey.drop("x", "y").with_columns(lon=places.x, lat=places.y)


def google_rows(buildings):
    centres = buildings.centroid.to_crs(4326)
    return pl.DataFrame(
        {
            "latitude": centres.y.round(8),
            "longitude": centres.x.round(8),
            "area_in_meters": buildings.to_crs(6933).area.round(4),
            "confidence": buildings["confidence"],
            "geometry": buildings.to_crs(4326).geometry.to_wkt(rounding_precision=-1).tolist(),
            "full_plus_code": "7F2H7664+QG4P",
        }
    )


def write_google(buildings, file, header=True, outlines=True):
    rows = google_rows(buildings).drop([] if outlines else "geometry")
    file.write_bytes(gzip.compress(rows.write_csv(include_header=header).encode(), 1))


def write_microsoft(buildings, file):
    features = buildings.to_crs(4326).iterfeatures(drop_id=True)
    file.write_bytes(gzip.compress("\n".join(map(json.dumps, features)).encode(), 1))


def write_overture(buildings, file, rows_per_group=200):
    shapes = buildings.to_crs(4326).geometry
    table = pa.table(
        {
            "id": [str(number) for number in range(len(shapes))],
            "geometry": shapes.to_wkb().tolist(),
            "bbox": [dict(zip(["xmin", "ymin", "xmax", "ymax"], shape.bounds, strict=True)) for shape in shapes],
            "sources": [[{"dataset": "d", "confidence": each}] for each in buildings["confidence"]],
            "class": pa.array(buildings.get("class", [None] * len(shapes)), pa.string(), from_pandas=True),
        }
    )
    geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}}
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), file, row_group_size=rows_per_group)
