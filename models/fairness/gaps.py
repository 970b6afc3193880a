"""The gap between a group and its matches, and three ways to say how sure it is."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .matching import Matching, first_of_each, group_rows, nearest, scaled

MIN_BLOCKS = 10


@dataclass(frozen=True)
class Gap:
    estimate: float = np.nan
    std_error: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan
    n_blocks: int = 0
    reason: str | None = None

    @classmethod
    def tested(cls, estimate: float, error: float, blocks: int) -> "Gap":
        reach, p_value = stats.t.ppf(0.975, blocks - 1) * error, 2 * stats.t.sf(abs(estimate) / error, blocks - 1)
        return cls(estimate, error, estimate - float(reach), estimate + float(reach), float(p_value), blocks)

    def with_doubt(self, error: float) -> "Gap":
        return Gap.tested(self.estimate, float(np.hypot(self.std_error, error)), self.n_blocks)


def corrected_gap(matching: Matching, residuals: np.ndarray, covariates: np.ndarray, blocks: np.ndarray) -> Gap:
    """The mean difference, less what the covariates' remaining differences explain, with a block jackknife's error.

    Each block takes with it every pair that has either member in it. The matches stay, and the correction is refitted.
    """
    m = matching
    x = np.nan_to_num((covariates - np.nanmean(covariates, 0)) / np.maximum(np.nanstd(covariates, 0), 1e-300))
    control = np.column_stack([x[m.pool_first] * m.known[m.pool_stratum], m.pool_mean(residuals)])[m.pool]
    apart = np.column_stack([x[m.treated], residuals[m.treated]]) - control
    control[:, -1] -= control[:, -1].mean()
    stratum = m.pool_stratum[m.pool]

    def sums(pairs: np.ndarray | slice) -> list[np.ndarray]:
        weight, own = m.weight[pairs], np.column_stack([np.ones(len(m.weight[pairs])), control[pairs]])
        by_stratum = [np.bincount(stratum[pairs], weight * column, len(m.known)) for column in own.T]
        return [np.array(by_stratum), (own[:, 1:].T * weight) @ own[:, 1:], weight @ apart[pairs]]

    def estimate(by_stratum: np.ndarray, products: np.ndarray, difference: np.ndarray) -> float:
        """With an intercept for each stratum."""
        sizes, totals = by_stratum[0], by_stratum[1:]
        if sizes.sum() < 1e-6:
            return np.nan
        within = (products - totals / np.where(sizes > 1e-9, sizes, np.inf) @ totals.T) / sizes.sum()
        spreads, directions = np.linalg.eigh(within[:-1, :-1])
        slopes = directions @ (directions.T @ within[:-1, -1] / np.where(spreads > 1e-10, spreads, np.inf))
        return float((difference[-1] - difference[:-1] @ slopes) / sizes.sum())

    sides, whole = (blocks[m.treated], blocks[m.pool_first][m.pool]), sums(slice(None))
    present = np.flatnonzero(np.bincount(np.concatenate(sides)))
    gap, count = estimate(*whole), len(present)
    if count < MIN_BLOCKS:
        return Gap(
            gap, n_blocks=count, reason=f"the pairs lie in {count} spatial blocks, and a test needs {MIN_BLOCKS}"
        )
    dropped = (sums(np.flatnonzero((sides[0] == block) | (sides[1] == block))) for block in present)
    without = np.array([estimate(*map(np.subtract, whole, part)) for part in dropped])
    if np.isnan(without).any() or np.count_nonzero(m.use(len(x))) <= x.shape[1] + 2:
        return Gap(gap, n_blocks=count, reason="the pairs rest on too few controls, or on one spatial block")
    error = float(np.sqrt((count - 1) * without.var()))
    if error <= 1e-9 * np.abs(residuals).max():
        return Gap(
            gap, n_blocks=count, reason="the residuals vary only with the covariates, so there is no error to test by"
        )
    return Gap.tested(gap, error, count)


def paper_tests(matching: Matching, residuals: np.ndarray) -> dict[str, float]:
    """The plain mean difference and its tests, which take every matched control as a new, independent place."""
    treated, matched = _per_treated(matching, residuals)
    found = {"raw_gap": float(np.mean(treated - matched)), "t_test_p": np.nan, "mann_whitney_p": np.nan}
    if len(treated) > 1 and (spread := np.sqrt((treated.var(ddof=1) + matched.var(ddof=1)) / len(treated))) > 0:
        found["t_test_p"] = float(2 * stats.t.sf(abs(found["raw_gap"]) / spread, 2 * len(treated) - 2))
        found["mann_whitney_p"] = float(stats.mannwhitneyu(treated, matched).pvalue)
    return found


def abadie_imbens(matching: Matching, residuals: np.ndarray, variances: np.ndarray | None = None) -> float:
    """The error of the plain mean difference (Abadie and Imbens 2006), as R's Matching gives it for the population.

    Without each place's own variance, all share one that is estimated from the pairs.
    """
    m, (treated, matched) = matching, _per_treated(matching, residuals)
    gap, pool_mean = np.mean(treated - matched), m.pool_mean(residuals)
    if variances is None:
        within = m.pool_mean(residuals**2) - pool_mean**2
        squares = m.weight @ ((residuals[m.treated] - pool_mean[m.pool] - gap) ** 2 + within[m.pool])
        variances = np.full(len(residuals), squares / len(treated) / 2)
    reuse = m.use(len(residuals)) ** 2 - m.use(len(residuals), power=2)
    return float(np.sqrt(((treated - matched - gap) ** 2).sum() + reuse @ variances) / len(treated))


def neighbour_variances(
    covariates: np.ndarray,
    residuals: np.ndarray,
    in_group: np.ndarray,
    folds: np.ndarray,
    mahalanobis: bool,
    is_wanted: np.ndarray,
) -> np.ndarray:
    """Each wanted control's variance, from itself and its nearest other controls, on the covariates that all have."""
    variances = np.zeros(len(residuals))
    for fold in np.unique(folds[~in_group]):
        sample = folds == fold
        controls = np.flatnonzero(sample & ~in_group)
        points = scaled(covariates[:, np.isfinite(covariates[sample]).all(0)], sample, mahalanobis)[controls]
        spot = group_rows(points)
        spots = points[first_of_each(spot)]
        own = np.array([np.bincount(spot, residuals[controls] ** power) for power in range(3)])
        count, total, squares = sums = own.copy()
        if len(lonely := np.flatnonzero((own[0] == 1) & (np.bincount(spot, is_wanted[controls]) > 0))):
            query, neighbour, _ = nearest(spots, spots[lonely], skip=1)
            np.add.at(sums.T, lonely[query], own.T[neighbour])
        variances[controls] = ((squares - total**2 / count) / (count - 1).clip(1))[spot]
    return variances


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment over the tests that were made."""
    tested = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[tested] = np.maximum.accumulate(p_values[tested] * np.arange(len(tested), 0, -1)).clip(max=1)
    return adjusted


def _per_treated(matching: Matching, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each matched place's residual, and the mean of its controls'."""
    places, index = np.unique(matching.treated, return_inverse=True)
    return residuals[places], np.bincount(index, matching.weight * matching.pool_mean(residuals)[matching.pool])
