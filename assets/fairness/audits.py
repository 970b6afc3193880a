"""Audits: the predictions under test, and the matched comparison of their errors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import numpy as np
import polars as pl

from ...core.progress import warn_once
from ...models.fairness.nightlight_models import region_folds
from ...models.fairness.noise import cluster_errors
from ...models.fairness.predictions import Nightlights, Observations, predict_places, score_places
from ...planner.inputs import Keys, Parsed, Rows, Value
from ...planner.steps import Partitioning, WarningCheck, each, safe_name, step
from ...sources.audits import read_groups, read_outcomes
from ...sources.published_maps import map_values
from ...storage.tables import fairness as tables
from ...storage.tables.poverty import LOOCV_PREDICTIONS, SURVEYED_CLUSTERS
from ...study.fairness import Audit
from ...study.poverty import Survey
from ..common import StudyPlan
from ..poverty.cluster_features import headline_of
from ..poverty.predictions import OF_POVERTY
from ..poverty.surveys import CLUSTER_KEYS

if TYPE_CHECKING:
    from ...models.fairness.audit import Design

EACH_AUDIT = Partitioning[Audit]("audits", each("audit", lambda study: study.audits.values()))
PLACE_KEYS = ("table", "id", "lat", "lon")

Predictions = Annotated[pl.DataFrame, Rows(tables.AUDIT_PREDICTIONS)]


def _audited_survey(audit: Audit, plan: StudyPlan) -> Survey | None:
    return plan.study.surveys[audit.survey] if audit.survey else None


def _survey_keys(audit: Audit, _: StudyPlan) -> list[str]:
    return [safe_name(audit.survey)] if audit.survey else []


def _observations(
    audit: Annotated[
        Audit, Keys(*PLACE_KEYS, "outcomes", "nightlights", "region", "population", "predictions", "rasters", "box_km")
    ],
) -> Observations:
    places = read_outcomes(audit)
    names = [*(audit.predictions or (audit.nightlights and audit.outcomes) or []), *audit.rasters]
    outcomes = {name: places.numbers(name, "outcomes") for name in names}
    given = {
        (column, outcome): places.numbers(column, f"predictions.{outcome}")
        for outcome, columns in audit.predictions.items()
        for column in columns
    }
    for outcome, maps in audit.rasters.items():
        given |= {(model, outcome): map_values(files, places.located, audit.box_km) for model, files in maps.items()}
    nightlights = None
    if audit.nightlights and audit.region:
        regions = places.regions(audit.region)
        people = places.numbers(audit.population, "population") if audit.population else np.ones(len(regions))
        nightlights = Nightlights(places.numbers(audit.nightlights, "nightlights"), region_folds(regions, people))
    if unplaced := places.table.cells.height - places.located.height:
        warn_once(f"{audit.key()} leaves out {unplaced} places that have no location")
    return Observations(places.located, outcomes, given, nightlights)


@step(tables.AUDIT_PREDICTIONS, over=EACH_AUDIT, version=3, is_costly=True)
def audit_predictions(
    audit: Annotated[Audit, Keys("rasters", "box_km")],
    observations: Annotated[Observations | None, Parsed(_observations, when=lambda audit: not audit.survey)],
    survey: Annotated[Survey | None, Keys("target", "box_km", of=_audited_survey, under="survey")],
    held_out: Annotated[pl.DataFrame, Rows(LOOCV_PREDICTIONS, _survey_keys)],
    clusters: Annotated[pl.DataFrame, Rows(SURVEYED_CLUSTERS, _survey_keys)],
) -> pl.DataFrame:
    """From the audit's own table and maps, or else the held-out predictions of its survey, and any maps."""
    if observations:
        return predict_places(observations, audit.key())
    assert survey
    names = {"model": pl.format("{}.{}", "feature_set", "model"), "outcome": pl.lit(survey.target)}
    frames = [held_out.with_columns(**names, unit_id="cluster_id", fold=0, is_ranked=False)]
    places = clusters.drop_nulls("lon").rename({"cluster_id": "unit_id"})
    maps = {model: files for each in audit.rasters.values() for model, files in each.items()}
    if given := {
        (model, survey.target): map_values(files, places, audit.box_km or survey.box_km)
        for model, files in maps.items()
    }:
        frames.append(
            predict_places(Observations(places, {survey.target: places["target"].to_numpy()}, given, None), audit.key())
        )
    return pl.concat(frames, how="diagonal_relaxed")


@step(tables.AUDIT_SCORES, over=EACH_AUDIT)
def audit_scores(predictions: Predictions) -> pl.DataFrame:
    return score_places(predictions)


def _design(
    audit: Annotated[Audit, Keys(*PLACE_KEYS, "groups", "match_on", "distance", "caliper", "outcome_se")],
    survey: Annotated[Survey | None, Keys(*CLUSTER_KEYS, of=_audited_survey, under="survey")],
) -> "Design":
    from ...models.fairness.audit import Design, Group

    places = read_groups(audit, survey)
    groups = [Group(group.name, group.phrase, group.values, group.column) for group in places.groups()]
    ids, lon, lat = places.located["unit_id"], places.located["lon"].to_numpy(), places.located["lat"].to_numpy()
    (amounts, categories), errors = places.covariates(), places.errors()
    if survey and places.households is not None and not errors:
        own = places.located.join(
            cluster_errors(places.households),
            left_on="unit_id",
            right_on="cluster_id",
            how="left",
            maintain_order="left",
        )
        errors = {survey.target.casefold(): own["error"].to_numpy()}
    return Design(ids, lon, lat, amounts, groups, audit.distance == "mahalanobis", audit.caliper, categories, errors)


def _directions(audit: Audit, plan: StudyPlan) -> dict[str, str]:
    survey = _audited_survey(audit, plan)
    of_survey = {survey.target: survey.higher_is} if survey else {}
    return {name.casefold(): meaning for name, meaning in (of_survey | audit.higher_is).items()}


def higher_is_poorer(outcome: str, directions: Mapping[str, str]) -> bool:
    """As the study says, or else as the outcome's name does."""
    meaning = {name.casefold(): meaning for name, meaning in directions.items()}.get(outcome.casefold())
    return meaning == "poorer" if meaning else bool(OF_POVERTY.search(outcome))


def _headline_models(audit: Audit, plan: StudyPlan) -> list[str] | None:
    if (survey := _audited_survey(audit, plan)) is None:
        return None
    headline = headline_of(survey, plan)
    return [f"{headline.feature_set}.{headline.model}", *(model for maps in audit.rasters.values() for model in maps)]


@step(
    tables.MATCHED_PAIRS,
    tables.FAIRNESS_GAPS,
    tables.COVARIATE_BALANCE,
    over=EACH_AUDIT,
    version=4,
    warnings=[
        WarningCheck("groups_comparable", tables.FAIRNESS_GAPS, ~pl.col("is_comparable"), "tests compare unlike groups")
    ],
)
def matched_pairs(
    design: Annotated["Design", Parsed(_design)],
    predictions: Predictions,
    directions: Annotated[dict[str, str], Value("higher_is", _directions)],
    headline: Annotated[list[str] | None, Value("headline", _headline_models)],
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Each place in a group beside its most similar places outside it, and the gap between their errors."""
    from ...models.fairness.audit import audit

    is_poorer = {name: higher_is_poorer(name, directions) for name in predictions["outcome"].unique()}
    pairs, gaps, balance = audit(design, predictions, is_poorer)
    return pairs, gaps.with_columns(is_headline=pl.col("model").is_in(headline) if headline else True), balance
