"""Every command, on a study of the usual size and on one ten times as large.

usage: commands.py [FOLDER]

Each study is synthetic, and has a survey with a map, an audit and a site. The larger has ten times the clusters,
districts, ground, audited places and patches. With a folder, the studies are kept there.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyogrio.raw
import shapely
from affine import Affine
from measure import EARTHTALLY, process

from earthtally.core.grid import Grid
from earthtally.demo.city import write_city
from earthtally.demo.drawing import write_raster
from earthtally.demo.villages import write_vendor_map

CLUSTERS, DISTRICTS, SQUARE_DEGREES, PLACES, PATCHES = 600, 80, 10, 5000, 10_000
STUDY = """
[surveys.national]
table = "households.csv"
id = "cluster"
target = "consumption"
households = { size = "size" }
poverty_line = 2.15
rasters = { nightlights = "lights.tif" }
map = { area = "districts.gpkg", name = "name", population = "people.tif" }

[audits.vendor]
table = "places.csv"
id = "place"
predictions = { poverty_rate = ["fair_map", "biased_map"] }
groups = ["minority"]
match_on = ["lat", "lon", "poverty_rate"]

[sites.city]
images = "city/images/*.tif"
damage = "city/damage.csv"
buildings = "city/buildings.geojson"
population = "city/population.tif"
districts = { file = "city/quarters.geojson", name = "name" }

[destruction]
patch_px = 24
architecture = "cnn"
"""
COMMANDS = {
    "init": ["init", "poverty", "new"],
    "run, with nothing to do": ["run"],
    "run --dry-run": ["run", "--dry-run"],
    "status": ["status"],
    "report": ["report"],
    "sql": ["sql", "SELECT area_name, n_poor FROM poverty_areas"],
    "export, districts": ["export", "FROM poverty_areas", "areas.gpkg"],
    "export, buildings": ["export", "FROM building_damage", "buildings.gpkg"],
    "verify": ["verify"],
    "prune": ["prune", "--yes"],
    "adopt": ["adopt"],
}


def write_country(folder: Path, times: int, random: np.random.Generator) -> None:
    side = round(100 * (times * SQUARE_DEGREES) ** 0.5)
    grid = Grid("EPSG:4326", Affine(0.01, 0, 20, 0, -0.01, 10), side, side)
    x, y = np.meshgrid(np.arange(side), np.arange(side))
    wealth = 0.4 * np.sin(x / 60) * np.cos(y / 45) + random.normal(0, 0.2, x.shape)
    write_raster(folder / "lights.tif", grid, np.exp(2 * wealth).astype(np.float32)[..., None])
    write_raster(folder / "people.tif", grid, random.lognormal(4 + wealth).astype(np.float32)[..., None])

    land = grid.footprint()
    seeds = shapely.multipoints(random.uniform(land.bounds[:2], land.bounds[2:], (times * DISTRICTS, 2)))
    cells = shapely.segmentize(shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), land), 0.002)
    ragged = shapely.make_valid(shapely.transform(cells, lambda points: points + 0.008 * np.sin(70 * points[:, ::-1])))
    names = np.array([f"District {number}" for number in range(len(cells))], object)
    pyogrio.raw.write(
        folder / "districts.gpkg", shapely.to_wkb(ragged), [names], ["name"], geometry_type="Unknown", crs="EPSG:4326"
    )

    column, row = np.repeat(random.integers(10, side - 10, (2, times * CLUSTERS)), 12, axis=1)
    lon, lat = grid.to_lonlat(column, row)
    households = {"cluster": np.arange(len(row)) // 12, "lon": lon, "lat": lat, "size": random.integers(1, 9, len(row))}
    households["consumption"] = random.lognormal(0.9 + wealth[row, column], 0.5)
    pl.DataFrame(households).write_csv(folder / "households.csv")


def main(folder: Path, times: int) -> None:
    random = np.random.default_rng(times)
    folder.mkdir(parents=True)
    (folder / "earthtally.toml").write_text(STUDY)
    write_country(folder, times, random)
    write_vendor_map(folder / "places.csv", random, times * PLACES)
    write_city(folder / "city", random, across=2 * round((times * PATCHES) ** 0.5 / 2))

    print(f"{times} times the usual size", flush=True)
    print(
        " ", subprocess.run([EARTHTALLY, "check"], cwd=folder, capture_output=True, text=True).stdout.splitlines()[-1]
    )
    for name, arguments in ({"check": ["check"], "run": ["run"]} | COMMANDS).items():
        print("  {}: {:.1f} s, {:.2f} GB".format(name, *process(EARTHTALLY, *arguments, cwd=folder)), flush=True)
    print(f"  The report has {(folder / 'lake/report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in (1, 10):
            main(Path(sys.argv[1] if sys.argv[1:] else scratch, str(size)), size)
