"""Detections, one cell of ground at a time."""

from dataclasses import replace
from typing import Annotated

import polars as pl

from ...core import ground
from ...core.grid import Grid
from ...models.detection.cell_scan import EarlierSample, scan_cell
from ...models.detection.scanner import Scanner
from ...models.detection.trial_ground import TrialGround, draw_windows
from ...planner.inputs import Name, Selected, Unchecked, Value
from ...planner.steps import Partition, Upstream, safe_name, step
from ...sources.mosaic import Mosaic
from ...storage.tables.detection import COVERAGE, DETECTIONS, DETECTOR_SCORES, DETECTORS
from ...storage.tables.lake import SCENES
from ..common import Backend, LakeModels, StudyPlan
from ..imagery.ground import mosaic_near, wanted_ground
from ..imagery.scenes import scenes_key
from .cells import EACH_CELL, Cell, check_ground, pixels_of_cell
from .detectors import Trained


def _min_score(cell: Cell, plan: StudyPlan) -> float:
    key = ("min_score", cell.detector.name)
    return plan.once(key, lambda: plan.read(DETECTOR_SCORES, detector=cell.detector.name)["min_score"][0])


def _trial_ground(cell: Cell, plan: StudyPlan) -> TrialGround:
    imagery, pixel_m = cell.imagery, cell.detector.pixel_m

    def draw() -> TrialGround:
        windows, pixels = draw_windows(wanted_ground(imagery, plan), pixel_m)
        # Imagery that has grown tenfold is tried anew.
        name = f"{safe_name(imagery.name)}.{float(pixel_m)}m.{_min_score(cell, plan)}.{len(str(int(pixels)))}"
        grids = [Grid.over(window, pixel_m) for window in windows]
        return TrialGround(name, mosaic_near(imagery, ground.boxes(windows), plan), grids, pixels)

    return plan.once(("trial", imagery.name, cell.detector.name), draw)


def _earlier_sample(cell: Cell, plan: StudyPlan) -> EarlierSample | None:
    """What the lake holds of the cell, if only the share has changed since."""
    if not cell.imagery.sample:
        return None
    key = Partition({"imagery": cell.imagery.name, "detector": cell.detector.name, "cell": cell.quadkey}, cell).key
    stamp, wanted = plan.stamp(detections, key), plan.status(detections, key).fingerprint or {}
    if not (stamp and "sample" in stamp.inputs):
        return None
    if {name for name, _ in stamp.inputs.items() ^ wanted.items()} != {"sample"}:
        return None
    return EarlierSample(
        plan.lake.read(DETECTIONS, [key]), plan.lake.read(COVERAGE, [key])["blocks"].explode().drop_nulls().to_list()
    )


@step(
    DETECTIONS,
    COVERAGE,
    over=EACH_CELL,
    after=[Upstream(SCENES, lambda cell, _: [scenes_key(cell.imagery)]), Upstream(DETECTOR_SCORES)],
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
    is_full: Annotated[bool | None, Value("scan", lambda cell, _: cell.imagery.scan == "full" or None)],
    sample: Annotated[float | None, Value("sample", lambda cell, _: cell.imagery.sample)],
    # These two only prepare short cuts, each of which is checked against a plain scan.
    trial: Annotated[TrialGround, Unchecked(_trial_ground)],
    min_score: Annotated[float, Unchecked(_min_score)],
    earlier: Annotated[EarlierSample | None, Unchecked(_earlier_sample)],  # Holds what its blocks would give again.
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The objects whose centres lie in the cell, and the ground that was searched."""
    files = models.file(detector.weights), models.cache(detector.weights)
    scanner = Scanner(replace(detector, min_score=min_score), *files, backend, trial, bool(is_full) or sample == 1)
    return scan_cell(cell, pixels, scanner, sample, earlier)
