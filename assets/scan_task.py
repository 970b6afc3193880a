"""Scanning one cell: a pure function from paths to rows, which runs here or on a Dask worker."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import shapely

from ..core.cells import cell_bounds
from ..core.grid import Grid, Pixels
from ..core.threads import map_ahead
from ..models.detection.boxes import CLASS, SCORE, distinct_boxes
from ..models.detection.windows import HALO_PX, MARGIN_PX, plan_windows
from ..sources.mosaic import Mosaic
from ..sources.raster_files import UnreadableSceneError

if TYPE_CHECKING:
    from ..models.engines.choice import Trial
    from ..models.engines.running import Engine

CALIBRATION_WINDOWS = 24
TRIAL_OBJECTS = 3000


@dataclass(frozen=True)
class TrialGround:
    """Windows drawn at random from the whole imagery, on which fast back ends are tried."""

    name: str
    mosaic: Mosaic
    grids: list[Grid]

    def images(self, grids: list[Grid]) -> Iterator[np.ndarray]:
        return (pixels.rgb for pixels in map_ahead(self._read, grids) if pixels and pixels.valid.any())

    def _read(self, grid: Grid) -> Pixels | None:
        with suppress(UnreadableSceneError):  # It fails its own cells, not the trial.
            return self.mosaic.read(grid)


@dataclass(frozen=True)
class Scanner:
    lake: Path
    cache: Path
    detector: dict[str, Any]
    """Its row in `detectors`."""
    backend: str
    trial_ground: TrialGround | None

    def engine(self) -> "Engine":
        from ..models.detection.checkpoints import RawDetector
        from ..models.engines.choice import shared_engine

        weights = self.lake / self.detector["weights"]
        return shared_engine(lambda: RawDetector(weights), self.cache, self.backend, self._trial())

    def _trial(self) -> "Trial | None":
        from ..models.engines.choice import Trial

        if (ground := self.trial_ground) is None:
            return None
        split = min(CALIBRATION_WINDOWS, len(ground.grids) // 3)

        def counts(engine: "Engine") -> Iterator[np.ndarray]:
            for _, anchors in engine.run((None, rgb) for rgb in ground.images(ground.grids[split:])):
                boxes = distinct_boxes(anchors)
                counted = boxes[boxes[:, SCORE] >= self.detector["min_score"], CLASS].astype(int)
                yield np.bincount(counted, minlength=len(self.detector["class_names"]))

        return Trial(ground.name, lambda: list(ground.images(ground.grids[:split])), counts, TRIAL_OBJECTS)


def scan_cell(cell: str, mosaic: Mosaic, scanner: Scanner) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cell's detections and its coverage."""
    from ..models.detection.scanning import on_the_map, scan

    detector, engine = scanner.detector, scanner.engine()
    # With whole strides in a cell, its neighbour's network sees the same lattice, and they agree on who owns an object.
    grid = Grid.over(cell_bounds(cell), detector["pixel_m"], multiple=MARGIN_PX)
    halo = grid.window(-HALO_PX, -HALO_PX, grid.width + 2 * HALO_PX, grid.height + 2 * HALO_PX)
    extent = shapely.transform(mosaic.extent(halo), lambda points: points - HALO_PX)
    found = scan(grid, plan_windows(extent), mosaic.read, engine)

    objects = on_the_map(grid, found.boxes)
    objects = objects.with_columns(
        scene=pl.Series([scene.name for scene in mosaic.scenes]).gather(objects["scene"]),
        class_name=pl.Series(detector["class_names"]).gather(objects["class"]),
        parent_class=pl.Series(detector["parent_classes"], dtype=pl.String).gather(objects["class"]),
    )
    observed = None if shapely.is_empty(found.observed) else shapely.to_wkb(grid.shape_to_lonlat(found.observed))
    coverage = {"area_m2": found.area_m2, "backend": engine.name, "weights": detector["weights"], "geometry": observed}
    return objects, pl.DataFrame([coverage])
