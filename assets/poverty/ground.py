"""What can be measured on any ground, as inputs: a survey's objects and rasters."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import polars as pl
import shapely

from ...core.paths import Paths
from ...models.poverty.box_features import Boxes, ObjectSource
from ...models.poverty.feature_sets import FeatureSources
from ...models.poverty.features import SCALES, Features, observed
from ...models.poverty.settlement import MappedObjects
from ...planner.inputs import From, Rows, Stored, Value
from ...planner.steps import Upstream, safe_name
from ...sources.rasters import box_means
from ...storage.stored import StoredRows
from ...storage.tables.detection import COVERAGE, DETECTIONS, DETECTOR_SCORES, DETECTORS
from ...storage.tables.lake import SCENES
from ...study.poverty import Survey
from ..common import StudyPlan
from ..detection.cells import UNPLACED
from ..detection.detections import detections
from ..imagery.scenes import scenes_key
from .surveys import cluster_cells, map_cells


def feature_sources(survey: Survey, plan: StudyPlan) -> FeatureSources:
    detectors = [detector.name for detector in plan.study.detectors_of(survey.imagery)]
    return FeatureSources(detectors, list(survey.columns), list(survey.rasters), list(survey.objects))


def _scene_keys(survey: Survey, plan: StudyPlan) -> list[str]:
    return [scenes_key(plan.study.imagery[survey.imagery])] if survey.imagery else []


def _map_scene_keys(survey: Survey, plan: StudyPlan) -> list[str]:
    return [scenes_key(plan.study.imagery[survey.map_imagery])] if survey.map_imagery else []


def _detector_keys(survey: Survey, plan: StudyPlan) -> list[str]:
    return [safe_name(detector.name) for detector in plan.study.detectors_of(survey.imagery)]


def _objects_in(cells: Callable[[Survey, StudyPlan], set[str]], imagery_of: Callable[[Survey], str | None]) -> From:
    """The objects of each of the survey's detectors, in some cells of some imagery."""

    def cell_keys(survey: Survey, plan: StudyPlan) -> list[str]:
        if (imagery := imagery_of(survey)) is None:
            return []
        wanted = cells(survey, plan) | {UNPLACED}
        scanned = plan.partitions(detections, imagery=imagery)
        return [key for key, part in scanned.items() if part.subject.quadkey in wanted]

    def objects(
        detectors: Annotated[pl.DataFrame, Rows(DETECTORS, _detector_keys)],
        scores: Annotated[pl.DataFrame, Rows(DETECTOR_SCORES, _detector_keys)],
        found: Annotated[StoredRows, Stored(DETECTIONS, cell_keys)],
        searched: Annotated[StoredRows, Stored(COVERAGE, cell_keys)],
    ) -> list[ObjectSource]:
        sources = []
        for name, classes, parents in detectors.select("detector", "class_names", "parent_classes").rows():
            min_score = scores.filter(detector=name)["min_score"][0]
            own, cells = found.where(detector=name), searched.where(detector=name).read(["geometry", "scan", "chance"])
            outlines = np.asarray(shapely.from_wkb(cells["geometry"].drop_nulls().to_numpy()))
            share = cells.filter(scan="sampled")["chance"].min()
            bounds = partial(own.in_boxes, "sampled_counts_in_boxes", share=share) if share else None
            sums = partial(own.in_boxes, "objects_in_boxes")
            sources.append(ObjectSource(name, classes, parents, min_score, outlines, sums, bounds))
        return sources

    return From(objects)


SURVEY_SCENES = Upstream(SCENES, _scene_keys)
MAP_SCENES = Upstream(SCENES, _map_scene_keys)
Sources = Annotated[FeatureSources, Value("feature sets", feature_sources)]
ObjectsNearClusters = Annotated[list[ObjectSource], _objects_in(cluster_cells, lambda survey: survey.imagery)]
ObjectsOnMap = Annotated[list[ObjectSource], _objects_in(map_cells, lambda survey: survey.map_imagery)]


def ground_sets(
    boxes: Boxes, survey: Survey, objects: list[ObjectSource], mapped: list[MappedObjects], rasters: dict[str, Paths]
) -> dict[str, Features]:
    """The feature sets that exist anywhere: each detector's, those of mapped objects, and each raster's."""
    sets: dict[str, Features] = {}
    for source in objects:
        (at_threshold,) = source.sets(boxes, [survey.min_score or source.min_score])
        sets |= at_threshold
    sets |= {each.name: each.features(boxes, survey.box_km) for each in mapped}
    for name, files in rasters.items():
        means = box_means(files, boxes.bounds)
        sets[name] = observed(boxes.ids, means.bands, means.mean, means.coverage)
    return sets


def surroundings(boxes: Boxes, rasters: dict[str, Paths]) -> dict[str, Features]:
    """Each raster at the other scales."""
    found = {}
    for name, files in rasters.items():
        means = [box_means(files, boxes.scaled(factor).bounds) for factor in SCALES.values()]
        names = [f"{band}.{scale}" for scale in SCALES for band in means[0].bands]
        values, coverage = np.hstack([each.mean for each in means]), np.hstack([each.coverage for each in means])
        found[name] = Features(boxes.ids, names, values, coverage)
    return found
