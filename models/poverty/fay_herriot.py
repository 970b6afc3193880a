"""Fay and Herriot's (1979) model: each area's noisy figure, drawn towards a regression across areas."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FayHerriot:
    estimate: np.ndarray
    squared_error: np.ndarray
    area_variance: float


def fay_herriot(direct: np.ndarray, variance: np.ndarray, covariates: np.ndarray) -> FayHerriot:
    """By REML, with Datta and Lahiri's (2000) mean squared error. `direct` is NaN for an area with no sample."""
    from scipy.optimize import fminbound

    is_sampled = np.isfinite(direct)
    y, noise, x = direct[is_sampled], variance[is_sampled], covariates[is_sampled]

    def regress(area_variance: float) -> tuple[np.ndarray, np.ndarray]:
        weighted = x.T / (area_variance + noise)
        errors = np.linalg.pinv(weighted @ x, hermitian=True)
        return errors @ weighted @ y, errors

    def misfit(area_variance: float) -> float:
        total = area_variance + noise
        squares = (y - x @ regress(area_variance)[0]) ** 2 / total
        return np.log(total).sum() + squares.sum() + np.linalg.slogdet(x.T / total @ x)[1]

    most = 10 * float(np.var(y)) + 1e-300
    area_variance = float(np.asarray(fminbound(misfit, 0, most, xtol=most * 1e-12)))
    slopes, errors = regress(area_variance)
    total = area_variance + noise
    trust, of_variance = np.zeros(len(direct)), np.zeros(len(direct))
    trust[is_sampled] = area_variance / total
    of_variance[is_sampled] = 4 * noise**2 / total**3 / np.sum(total**-2.0)
    of_slopes = (1 - trust) ** 2 * ((covariates @ errors) * covariates).sum(1)
    estimate = trust * np.nan_to_num(direct) + (1 - trust) * (covariates @ slopes)
    return FayHerriot(estimate, (1 - trust) * area_variance + of_slopes + of_variance, area_variance)
