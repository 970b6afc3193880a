"""Surveys as they are read, and the ground that they and their maps need."""

from contextlib import suppress

import numpy as np
import polars as pl

from ..core import ground
from ..core.cells import cells_near
from ..core.errors import EarthtallyError
from ..models.poverty.map_boxes import MapBoxes, tile_areas
from ..sources.areas import read_named_areas
from ..sources.sections import Survey
from ..sources.surveys import read_clusters, read_survey_table
from ..sources.tables import Table
from ..storage.tables.poverty import SURVEYED_CLUSTERS
from .mechanism.hashes import NotYetError
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partitioning, each, safe_name, settings, step

EACH_SURVEY = Partitioning("surveys", each("survey", lambda study: study.surveys.values()))


@per_plan
def survey_table(survey: Survey, _: Plan) -> Table:
    return read_survey_table(survey)


@per_plan
def clusters_in_file(survey: Survey, plan: Plan) -> pl.DataFrame:
    return read_clusters(survey, survey_table(survey, plan))


@step(
    SURVEYED_CLUSTERS,
    over=EACH_SURVEY,
    inputs=settings("table", "id", "target", "lat", "lon", "households", "locations"),
    check=clusters_in_file,
    version=2,
)
def surveyed_clusters(survey: Survey, plan: Plan) -> pl.DataFrame:
    return clusters_in_file(survey, plan)


def cluster_bounds(clusters: pl.DataFrame, survey: Survey) -> np.ndarray:
    return ground.square_bounds(clusters["lon"].to_numpy(), clusters["lat"].to_numpy(), survey.box_km * 1000)


@per_plan
def map_boxes(survey: Survey, _: Plan) -> MapBoxes:
    assert survey.map
    return tile_areas(read_named_areas(survey.map), survey.box_km, survey.map.key())


@per_plan
def cluster_cells(survey: Survey, plan: Plan) -> set[str]:
    """The cells that the clusters' boxes touch. While the file cannot be read, those last known."""
    key = safe_name(survey.name)
    clusters = plan.lake.read(SURVEYED_CLUSTERS, [key] if plan.stamp(surveyed_clusters, key) else [])
    if plan.status(surveyed_clusters, key).is_ready:
        with suppress(EarthtallyError):
            clusters = clusters_in_file(survey, plan)
    return set(cells_near(ground.boxes(cluster_bounds(clusters.drop_nulls("lon"), survey))))


@per_plan
def map_cells(survey: Survey, plan: Plan) -> set[str]:
    return set(cells_near(ground.boxes(map_boxes(survey, plan).bounds))) if survey.map else set()


def survey_cells(survey: Survey, plan: Plan) -> set[str]:
    with suppress(EarthtallyError):  # `check_survey_ground` reports it.
        return cluster_cells(survey, plan) | map_cells(survey, plan)
    return cluster_cells(survey, plan)


def check_survey_ground(survey: Survey, plan: Plan) -> None:
    """Raises if the cells that the survey needs cannot be known."""
    status = plan.status(surveyed_clusters, safe_name(survey.name))
    if status.is_ready:
        clusters_in_file(survey, plan)
    elif status.state != "fresh":
        raise (EarthtallyError if status.state == "failed" else NotYetError)(status.reason)
    map_cells(survey, plan)
