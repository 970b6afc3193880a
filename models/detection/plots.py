"""Labelled scenes as the detector sees them: staged for training, split for validation, and scanned for scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
import shapely

from ...core.grid import Grid, PixelSource
from ...core.progress import track
from ..engines.running import Engine
from .boxes import CLASS, SCORE, bounds
from .crops import MIN_VISIBLE, Sample, outlines_of
from .metrics import BOUNDS, mark_hits
from .scanning import scan
from .windows import plan_windows

VALIDATION_SHARE = 1 / 8
MIN_SCENES_TO_HOLD_OUT_WHOLE = 16
STAGING_PX = 2048
PARTS_ACROSS = 3
PLACED = {"class_name": pl.String, "scene": pl.Int64, "part": pl.Int64}


class LabelledScene(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def shapes(self) -> np.ndarray: ...

    @property
    def names(self) -> list[str]: ...

    def pixels(self) -> PixelSource: ...


@dataclass(frozen=True)
class Plot:
    """A labelled scene, or a strip of one, on a grid at the detector's resolution."""

    labelled: LabelledScene
    grid: Grid

    @classmethod
    def whole(cls, labelled: LabelledScene, pixel_m: float) -> "Plot":
        own = labelled.grid
        lon, lat = own.to_lonlat([0, own.width, 0, own.width], [0, 0, own.height, own.height])
        return cls(labelled, Grid.over((lon.min(), lat.min(), lon.max(), lat.max()), pixel_m))

    def objects(self, min_visible: float = 0) -> tuple[np.ndarray, list[str]]:
        """The shapes that show on the plot, clipped to it, in pixels, and their classes."""
        shapes = shapely.make_valid(self.grid.shapes_to_pixels(self.labelled.shapes))
        seen = shapely.intersection(shapes, self.labelled.pixels().extent(self.grid))
        kept = np.flatnonzero(
            shapely.area(shapely.envelope(seen)) > min_visible * shapely.area(shapely.envelope(shapes))
        )
        return seen[kept], [self.labelled.names[index] for index in kept]


def hold_out(scenes: Sequence[LabelledScene], pixel_m: float) -> tuple[list[Plot], list[Plot]]:
    """Training and validation plots: an eighth of the scenes or, where they are few, a strip of each."""
    plots = [Plot.whole(scene, pixel_m) for scene in scenes]
    if len(plots) >= MIN_SCENES_TO_HOLD_OUT_WHOLE:
        held = set(np.random.default_rng(0).permutation(len(plots))[: round(len(plots) * VALIDATION_SHARE)])
        return [p for i, p in enumerate(plots) if i not in held], [p for i, p in enumerate(plots) if i in held]
    training, validation = [], []
    for plot in plots:
        size = np.array([plot.grid.width, plot.grid.height])
        strip = np.where(np.arange(2) == size.argmax(), np.ceil(size * VALIDATION_SHARE), 0).astype(int)
        training.append(Plot(plot.labelled, plot.grid.window(0, 0, *(size - strip))))
        start = np.where(strip, size - strip, 0)
        validation.append(Plot(plot.labelled, plot.grid.window(*start, *(size - start))))
    return training, validation


def stage(plots: list[Plot], classes: list[str], folder: Path) -> list[Sample]:
    """The plots' pixels in one memory-mapped file, so that no training set has to fit in memory."""
    ends = np.cumsum([plot.grid.width * plot.grid.height * 3 for plot in plots])
    with (folder / "pixels").open("wb") as file:
        for plot in track(plots, "Staging images", len(plots)):
            mosaic, grid = plot.labelled.pixels(), plot.grid
            for top in range(0, grid.height, STAGING_PX):
                height = min(STAGING_PX, grid.height - top)
                lefts = range(0, grid.width, STAGING_PX)
                row = [mosaic.read(grid.window(x, top, min(STAGING_PX, grid.width - x), height)).rgb for x in lefts]
                file.write(np.hstack(row).tobytes())
    samples = []
    for plot, pixels in zip(plots, np.split(np.memmap(folder / "pixels", np.uint8, "r"), ends[:-1]), strict=True):
        shapes, names = plot.objects(MIN_VISIBLE)
        indices = np.array([classes.index(name) for name in names], int)
        samples.append(Sample(pixels.reshape(plot.grid.height, -1, 3), outlines_of(shapes), indices))
    return samples


def find_and_match(plots: list[Plot], engine: Engine, classes: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every detection on the plots marked as a hit or not, and every true object. Each has its scene and part."""
    spelled = {name.casefold(): name for name in classes}
    hits, objects = (
        [pl.DataFrame(schema=PLACED | {"score": pl.Float64, "is_hit": pl.Boolean})],
        [pl.DataFrame(schema=PLACED)],
    )
    for number, plot in enumerate(track(plots, "Scoring scenes", len(plots))):
        mosaic = plot.labelled.pixels()
        boxes = scan(plot.grid, plan_windows(mosaic.extent(plot.grid)), mosaic.read, engine).boxes
        shapes, names = plot.objects()
        seen = bounds(boxes).clip(0, [plot.grid.width, plot.grid.height] * 2)
        found = _frame(seen, [classes[int(index)] for index in boxes[:, CLASS]], number, plot.grid)
        names = [spelled.get(name.casefold(), name) for name in names]
        truth = _frame(shapely.bounds(shapes).reshape(-1, 4), names, number, plot.grid)
        hits.append(mark_hits(found.with_columns(score=boxes[:, SCORE]), truth))
        objects.append(truth.drop(BOUNDS))
    return pl.concat(hits), pl.concat(objects)


def _frame(edges: np.ndarray, names: list[str], scene: int, grid: Grid) -> pl.DataFrame:
    middle = (edges[:, :2] + edges[:, 2:]) / 2 / [grid.width, grid.height]
    part = (middle * PARTS_ACROSS).astype(int).clip(0, PARTS_ACROSS - 1) @ [1, PARTS_ACROSS]
    placed = pl.DataFrame([names, np.full(len(names), scene), part], PLACED, orient="col")
    return placed.hstack(pl.DataFrame(dict(zip(BOUNDS, edges.T, strict=True))))
