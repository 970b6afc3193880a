"""One audit: every model, outcome and group, matched and tested."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from ...core.progress import track
from ..blocks import spatial_blocks
from .balance import balance, effective_controls, why_not_comparable
from .gaps import Gap, abadie_imbens, corrected_gap, holm, neighbour_variances, paper_tests
from .matching import Matching, expand, match
from .sentences import describe

BLOCKS = 25
MAX_LISTED_TIES = 32


@dataclass(frozen=True)
class Group:
    name: str
    phrase: str
    """Completes "places …"."""
    membership: np.ndarray
    """1, 0, or NaN where unknown."""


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


@dataclass(frozen=True)
class Sample:
    """The places that one test can use."""

    ids: pl.Series
    covariates: dict[str, np.ndarray]
    in_group: np.ndarray
    folds: np.ndarray
    blocks: np.ndarray
    residuals: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        return np.column_stack(list(self.covariates.values()))


def audit(design: Design, predictions: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Rows of matched_pairs, fairness_gaps and covariate_balance, from rows of audit_predictions."""
    pairs, balances, rows, wording = [], [], [], []
    tests = list(product(sorted(predictions.partition_by("model", "outcome", as_dict=True).items()), design.groups))
    for ((model, outcome), own), group in track(tests, "Audit tests", len(tests)):
        names = {"model": model, "outcome": outcome, "group_name": group.name}
        by_outcome, by_prediction = _samples(design, own, group, outcome)
        matching, gap, table, doubt = _compare(by_outcome, design)
        _, calibration, _, calibration_doubt = _compare(by_prediction, design)
        matched = len(np.unique(matching.treated))
        row: dict[str, Any] = {"n_treated": matched, "n_dropped": int(by_outcome.in_group.sum()) - matched}
        row |= {"gap": gap.estimate, "std_error": gap.std_error, "low": gap.low, "high": gap.high}
        row |= {"p_value": gap.p_value, "n_blocks": gap.n_blocks, "reason": gap.reason or doubt}
        row |= {"is_comparable": not (gap.reason or doubt), "calibration_gap": calibration.estimate}
        row |= {"calibration_low": calibration.low, "calibration_high": calibration.high}
        about = model, outcome, group.phrase
        row["calibration_summary"] = describe(
            calibration, *about, "other places with the same prediction", calibration_doubt
        )
        rows.append(names | row | _classical(matching, by_outcome, design, gap))
        wording.append(partial(describe, gap, *about, "like places outside the group", doubt))
        if matched:
            labels = {name: pl.lit(value) for name, value in names.items()}
            pairs.append(list_pairs(matching, by_outcome).with_columns(**labels))
            balances.append(table.with_columns(**labels))
    adjusted = holm(np.array([row["p_value"] for row in rows]))
    summaries = [word(p_holm) for word, p_holm in zip(wording, adjusted, strict=True)]
    gaps = pl.DataFrame(rows, infer_schema_length=None).with_columns(p_holm=adjusted, summary=pl.Series(summaries))
    return pl.concat(pairs or [pl.DataFrame()]), gaps, pl.concat(balances or [pl.DataFrame()], how="vertical_relaxed")


def list_pairs(matching: Matching, sample: Sample) -> pl.DataFrame:
    """A row per pair, except that a place with very many tied controls gets one row for them all."""
    m, residuals = matching, sample.residuals
    size = m.pool_size[m.pool]
    ties = np.bincount(m.treated, size, len(residuals)).astype(int)
    listed = np.flatnonzero(ties[m.treated] <= MAX_LISTED_TIES)
    owner, offset = expand(size[listed])
    pair = listed[owner]
    control = m.member[(np.cumsum(m.pool_size) - m.pool_size)[m.pool[pair]] + offset]
    single = {"treated": m.treated[pair], "control": control, "weight": m.weight[pair] / size[pair]}
    single |= {
        "distance": m.distance[pair],
        "control_residual": residuals[control],
        "n_controls": np.ones(len(pair), int),
    }

    crowded, first = np.flatnonzero(ties > MAX_LISTED_TIES), np.full(len(residuals), len(residuals))
    np.minimum.at(first, m.treated, m.pool_first[m.pool])
    means = [
        np.bincount(m.treated, m.weight * v, len(ties))[crowded] for v in (m.distance, m.pool_mean(residuals)[m.pool])
    ]
    summed = {"treated": crowded, "control": first[crowded], "weight": np.ones(len(crowded))}
    summed |= {"distance": means[0], "control_residual": means[1], "n_controls": ties[crowded]}

    rows = pl.concat([pl.DataFrame(single), pl.DataFrame(summed)], how="vertical_relaxed")
    treated = rows["treated"].to_numpy()
    return rows.drop("treated", "control").with_columns(
        treated_id=sample.ids.gather(treated),
        control_id=sample.ids.gather(rows["control"]),
        fold=sample.folds[treated],
        treated_residual=residuals[treated],
    )


def _samples(design: Design, predictions: pl.DataFrame, group: Group, outcome: str) -> Iterator[Sample]:
    """The sample as the study matches it, then with the prediction in the outcome's place."""
    rows = pl.DataFrame({"unit_id": design.ids}).with_row_index().join(predictions, on="unit_id").sort("index")
    rows = rows.filter(pl.Series(np.isfinite(group.membership[rows["index"].to_numpy()])))
    index, predicted = rows["index"].to_numpy(), rows["predicted"].to_numpy()
    covariates = {name: values[index] for name, values in design.covariates.items()}
    blocks = spatial_blocks(design.lon[index], design.lat[index], BLOCKS) if len(index) else index
    residuals = predicted - rows["observed"].to_numpy()
    sample = Sample(
        rows["unit_id"], covariates, group.membership[index] == 1, rows["fold"].to_numpy(), blocks, residuals
    )
    yield sample
    others = {name: values for name, values in covariates.items() if name.casefold() != outcome.casefold()}
    yield replace(sample, covariates=others | {"the prediction": predicted})


def _compare(sample: Sample, design: Design) -> tuple[Matching, Gap, pl.DataFrame, str | None]:
    x = sample.matrix
    matching = match(x, sample.in_group, sample.folds, sample.blocks, design.mahalanobis, design.caliper)
    if not len(matching.treated):
        within = "its fold and caliper" if design.caliper else "its fold"
        reason = f"no place in the group has a control in {within}"
        reason = reason if sample.in_group.any() else "no place in the group has this outcome"
        return matching, Gap(reason=reason), pl.DataFrame(), None
    table = balance(matching, x, list(sample.covariates), sample.in_group)
    share = len(np.unique(matching.treated)) / sample.in_group.sum()
    doubt = why_not_comparable(table, effective_controls(matching, len(x)), share)
    return matching, corrected_gap(matching, sample.residuals, x, sample.blocks), table, doubt


def _classical(matching: Matching, sample: Sample, design: Design, gap: Gap) -> dict[str, float]:
    """The paper's tests and Abadie and Imbens's errors, for comparison. Where ours is impossible, so are they."""
    tests = ["t_test_p", "mann_whitney_p", "abadie_imbens_se", "abadie_imbens_robust_se"]
    if not len(matching.treated):
        return dict.fromkeys([*tests, "raw_gap", "effective_controls"], np.nan)
    variances = neighbour_variances(sample.matrix, sample.residuals, sample.in_group, sample.folds, design.mahalanobis)
    found = paper_tests(matching, sample.residuals) | {
        "effective_controls": effective_controls(matching, len(sample.residuals)),
        "abadie_imbens_se": abadie_imbens(matching, sample.residuals),
        "abadie_imbens_robust_se": abadie_imbens(matching, sample.residuals, variances),
    }
    return found | dict.fromkeys(tests if gap.reason else [], np.nan)
