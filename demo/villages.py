"""Villages whose objects set their consumption, with a planted bias, and labelled scenes to train a detector on."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from .drawing import PARENTS, PIXEL_M, draw_scene, scatter, utm_grid, write_labels, write_raster, write_shapes

VILLAGES_ACROSS = 12
BOX_PX = 160
SPACING_PX = 176
# The imagery lies across the edge between two cells, so that the demo has more than one to scan.
ORIGIN = (455_540, 110_600)
LOG_GAIN = {"truck": 0.14, "house": 0.03, "hut": 0.0}
REMOTE_LOG_PENALTY = 0.35
VENDOR_BIAS = 0.05


def write_labelled_scenes(folder: Path, random: np.random.Generator) -> None:
    for place, name in enumerate(["train/a", "train/b", "test/c"]):
        grid = utm_grid(ORIGIN[0] + 500 * place, ORIGIN[1] + 3000, 640, 640)
        things = scatter(random.choice(list(PARENTS), 220).tolist(), 0, 0, grid.width, random)
        write_raster(folder / f"{name}.tif", grid, draw_scene(grid, things, random))
        write_labels(folder / f"{name}.geojson", grid, things)


def write_villages(folder: Path, random: np.random.Generator) -> None:
    """Consumption rises with trucks and houses. Remote villages consume less than their objects suggest."""
    side = VILLAGES_ACROSS * SPACING_PX
    grid, things, rows = utm_grid(*ORIGIN, side, side), [], []
    lights = np.zeros((VILLAGES_ACROSS, VILLAGES_ACROSS, 1), np.float32)
    for row, column in product(range(VILLAGES_ACROSS), repeat=2):
        counts = {"truck": random.integers(0, 10), "house": random.integers(2, 12), "hut": random.integers(2, 14)}
        x, y = (column + 0.5) * SPACING_PX, (row + 0.5) * SPACING_PX
        kinds = [kind for kind, count in counts.items() for _ in range(count)]
        things += scatter(kinds, x - BOX_PX / 2, y - BOX_PX / 2, BOX_PX, random)
        wealth, is_remote = sum(LOG_GAIN[kind] * count for kind, count in counts.items()), random.random() < 0.4
        lights[row, column] = np.exp(wealth + random.normal(0, 0.5))
        lon, lat = grid.to_lonlat(x, y)
        consumption = np.exp(wealth - REMOTE_LOG_PENALTY * is_remote + random.normal(0, 0.06))
        village = {"village": f"{len(rows) + 1:03d}", "lat": float(lat), "lon": float(lon), "consumption": consumption}
        rows.append(
            village | {"access": "remote" if is_remote else "road"} | {f"planted_{k}s": n for k, n in counts.items()}
        )
    pl.DataFrame(rows).write_csv(folder / "survey.csv", float_precision=7)

    rgb, half = draw_scene(grid, things, random), side // 2
    for top, left in product((0, half), repeat=2):
        part = grid.window(left, top, half, half)
        write_raster(folder / f"imagery/{top}_{left}.tif", part, rgb[top : top + half, left : left + half])
    write_raster(folder / "nightlights.tif", utm_grid(*ORIGIN, *lights.shape[:2], SPACING_PX * PIXEL_M), lights)
    halves = [((0, 0, half, side), {"name": "West"}), ((half, 0, side, side), {"name": "East"})]
    write_shapes(folder / "districts.geojson", grid, halves)


def write_vendor_map(file: Path, random: np.random.Generator, places: int = 600) -> None:
    """Someone else's predictions of a poverty rate: one fair, and one too high by VENDOR_BIAS for a minority."""
    is_minority, rate = random.random(places) < 0.4, random.beta(4, 6, places)
    fair = rate + random.normal(0, 0.04, places)
    columns = {
        "place": np.arange(1, places + 1),
        "lat": random.uniform(0, 3, places),
        "lon": random.uniform(31, 34, places),
    }
    columns |= {"minority": is_minority.astype(int), "poverty_rate": rate}
    pl.DataFrame(columns | {"fair_map": fair, "biased_map": fair + VENDOR_BIAS * is_minority}).write_csv(
        file, float_precision=6
    )
