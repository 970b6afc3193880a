"""Predictions over an area or at points, from the feature sets that exist there, and estimates for named areas."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import polars as pl

from ...core.errors import EarthtallyError, listed
from ...core.paths import Paths
from ...models.poverty.area_rows import set_to_quote
from ...models.poverty.feature_sets import Headline
from ...models.poverty.features import SCALES, Features
from ...models.poverty.map_boxes import tile_areas
from ...models.poverty.map_places import MapLayout, lay_out_boxes, lay_out_points
from ...models.poverty.mapped_survey import MappedSurvey
from ...models.poverty.mapping import MapFeatures, map_poverty
from ...planner.inputs import Keys, Parsed, Rows, Value
from ...planner.steps import step
from ...sources.areas import read_named_areas
from ...sources.points import PointsFile, read_points
from ...sources.rasters import band_names, count_people, population_tiles
from ...storage.tables.poverty import CLUSTERS, POVERTY_AREAS, POVERTY_MAP, POVERTY_TOTALS
from ...study.poverty import Survey
from ..common import StudyPlan
from .cluster_features import PovertyLine, Surroundings, Training, headline_of
from .ground import MAP_SCENES, ObjectsOnMap, Sources, ground_sets, surroundings
from .objects import Mapped
from .surveys import EACH_SURVEY, Households, map_boxes


def _check(survey: Survey, plan: StudyPlan) -> None:
    assert survey.map
    map_boxes(survey, plan)
    _rasters(survey)
    if survey.map.population:
        population_tiles(survey.map.population)


def _points(survey: Annotated[Survey, Keys("map", "columns")]) -> PointsFile:
    assert survey.map
    return read_points(survey.map, [pattern for patterns in survey.columns.values() for pattern in patterns])


@step(
    POVERTY_MAP,
    POVERTY_AREAS,
    POVERTY_TOTALS,
    over=EACH_SURVEY,
    after=[MAP_SCENES],
    version=3,
    when=lambda survey: survey.map,
    check=_check,
)
def poverty_map(
    survey: Annotated[Survey, Keys("map", "box_km", "rasters", "min_score")],
    clusters: Annotated[pl.DataFrame, Rows(CLUSTERS)],
    households: Households,
    training: Training,
    around_clusters: Surroundings,
    poverty_line: PovertyLine,
    higher_is_poorer: Annotated[bool, Value("direction", lambda survey, _: survey.higher_is == "poorer")],
    headline: Annotated[Headline, Value("headline", headline_of)],
    sources: Sources,
    objects: ObjectsOnMap,
    mapped_objects: Mapped,
    points: Annotated[PointsFile | None, Parsed(_points, when=lambda survey: survey.map.points)],
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """A prediction for each box of the map, and an estimate for each named area and for all together."""
    assert survey.map
    training = training.with_line(poverty_line).with_surroundings(around_clusters)
    layout = lay_out_points(points.rows, points.areas) if points else _lay_out_boxes(survey)
    windows, rasters = layout.windows(survey.box_km), _rasters(survey)

    sets, around = ground_sets(windows, survey, objects, mapped_objects, rasters), surroundings(windows, rasters)
    for name in survey.map.rasters:
        if len(bands := training.sets[name].names) == 1:  # A lone band may have another name in another year.
            sets[name] = replace(sets[name], names=bands)
            around[name] = replace(around[name], names=[f"{bands[0]}.{scale}" for scale in SCALES])
    for name in sources.columns:
        if points and (values := points.features(training.sets[name].names)) is not None:
            sets[name] = Features(windows.ids, training.sets[name].names, values)
    if not sets:
        raise EarthtallyError(f"{survey.map.key('points')} has none of the columns in {survey.key('columns')}.")

    features = MapFeatures(sources.with_combined(sets), around, are_the_surveys=not survey.map.has_own_features)
    mapped = MappedSurvey(
        clusters.drop_nulls("target"), households, training.target, higher_is_poorer, layout, survey.box_km
    )
    rows = map_poverty(training, mapped, features, headline.model)
    is_quoted = pl.col("feature_set") == set_to_quote(rows.areas, [headline.feature_set, *sources.main_sets])
    return rows.boxes, rows.areas.with_columns(is_headline=is_quoted), rows.totals.with_columns(is_headline=is_quoted)


def _lay_out_boxes(survey: Survey) -> MapLayout:
    assert survey.map
    areas = read_named_areas(survey.map)
    people = partial(count_people, survey.map.population) if survey.map.population else None
    return lay_out_boxes(tile_areas(areas.outlines, survey.box_km, survey.map.key()), areas, people)


def _rasters(survey: Survey) -> dict[str, Paths]:
    assert survey.map
    for name, files in survey.map.rasters.items():
        bands, learnt = band_names(files), band_names(survey.rasters[name])
        if set(bands) != set(learnt) and not len(bands) == len(learnt) == 1:
            raise EarthtallyError(
                f"{files.key} has the bands {listed(bands)}, but the model learns from {listed(learnt)}."
            )
    return survey.rasters | survey.map.rasters
