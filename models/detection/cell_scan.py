"""Scanning one cell: a pure function from paths to rows, which runs here or on a Dask worker."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import shapely

from ...core import ground
from ...core.cells import cell_bounds
from ...core.errors import UnreadableSceneError
from ...core.grid import Grid, Pixels, PixelSource
from ...core.threads import map_ahead
from ..engines import MIN_TRIAL_PIXELS
from .boxes import CLASS, SCORE, distinct_boxes
from .trained import TrainedDetector
from .windows import HALO_PX, MARGIN_PX, plan_windows

if TYPE_CHECKING:
    from ..engines.choice import Trial
    from ..engines.running import Engine

CALIBRATION_WINDOWS = 24
TRIAL_WINDOW_PX = 512
TRIAL_WINDOWS = 1000
TRIAL_OBJECTS = 3000


@dataclass(frozen=True)
class TrialGround:
    """Windows drawn at random from the whole imagery, on which fast back ends are tried."""

    name: str
    mosaic: PixelSource
    grids: list[Grid]

    def images(self, grids: list[Grid]) -> Iterator[np.ndarray]:
        return (pixels.rgb for pixels in map_ahead(self._read, grids) if pixels and pixels.valid.any())

    def _read(self, grid: Grid) -> Pixels | None:
        with suppress(UnreadableSceneError):  # It fails its own cells, not the trial.
            return self.mosaic.read(grid)


def trial_windows(shapes: np.ndarray, pixel_m: float) -> np.ndarray | None:
    """The bounds of distinct windows, drawn in proportion to area. None where there is too little ground."""
    parts = shapely.get_parts(shapes)
    bounds = shapely.bounds(parts)
    areas = shapely.area(parts) * np.prod(ground.metres_per_degree(bounds[:, 1]), axis=0)
    if areas.sum() / pixel_m**2 < MIN_TRIAL_PIXELS:
        return None
    random = np.random.default_rng(0)
    drawn = random.choice(len(parts), TRIAL_WINDOWS, p=areas / areas.sum())
    lon, lat = random.uniform(bounds[drawn, :2], bounds[drawn, 2:]).T
    side_m = TRIAL_WINDOW_PX * pixel_m
    high = side_m / float(ground.metres_per_degree(0)[1])
    lat = (np.floor(lat / high) + 0.5) * high
    wide = side_m / ground.metres_per_degree(lat)[0]
    centres = np.array(list(dict.fromkeys(zip((np.floor(lon / wide) + 0.5) * wide, lat, strict=True))))
    return ground.square_bounds(centres[:, 0], centres[:, 1], side_m)


@dataclass(frozen=True)
class Scanner:
    detector: TrainedDetector
    file: Path
    cache: Path
    backend: str
    trial_ground: TrialGround | None

    def engine(self) -> "Engine":
        from ..engines.choice import shared_engine
        from .checkpoints import RawDetector

        return shared_engine(lambda: RawDetector(self.file), self.cache, self.backend, self._trial())

    def _trial(self) -> "Trial | None":
        from ..engines.choice import Trial

        if (drawn := self.trial_ground) is None:
            return None
        split = min(CALIBRATION_WINDOWS, len(drawn.grids) // 3)

        def counts(engine: "Engine") -> Iterator[np.ndarray]:
            for _, anchors in engine.run((None, rgb) for rgb in drawn.images(drawn.grids[split:])):
                boxes = distinct_boxes(anchors)
                counted = boxes[boxes[:, SCORE] >= self.detector.min_score, CLASS].astype(int)
                yield np.bincount(counted, minlength=len(self.detector.class_names))

        return Trial(drawn.name, lambda: list(drawn.images(drawn.grids[:split])), counts, TRIAL_OBJECTS)


def scan_cell(cell: str, mosaic: PixelSource, scanner: Scanner) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cell's detections and its coverage."""
    from .scanning import on_the_map, scan

    detector, engine = scanner.detector, scanner.engine()
    # With whole strides in a cell, its neighbour's network sees the same lattice, and they agree on who owns an object.
    grid = Grid.over(cell_bounds(cell), detector.pixel_m, multiple=MARGIN_PX)
    halo = grid.window(-HALO_PX, -HALO_PX, grid.width + 2 * HALO_PX, grid.height + 2 * HALO_PX)
    extent = shapely.transform(mosaic.extent(halo), lambda points: points - HALO_PX)
    found = scan(grid, plan_windows(extent), mosaic.read, engine)

    objects = on_the_map(grid, found.boxes)
    objects = objects.with_columns(
        scene=pl.Series(mosaic.names).gather(objects["scene"]),
        class_name=pl.Series(detector.class_names).gather(objects["class"]),
        parent_class=pl.Series(detector.parent_classes, dtype=pl.String).gather(objects["class"]),
    )
    observed = None if shapely.is_empty(found.observed) else shapely.to_wkb(grid.shape_to_lonlat(found.observed))
    coverage = {"area_m2": found.area_m2, "backend": engine.name, "weights": detector.weights, "geometry": observed}
    return objects, pl.DataFrame([coverage])
