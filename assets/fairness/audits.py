"""Audits: the predictions under test, and the matched comparison of their errors."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
import polars as pl

from ...core.progress import warn_once
from ...models.fairness.nightlight_models import region_folds
from ...models.fairness.predictions import Nightlights, Observations, predict_places, score_places
from ...planner.inputs import Keys, Parsed, Rows
from ...planner.steps import Partitioning, WarningCheck, each, safe_name, step
from ...sources.audits import read_groups, read_outcomes
from ...storage.tables import fairness as tables
from ...storage.tables.poverty import LOOCV_PREDICTIONS
from ...study.fairness import Audit
from ...study.poverty import Survey
from ..common import StudyPlan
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
    audit: Annotated[Audit, Keys(*PLACE_KEYS, "outcomes", "nightlights", "region", "population", "predictions")],
) -> Observations:
    places = read_outcomes(audit)
    outcomes = {name: places.numbers(name, "outcomes") for name in audit.predictions or audit.outcomes or []}
    given = {
        (column, outcome): places.numbers(column, f"predictions.{outcome}")
        for outcome, columns in audit.predictions.items()
        for column in columns
    }
    nightlights = None
    if audit.nightlights and audit.region:
        regions = places.regions(audit.region)
        people = places.numbers(audit.population, "population") if audit.population else np.ones(len(regions))
        nightlights = Nightlights(places.numbers(audit.nightlights, "nightlights"), region_folds(regions, people))
    if unplaced := places.table.cells.height - places.located.height:
        warn_once(f"{audit.key()} leaves out {unplaced} places that have no location")
    return Observations(places.located, outcomes, given, nightlights)


@step(tables.AUDIT_PREDICTIONS, over=EACH_AUDIT, version=2, is_costly=True)
def audit_predictions(
    audit: Annotated[Audit, Keys()],
    observations: Annotated[Observations | None, Parsed(_observations, when=lambda audit: not audit.survey)],
    survey: Annotated[Survey | None, Keys("target", of=_audited_survey, under="survey")],
    held_out: Annotated[pl.DataFrame, Rows(LOOCV_PREDICTIONS, _survey_keys)],
) -> pl.DataFrame:
    """From the audit's own table, or else the held-out predictions of its survey."""
    if observations:
        return predict_places(observations, audit.key())
    assert survey
    model = pl.format("{}.{}", "feature_set", "model")
    return held_out.with_columns(model=model, outcome=pl.lit(survey.target), unit_id="cluster_id", fold=0)


@step(tables.AUDIT_SCORES, over=EACH_AUDIT)
def audit_scores(predictions: Predictions) -> pl.DataFrame:
    return score_places(predictions)


def _design(
    audit: Annotated[Audit, Keys(*PLACE_KEYS, "groups", "match_on", "distance", "caliper")],
    survey: Annotated[Survey | None, Keys(*CLUSTER_KEYS, of=_audited_survey, under="survey")],
) -> "Design":
    from ...models.fairness.audit import Design, Group

    places = read_groups(audit, survey)
    groups = [Group(group.name, group.phrase, group.values) for group in places.groups()]
    ids, lon, lat = places.located["unit_id"], places.located["lon"].to_numpy(), places.located["lat"].to_numpy()
    return Design(ids, lon, lat, places.covariates(), groups, audit.distance == "mahalanobis", audit.caliper)


@step(
    tables.MATCHED_PAIRS,
    tables.FAIRNESS_GAPS,
    tables.COVARIATE_BALANCE,
    over=EACH_AUDIT,
    version=2,
    warnings=[
        WarningCheck("groups_comparable", tables.FAIRNESS_GAPS, ~pl.col("is_comparable"), "tests compare unlike groups")
    ],
)
def matched_pairs(
    design: Annotated["Design", Parsed(_design)], predictions: Predictions
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Each place in a group beside its most similar places outside it, and the gap between their errors."""
    from ...models.fairness.audit import audit

    return audit(design, predictions)
