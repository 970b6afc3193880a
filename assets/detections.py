"""Detections, one cell of ground at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.cells import cell_bounds, cells_near
from ..models.detection.windows import HALO_PX, MARGIN_PX, MULTIPLE_PX
from ..sources.mosaic import Mosaic
from ..sources.sections import Detector, Imagery
from ..sources.study import Study
from ..storage.tables.detection import COVERAGE, DETECTIONS
from .detectors import detector_row, detectors
from .imagery import cells_to_scan, check_cells_are_known, check_ground, footprints, limits_near, trial_ground
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partition, Partitioning, Upstream, safe_name, step
from .scan_task import Scanner, scan_cell
from .scenes import last_scene_index, open_scenes, scene_index, scene_inputs, scenes, scenes_key

# A file that has never been readable could lie anywhere. It fails this stand-in cell, which every survey waits for.
UNPLACED = "unplaced"
REACH_PX = HALO_PX + MARGIN_PX + MULTIPLE_PX


@dataclass(frozen=True)
class Cell:
    imagery: Imagery
    detector: Detector
    quadkey: str = ""

    @property
    def reach_m(self) -> float:
        """How far beyond the cell its windows read."""
        return REACH_PX * self.detector.pixel_m


def _pairings(study: Study) -> list[Partition]:
    return [
        Partition({"imagery": imagery.name, "detector": detector.name}, Cell(imagery, detector))
        for imagery in study.imagery.values()
        for detector in study.detectors_of(imagery.name)
    ]


def _cells(pairing: Partition, plan: Plan) -> Iterator[Partition]:
    imagery, detector = pairing.subject.imagery, pairing.subject.detector
    unplaced = [UNPLACED] if last_scene_index(imagery, plan)["geometry"].has_nulls() else []
    for quadkey in [*cells_to_scan(imagery, plan), *unplaced]:
        yield Partition(pairing.names | {"cell": quadkey}, Cell(imagery, detector, quadkey))


def _scene_rows(cell: Cell, plan: Plan) -> list[int]:
    """The rows of the scene index that the cell reads."""
    index = scene_index(cell.imagery, plan)
    if cell.quadkey == UNPLACED:
        return index["geometry"].is_null().arg_true().to_list()
    key = ("cells near", cell.imagery.name, cell.reach_m)
    return plan.once(key, lambda: cells_near(footprints(cell.imagery, plan), cell.reach_m))[cell.quadkey]


@per_plan
def _scene_names(imagery: Imagery, plan: Plan) -> list[str]:
    return scene_index(imagery, plan)["scene"].to_list()


def _limits(cell: Cell, names: list[str], plan: Plan) -> tuple[shapely.Geometry | None, dict[str, shapely.Geometry]]:
    if not (cell.imagery.area or cell.imagery.masks) or cell.quadkey == UNPLACED:
        return None, {}
    bounds = np.array(cell_bounds(cell.quadkey))
    reach = cell.reach_m / ground.metres_per_degree(np.abs(bounds[1::2]).max())[0]
    return limits_near(cell.imagery, names, ground.boxes(bounds[None] + reach * np.array([-1, -1, 1, 1]))[0], plan)


def _cell_inputs(cell: Cell, plan: Plan) -> dict[str, Any]:
    every = _scene_names(cell.imagery, plan)
    names = [every[row] for row in _scene_rows(cell, plan)]
    area, clouds = _limits(cell, names, plan)
    inputs = scene_inputs(cell.imagery, names, plan)
    return {
        "scenes": inputs.files,
        "reading": inputs.readings,
        "bands": cell.imagery.bands,
        "date": cell.imagery.date,
        "area": shapely.to_wkb(area, hex=True),
        "masks": {name: shapely.to_wkb(cloud, hex=True) for name, cloud in clouds.items()} or None,
        "backend": plan.study.compute.backend,
    }


def _scanner(cell: Cell, plan: Plan) -> Scanner:
    model, backend = detector_row(cell.detector, plan), plan.study.compute.backend
    name = f"{safe_name(cell.imagery.name)}.{model['pixel_m']}m"
    trial = trial_ground(cell.imagery, name, model["pixel_m"], plan) if backend == "auto" else None
    return Scanner(plan.lake.root, plan.lake.model_cache(model["weights"]), model, backend, trial)


@step(
    DETECTIONS,
    COVERAGE,
    over=Partitioning("cells", _pairings, _cells, lambda cell, plan: check_cells_are_known(cell.imagery, plan)),
    deps=[detectors],
    after=[Upstream(scenes, lambda cell, _: [scenes_key(cell.imagery)])],
    inputs=_cell_inputs,
    check=lambda cell, plan: check_ground(cell.imagery, plan),
    is_costly=True,
    is_portable=True,
    never_mixes=detectors,
)
def detections(cell: Cell, plan: Plan) -> Callable[[], tuple[pl.DataFrame, pl.DataFrame]]:
    rows = scene_index(cell.imagery, plan)[_scene_rows(cell, plan)]
    mosaic = Mosaic(open_scenes(rows, cell.imagery), *_limits(cell, rows["scene"].to_list(), plan))
    scanner = plan.once(("scanner", cell.imagery.name, cell.detector.name), lambda: _scanner(cell, plan))
    return partial(scan_cell, cell.quadkey, mosaic, scanner)


def km2_to_scan(cell: Cell, plan: Plan) -> float:
    """The imaged area of a cell, before any nodata is known."""
    if cell.quadkey == UNPLACED:
        return 0
    imaged = shapely.union_all(cells_to_scan(cell.imagery, plan)[cell.quadkey])
    return ground.area_m2(shapely.clip_by_rect(imaged, *cell_bounds(cell.quadkey))) / 1e6
