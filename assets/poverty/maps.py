"""Predictions over an area, from the feature sets that exist away from the survey."""

from functools import partial
from typing import Annotated

import polars as pl

from ...models.poverty.feature_sets import leading_model
from ...models.poverty.map_boxes import tile_areas
from ...models.poverty.mapping import describe_boxes, map_poverty, weigh_boxes
from ...planner.inputs import Keys
from ...planner.steps import step
from ...sources.areas import read_named_areas
from ...sources.rasters import count_people, population_tiles
from ...storage.tables.poverty import POVERTY_AREAS, POVERTY_MAP
from ...study.poverty import Survey
from ..common import StudyPlan
from .cluster_features import PovertyLine, Training
from .ground import SURVEY_SCENES, ObjectsOnMap, Sources, ground_sets
from .surveys import EACH_SURVEY, map_boxes


def _check(survey: Survey, plan: StudyPlan) -> None:
    map_boxes(survey, plan)
    if survey.map and survey.map.population:
        population_tiles(survey.map.population)


@step(
    POVERTY_MAP,
    POVERTY_AREAS,
    over=EACH_SURVEY,
    after=[SURVEY_SCENES],
    version=2,
    when=lambda survey: survey.map,
    check=_check,
)
def poverty_map(
    survey: Annotated[Survey, Keys("map", "box_km", "rasters", "min_score", "models")],
    training: Training,
    poverty_line: PovertyLine,
    sources: Sources,
    objects: ObjectsOnMap,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A prediction for each box of the map, and their mean in each named area."""
    assert survey.map
    outlines = read_named_areas(survey.map)
    boxes = tile_areas(outlines, survey.box_km, survey.map.key())
    people = partial(count_people, survey.map.population) if survey.map.population else None
    places, weights = describe_boxes(boxes, people), weigh_boxes(boxes, outlines, people)
    sets = sources.with_combined(ground_sets(boxes, objects, survey.min_score, survey.rasters))

    mapped, areas = map_poverty(training.with_line(poverty_line), leading_model(survey.models), sets, places, weights)
    return mapped, areas.with_columns(
        weighted_by=pl.lit("population" if people else "area"),
        population=pl.col("total_weight") if people else None,
    )
