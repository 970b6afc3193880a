"""A synthetic country whose districts' poverty is known, and surveys of it, in their true file formats."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from affine import Affine
from scipy.ndimage import gaussian_filter
from scipy.stats import norm
from support import write_study

from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster, write_shapes

ACROSS, DISTRICT_PX, MARGIN_PX = 6, 30, 12
SIDE = ACROSS * DISTRICT_PX
GRID = Grid("EPSG:4326", Affine(0.01, 0, 30, 0, -0.01, 2), SIDE, SIDE)
LINE, HOUSEHOLD_SPREAD = 2.0, 0.5

STUDY = """
    [surveys.s]
    table = "households.csv"
    id = "cluster"
    target = "cons"
    households = { weight = "weight", size = "size" }
    poverty_line = 2.0
    models = "spatial"
    rasters = { lights = "lights.tif" }
    map = { area = "districts.geojson", name = "name", population = "people.tif" }
"""


@dataclass
class Country:
    villages: pl.DataFrame
    lights: np.ndarray

    @classmethod
    def make(cls, seed, villages=2500, district_spread=0.1):
        """Wealth follows a village's size, which shows in its lights, and its region, district and own luck."""
        random = np.random.default_rng(seed)
        row, column = np.divmod(random.choice(SIDE**2, villages, replace=False), SIDE)
        region = gaussian_filter(random.normal(size=(SIDE, SIDE)), 20, mode="wrap")
        size, district = random.normal(size=villages), row // DISTRICT_PX * ACROSS + column // DISTRICT_PX
        level = 0.75 + 0.25 * size + 0.25 * (region / region.std())[row, column] + random.normal(0, 0.12, villages)
        level += random.normal(0, district_spread, ACROSS**2)[district]
        lon, lat = GRID.to_lonlat(column + 0.5, row + 0.5)
        places = {
            "row": row,
            "column": column,
            "lon": lon,
            "lat": lat,
            "level": level,
            "people": 800 * np.exp(0.7 * size),
        }
        lights = np.zeros((SIDE, SIDE))
        lights[row, column] = np.exp(size + random.normal(0, 0.3, villages))
        return cls(pl.DataFrame(places | {"name": [f"D{number:02d}" for number in district]}), lights)

    def truth(self):
        level = self.villages["level"].to_numpy()
        mean, z = np.exp(level + HOUSEHOLD_SPREAD**2 / 2), (np.log(LINE) - level) / HOUSEHOLD_SPREAD
        gap = norm.cdf(z) - mean / LINE * norm.cdf(z - HOUSEHOLD_SPREAD)
        rows = self.villages.with_columns(true_mean=mean, true_rate=norm.cdf(z), true_gap=gap)
        means = (pl.col("^true_.*$") * pl.col("people")).sum() / pl.col("people").sum()
        rows = rows.group_by(area_name="name").agg(means, true_people=pl.sum("people"))
        return rows.with_columns(true_rank=pl.col("true_rate").rank(descending=True))

    def households(self, seed, clusters=150, skipped=(), oversampling=1):
        random, villages = np.random.default_rng(seed), self.villages
        chance = villages["people"].to_numpy() * ~villages["name"].is_in(list(skipped)).to_numpy()
        factor = np.where(villages["level"] > villages["level"].quantile(0.7), oversampling, 1)
        drawn = np.repeat(random.choice(villages.height, clusters, p=chance * factor / (chance @ factor)), 10)
        return villages[drawn].select(
            "lon",
            "lat",
            district="name",
            cluster=np.arange(len(drawn)) // 10,
            cons=np.exp(pl.col("level") + random.normal(0, HOUSEHOLD_SPREAD, len(drawn))),
            size=random.integers(2, 8, len(drawn)),
            weight=100 / factor[drawn],
        )

    def write(self, folder, households, study=STUDY):
        write_study(folder, study)
        households.write_csv(folder / "households.csv")
        people = np.zeros((SIDE, SIDE))
        people[self.villages["row"], self.villages["column"]] = self.villages["people"]
        for name, values in (("people", people), ("lights", self.lights)):
            write_layer(folder / f"{name}.tif", values)
        corners = [(column * DISTRICT_PX, row * DISTRICT_PX) for row in range(ACROSS) for column in range(ACROSS)]
        boxes = [((x, y, x + DISTRICT_PX, y + DISTRICT_PX), {"name": f"D{n:02d}"}) for n, (x, y) in enumerate(corners)]
        write_shapes(folder / "districts.geojson", GRID, boxes)
        return folder


def write_layer(file, values):
    wider = GRID.window(-MARGIN_PX, -MARGIN_PX, SIDE + 2 * MARGIN_PX, SIDE + 2 * MARGIN_PX)
    write_raster(file, wider, np.pad(values, MARGIN_PX).astype(np.float32)[..., None])
