"""For planning: the cells of ground that are scanned, and the pixels that each one reads."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from ...core import ground
from ...core.cells import cell_bounds, cells_near
from ...core.errors import EarthtallyError
from ...models.detection.windows import HALO_PX, MARGIN_PX, MULTIPLE_PX
from ...planner.inputs import Selection
from ...planner.steps import Partition, Partitioning
from ...sources.mosaic import Mosaic
from ...sources.scene_index import open_scenes
from ...study.detection import Detector
from ...study.file import Study
from ...study.imagery import Imagery
from ..common import StudyPlan, per_plan
from ..imagery.ground import Clouds, area_of, footprints, limits_near, wanted_ground
from ..imagery.scenes import files_of, fingerprint_scenes, last_scene_index, scene_index
from ..poverty.surveys import check_survey_ground, survey_cells

# A file that has never been readable could lie anywhere. It fails this stand-in cell, which every survey waits for.
UNPLACED = "unplaced"
REACH_PX = HALO_PX + MARGIN_PX + MULTIPLE_PX


@dataclass(frozen=True)
class Pairing:
    imagery: Imagery
    detector: Detector


@dataclass(frozen=True)
class Cell(Pairing):
    quadkey: str

    @property
    def reach_m(self) -> float:
        """How far beyond the cell its windows read."""
        return REACH_PX * self.detector.pixel_m


def _pairings(study: Study) -> list[Partition[Pairing]]:
    return [
        Partition({"imagery": imagery.name, "detector": detector.name}, Pairing(imagery, detector))
        for imagery in study.imagery.values()
        for detector in study.detectors_of(imagery.name)
    ]


def _cells(pairing: Partition[Pairing], plan: StudyPlan) -> Iterator[Partition[Cell]]:
    imagery, detector = pairing.subject.imagery, pairing.subject.detector
    unplaced = [UNPLACED] if last_scene_index(imagery, plan)["geometry"].has_nulls() else []
    for quadkey in [*_cells_to_scan(imagery, plan), *unplaced]:
        yield Partition(pairing.names | {"cell": quadkey}, Cell(imagery, detector, quadkey))


def _check_cells_are_known(pairing: Pairing, plan: StudyPlan) -> None:
    imagery = pairing.imagery
    scene_index(imagery, plan)
    if imagery.surveys_only:
        for survey in plan.study.surveys_on(imagery.name):
            check_survey_ground(survey, plan)


EACH_CELL = Partitioning[Cell]("cells", _pairings, _cells, _check_cells_are_known)


@per_plan
def _cells_to_scan(imagery: Imagery, plan: StudyPlan) -> dict[str, list[int]]:
    """Each cell that holds wanted ground, with the pieces of that ground which touch it."""
    cells = cells_near(wanted_ground(imagery, plan), margin_m=-0.01)  # A scene that ends on an edge does not cross it.
    if not imagery.surveys_only:
        return cells
    wanted = {
        cell for survey in plan.study.surveys_on(imagery.name) for cell in survey_cells(survey, imagery.name, plan)
    }
    return {cell: touching for cell, touching in cells.items() if cell in wanted}


def check_ground(cell: Cell, plan: StudyPlan) -> None:
    if area_of(cell.imagery, plan) is not None and not len(wanted_ground(cell.imagery, plan)):
        raise EarthtallyError(f"{cell.imagery.key('area')} touches none of the scenes.")


def pixels_of_cell(cell: Cell, plan: StudyPlan) -> Selection[Mosaic]:
    imagery, rows = cell.imagery, _scene_rows(cell, plan)
    every_name = _scene_names(imagery, plan)
    names = [every_name[row] for row in rows]
    area, clouds = _limits(cell, names, plan)
    scenes = fingerprint_scenes(imagery, names, cell.detector.pixel_m, plan)
    fingerprint = {
        "scenes": scenes.files,
        "reading": scenes.readings or None,
        "bands": imagery.bands,
        "date": imagery.date,
        "area": None if area is None else shapely.to_wkb(area, hex=True),
        "masks": {name: shapely.to_wkb(cloud, hex=True) for name, cloud in clouds.items()} or None,
    }

    def load() -> Mosaic:
        return Mosaic(
            open_scenes(scene_index(imagery, plan)[rows], files_of(imagery, plan), imagery.date), area, clouds
        )

    return Selection(fingerprint, load)


def km2_to_scan(cell: Cell, plan: StudyPlan) -> float:
    """The imaged area of a cell, before any nodata is known."""
    if cell.quadkey == UNPLACED:
        return 0
    pieces = wanted_ground(cell.imagery, plan)[_cells_to_scan(cell.imagery, plan)[cell.quadkey]]
    return ground.area_m2(shapely.clip_by_rect(shapely.union_all(pieces), *cell_bounds(cell.quadkey))) / 1e6


def _scene_rows(cell: Cell, plan: StudyPlan) -> list[int]:
    """The rows of the scene index that the cell reads."""
    index = scene_index(cell.imagery, plan)
    if cell.quadkey == UNPLACED:
        return index["geometry"].is_null().arg_true().to_list()
    key = ("cells near", id(cell.imagery), cell.reach_m)
    return plan.once(key, lambda: cells_near(footprints(cell.imagery, plan), cell.reach_m))[cell.quadkey]


@per_plan
def _scene_names(imagery: Imagery, plan: StudyPlan) -> list[str]:
    return scene_index(imagery, plan)["scene"].to_list()


def _limits(cell: Cell, names: list[str], plan: StudyPlan) -> tuple[shapely.Geometry | None, Clouds]:
    if not (cell.imagery.area or cell.imagery.masks) or cell.quadkey == UNPLACED:
        return None, {}
    bounds = np.array(cell_bounds(cell.quadkey))
    reach = cell.reach_m / ground.metres_per_degree(np.abs(bounds[1::2]).max())[0]
    widened = bounds + reach * np.array([-1, -1, 1, 1])
    return limits_near(cell.imagery, names, ground.boxes(widened[None])[0], plan)
