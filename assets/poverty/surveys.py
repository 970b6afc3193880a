"""Surveys as they are read, and the cells that they and their maps need."""

from contextlib import suppress
from typing import Annotated

import polars as pl

from ...core.cells import cells_near
from ...core.errors import EarthtallyError
from ...models.poverty.box_features import Boxes
from ...models.poverty.map_boxes import tile_areas
from ...planner.inputs import Keys, Parsed
from ...planner.states import NotYetError
from ...planner.steps import Partitioning, Upstream, each, safe_name, step
from ...sources.areas import read_named_areas
from ...sources.points import read_points
from ...sources.survey_columns import read_survey_columns
from ...sources.surveys import SurveyFile, read_clusters, read_households
from ...storage.tables.poverty import SURVEY_COLUMNS, SURVEYED_CLUSTERS
from ...study.poverty import Survey
from ..common import StudyPlan, per_plan

EACH_SURVEY = Partitioning[Survey]("surveys", each("survey", lambda study: study.surveys.values()))
CLUSTER_KEYS = ("table", "id", "target", "lat", "lon", "households", "locations", "weight", "hold_out")


def _survey_file(survey: Annotated[Survey, Keys(*CLUSTER_KEYS, "columns")]) -> SurveyFile:
    return SurveyFile.read(survey)


ParsedSurvey = Annotated[SurveyFile, Parsed(_survey_file)]


def _clusters(file: ParsedSurvey) -> pl.DataFrame:
    return read_clusters(file.survey, file.table)


def _households(file: ParsedSurvey) -> pl.DataFrame:
    return read_households(file.survey, file.table)


Households = Annotated[pl.DataFrame | None, Parsed(_households, when=lambda survey: survey.households)]


@step(SURVEYED_CLUSTERS, over=EACH_SURVEY, version=3)
def surveyed_clusters(clusters: Annotated[pl.DataFrame, Parsed(_clusters)]) -> pl.DataFrame:
    """One row for each cluster of the survey's file."""
    return clusters


@step(SURVEY_COLUMNS, over=EACH_SURVEY, after=[Upstream(SURVEYED_CLUSTERS)])
def survey_columns(survey: Annotated[Survey, Keys(*CLUSTER_KEYS)]) -> pl.DataFrame:
    """The file's other columns, for SQL."""
    return read_survey_columns(survey)


@per_plan
def map_boxes(survey: Survey, _: StudyPlan) -> Boxes:
    """The boxes of the map, or those around its points."""
    assert survey.map
    if survey.map.points:
        return Boxes.around(read_points(survey.map, []).rows.rename({"box_id": "cluster_id"}), survey.box_km)
    return tile_areas(read_named_areas(survey.map).outlines, survey.box_km, survey.map.key())


@per_plan
def cluster_cells(survey: Survey, plan: StudyPlan) -> set[str]:
    """The cells that the clusters' boxes touch. While the file cannot be read, those last known."""
    key = safe_name(survey.name)
    clusters = plan.lake.read(SURVEYED_CLUSTERS, [key] if plan.stamp(surveyed_clusters, key) else [])
    if plan.status(surveyed_clusters, key).is_ready:
        with suppress(EarthtallyError):
            clusters = plan.preview(surveyed_clusters, key)
    assert isinstance(clusters, pl.DataFrame)
    return set(cells_near(Boxes.around(clusters, survey.box_km).shapes))


@per_plan
def map_cells(survey: Survey, plan: StudyPlan) -> set[str]:
    """A window that is centred on people at the edge of a box reaches half a box beyond it."""
    if not survey.map:
        return set()
    boxes = map_boxes(survey, plan)
    return set(cells_near((boxes.scaled(2) if survey.map.population else boxes).shapes))


def survey_cells(survey: Survey, imagery: str, plan: StudyPlan) -> set[str]:
    cells = cluster_cells(survey, plan) if imagery == survey.imagery else set()
    with suppress(EarthtallyError):  # `check_survey_ground` reports it.
        return cells | map_cells(survey, plan) if imagery == survey.map_imagery else cells
    return cells


def check_survey_ground(survey: Survey, plan: StudyPlan) -> None:
    """Raises if the cells that the survey needs cannot be known."""
    key = safe_name(survey.name)
    status = plan.status(surveyed_clusters, key)
    if status.is_ready:
        plan.preview(surveyed_clusters, key)
    elif status.waiting:
        raise NotYetError(status.waiting, str(status.reason))
    elif not status.is_fresh:
        raise EarthtallyError(status.reason)
    map_cells(survey, plan)
