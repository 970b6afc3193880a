"""Noise in a survey's own values, which makes a poorer group look as if a fair model put it too low."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

LEAST_RELIABILITY = 0.2
GROWS_WITH_LEVEL = 0.3
DOUBT_OF_NOISE = 0.1
"""Errors are themselves estimates, and may be off by about this share of their variance, however large the survey."""


@dataclass(frozen=True)
class Regression:
    """The outcome and the prediction, given the group and the other covariates."""

    observed: np.ndarray
    predicted: np.ndarray
    in_group: np.ndarray
    others: np.ndarray
    blocks: np.ndarray

    @cached_property
    def _terms(self) -> np.ndarray:
        others = self.others - np.nanmean(self.others, 0)
        others = np.nan_to_num(others / np.nanstd(others, 0).clip(1e-300))
        return np.column_stack([self.in_group, np.ones(len(self.in_group)), others])

    @cached_property
    def _of_blocks(self) -> np.ndarray:
        """The cross products of the outcome, the prediction and the terms, in each block."""
        columns = np.column_stack(
            [self.observed - self.observed.mean(), self.predicted - self.predicted.mean(), self._terms]
        )
        return np.stack([(own := columns[self.blocks == block]).T @ own for block in np.unique(self.blocks)])

    @cached_property
    def whole(self) -> "Moments":
        return Moments.of(self._of_blocks.sum(0))

    def true_outcomes(self, errors: np.ndarray) -> np.ndarray | None:
        """Each place's likeliest true value (regression calibration). None if the errors leave next to no signal.

        It is drawn towards its own group's mean, as far as its error warrants. Errors that grow with the level, as
        those of consumption do, are taken on logs.
        """
        with np.errstate(invalid="ignore", divide="ignore"):
            is_relative = self.observed.min() > 0 and np.corrcoef(errors, self.observed)[0, 1] > GROWS_WITH_LEVEL
        values, noise = (
            (np.log(self.observed), np.log1p((errors / self.observed) ** 2))
            if is_relative
            else (self.observed, errors**2)
        )
        fitted = self._terms @ np.linalg.lstsq(self._terms.T @ self._terms, self._terms.T @ values)[0]
        total = ((values - fitted) ** 2).sum() / max(1, len(values) - self._terms.shape[1])
        if (signal := total - noise.mean()) <= LEAST_RELIABILITY * total:
            return None
        reliability = signal / (signal + noise)
        likeliest = fitted + reliability * (values - fitted)
        return np.exp(likeliest + (noise * reliability + noise.mean()) / 2) if is_relative else likeliest

    def doubt_of_correction(self, errors: np.ndarray) -> float:
        """The standard error of what that takes out of the gap: by the block jackknife, with doubt of the errors."""
        noise = np.bincount(np.unique(self.blocks, return_inverse=True)[1], errors**2)
        without = [
            Moments.of(self._of_blocks.sum(0) - own).false_gap((noise.sum() - own_noise) / (len(errors) - own[3, 3]))
            for own, own_noise in zip(self._of_blocks, noise, strict=True)
        ]
        stated = float(np.mean(errors**2))
        if_noisier = self.whole.false_gap(stated * (1 + DOUBT_OF_NOISE)) - self.whole.false_gap(stated)
        return float(np.sqrt((len(without) - 1) * np.var(without) + if_noisier**2))


@dataclass(frozen=True)
class Moments:
    """What is left once the group and the other covariates are allowed for."""

    difference: float
    """The group's outcome less other places'."""
    of_outcome: float
    of_prediction: float
    shared: float

    @classmethod
    def of(cls, products: np.ndarray) -> "Moments":
        slopes = np.linalg.lstsq(products[2:, 2:], products[2:, :2])[0]
        left = (products[:2, :2] - products[:2, 2:] @ slopes) / products[3, 3]
        return cls(slopes[0, 0], max(left[0, 0], 1e-300), max(left[1, 1], 1e-300), left[0, 1])

    def false_gap(self, noise: float) -> float:
        """The gap that noise of this variance gives a fair model."""
        share = min(noise / self.of_outcome, 1 - LEAST_RELIABILITY)
        return self.shared / self.of_outcome * share / (1 - share) * self.difference

    def noise_to_explain(self, gap: float) -> float:
        """The standard error of the outcome that would give a fair model this gap. NaN if none would."""
        pull = self.shared / self.of_outcome * self.difference
        return float(np.sqrt(self.of_outcome * gap / (gap + pull))) if gap * pull > 0 else np.nan


def cluster_errors(households: pl.DataFrame) -> pl.DataFrame:
    """The standard error of each cluster's mean, from its rows of cluster_id, target and people.

    A dozen households tell their own spread poorly, so all clusters share one: relative, if it grows with the mean.
    That one comes from a jackknife on logs, since the plain coefficient of variation of skewed values is too low.
    """
    share, target = pl.col("people") / pl.sum("people"), pl.col("target")
    mean = (share * target).sum()
    log_without_each = ((mean - share * target) / (1 - share)).log()
    rows = (
        households.filter(pl.col("people") > 0)
        .group_by("cluster_id", maintain_order=True)
        .agg(
            mean=mean,
            squares=(share * (target - mean) ** 2).sum(),
            concentration=(share**2).sum(),
            of_log=(pl.len() - 1) * log_without_each.var(ddof=0),
        )
    )
    means, squares, concentration = (rows[name].to_numpy() for name in ("mean", "squares", "concentration"))
    if (freedom := (1 - concentration).sum()) < 1:
        return rows.select("cluster_id", error=pl.lit(None, pl.Float64))
    with np.errstate(invalid="ignore", divide="ignore"):
        is_relative = means.min() > 0 and np.corrcoef(np.sqrt(squares), means)[0, 1] > GROWS_WITH_LEVEL
    if not is_relative:
        return rows.select("cluster_id", error=np.sqrt(squares.sum() / freedom * concentration))
    # Where one household has all there is, the others' mean has no log.
    own = np.expm1(rows["of_log"].to_numpy()) * (1 - concentration) / concentration
    spread = np.where(np.isfinite(own), own, squares / means**2).sum() / freedom
    return rows.select("cluster_id", error=means * np.sqrt(spread * concentration))
