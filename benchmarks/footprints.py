"""From a file of synthetic footprints to features, beside GeoPandas' spatial join.

usage: footprints.py FOLDER MILLIONS [google | microsoft | overture]...

Each is timed as a whole process. GeoPandas is run up to five million, and gives only the count and area in each box.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from measure import EARTHTALLY, process

from earthtally import connect

FILES = {"google": "buildings.csv.gz", "microsoft": "part.csv.gz", "overture": "buildings.parquet"}
BATCH, CLUSTERS, MOST_FOR_PEER = 250_000, 1000, 5
VILLAGES = np.random.default_rng(0).uniform([3, 6], [9, 12], (40_000, 2))


def batches(millions: float) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """In no order, as Google's are."""
    random = np.random.default_rng(1)
    for _ in range(round(millions * 1e6 / BATCH)):
        centres = VILLAGES[random.integers(len(VILLAGES), size=BATCH)] + random.normal(0, 0.003, (BATCH, 2))
        turns = random.uniform(0, np.pi, (BATCH, 1)) + np.array([0, 1.2, np.pi, np.pi + 1.2, 0])
        radii = random.lognormal(np.log(5e-5), 0.4, (BATCH, 1, 1))
        rings = (centres[:, None] + radii * np.stack([np.cos(turns), np.sin(turns)], -1)).round(13)
        columns = {"latitude": centres[:, 1].round(8), "longitude": centres[:, 0].round(8)}
        columns |= {"area_in_meters": (radii.ravel() ** 2 * 2.26e10).round(4)}
        yield pl.DataFrame(columns | {"confidence": random.uniform(0.65, 1, BATCH).round(4)}), rings


def as_text(rings: np.ndarray, point: str) -> pl.Expr:
    return pl.concat_str(
        [pl.format(point, pl.Series(x), pl.Series(y)) for x, y in rings.transpose(1, 2, 0)], separator=", "
    )


def write(kind: str, millions: float, file: Path) -> None:
    if kind == "overture":
        geo = {"version": "1.0.0", "primary_column": "geometry"}
        geo["columns"] = {"geometry": {"encoding": "WKB", "geometry_types": []}}
        schema = pa.schema({"geometry": pa.binary(), "confidence": pa.float64()}, {"geo": json.dumps(geo)})
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for rows, rings in batches(millions):
                writer.write_table(
                    pa.table([shapely.to_wkb(shapely.polygons(rings)), rows["confidence"]], schema=schema)
                )
        return
    with file.open("wb") as packed:
        for number, (rows, rings) in enumerate(batches(millions)):
            if kind == "google":
                rows = rows.with_columns(
                    geometry="POLYGON((" + as_text(rings, "{} {}") + "))", full_plus_code=pl.lit("X")
                )
                text = rows.write_csv(include_header=not number)
            else:
                start = '{"type": "Feature", "properties": {"confidence": ' + pl.col("confidence").cast(pl.String)
                line = (
                    start + '}, "geometry": {"type": "Polygon", "coordinates": [[' + as_text(rings, "[{}, {}]") + "]]}}"
                )
                text = rows.select(line).write_csv(include_header=False, quote_style="never")
            packed.write(pa.Codec("gzip", 1).compress(text.encode()))


def peer(kind: str, file: Path) -> None:
    import geopandas as gpd
    import pandas as pd

    from earthtally.core.ground import square_bounds

    if kind == "google":
        rows = pd.read_csv(file, engine="pyarrow")
        buildings = gpd.GeoDataFrame(rows, geometry=gpd.GeoSeries.from_wkt(rows.pop("geometry")), crs=4326)
    else:
        buildings = (
            gpd.read_parquet(file)
            if kind == "overture"
            else gpd.read_file(f"GeoJSONSeq:/vsigzip/{file}", use_arrow=True)
        )
    flat = buildings.to_crs(6933)
    survey = pd.read_csv(file.with_name("survey.csv"))
    boxes = gpd.GeoDataFrame(geometry=shapely.box(*square_bounds(survey.lon, survey.lat, 10_000).T), crs=4326).to_crs(
        6933
    )
    joined = gpd.GeoDataFrame({"m2": flat.area}, geometry=flat.centroid).sjoin(boxes)
    file.with_name("peer.txt").write_text(
        str(int(joined.groupby("index_right")["m2"].agg(["count", "sum"])["count"].sum()))
    )


def race(folder: Path, millions: float, kind: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{millions:g}m_{FILES[kind]}"
    if not file.exists():
        write(kind, millions, file)
    lon, lat = (VILLAGES[:CLUSTERS] * 0.9 + [0.6, 0.9]).T
    pl.DataFrame({"id": range(CLUSTERS), "lon": lon, "lat": lat, "y": lon}).write_csv(folder / "survey.csv")
    study = f'[surveys.s]\ntable = "survey.csv"\nid = "id"\ntarget = "y"\nobjects = {{ buildings = "{file.name}" }}\n'
    (folder / "earthtally.toml").write_text(study)
    shutil.rmtree(folder / "lake", ignore_errors=True)
    seconds, peak = process(EARTHTALLY, "run", "--only", "cluster_features", cwd=folder)
    total = connect(folder / "lake").sql("SELECT sum(value) FROM cluster_features WHERE feature = 'count'").pl().item()
    print(f"{kind}, {millions:g} million: {seconds:.1f} s, {peak:.2f} GB, {total:,.0f} in the boxes", flush=True)
    if millions <= MOST_FOR_PEER:
        theirs, peak = process(sys.executable, __file__, "peer", kind, file)
        counted = int((folder / "peer.txt").read_text())
        print(f"  GeoPandas: {theirs:.1f} s, {peak:.2f} GB, {counted:,}. We are {theirs / seconds:.1f} times as fast.")


if __name__ == "__main__":
    if sys.argv[1] == "peer":
        peer(sys.argv[2], Path(sys.argv[3]))
    else:
        for each in sys.argv[3:] or FILES:
            race(Path(sys.argv[1]).resolve(), float(sys.argv[2]), each)
