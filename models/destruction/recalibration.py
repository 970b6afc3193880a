"""Setting a model's chances right against what is known, and how far the sums of them may then be off."""

from dataclasses import dataclass
from typing import Any

import numpy as np

ITERATIONS = 25
USUAL_SPREAD = 0.5
"""How far the log odds of one block are off together, until the residuals say otherwise."""
SHARE_OF_UNLIKE_GROUND = 0.03
"""Of that variance, what all unassessed ground may have in common, since nobody chose it by chance."""


def log_odds(chances: np.ndarray) -> np.ndarray:
    chances = chances.astype(float).clip(1e-5, 1 - 1e-3)
    return np.log(chances / (1 - chances))


@dataclass(frozen=True)
class Design:
    """A generalised linear model that starts from `offset`, and departs from it as far as the data insist."""

    terms: np.ndarray
    offset: np.ndarray
    prior_sd: np.ndarray
    is_count: bool

    @classmethod
    def of_chances(cls, chances: np.ndarray, is_count: bool) -> "Design":
        """A count is the chance of any ruin, times the ruins in a patch that has some."""
        odds = log_odds(chances)
        if not is_count:
            return cls(np.column_stack([np.ones(len(odds)), odds]), odds, np.array([6, 0.4]), False)
        log_chance = -np.logaddexp(0, -odds)
        terms = np.column_stack([np.ones(len(odds)), log_chance, odds - log_chance])
        return cls(terms, log_chance, np.array([6, 0.3, 0.2]), True)

    def rows(self, wanted: np.ndarray) -> "Design":
        return Design(self.terms[wanted], self.offset[wanted], self.prior_sd, self.is_count)

    def mean(self, coefficients: np.ndarray) -> np.ndarray:
        linear = (self.offset + self.terms @ coefficients).clip(-30, 30)
        return np.exp(linear) if self.is_count else 1 / (1 + np.exp(-linear))

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean if self.is_count else mean * (1 - mean)

    def information(self, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (self.terms.T * weights * self.variance(mean)) @ self.terms + np.diag(self.prior_sd**-2.0)

    def fit(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        coefficients = np.zeros(len(self.prior_sd))
        for _ in range(ITERATIONS):
            mean = self.mean(coefficients)
            slope = self.terms.T @ (weights * (truth - mean)) - coefficients / self.prior_sd**2
            step = np.linalg.solve(self.information(mean, weights), slope)
            coefficients += step / max(1, np.abs(step).max())
        return coefficients


@dataclass(frozen=True)
class Recalibrated:
    coefficients: np.ndarray
    variances: np.ndarray
    """Of each group's sum over its wanted units, about the truth."""


def recalibrate(
    design: Design,
    truth: np.ndarray,
    weights: np.ndarray,
    is_wanted: np.ndarray,
    cells: np.ndarray,
    groups: Any,
    is_sample: bool,
) -> Recalibrated:
    """Learns from the units that have a weight. `cells` has each unit's block and region; `groups` is groups × units.

    A sum errs by the wanted units' own luck, and by the known units' luck in the fit. Both have a part that is each
    unit's alone, and parts that it shares with its block and its region.
    """
    from scipy.sparse import csr_array

    weights = weights / np.average(weights[weights > 0], weights=weights[weights > 0])
    known = design.rows(is_known := weights > 0)
    coefficients = known.fit(truth[is_known], weights[is_known])
    mean = design.mean(coefficients)
    variance, residuals = design.variance(mean), np.where(is_known, truth - mean, 0)
    dispersion = max(1, (residuals**2).sum() / variance[is_known].sum()) if design.is_count else 1

    wanted = groups.multiply(variance * is_wanted).tocsr()
    leverage = np.linalg.solve(known.information(mean[is_known], weights[is_known]), (wanted @ design.terms).T).T
    pull = design.terms * weights[:, None]

    def through_fit(spread: np.ndarray) -> np.ndarray:
        return np.einsum("gi,ij,gj->g", leverage, spread, leverage)

    of_known = np.maximum(*(through_fit((pull.T * each) @ pull) for each in (dispersion * variance, residuals**2)))
    total = dispersion * wanted.sum(1) + of_known + through_fit(np.diag(design.prior_sd**-2.0))
    shared = _shared_variance(residuals, variance * is_known, dispersion, cells[0])
    for cell in cells:
        member = csr_array((np.ones(len(cell)), (np.arange(len(cell)), cell)))
        own, fitted = wanted @ member, member.T @ (pull * variance[:, None])
        apart = own.power(2).sum(1) - 2 * ((own @ fitted) * leverage).sum(1) + through_fit(fitted.T @ fitted)
        total += shared / len(cells) * apart
    if not is_sample:
        total += SHARE_OF_UNLIKE_GROUND * shared * wanted.sum(1) ** 2
    return Recalibrated(coefficients, total)


def _shared_variance(residuals: np.ndarray, variance: np.ndarray, dispersion: float, blocks: np.ndarray) -> float:
    """By Fisher scoring on the blocks' sums, with the usual spread counting for as much as a few telling blocks."""
    errors, sizes = np.bincount(blocks, residuals), np.bincount(blocks, variance)
    shared = usual = USUAL_SPREAD**2
    for _ in range(ITERATIONS):
        damping, prior = dispersion + shared * sizes, 2 / shared**2
        slope = ((errors / damping) ** 2 - sizes / damping).sum() + prior * (usual - shared)
        shared = float(np.clip(shared + slope / (((sizes / damping) ** 2).sum() + prior), 0.01, 2))
    return shared
