"""Detections, one cell of ground at a time."""

from typing import Annotated

import polars as pl

from ...core import ground
from ...core.grid import Grid
from ...models.detection.cell_scan import Scanner, TrialGround, scan_cell, trial_windows
from ...planner.inputs import Name, Selected, Unchecked
from ...planner.steps import Upstream, safe_name, step
from ...sources.mosaic import Mosaic
from ...storage.tables.detection import COVERAGE, DETECTIONS, DETECTORS
from ...storage.tables.lake import SCENES
from ..common import Backend, LakeModels, StudyPlan
from ..imagery.ground import mosaic_near, wanted_ground
from ..imagery.scenes import scenes_key
from .cells import EACH_CELL, Cell, check_ground, pixels_of_cell
from .detectors import Trained


def _trial_ground(cell: Cell, plan: StudyPlan) -> TrialGround | None:
    imagery, pixel_m = cell.imagery, cell.detector.pixel_m
    name = f"{safe_name(imagery.name)}.{float(pixel_m)}m"

    def draw() -> TrialGround | None:
        windows = trial_windows(wanted_ground(imagery, plan), pixel_m)
        if windows is None:
            return None
        grids = [Grid.over(window, pixel_m) for window in windows]
        return TrialGround(name, mosaic_near(imagery, ground.boxes(windows), plan), grids)

    return plan.once(("trial", name), draw) if plan.study.compute.backend == "auto" else None


@step(
    DETECTIONS,
    COVERAGE,
    over=EACH_CELL,
    after=[Upstream(SCENES, lambda cell, _: [scenes_key(cell.imagery)])],
    check=check_ground,
    is_costly=True,
    is_portable=True,
    never_mixes=DETECTORS,
)
def detections(
    cell: Annotated[str, Name("cell")],
    pixels: Annotated[Mosaic, Selected(pixels_of_cell)],
    detector: Trained,
    backend: Backend,
    models: LakeModels,
    trial: Annotated[TrialGround | None, Unchecked(_trial_ground)],  # Only picks among back ends that agree.
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The objects whose centres lie in the cell, and the ground that was searched."""
    scanner = Scanner(detector, models.file(detector.weights), models.cache(detector.weights), backend, trial)
    return scan_cell(cell, pixels, scanner)
