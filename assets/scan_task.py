"""Scanning one cell: a pure function from paths to rows, which runs here or on a Dask worker."""

import threading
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
from ..sources.scenes import UnreadableSceneError

if TYPE_CHECKING:
    from ..models.engines import Engine, Trial

CALIBRATION_WINDOWS = 24
TRIAL_OBJECTS = 3000

_engines: dict[tuple[Any, ...], "Engine"] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class TrialGround:
    """Windows drawn at random from the whole imagery, on which fast back ends are tried."""

    name: str
    mosaic: Mosaic
    grids: list[Grid]

    def pixels(self, grids: list[Grid]) -> Iterator[Pixels]:
        return (pixels for pixels in map_ahead(self._read, grids) if pixels and pixels.valid.any())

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
        """Loaded once per process."""
        from ..models.detection.network import RawDetector
        from ..models.engines import choose_engine

        key = (self.cache, self.backend, self.trial_ground and self.trial_ground.name)
        with _loading:
            if key not in _engines:
                network = RawDetector(self.lake / self.detector["weights"])
                in_float = network.layers_to_keep_in_float()
                _engines[key] = choose_engine(network, self.cache, self.backend, self._trial(), in_float)
            return _engines[key]

    def _trial(self) -> "Trial | None":
        from ..models.engines import Trial

        if (ground := self.trial_ground) is None:
            return None
        split = min(CALIBRATION_WINDOWS, len(ground.grids) // 3)
        checked: list[Grid] = []

        def count(engine: "Engine") -> np.ndarray:
            """The first engine goes on until it has seen enough objects, and the others see the same windows."""
            is_first, by_class = not checked, np.zeros(len(self.detector["class_names"]), int)
            windows = ground.pixels(ground.grids[split:] if is_first else checked)
            for grid, anchors in engine.run((pixels.grid, pixels.rgb) for pixels in windows):
                boxes = distinct_boxes(anchors)
                np.add.at(by_class, boxes[boxes[:, SCORE] >= self.detector["min_score"], CLASS].astype(int), 1)
                if is_first:
                    checked.append(grid)
                    if by_class.sum() >= TRIAL_OBJECTS:
                        break
            return np.r_[by_class.sum(), by_class]

        return Trial(ground.name, lambda: [pixels.rgb for pixels in ground.pixels(ground.grids[:split])], count)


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
