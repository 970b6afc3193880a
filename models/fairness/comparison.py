"""One model's errors on one outcome, for one group beside like places outside it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from .balance import balance, effective_controls, why_not_comparable
from .gaps import Gap, abadie_imbens, corrected_gap, neighbour_variances, paper_tests
from .matching import Matching, match
from .noise import Regression
from .predictions import percentiles
from .verdicts import Bias

PREDICTION = "the prediction"


@dataclass(frozen=True)
class Sample:
    """The places that one test can use."""

    outcome: str
    observed: np.ndarray
    predicted: np.ndarray
    errors: np.ndarray | None
    """The standard error of each observed value, if that is known."""
    is_ranked: bool
    covariates: dict[str, np.ndarray]
    categories: np.ndarray
    """Places × columns that must be equal in a pair, as codes. NaN where unknown."""
    in_group: np.ndarray
    folds: np.ndarray
    blocks: np.ndarray
    mahalanobis: bool
    caliper: float | None

    @property
    def others(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self.covariates.items() if name.casefold() != self.outcome.casefold()}

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return percentiles(values) if self.is_ranked else values

    def with_outcome(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The covariates, with these values as the outcome's."""
        name = next((name for name in self.covariates if name not in self.others), self.outcome)
        return self.covariates | {name: self.scaled(values)}


@dataclass(frozen=True)
class Comparison:
    sample: Sample
    covariates: dict[str, np.ndarray]
    residuals: np.ndarray

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.column_stack(list(self.covariates.values()) or [np.zeros(len(self.residuals))])

    @cached_property
    def matching(self) -> Matching:
        own = self.sample
        return match(self.matrix, own.in_group, own.folds, own.blocks, own.mahalanobis, own.caliper, own.categories)

    @cached_property
    def n_matched(self) -> int:
        return int(np.count_nonzero(np.bincount(self.matching.treated)))

    @cached_property
    def gap(self) -> Gap:
        if self.n_matched:
            return corrected_gap(self.matching, self.residuals, self.matrix, self.sample.blocks)
        applies = {"fold": True, "categories": self.sample.categories.size, "caliper": self.sample.caliper}
        limits = [limit for limit, is_set in applies.items() if is_set]
        reason = f"no place in the group has a control in its {' and '.join(limits)}"
        return Gap(reason=reason if self.sample.in_group.any() else "no place in the group has this outcome")

    @cached_property
    def balance(self) -> pl.DataFrame:
        return balance(self.matching, self.matrix, list(self.covariates), self.sample.in_group)

    @cached_property
    def doubt(self) -> str | None:
        if not self.n_matched:
            return None
        share = self.n_matched / self.sample.in_group.sum()
        return why_not_comparable(self.balance, effective_controls(self.matching, len(self.residuals)), share)

    def classical(self) -> dict[str, float]:
        """The paper's tests and Abadie and Imbens's errors, for comparison. Where ours is impossible, so are they."""
        tests = ["t_test_p", "mann_whitney_p", "abadie_imbens_se", "abadie_imbens_robust_se"]
        if not self.n_matched:
            return dict.fromkeys([*tests, "raw_gap", "effective_controls"], np.nan)
        own, matching = self.sample, self.matching
        variances = neighbour_variances(
            self.matrix, self.residuals, own.in_group, own.folds, own.mahalanobis, matching.is_reused(len(own.folds))
        )
        found = paper_tests(matching, self.residuals) | {
            "effective_controls": effective_controls(matching, len(self.residuals)),
            "abadie_imbens_se": abadie_imbens(matching, self.residuals),
            "abadie_imbens_robust_se": abadie_imbens(matching, self.residuals, variances),
        }
        return found | dict.fromkeys(tests if self.gap.reason else [], np.nan)


@dataclass(frozen=True)
class Tested:
    as_asked: Comparison
    """Matched on just what the study names, as the paper does."""
    gap: Gap
    """Its gap, corrected for the survey's noise if the outcome is matched on and its error is known."""
    by_prediction: Comparison
    bias: Bias


def compare(sample: Sample) -> Tested:
    """The verdict always matches on the outcome, since any model errs upwards for the poor."""
    observed, predicted = sample.scaled(sample.observed), sample.scaled(sample.predicted)
    has_outcome = len(sample.others) < len(sample.covariates)
    covariates = sample.covariates if has_outcome and not sample.is_ranked else sample.with_outcome(sample.observed)
    direct = Comparison(sample, covariates, predicted - observed)
    as_asked = direct if has_outcome else replace(direct, covariates=sample.covariates)
    reverse = replace(direct, covariates=sample.others | {PREDICTION: predicted})
    if not as_asked.n_matched:
        return Tested(as_asked, as_asked.gap, reverse, Bias(as_asked.gap, reverse.gap, np.nan, False, None, np.nan))

    others = np.column_stack([np.zeros((len(observed), 0)), *sample.others.values()])
    others = others[:, np.isfinite(others).any(0)]
    regression = Regression(sample.observed, predicted, sample.in_group, others, sample.blocks)
    on_scale = replace(regression, observed=observed).whole if sample.is_ranked else regression.whole
    slope = on_scale.shared / on_scale.of_prediction
    if sample.errors is not None and (likeliest := regression.true_outcomes(sample.errors)) is not None:
        corrected = Comparison(sample, sample.with_outcome(likeliest), predicted - sample.scaled(likeliest))
        gap = (
            corrected.gap
            if corrected.gap.reason
            else corrected.gap.with_doubt(regression.doubt_of_correction(sample.errors))
        )
        bias = Bias(gap, reverse.gap, slope, True, corrected.doubt, np.nan)
    else:
        noise = regression.whole.noise_to_explain(direct.gap.estimate)
        bias = Bias(direct.gap, reverse.gap, slope, False, direct.doubt or reverse.doubt, noise)
    return Tested(as_asked, bias.direct if has_outcome else as_asked.gap, reverse, bias)
