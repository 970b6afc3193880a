"""A city imaged each month through a war, with known dates of destruction and UNOSAT-style assessments."""

import datetime
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from .drawing import Thing, draw_rubble, draw_scene, utm_grid, write_raster, write_shapes

PATCH_PX = 24
ORIGIN = (480_000, 120_000)  # On the patch lattice, so that each house lies in one patch.
DATES = [datetime.date(2020, month, 1) for month in range(1, 11)]
ASSESSED = (2, 4, 5, 7)
STRIKES_PER_PATCH = 0.025
PEOPLE_PER_HOUSE = 5
QUARTERS = ("North-west", "North-east", "South-west", "South-east")


def write_city(folder: Path, random: np.random.Generator, across: int = 40) -> None:
    """Writes images/, damage.csv, events.csv, who lives where, and planted.csv with the first image of each ruin."""
    grid = utm_grid(*ORIGIN, across * PATCH_PX, across * PATCH_PX)
    plots = np.array([plot for plot in product(range(across), repeat=2) if random.random() < 0.7])
    centres = (plots + 0.5) * PATCH_PX + random.uniform(-2, 2, plots.shape)
    houses = [Thing("house", x, y, random.random() < 0.5) for x, y in centres]
    lon, lat = grid.to_lonlat(*centres.T)

    _write_homes(folder, houses, plots, across)

    fell = np.full(len(houses), len(DATES))
    targets = random.permutation(len(houses))[: round(STRIKES_PER_PATCH * across**2)]
    struck = random.integers(2, len(DATES), len(targets))
    for target, when in zip(targets, struck, strict=True):
        distance = np.abs(plots - plots[target]).max(1)
        is_hit = (distance == 0) | ((distance == 1) & (random.random(len(houses)) < 0.6))
        fell[is_hit] = np.minimum(fell[is_hit], when)

    rgb = draw_scene(grid, houses, random)
    for index, date in enumerate(DATES):
        for house in np.flatnonzero(fell == index):
            draw_rubble(rgb, houses[house], random)
        shift = random.integers(-2, 3, 2)
        seen = np.roll(rgb, shift if index else (0, 0), (0, 1)) * random.uniform(0.85, 1.1)
        seen = seen + random.normal(0, 3, (*rgb.shape[:2], 1))
        write_raster(folder / f"images/{date}.tif", grid, seen.clip(1, 254).astype(np.uint8))

    ruins = pl.DataFrame({"longitude": lon, "latitude": lat, "fell": fell}).filter(pl.col("fell") < len(DATES))
    ruins.with_columns(fell=pl.Series(DATES).gather(ruins["fell"])).write_csv(folder / "planted.csv")
    rounds = {}
    for number, index in enumerate(ASSESSED, 1):
        rounds[f"SensorDate_{number}"] = pl.when(pl.col("fell") <= index).then(DATES[index] + datetime.timedelta(2))
        rounds[f"Main_Damage_Site_Class_{number}"] = pl.when(pl.col("fell") <= index).then(pl.lit("Destroyed"))
    ruins.filter(pl.col("fell") <= max(ASSESSED)).with_columns(**rounds).drop("fell").write_csv(folder / "damage.csv")

    events = {
        "date": [DATES[when] - datetime.timedelta(10) for when in struck],
        "lat": lat[targets],
        "lon": lon[targets],
    }
    events = pl.DataFrame(events | {"deaths": random.poisson(4, len(targets))})
    events.filter(fell[targets] == struck).write_csv(folder / "events.csv")


def _write_homes(folder: Path, houses: list[Thing], plots: np.ndarray, across: int) -> None:
    """The footprints, a raster of their people, and four quarters."""
    grid, half = utm_grid(*ORIGIN, across * PATCH_PX, across * PATCH_PX), across * PATCH_PX // 2
    people = np.zeros((across, across, 1), np.float32)
    people[plots[:, 1], plots[:, 0]] = PEOPLE_PER_HOUSE
    write_raster(folder / "population.tif", grid.coarser(PATCH_PX), people)
    write_shapes(folder / "buildings.geojson", grid, [(house.bounds, {}) for house in houses])
    corners = zip(product((0, half), repeat=2), QUARTERS, strict=True)
    write_shapes(
        folder / "quarters.geojson", grid, [((x, y, x + half, y + half), {"name": name}) for (y, x), name in corners]
    )
