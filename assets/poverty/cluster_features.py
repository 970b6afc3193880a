"""The features of each survey cluster."""

from typing import Annotated

import polars as pl

from ...models.poverty.box_features import INTERVALS, Boxes
from ...models.poverty.feature_sets import FeatureSources, Headline, leading_model
from ...models.poverty.features import Features
from ...models.poverty.training import TrainingData
from ...planner.inputs import From, Keys, Parsed, Rows, Value
from ...planner.steps import step
from ...sources.rasters import band_names
from ...sources.surveys import read_column_features, require_usable
from ...storage.tables.poverty import CLUSTER_FEATURES, CLUSTER_SURROUNDINGS, CLUSTERS, SURVEYED_CLUSTERS
from ...study.poverty import Survey
from ..common import StudyPlan
from .ground import SURVEY_SCENES, ObjectsNearClusters, Sources, feature_sources, ground_sets, surroundings
from .objects import Mapped
from .surveys import EACH_SURVEY, ParsedSurvey


def headline_of(survey: Survey, plan: StudyPlan) -> Headline:
    return Headline(survey.headline or feature_sources(survey, plan).default_headline, leading_model(survey.models))


def _own_columns(file: ParsedSurvey) -> pl.DataFrame:
    return read_column_features(file.survey, file.table)


def _check(survey: Survey, plan: StudyPlan) -> None:
    for files in survey.rasters.values():
        band_names(files)
    headline_of(survey, plan).require_among(feature_sources(survey, plan).possible_sets, survey.key("headline"))


@step(CLUSTERS, CLUSTER_FEATURES, over=EACH_SURVEY, after=[SURVEY_SCENES], version=3, check=_check)
def cluster_features(
    survey: Annotated[Survey, Keys("target", "box_km", "rasters", "min_score")],
    clusters: Annotated[pl.DataFrame, Rows(SURVEYED_CLUSTERS)],
    sources: Sources,
    objects: ObjectsNearClusters,
    mapped: Mapped,
    own_columns: Annotated[pl.DataFrame | None, Parsed(_own_columns, when=lambda survey: survey.columns)],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every feature of the box around each cluster, and which clusters can be used."""
    boxes = Boxes.around(clusters, survey.box_km)
    sets = ground_sets(boxes, survey, objects, mapped, survey.rasters)
    if own_columns is not None:
        sets |= {name: Features.from_rows(own_columns.filter(feature_set=name), boxes.ids) for name in sources.columns}

    clusters = sources.exclude_lacking(clusters, sets)
    require_usable(clusters, survey, _advice(survey, sources, sets))
    intervals = [source.intervals(boxes, survey.min_score or source.min_score) for source in objects]
    intervals = pl.concat([pl.DataFrame(schema=INTERVALS), *intervals])
    return clusters, _long(sources.with_combined(sets)).join(
        intervals, ["feature_set", "cluster_id", "feature"], "left"
    )


@step(CLUSTER_SURROUNDINGS, over=EACH_SURVEY, when=lambda survey: survey.rasters)
def cluster_surroundings(
    survey: Annotated[Survey, Keys("box_km", "rasters")], clusters: Annotated[pl.DataFrame, Rows(CLUSTERS)]
) -> pl.DataFrame:
    """Each raster close around each cluster, and in its wider region."""
    return _long(surroundings(Boxes.around(clusters, survey.box_km), survey.rasters))


def _long(sets: dict[str, Features]) -> pl.DataFrame:
    return pl.concat(features.long().with_columns(feature_set=pl.lit(name)) for name, features in sets.items())


def _advice(survey: Survey, sources: FeatureSources, sets: dict[str, Features]) -> str:
    """What may help where too many boxes are unobserved."""
    worst = max(sources.main_sets, key=lambda name: len(sets[name].lacking()))
    if not sets[worst].lacking() or worst in sources.columns:
        return ""
    advice = f"Each box is {survey.box_km:g} km wide ({survey.key('box_km')})."
    if worst in survey.rasters:
        setting = survey.rasters[worst].example("nodata_is_zero = true")
        advice += f" If the raster has no data wherever it means none, set {setting}."
    return advice


def _rate_name(survey: Survey, _: StudyPlan) -> str | None:
    return survey.target if survey.higher_is == "poorer" else None


RateName = Annotated[str | None, Value("higher_is", _rate_name)]


def _training(
    clusters: Annotated[pl.DataFrame, Rows(CLUSTERS)],
    features: Annotated[pl.DataFrame, Rows(CLUSTER_FEATURES)],
    box_km: Annotated[float, Value("box_km")],
    rate: RateName,
) -> TrainingData:
    return TrainingData.of(clusters, box_km, features).as_rate(rate)


Training = Annotated[TrainingData, From(_training)]
Surroundings = Annotated[pl.DataFrame, Rows(CLUSTER_SURROUNDINGS)]
PovertyLine = Annotated[float | None, Value("poverty_line")]
