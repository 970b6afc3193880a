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
HOUSEHOLDS = 10
HOUSEHOLD_LOG_SPREAD = 0.4
DISTRICTS = [["North-west", "North", "North-east"], ["West", "Centre", "East"], ["South-west", "South", "South-east"]]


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
    across, size = len(DISTRICTS[0]), side // len(DISTRICTS[0])
    districts = [
        ((column * size, row * size, (column + 1) * size, (row + 1) * size), {"name": DISTRICTS[row][column]})
        for row, column in product(range(across), repeat=2)
    ]
    write_shapes(folder / "districts.geojson", grid, districts)
    _write_people(folder, pl.DataFrame(rows), random)


def _write_people(folder: Path, villages: pl.DataFrame, random: np.random.Generator) -> None:
    """Each village's people, and a sample of its households, whose mean is the village's consumption."""
    people = random.integers(100, 500, villages.height)
    raster = np.zeros((3 * VILLAGES_ACROSS, 3 * VILLAGES_ACROSS, 1), np.float32)
    raster[1::3, 1::3, 0] = people.reshape(VILLAGES_ACROSS, VILLAGES_ACROSS)
    write_raster(folder / "population.tif", utm_grid(*ORIGIN, *raster.shape[:2], SPACING_PX * PIXEL_M / 3), raster)

    size = random.integers(1, 9, (villages.height, HOUSEHOLDS))
    luck = random.lognormal(0, HOUSEHOLD_LOG_SPREAD, size.shape)
    luck /= np.average(luck, axis=1, weights=size, keepdims=True)
    households = villages.select("village", "access", "consumption").with_columns(
        weight=people / size.sum(1), size=pl.Series(size.tolist()), luck=pl.Series(luck.tolist())
    )
    households = households.explode("size", "luck").with_columns(pl.col("consumption") * pl.col("luck"))
    households.drop("luck").write_csv(folder / "households.csv", float_precision=7)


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
