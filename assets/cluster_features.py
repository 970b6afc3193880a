"""The features of each survey cluster."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..models.poverty.features import COMBINED, WEIGHTINGS, Features
from ..models.poverty.folds import Validation, buffered_folds
from ..models.poverty.target import Target
from ..sources.rasters import band_names
from ..sources.sections import Survey
from ..sources.surveys import read_column_features, require_usable
from ..storage.tables.poverty import CLUSTER_FEATURES, CLUSTERS, SURVEYED_CLUSTERS
from .box_features import SURVEY_SCENES, ground_sets, headline, scans_under, source_sets, with_combined
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import settings, step
from .surveys import EACH_SURVEY, cluster_bounds, cluster_cells, survey_table, surveyed_clusters


def _inputs(survey: Survey, plan: Plan) -> dict[str, object]:
    own_columns = settings("table", "id", "households", "columns")(survey, plan) if survey.columns else {}
    return own_columns | settings("box_km", "imagery", "rasters", "min_score")(survey, plan)


def _check(survey: Survey, plan: Plan) -> None:
    read_column_features(survey, survey_table(survey, plan))
    for files in survey.rasters.values():
        band_names(files)
    detectors = [detector.name for detector in plan.study.detectors_of(survey.imagery)]
    possible = [
        f"{d}.{level}.{weighting}" for d in detectors for level in ("parent", "child") for weighting in WEIGHTINGS
    ]
    headline(survey, [*source_sets(survey, plan), *possible, COMBINED], plan)


@step(
    CLUSTERS,
    CLUSTER_FEATURES,
    over=EACH_SURVEY,
    deps=[surveyed_clusters, *scans_under(cluster_cells)],
    after=[SURVEY_SCENES],
    inputs=_inputs,
    version=2,
    check=_check,
)
def cluster_features(survey: Survey, plan: Plan) -> tuple[pl.DataFrame, pl.DataFrame]:
    clusters = plan.read(SURVEYED_CLUSTERS, survey=survey.name)
    located = clusters.drop_nulls("lon")
    ids = located["cluster_id"].to_list()
    sets = ground_sets(survey, ids, cluster_bounds(located, survey), cluster_cells(survey, plan), plan)
    if survey.columns:
        rows = read_column_features(survey, survey_table(survey, plan))
        sets |= {name: Features.from_rows(rows.filter(feature_set=name), ids) for name in survey.columns}

    # A cluster that one set cannot describe is left out of all, so that their scores compare like with like.
    lacking_in = {
        name: np.array(ids)[np.isnan(sets[name].values).all(1)].tolist() for name in source_sets(survey, plan)
    }
    for name, lacking in lacking_in.items():
        reason = f"no value in {name}" if name in survey.columns else f"under half of its box is observed in {name}"
        unusable = pl.when(pl.col("cluster_id").is_in(lacking)).then(pl.lit(reason))
        clusters = clusters.with_columns(excluded=pl.coalesce("excluded", unusable))
    require_usable(clusters, survey, _advice(lacking_in, survey))
    sets = with_combined(sets, survey, plan)
    return clusters, pl.concat(
        features.long().with_columns(feature_set=pl.lit(name)) for name, features in sets.items()
    )


def _advice(lacking_in: dict[str, list[str]], survey: Survey) -> str:
    """What may help where too many boxes are unobserved."""
    name = max(lacking_in, key=lambda name: len(lacking_in[name]))
    if not lacking_in[name] or name in survey.columns:
        return ""
    advice = f"Each box is {survey.box_km:g} km wide ({survey.key('box_km')})."
    if name in survey.rasters:
        setting = survey.rasters[name].example("nodata_is_zero = true")
        advice += f" If the raster has no data wherever it means none, set {setting}."
    return advice


@dataclass(frozen=True)
class Training:
    """A survey's usable clusters, ready to fit."""

    clusters: pl.DataFrame
    target: Target
    sets: dict[str, Features]
    box_km: float

    @property
    def ids(self) -> list[str]:
        return self.clusters["cluster_id"].to_list()

    def validation(self, blocks: int | None = None) -> Validation:
        return buffered_folds(self.clusters["lon"].to_numpy(), self.clusters["lat"].to_numpy(), self.box_km, blocks)


@per_plan
def training(survey: Survey, plan: Plan) -> Training:
    clusters = plan.read(CLUSTERS, survey=survey.name).filter(pl.col("excluded").is_null())
    rows = plan.read(CLUSTER_FEATURES, survey=survey.name).partition_by("feature_set", as_dict=True)
    sets = {name: Features.from_rows(own, clusters["cluster_id"].to_list()) for (name,), own in rows.items()}
    return Training(clusters, Target(clusters["target"].to_numpy(), survey.poverty_line), sets, survey.box_km)
