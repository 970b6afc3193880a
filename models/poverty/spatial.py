"""The `spatial` model: trees on the features, plus a Gaussian process on what they leave unexplained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .calibration import Fitted
from .covariance import Covariance, Likelihood, Locations
from .kriging import Kriging, krige
from .regressors import Regressor, fit

PARTS = 5


@dataclass(frozen=True)
class Trend:
    """A regression fitted five times, each without a fifth of the clusters, so that each has a held-out residual."""

    fits: list[Regressor]
    held_out: np.ndarray

    @classmethod
    def fit(cls, model: str, features: np.ndarray, target: np.ndarray) -> "Trend":
        part = np.random.default_rng(0).permutation(len(target)) % PARTS
        fits, held_out = [], np.zeros(len(target))
        for left_out in (part == each for each in range(PARTS)):
            fits.append(fit(model, features[~left_out], target[~left_out]))
            held_out[left_out] = fits[-1].predict(features[left_out])
        return cls(fits, held_out)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Fits × places."""
        return np.array([each.predict(features) for each in self.fits])


@dataclass(frozen=True)
class Expected:
    """What the features alone say of some places."""

    value: np.ndarray
    covariates: np.ndarray
    wobble: np.ndarray
    """Places × fits: how far each fit lies from their mean, scaled so that the squares sum to a jackknife variance."""


@dataclass(frozen=True)
class Spatial:
    trees: Trend
    ridge: Trend
    locations: Locations
    target: np.ndarray
    covariance: Covariance
    coefficients: np.ndarray
    coefficient_errors: np.ndarray
    """Their covariance."""

    @classmethod
    def fit(cls, features: np.ndarray, target: np.ndarray, locations: Locations, box_km: float) -> "Spatial":
        trees, ridge = (Trend.fit(model, features, target) for model in ("gbdt", "ridge"))
        covariates = _covariates(trees.held_out, ridge.held_out, target)
        likelihood = Likelihood(locations, covariates, target - trees.held_out)
        covariance = likelihood.best_covariance(local_km=box_km / 2)
        return cls(trees, ridge, locations, target, covariance, *likelihood.coefficients(covariance))

    def expected(self, features: np.ndarray) -> Expected:
        """For places that it was not fitted on."""
        trees, ridge = self.trees.predict(features), self.ridge.predict(features)
        each = np.column_stack([self._value(*pair) for pair in zip(trees, ridge, strict=True)])
        wobble = (each - each.mean(1, keepdims=True)) * np.sqrt(1 - 1 / PARTS)
        return Expected(each.mean(1), _covariates(trees.mean(0), ridge.mean(0), self.target), wobble)

    @cached_property
    def expected_of_own(self) -> Expected:
        """For its own clusters, each by the fits that did not see it."""
        trees, ridge = self.trees.held_out, self.ridge.held_out
        return Expected(self._value(trees, ridge), _covariates(trees, ridge, self.target), np.zeros((len(trees), 0)))

    @property
    def residuals(self) -> np.ndarray:
        return self.target - self.expected_of_own.value

    def variance(self, kriging: Kriging, covariates: np.ndarray, known_covariates: np.ndarray) -> np.ndarray:
        """Of the error in the shared part, with that from the coefficients."""
        unmatched = covariates - kriging.weights @ known_covariates
        return kriging.variance + ((unmatched @ self.coefficient_errors) * unmatched).sum(1)

    def leave_one_out(self) -> Fitted:
        """Each of its clusters as told from all the others."""
        kriging = krige(self.covariance, self.locations, self.locations, leave_out_self=True)
        spread = np.sqrt(kriging.variance + self.covariance.nugget + self.locations.noise)
        return Fitted(self.expected_of_own.value + kriging.weights @ self.residuals, spread)

    def _value(self, trees: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        return trees + _covariates(trees, ridge, self.target) @ self.coefficients


def _covariates(trees: np.ndarray, ridge: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Trees take regional differences for the features' doing, and cannot follow a steady slope to its ends.

    So the process may scale their prediction, and move it towards that of a ridge regression.
    """
    return np.column_stack([np.ones(len(trees)), trees - target.mean(), ridge - trees])
