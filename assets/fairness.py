"""Audits: the predictions under test, and the matched comparison of their errors."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError
from ..core.progress import log, track
from ..models.fairness.nightlight_models import MODELS, predict_by_fold, region_folds
from ..sources.audits import Places, read_places
from ..sources.sections import Audit
from ..storage.tables.fairness import AUDIT_PREDICTIONS, AUDIT_SCORES, COVARIATE_BALANCE, FAIRNESS_GAPS, MATCHED_PAIRS
from ..storage.tables.poverty import LOOCV_PREDICTIONS
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Caution, Partitioning, Upstream, each, safe_name, settings, step
from .poverty import loocv_predictions

if TYPE_CHECKING:
    from ..models.fairness.audit import Design

EACH_AUDIT = Partitioning("audits", each("audit", lambda study: study.audits.values()))


@per_plan
def _places(audit: Audit, plan: Plan) -> Places:
    return read_places(audit, plan.study.surveys[audit.survey] if audit.survey else None)


def _inputs(*fields: str) -> Any:
    def inputs(audit: Audit, plan: Plan) -> dict[str, Any]:
        found = settings("table", "id", "lat", "lon", *fields)(audit, plan)
        if audit.survey:
            read = settings("table", "id", "target", "lat", "lon", "households", "locations")
            found["survey"] = read(plan.study.surveys[audit.survey], plan)
        return found

    return inputs


def _columns(audit: Audit, plan: Plan) -> dict[str, Any]:
    """Every column that the predictions need, read and checked."""
    places = _places(audit, plan)
    found: dict[str, Any] = {"outcomes": {}}
    for name in [] if audit.survey else audit.predictions or audit.outcomes or []:
        found["outcomes"][name] = places.numbers(name, "outcomes")
    found["given"] = {(c, o): places.numbers(c, f"predictions.{o}") for o, cs in audit.predictions.items() for c in cs}
    if audit.nightlights and audit.region:
        regions = places.text(audit.region, "region").str.to_lowercase()
        if regions.has_nulls() or regions.n_unique() < 2:
            fault = (
                "is empty for some places" if regions.has_nulls() else "holds a single region, so none can be held out"
            )
            raise EarthtallyError(f'{places.table.name}: "{audit.region}" {fault} ({audit.key("region")}).')
        people = places.numbers(audit.population, "population") if audit.population else np.ones(len(regions))
        found["folds"] = region_folds(regions.rank("dense").to_numpy(), people)
        found["lights"] = places.numbers(audit.nightlights, "nightlights")
    return found


@step(
    AUDIT_PREDICTIONS,
    over=EACH_AUDIT,
    deps=[Upstream(loocv_predictions, lambda audit, _: [safe_name(audit.survey)] if audit.survey else [])],
    inputs=_inputs("outcomes", "nightlights", "region", "population", "predictions"),
    check=_columns,
    version=2,
    is_costly=True,
)
def audit_predictions(audit: Audit, plan: Plan) -> pl.DataFrame:
    if audit.survey:
        return plan.read(LOOCV_PREDICTIONS, survey=audit.survey).with_columns(
            model=pl.format("{}.{}", "feature_set", "model"),
            outcome=pl.lit(plan.study.surveys[audit.survey].target),
            unit_id="cluster_id",
            fold=0,
        )
    located, columns = _places(audit, plan).located, _columns(audit, plan)
    predicted, folds = columns["given"], columns.get("folds", 0)
    fits = list(product(MODELS, columns["outcomes"])) if audit.nightlights else []
    for model, outcome in track(fits, f"Models of {audit.name}", len(fits)):
        where = located["lon"].to_numpy(), located["lat"].to_numpy()
        predicted[model, outcome] = predict_by_fold(
            model, columns["lights"], *where, columns["outcomes"][outcome], folds
        )
    frames = []
    for (model, outcome), values in predicted.items():
        rows = located.select(
            "unit_id", fold=folds, observed=columns["outcomes"][outcome], predicted=values
        ).drop_nans()
        if rows.is_empty():
            raise EarthtallyError(f'No place has both "{outcome}" and a prediction from {model} ({audit.key()}).')
        frames.append(rows.with_columns(model=pl.lit(model), outcome=pl.lit(outcome)))
    if unplaced := _places(audit, plan).table.cells.height - located.height:
        log.warning("%s leaves out %d places that have no location", audit.key(), unplaced)
    return pl.concat(frames)


@step(AUDIT_SCORES, over=EACH_AUDIT, deps=[audit_predictions])
def audit_scores(audit: Audit, plan: Plan) -> pl.DataFrame:
    rows = plan.read(AUDIT_PREDICTIONS, audit=audit.name).with_columns(
        residual=pl.col("predicted") - pl.col("observed")
    )
    squared, variance = (pl.col("residual") ** 2).mean(), pl.col("observed").var(ddof=0)
    r2 = pl.when(variance > 0).then(1 - squared / variance)
    scores = {"n": pl.len(), "r2": r2, "rmse": squared.sqrt(), "mean_residual": pl.col("residual").mean()}
    by = [["model", "outcome", "fold"], ["model", "outcome"]]
    return pl.concat([rows.group_by(keys).agg(**scores) for keys in by], how="diagonal")


def _design(audit: Audit, plan: Plan) -> "Design":
    from ..models.fairness.audit import Design, Group

    places = _places(audit, plan)
    groups = [Group(group.name, group.phrase, group.values) for group in places.groups()]
    ids, lon, lat = places.located["unit_id"], places.located["lon"].to_numpy(), places.located["lat"].to_numpy()
    return Design(ids, lon, lat, places.covariates(), groups, audit.distance == "mahalanobis", audit.caliper)


@step(
    MATCHED_PAIRS,
    FAIRNESS_GAPS,
    COVARIATE_BALANCE,
    over=EACH_AUDIT,
    deps=[audit_predictions],
    inputs=_inputs("groups", "match_on", "distance", "caliper"),
    check=_design,
    version=2,
    cautions=[Caution("groups_comparable", FAIRNESS_GAPS, ~pl.col("is_comparable"), "tests compare unlike groups")],
)
def matched_pairs(audit: Audit, plan: Plan) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    from ..models.fairness.audit import audit as compare

    return compare(_design(audit, plan), plan.read(AUDIT_PREDICTIONS, audit=audit.name))
