"""One audit: every model, outcome and group, matched and tested."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...core.progress import track
from ...core.threads import map_ahead
from ..blocks import spatial_blocks
from .comparison import Sample, compare
from .costs import in_poorest_fifth, share_missed
from .gaps import holm
from .pairs import list_pairs
from .sentences import Subject, describe_bias, describe_calibration, describe_cost
from .verdicts import Bias, simes

BLOCKS = 25


@dataclass(frozen=True)
class Group:
    name: str
    phrase: str
    """Completes "places …"."""
    membership: np.ndarray
    """1, 0, or NaN where unknown."""
    column: str | None = None
    """Set for each of a column's several categories, which are also tested together."""


@dataclass(frozen=True)
class Design:
    """The places of an audit, in id order, and how to match them."""

    ids: pl.Series
    lon: np.ndarray
    lat: np.ndarray
    covariates: dict[str, np.ndarray]
    groups: list[Group]
    mahalanobis: bool = False
    caliper: float | None = None
    categories: list[np.ndarray] = field(default_factory=list)
    """The codes of each covariate that is matched exactly."""
    errors: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The standard errors of the outcomes that have them, by their names in lower case."""


class _Test(NamedTuple):
    row: dict[str, Any]
    bias: Bias
    about: Subject
    pairs: pl.DataFrame
    balance: pl.DataFrame


def audit(
    design: Design, predictions: pl.DataFrame, higher_is_poorer: Mapping[str, bool]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Rows of matched_pairs, fairness_gaps and covariate_balance, from rows of audit_predictions."""
    numbered = pl.DataFrame({"unit_id": design.ids}).with_row_index()
    predictors = predictions.join(numbered, on="unit_id").sort("index").partition_by("model", "outcome", as_dict=True)
    cases = list(product(sorted(predictors), design.groups))
    tested = map_ahead(lambda case: _test(design, predictors[case[0]], case[1], higher_is_poorer[case[0][1]]), cases)
    tests = list(track(tested, "Audit tests", len(cases)))

    gaps = pl.DataFrame([test.row for test in tests], infer_schema_length=None)
    adjusted = holm(gaps["bias_p_value"].to_numpy())
    joint = pl.col("bias_p_value").map_batches(lambda p: simes(p.to_numpy()), pl.Float64, returns_scalar=True)
    gaps = gaps.with_columns(
        p_holm=holm(gaps["p_value"].to_numpy()),
        bias_p_holm=adjusted,
        is_biased=pl.Series([test.bias.is_shown(p) for test, p in zip(tests, adjusted, strict=True)], dtype=pl.Boolean),
        summary=pl.Series(describe_bias(test.bias, p, test.about) for test, p in zip(tests, adjusted, strict=True)),
        joint_p_value=pl.when(pl.col("group_column").is_not_null()).then(
            joint.over("model", "outcome", "group_column")
        ),
    )
    pairs, balances = (
        [frame for frame in frames if frame.height] or [pl.DataFrame()]
        for frames in zip(*((test.pairs, test.balance) for test in tests), strict=True)
    )
    return pl.concat(pairs), gaps, pl.concat(balances, how="vertical_relaxed")


def _test(design: Design, predictions: pl.DataFrame, group: Group, higher_is_poorer: bool) -> _Test:
    first = predictions.row(0, named=True)
    about = Subject(first["model"], first["outcome"], group.phrase, bool(first["is_ranked"]))
    names = {"model": about.model, "outcome": about.outcome, "group_name": group.name}
    is_known = np.isfinite(group.membership[predictions["index"].to_numpy()])
    rows = predictions.filter(is_known)
    sample = _sample(design, rows, group, about)
    tested = compare(sample)
    asked, gap, bias, reverse = tested.as_asked, tested.gap, tested.bias, tested.by_prediction

    # The budget is spent among all places, whether or not their group is known.
    poverty = predictions.select("observed", "predicted").to_numpy().T * (1 if higher_is_poorer else -1)
    poor, reached = (in_poorest_fifth(each)[is_known] for each in poverty)
    own, others = (share_missed(poor * side, reached, sample.blocks) for side in (sample.in_group, ~sample.in_group))
    row = {
        "group_column": group.column,
        "group_places": f"places {group.phrase}",
        "higher_is": "poorer" if higher_is_poorer else "richer",
        "is_ranked": about.is_ranked,
        "n_treated": asked.n_matched,
        "n_dropped": int(sample.in_group.sum()) - asked.n_matched,
        "gap": gap.estimate,
        **{name: getattr(gap, name) for name in ("std_error", "low", "high", "p_value", "n_blocks")},
        "reason": gap.reason or asked.doubt,
        "is_comparable": not (gap.reason or asked.doubt),
        "calibration_gap": reverse.gap.estimate,
        "calibration_low": reverse.gap.low,
        "calibration_high": reverse.gap.high,
        "calibration_summary": describe_calibration(reverse.gap, about, reverse.doubt),
        **dict(zip(("bias_low", "bias_high"), bias.range, strict=True)),
        "bias_p_value": bias.p_value,
        "is_noise_corrected": bias.is_corrected,
        "noise_to_explain": bias.noise_to_explain,
        "n_poorest": own.places,
        "share_missed": own.share,
        "missed_low": own.low,
        "missed_high": own.high,
        "share_missed_of_others": others.share,
        "cost_summary": describe_cost(own, others, about, higher_is_poorer),
    }
    pairs = balance = pl.DataFrame()
    if asked.n_matched:
        labels = {name: pl.lit(value) for name, value in names.items()}
        pairs = list_pairs(asked.matching, asked.residuals, rows["unit_id"], sample.folds).with_columns(**labels)
        balance = asked.balance.with_columns(**labels) if asked.covariates else balance
    return _Test(names | row | asked.classical(), bias, about, pairs, balance)


def _sample(design: Design, rows: pl.DataFrame, group: Group, about: Subject) -> Sample:
    index, errors = rows["index"].to_numpy(), design.errors.get(about.outcome.casefold())
    if errors is not None:
        errors = errors[index]
        errors = np.where(np.isnan(errors), np.nanmedian(errors), errors) if np.isfinite(errors).any() else None
    return Sample(
        about.outcome,
        rows["observed"].to_numpy(),
        rows["predicted"].to_numpy(),
        errors,
        about.is_ranked,
        {name: values[index] for name, values in design.covariates.items()},
        np.column_stack([np.zeros((len(design.ids), 0)), *design.categories])[index],
        group.membership[index] == 1,
        rows["fold"].to_numpy(),
        spatial_blocks(design.lon[index], design.lat[index], BLOCKS) if len(index) else index,
        design.mahalanobis,
        design.caliper,
    )
