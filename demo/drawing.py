"""Drawing synthetic ground and writing it as real files."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine

from ..core.grid import Grid

PIXEL_M = 0.5
CRS = "EPSG:32636"
PARENTS = {"hut": "building", "house": "building", "truck": "vehicle"}
SIZES_PX = {"hut": (11, 11), "house": (17, 12), "truck": (15, 7)}
COLOURS = {"hut": (190, 150, 80), "house": (205, 210, 220), "truck": (40, 80, 190)}


@dataclass(frozen=True)
class Thing:
    kind: str
    x: float
    y: float
    is_upright: bool = False

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        width, height = SIZES_PX[self.kind][:: -1 if self.is_upright else 1]
        left, top = round(self.x - width / 2), round(self.y - height / 2)
        return left, top, left + width, top + height


def utm_grid(east: float, north: float, width: int, height: int, pixel_m: float = PIXEL_M) -> Grid:
    return Grid(CRS, Affine(pixel_m, 0, east, 0, -pixel_m, north), width, height)


def draw_ground(grid: Grid, random: np.random.Generator) -> np.ndarray:
    """Patchy grass and soil."""
    coarse = random.random((grid.height // 48 + 2, grid.width // 48 + 2)).astype(np.float32)
    dryness = cv2.resize(coarse, (grid.width, grid.height), interpolation=cv2.INTER_CUBIC)[..., None]
    ground = (
        np.array([70, 105, 60]) + dryness * np.array([55, 10, 20]) + random.normal(0, 4, (grid.height, grid.width, 1))
    )
    return ground.clip(0, 255).astype(np.uint8)


def draw_thing(rgb: np.ndarray, thing: Thing, random: np.random.Generator) -> None:
    left, top, right, bottom = thing.bounds
    colour = (np.array(COLOURS[thing.kind]) + random.normal(0, 8, 3)).clip(0, 250).tolist()
    for shift, paint in ((1, (35, 45, 35)), (0, colour)):
        if thing.kind == "hut":
            cv2.circle(rgb, (left + 5 + shift, top + 5 + shift), 5, paint, -1)
        else:
            cv2.rectangle(rgb, (left + shift, top + shift), (right - 1 + shift, bottom - 1 + shift), paint, -1)


def draw_rubble(rgb: np.ndarray, thing: Thing, random: np.random.Generator) -> None:
    left, top, right, bottom = thing.bounds
    ruin = rgb[top:bottom, left:right]
    ruin[:] = random.integers(60, 170, (*ruin.shape[:2], 1)) + np.array([12, 4, 0])


def scatter(kinds: list[str], left: float, top: float, side_px: int, random: np.random.Generator) -> list[Thing]:
    """Things at random in a square, each on a plot of its own."""
    plot = 22
    across = side_px // plot
    spots = random.permutation(across**2)[: len(kinds)]
    x, y = (np.array([spots % across, spots // across]) + 0.5) * side_px / across + random.uniform(
        -1, 1, (2, len(spots))
    )
    return [Thing(kind, left + x[i], top + y[i], random.random() < 0.5) for i, kind in enumerate(kinds[: len(spots)])]


def draw_scene(grid: Grid, things: list[Thing], random: np.random.Generator) -> np.ndarray:
    rgb = draw_ground(grid, random)
    for thing in things:
        draw_thing(rgb, thing, random)
    return rgb


def write_raster(path: Path, grid: Grid, pixels: np.ndarray) -> None:
    """`pixels` is rows × columns × bands."""
    path.parent.mkdir(parents=True, exist_ok=True)
    profile = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    with rasterio.open(path, "w", "GTiff", count=pixels.shape[2], dtype=pixels.dtype, tiled=True, **profile) as file:
        file.write(pixels.transpose(2, 0, 1))


def write_shapes(path: Path, grid: Grid, shapes: list[tuple[tuple[int, int, int, int], dict[str, str]]]) -> None:
    """GeoJSON of boxes in the grid's pixels, each with its properties."""
    features = [
        {
            "type": "Feature",
            "properties": properties,
            "geometry": json.loads(shapely.to_geojson(grid.shape_to_lonlat(shapely.box(*box)))),
        }
        for box, properties in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def write_labels(path: Path, grid: Grid, things: list[Thing]) -> None:
    write_shapes(path, grid, [(thing.bounds, {"class": thing.kind, "parent": PARENTS[thing.kind]}) for thing in things])
