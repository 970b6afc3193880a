"""Held-out poverty predictions, their scores and their explanations."""

from itertools import product

import numpy as np
import polars as pl

from ..core.progress import track
from ..models.poverty.held_out import explanations, hold_out, interactions, predictions
from ..models.poverty.scores import pearson_r2, r2, score_predictions
from ..sources.sections import Survey
from ..storage.tables import poverty as tables
from .box_features import detector_sets, headline, scans_under
from .cluster_features import cluster_features, training
from .mechanism.plan import Plan
from .mechanism.steps import settings, step
from .poverty_baselines import baseline_predictions
from .surveys import EACH_SURVEY, cluster_bounds, cluster_cells

INTERACTING_FEATURES = 10
THRESHOLDS = [tenths / 10 for tenths in range(1, 10)]


def _headline_inputs(survey: Survey, plan: Plan) -> dict[str, object]:
    """The default headline follows the order of the sources."""
    order = [*(detector.name for detector in plan.study.detectors_of(survey.imagery)), *survey.columns, *survey.rasters]
    return {"headline": survey.headline or order, "models": survey.models}


@step(
    tables.LOOCV_PREDICTIONS,
    tables.SHAP_VALUES,
    tables.ABLATIONS,
    over=EACH_SURVEY,
    deps=[cluster_features, baseline_predictions],
    inputs=settings("models", "box_km", "poverty_line"),
    version=2,
)
def loocv_predictions(survey: Survey, plan: Plan) -> list[pl.DataFrame]:
    data = training(survey, plan)
    validation = data.validation()
    predicted = [plan.read(tables.BASELINE_PREDICTIONS, survey=survey.name).drop("survey")]
    explained: list[list[pl.DataFrame]] = [[], []]
    grid = list(product(data.sets.items(), dict.fromkeys(survey.models)))
    for (name, features), model in track(grid, f"Models of {survey.name}", len(grid)):
        held = hold_out(model, features.values, data.target, validation, explain=True)
        labels = {"feature_set": pl.lit(name), "model": pl.lit(model)}
        predicted.append(predictions(data.ids, held, data.target, validation).with_columns(**labels))
        if model == "gbdt":
            for frames, frame in zip(explained, explanations(features, held, data.target), strict=True):
                frames.append(frame.with_columns(**labels))
    return [pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed") for frames in (predicted, *explained)]


@step(tables.POVERTY_SCORES, over=EACH_SURVEY, deps=[loocv_predictions], inputs=_headline_inputs, version=2)
def poverty_scores(survey: Survey, plan: Plan) -> pl.DataFrame:
    scores = score_predictions(plan.read(tables.LOOCV_PREDICTIONS, survey=survey.name))
    feature_set, model = headline(survey, scores["feature_set"].to_list(), plan)
    return scores.with_columns(is_headline=(pl.col("feature_set") == feature_set) & (pl.col("model") == model))


@step(
    tables.SHAP_INTERACTIONS,
    over=EACH_SURVEY,
    deps=[cluster_features, loocv_predictions],
    inputs=_headline_inputs,
    when=lambda survey: "gbdt" in survey.models,
)
def shap_interactions(survey: Survey, plan: Plan) -> pl.DataFrame:
    data = training(survey, plan)
    name, _ = headline(survey, list(data.sets), plan)
    shap = plan.read(tables.SHAP_VALUES, survey=survey.name).filter(feature_set=name)
    sizes = shap.group_by("feature").agg(pl.col("shap").abs().mean()).sort("shap", "feature", descending=[True, False])
    leading = sizes["feature"].head(INTERACTING_FEATURES).to_list()
    return interactions(data.sets[name], data.target, data.validation(), leading).with_columns(feature_set=pl.lit(name))


@step(
    tables.THRESHOLD_SWEEP,
    over=EACH_SURVEY,
    deps=[cluster_features, *scans_under(cluster_cells)],
    inputs=settings("box_km"),
    version=2,
    when=lambda survey: survey.imagery,
)
def threshold_sweep(survey: Survey, plan: Plan) -> pl.DataFrame:
    data = training(survey, plan)
    bounds, cells = cluster_bounds(data.clusters, survey), cluster_cells(survey, plan)
    validation, rows = data.validation(), []
    for detector in plan.study.detectors_of(survey.imagery):
        name = f"{detector.name}.parent.counts"
        swept = detector_sets(survey, detector, data.ids, bounds, cells, THRESHOLDS, plan)
        for min_score, sets in zip(THRESHOLDS, swept, strict=True):
            held = hold_out("gbdt", sets[name].values, data.target, validation)
            pair = data.target.observed, data.target.to_units(held.fitted + held.smearing)
            row = {"feature_set": name, "min_score": min_score, "pearson_r2": pearson_r2(*pair), "r2": r2(*pair)}
            means = zip(sets[name].names, np.mean(sets[name].values, 0), strict=True)
            rows += [row | {"feature": feature, "mean_count": mean} for feature, mean in means]
    return pl.DataFrame(rows)
