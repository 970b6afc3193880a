"""One real scene's count, however its files come.

usage: invariance.py WEIGHTS MIN_SCORE SCENE
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from detection import read, scan_again
from measure import grid_in, study
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from earthtally.core import ground
from earthtally.core.cells import cell_bounds, cells_near
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster
from earthtally.storage.tables.detection import DETECTIONS


def write_forms(scene: Path, folder: Path) -> None:
    rgb, grid = read(scene), grid_in(scene)
    write_raster(folder / "whole/a.tif", grid, rgb)
    write_raster(folder / "16-bit/a.tif", grid, rgb.astype(np.uint16) * 8)
    for name, step, size in (("small files", 501, 501), ("overlapping files", 900, 1300)):
        for top, left in product(range(0, grid.height, step), range(0, grid.width, step)):
            part = rgb[top : top + size, left : left + size]
            write_raster(folder / f"{name}/{top}_{left}.tif", grid.window(left, top, *part.shape[1::-1]), part)

    lon, lat = map(float, grid.to_lonlat(grid.width / 2, grid.height / 2))
    corner = cell_bounds(next(iter(cells_near(np.array([grid.footprint()])))))[:2]
    shift = Affine.translation(*np.subtract(grid.to_pixels(*corner), (grid.width / 2, grid.height / 2)))
    write_raster(
        folder / "across four cells/a.tif", Grid(grid.crs, grid.transform @ shift, grid.width, grid.height), rgb
    )
    write_warped(scene, ground.utm_zone(lon, lat), folder / "another CRS")

    across, down = grid.pixel_size_m()
    north = Grid("+proj=aeqd +lon_0=25 +lat_0=60 +datum=WGS84", Affine.scale(across, -down), grid.width, grid.height)
    write_raster(folder / "at 60 north/a.tif", north, rgb)
    write_warped(folder / "at 60 north/a.tif", ground.WGS84, folder / "in degrees at 60 north")


def write_warped(scene: Path, crs: str, folder: Path) -> None:
    folder.mkdir()
    with rasterio.open(scene) as source, WarpedVRT(source, crs=crs, resampling=Resampling.bilinear) as warped:
        rasterio.shutil.copy(warped, folder / "a.tif", driver="GTiff")


if __name__ == "__main__":
    weights, min_score = Path(sys.argv[1]).resolve(), float(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        write_forms(Path(sys.argv[3]), Path(scratch))
        for form in sorted(Path(scratch).iterdir()):
            plan = scan_again(study(form, f'[detectors.d]\nweights = "{weights}"\n[imagery.i]\nfiles = "*.tif"'))
            print(f"{form.name}: {(plan.read(DETECTIONS)['score'] >= min_score).sum()}")
