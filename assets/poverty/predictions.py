"""Held-out poverty predictions, their scores and their explanations."""

import re
from typing import Annotated

import polars as pl

from ...core.progress import warn_once
from ...models.poverty.feature_sets import Headline
from ...models.poverty.scores import score_predictions
from ...models.poverty.training import hold_out_all, leading_interactions, sweep_thresholds
from ...planner.inputs import Keys, Rows, Value
from ...planner.steps import step
from ...storage.tables import poverty as tables
from ...study.poverty import Survey
from .cluster_features import PovertyLine, Surroundings, Training, headline_of
from .ground import ObjectsNearClusters
from .surveys import EACH_SURVEY

OF_POVERTY = re.compile(r"poor|pov|depriv|headcount|fgt|\bmpi", re.IGNORECASE)

Leading = Annotated[Headline, Value("headline", headline_of)]
OnlyName = Annotated[Survey, Keys()]


@step(tables.LOOCV_PREDICTIONS, tables.SHAP_VALUES, tables.ABLATIONS, over=EACH_SURVEY, version=3)
def loocv_predictions(
    training: Training,
    surroundings: Surroundings,
    poverty_line: PovertyLine,
    models: Annotated[list[str], Value("models")],
    baselines: Annotated[pl.DataFrame, Rows(tables.BASELINE_PREDICTIONS)],
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Each cluster as predicted by models that saw neither it nor its neighbours, with what moved the prediction."""
    predicted, shap, ablations = hold_out_all(training.with_line(poverty_line).with_surroundings(surroundings), models)
    return pl.concat([baselines.drop("survey"), predicted], how="diagonal_relaxed"), shap, ablations


@step(tables.POVERTY_SCORES, over=EACH_SURVEY, version=3)
def poverty_scores(
    predictions: Annotated[pl.DataFrame, Rows(tables.LOOCV_PREDICTIONS)],
    headline: Leading,
    survey: Annotated[Survey, Keys("target", "higher_is")],
) -> pl.DataFrame:
    if survey.higher_is == "richer" and OF_POVERTY.search(survey.target):
        warn_once(
            f'A higher "{survey.target}" is taken to mean richer. If it means poorer, set {survey.key("higher_is")}'
        )
    scores = score_predictions(predictions)
    headline.require_among(scores["feature_set"].to_list(), survey.key("headline"))
    is_headline = (pl.col("feature_set") == headline.feature_set) & (pl.col("model") == headline.model)
    return scores.with_columns(
        is_headline=is_headline, target_name=pl.lit(survey.target), higher_is=pl.lit(survey.higher_is)
    )


@step(tables.SHAP_INTERACTIONS, over=EACH_SURVEY, when=lambda survey: "gbdt" in survey.models)
def shap_interactions(
    training: Training, shap: Annotated[pl.DataFrame, Rows(tables.SHAP_VALUES)], headline: Leading, survey: OnlyName
) -> pl.DataFrame:
    headline.require_among(list(training.sets), survey.key("headline"))
    return leading_interactions(training, headline.feature_set, shap)


@step(tables.THRESHOLD_SWEEP, over=EACH_SURVEY, version=3, when=lambda survey: survey.imagery)
def threshold_sweep(training: Training, objects: ObjectsNearClusters) -> pl.DataFrame:
    return pl.concat([sweep_thresholds(training, source) for source in objects] or [pl.DataFrame()])
