"""Planning and querying a lake of a country's size, and of ten times that.

The scenes are real files of a few pixels, and are really indexed. The cells' rows are synthetic, written under their
true fingerprints, since scanning them would take days.
"""

import struct
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import rasterio.shutil
from affine import Affine
from measure import EARTHTALLY, process, study, timed

from earthtally.assets.common import StudyPlan
from earthtally.assets.detection.detections import detections
from earthtally.core.cells import cell_bounds
from earthtally.core.grid import Grid
from earthtally.dagster_project.step_assets import KEYS_PER_RUN
from earthtally.demo.drawing import write_raster
from earthtally.storage import connect
from earthtally.storage.packs import pack
from earthtally.storage.tables.detection import COVERAGE, DETECTIONS

ROWS_PER_CELL = 4000
CELL_DEGREES = 360 / 4096
QUERIES = {
    "count by class": "SELECT class_name, count(*) FROM {} GROUP BY ALL",
    "bounding box": "SELECT count(*), avg(score) FROM {} WHERE lon BETWEEN 1 AND 1.5 AND lat BETWEEN 1 AND 1.5",
}


def write_scenes(folder: Path, cells: int) -> None:
    """Four scenes in each cell: one GeoTIFF's bytes, with its corner replaced."""
    write_raster(
        folder / "one.tiff", Grid("EPSG:4326", Affine(1e-5, 0, 11, 0, -1e-5, 12), 8, 8), np.full((8, 8, 3), 9, np.uint8)
    )
    rasterio.shutil.copy(folder / "one.tiff", folder / "small.tiff", driver="GTiff")
    template = (folder / "small.tiff").read_bytes()
    for cell in range(cells):
        row, column = divmod(cell, int(cells**0.5))
        lat = np.degrees(np.arctan(np.sinh(np.radians((row + 0.5) * CELL_DEGREES))))
        (folder / f"imagery/{row}").mkdir(parents=True, exist_ok=True)
        for part in range(4):
            corner = struct.pack("<dd", (column + 0.2 * (part + 1)) * CELL_DEGREES, lat)
            (folder / f"imagery/{row}/{column}_{part}.tif").write_bytes(
                template.replace(struct.pack("<dd", 11, 12), corner)
            )


def write_cells(plan: StudyPlan) -> None:
    random = np.random.default_rng(0)
    names = pl.Series(random.integers(0, 10, ROWS_PER_CELL).astype(str))
    rows = pl.DataFrame({"class_name": names, "parent_class": names})
    rows = rows.with_columns(
        width_m=5.0, height_m=4.0, geometry=None, scene=pl.lit("s"), weight=1, chance=1, block=None
    )
    covered = pl.DataFrame([{"area_m2": 1e8, "backend": "none", "weights": "none", "geometry": None}])
    covered = covered.with_columns(scan=pl.lit("full"), skipped_m2=0, share_missed=0, chance=1, blocks=None)
    for key, part in plan.partitions(detections).items():
        west, south, east, north = cell_bounds(part.names["cell"])
        across, down, score = random.random((3, ROWS_PER_CELL))
        lon, lat = west + across * (east - west), north - np.sort(down) * (north - south)
        placed = rows.with_columns(lon=lon, lat=lat, score=score.round(6))
        frames = {
            DETECTIONS: DETECTIONS.conform(placed, **part.names),
            COVERAGE: COVERAGE.conform(covered, **part.names),
        }
        plan.lake.write(frames, key, plan.status(detections, key).fingerprint)


def in_dagster(folder: Path, what: str) -> None:
    """Load the definitions and, if asked, evaluate the sensor."""
    import dagster as dg

    from earthtally.dagster_project.build import build_definitions

    definitions = build_definitions(folder / "earthtally.toml", folder / "lake")
    sensor = definitions.resolve_sensor_def("new_files")
    if what == "tick":
        with dg.DagsterInstance.from_config(str(folder / "lake/dagster")) as instance:
            sensor.evaluate_tick(dg.build_sensor_context(instance, definitions=definitions))


def main(folder: Path, cells: int) -> None:
    from earthtally.models.detection.architectures import build
    from earthtally.models.detection.checkpoints import save

    plan = study(
        folder,
        '[detectors.d]\nweights = "w.pt"\n[imagery.i]\nfiles = "imagery/*/*.tif"\n[schedule]\nsettle_seconds = 0',
    )
    save(build("tiny", [*map(str, range(10))]), folder / "w.pt")
    write_scenes(folder, cells)
    indexing = process(EARTHTALLY, "run", "--only", "scenes", "detector_scores", cwd=folder)[0]
    write_cells(plan := plan.again())
    packing = timed(lambda: pack(plan.lake))[0]
    process(EARTHTALLY, "run", cwd=folder)
    print(f"{len(plan.partitions(detections)):,} cells, {4 * cells:,} scenes, indexed in {indexing:.0f} s")
    print(f"  packing every region anew: {packing:.0f} s")
    for name, command in {
        "load the definitions": (sys.executable, __file__, folder, "load"),
        "a run with nothing to do": (EARTHTALLY, "run"),
        "status": (EARTHTALLY, "status"),
        "a sensor tick, with loading": (sys.executable, __file__, folder, "tick"),
    }.items():
        print("  {}: {:.1f} s, {:.2f} GB".format(name, *process(*command, cwd=folder)), flush=True)

    # Results that come back from being set aside pass through all of the orchestration and none of the scanning.
    for key in list(plan.partitions(detections))[:KEYS_PER_RUN]:
        plan.lake.set_aside(detections.tables, key)
    seconds = process(EARTHTALLY, "run", "--only", "detections", cwd=folder)[0]
    print(f"  a run of {KEYS_PER_RUN} cells without their scanning: {seconds / KEYS_PER_RUN:.2f} s a cell", flush=True)

    lake, single = connect(plan.lake), duckdb.connect()
    lake.execute(f"COPY (FROM detections) TO '{folder}/one.parquet' (COMPRESSION zstd)")  # Already in quadkey order.
    for name, query in QUERIES.items():
        ours = timed(lambda query=query: lake.sql(query.format("detections")).fetchall(), 7)[0]
        peer = timed(lambda query=query: single.sql(query.format(f"'{folder}/one.parquet'")).fetchall(), 7)[0]
        print(f"  {name}, {cells * ROWS_PER_CELL:,} rows: {ours:.3f} s; one file {peer:.3f} s; {ours / peer:.2f} ×")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        in_dagster(Path(sys.argv[1]), sys.argv[2])
    else:
        for size in map(int, sys.argv[1:] or (2500, 25_000)):
            with tempfile.TemporaryDirectory() as scratch:
                main(Path(scratch), size)
