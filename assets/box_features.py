"""The features of any boxes on the ground, be they around clusters or across a map."""

from collections.abc import Callable

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..core.errors import EarthtallyError, suggest
from ..models.poverty.features import COMBINED, Features, combine, levels, object_sets, observed
from ..sources.rasters import box_means
from ..sources.sections import Detector, Survey
from ..storage.catalog import run_transform
from ..storage.tables.detection import COVERAGE, DETECTIONS
from .detections import UNPLACED, detections
from .detectors import detector_row, detectors
from .mechanism.plan import Plan
from .mechanism.steps import Upstream, safe_name
from .scenes import scenes, scenes_key

Cells = Callable[[Survey, Plan], set[str]]


def scans_under(cells: Cells) -> list[Upstream]:
    """What a step needs in order to count the objects in some cells of its survey's imagery."""
    return [
        Upstream(detectors, lambda survey, plan: [safe_name(d.name) for d in plan.study.detectors_of(survey.imagery)]),
        Upstream(detections, lambda survey, plan: _keys(survey, cells(survey, plan), plan) if survey.imagery else []),
    ]


SURVEY_SCENES = Upstream(
    scenes, lambda survey, plan: [scenes_key(plan.study.imagery[survey.imagery])] if survey.imagery else []
)


def ground_sets(survey: Survey, ids: list[str], bounds: np.ndarray, cells: set[str], plan: Plan) -> dict[str, Features]:
    """The feature sets that exist anywhere: each detector's, then each raster's."""
    found: dict[str, Features] = {}
    for detector in plan.study.detectors_of(survey.imagery):
        min_score = survey.min_score or detector_row(detector, plan)["min_score"]
        found |= detector_sets(survey, detector, ids, bounds, cells, [min_score], plan)[0]
    for name, files in survey.rasters.items():
        sums = box_means(files, bounds)
        found[name] = observed(ids, sums.bands, sums.mean, sums.coverage)
    return found


def detector_sets(
    survey: Survey,
    detector: Detector,
    ids: list[str],
    bounds: np.ndarray,
    cells: set[str],
    min_scores: list[float],
    plan: Plan,
) -> list[dict[str, Features]]:
    """The detector's sets at each threshold."""
    keys = _keys(survey, cells, plan, detector=detector.name)
    model = detector_row(detector, plan)
    by_level = levels(model["class_names"], model["parent_classes"])
    coverage = _coverage(plan.lake.read(COVERAGE, keys, ["geometry"])["geometry"], bounds)
    boxes = {"boxes": pl.DataFrame(bounds, ["west", "south", "east", "north"], orient="row").with_row_index("box")}
    step = float((bounds[:, 2:] - bounds[:, :2]).max()) * 1.001
    found = []
    for min_score in min_scores:
        sums = run_transform(plan.lake, "objects_in_boxes", DETECTIONS, keys, boxes, min_score=min_score, step=step)
        sets = object_sets(ids, sums, coverage, by_level)
        found.append({f"{detector.name}.{name}": features for name, features in sets.items()})
    return found


def with_combined(sets: dict[str, Features], survey: Survey, plan: Plan) -> dict[str, Features]:
    """Adds the set that puts one from each source side by side, if there are several and all are at hand."""
    sources = source_sets(survey, plan)
    if len(sources) < 2 or not set(sources) <= set(sets):
        return sets
    return sets | {COMBINED: combine({name: sets[name] for name in sources})}


def source_sets(survey: Survey, plan: Plan) -> list[str]:
    counts = [f"{detector.name}.parent.counts" for detector in plan.study.detectors_of(survey.imagery)]
    return [*counts, *survey.columns, *survey.rasters]


def headline(survey: Survey, sets: list[str], plan: Plan) -> tuple[str, str]:
    """The feature set and model to lead with. They are fixed in advance, since the best of a grid flatters."""
    sources = source_sets(survey, plan)
    chosen = survey.headline or (sources[0] if len(sources) == 1 or sources[0].endswith(".parent.counts") else COMBINED)
    if chosen not in sets:
        raise EarthtallyError(
            f'{survey.key("headline")} is "{chosen}", which is not a feature set. {suggest(chosen, sets)}'
        )
    return chosen, "gbdt" if "gbdt" in survey.models else survey.models[0]


def _keys(survey: Survey, cells: set[str], plan: Plan, **names: str) -> list[str]:
    scanned = plan.partitions(detections, imagery=survey.imagery or "", **names)
    return [key for key, part in scanned.items() if part.names["cell"] in cells or part.names["cell"] == UNPLACED]


def _coverage(outlines: pl.Series, bounds: np.ndarray) -> np.ndarray:
    parts = shapely.get_parts(shapely.make_valid(shapely.from_wkb(outlines.drop_nulls().to_numpy())))
    boxes = ground.boxes(bounds)
    box, part = shapely.STRtree(parts).query(boxes, predicate="intersects")
    seen = np.bincount(box, shapely.area(shapely.intersection(boxes[box], parts[part])), len(boxes))
    return (seen / shapely.area(boxes)).round(6).clip(0, 1)
