"""The rows of poverty_areas and poverty_totals: our estimates with their intervals, beside the survey's own."""

import numpy as np
import polars as pl
import shapely

from .calibration import TAIL
from .indicators import GAP, MEAN, RATE
from .mapped_survey import MappedSurvey
from .small_areas import Benchmark, Estimate

MAPPED_SHARE = 2 / 3
# Each indicator's column, and what the names of its interval's ends start with.
OURS = {MEAN: ("predicted", ""), RATE: ("poverty_rate", "poverty_rate_"), GAP: ("poverty_gap", "poverty_gap_")}


def area_rows(
    survey: MappedSurvey, estimates: dict[str, Estimate], is_estimated: np.ndarray, people: np.ndarray
) -> pl.DataFrame:
    layout, whole = survey.layout, survey.target.whole
    count = len(layout.areas)
    columns: dict[str, np.ndarray] = {}
    for name, (column, prefix) in OURS.items():
        found = np.full((3, count), np.nan)
        if name in estimates:
            found[:, is_estimated] = _with_interval(estimates[name])[:, is_estimated]
        columns |= dict(zip([column, f"{prefix}low", f"{prefix}high"], found, strict=True))

    direct = survey.direct(MEAN)
    low, high = direct.interval().clip(*survey.indicators[MEAN].limits)
    columns |= {"direct": direct.estimate, "direct_low": low, "direct_high": high}
    columns |= {"direct_se": direct.standard_error, "n_clusters": direct.clusters}
    direct_rate = np.full((3, count), np.nan)
    if whole:
        direct_rate = np.vstack([direct.estimate / whole, direct.interval_of_rate(whole)])
        for ours, end in (("predicted", ""), ("low", "_low"), ("high", "_high")):
            columns[f"poverty_rate{end}"] = columns[ours] / whole
    elif RATE in survey.indicators:
        direct = survey.direct(RATE)
        direct_rate = np.vstack([direct.estimate, direct.interval_of_rate()])

    population = people if layout.has_people else np.full(count, np.nan)
    for end, rate in zip(("", "_low", "_high"), direct_rate, strict=True):
        columns |= {f"direct_rate{end}": rate, f"n_poor{end}": columns[f"poverty_rate{end}"] * population}

    ranks = np.full((3, count), np.nan)
    if is_estimated.any():
        by, sign = (RATE, -1) if RATE in estimates else (MEAN, -1 if survey.higher_is_poorer else 1)
        ranks[:, is_estimated] = _ranks(
            *(sign * each[is_estimated] for each in (estimates[by].of_areas, estimates[by].draws))
        )
    columns |= dict(zip(["rank", "rank_low", "rank_high"], ranks, strict=True))

    boxes = layout.places.filter(pl.col("area") >= 0).unique(["box", "area"])["area"]
    columns |= {"population": population, "n_boxes": np.bincount(boxes, minlength=count)}
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        area_id=pl.Series(layout.areas.ids),
        area_name=pl.Series(layout.areas.names),
        weighted_by=pl.lit(layout.weighted_by),
        why_no_rate=pl.lit(_why_no_rate(survey), pl.String),
        geometry=pl.Series(shapely.to_wkb(layout.areas.outlines).tolist(), dtype=pl.Binary),
    )


def total_row(
    survey: MappedSurvey, estimates: dict[str, Estimate], areas: pl.DataFrame, benchmarks: dict[str, Benchmark]
) -> pl.DataFrame:
    """Where the areas' people are not given, their shares of the survey stand in."""
    shares = benchmarks[MEAN].shares if benchmarks else None
    is_estimated = areas["predicted"].is_not_null().to_numpy()
    population = np.nan
    if survey.layout.has_people and is_estimated.any():
        people = areas["population"].fill_null(0).to_numpy() * is_estimated
        population, shares = people.sum(), people / people.sum()

    found = {name: np.full(3, np.nan) for name in (MEAN, RATE)}
    for name in found.keys() & estimates.keys():
        if shares is not None:
            pooled = estimates[name].pooled(shares, benchmarks.get(name))
            found[name] = _with_interval(pooled)[:, 0].clip(*survey.indicators[name].limits)
    if whole := survey.target.whole:
        found[RATE] = found[MEAN] / whole

    row = dict(zip(["predicted", "low", "high"], found[MEAN], strict=True))
    for end, rate in zip(("", "_low", "_high"), found[RATE], strict=True):
        row |= {f"poverty_rate{end}": rate, f"n_poor{end}": rate * population}
    row |= {"population": population, "n_areas": is_estimated.sum()}
    return pl.DataFrame([row]).fill_nan(None).with_columns(poverty_line=pl.lit(survey.target.poverty_line, pl.Float64))


def _with_interval(estimate: Estimate) -> np.ndarray:
    low, high = np.quantile(estimate.draws, [TAIL, 1 - TAIL], axis=1)
    return np.array([estimate.of_areas, np.minimum(low, estimate.of_areas), np.maximum(high, estimate.of_areas)])


def _ranks(estimates: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """From 1 for the least, with the range of each area's rank among the draws."""
    from scipy.stats import rankdata

    rank = rankdata(estimates, "min")
    low = np.quantile(rankdata(draws, "min", axis=0), TAIL, axis=1, method="lower")
    high = np.quantile(rankdata(draws, "max", axis=0), 1 - TAIL, axis=1, method="higher")
    return np.array([rank, np.minimum(low, rank), np.maximum(high, rank)])


def _why_no_rate(survey: MappedSurvey) -> str | None:
    if survey.target.whole or RATE in survey.indicators:
        return None
    if survey.households is not None:
        return "The study sets no poverty_line."
    return (
        "The survey has only a mean for each cluster, which does not show how many of its people are poor. Give its "
        'households and a poverty_line, or a target that is the share who are poor, with higher_is = "poorer".'
    )


def set_to_quote(areas: pl.DataFrame, preferred: list[str]) -> str:
    """The first of the preferred sets that maps most of the areas. Imagery may cover only the clusters."""
    counts = dict(areas.group_by("feature_set").agg(pl.col("predicted").count()).sort("feature_set").rows())
    enough = MAPPED_SHARE * max(counts.values())
    return next(name for name in (*preferred, *counts) if counts.get(name, -1) >= enough)
