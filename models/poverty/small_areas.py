"""Small-area estimation: each indicator at each place of a map, and draws of it for each area."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .calibration import Fitted, regional_scale
from .covariance import Locations, RandomFields
from .crowding import Crowding, crowding
from .indicators import Indicator, Link, Outcome
from .kriging import krige
from .spatial import PARTS, Spatial

DRAWS = 300
"""Each is also used mirrored."""
PLACES_AT_ONCE = 2000
SAME_PLACE_KM = 0.01
USUAL_NOISE_SHARE = 1 / 3
"""The part of the nugget that is taken for sampling noise where no households show it."""


@dataclass(frozen=True)
class Places:
    locations: Locations
    features: np.ndarray
    to_areas: Any
    """A sparse matrix of areas × places, which takes weighted means."""
    are_single: bool
    """Whether each is one place, like a cluster, and not ground that holds many whose own luck evens out."""


@dataclass(frozen=True)
class Benchmark:
    """The survey's national figure, and the share of it that each area makes up."""

    figure: float
    standard_error: float
    shares: np.ndarray


@dataclass(frozen=True)
class Estimate:
    of_places: np.ndarray
    of_areas: np.ndarray
    draws: np.ndarray
    """Areas × draws."""

    def pooled(self, shares: np.ndarray, benchmark: Benchmark | None) -> "Estimate":
        """With the areas as one, given each one's share. Made to meet the survey's figure, it is no surer than that."""
        whole, draws = shares @ self.of_areas, shares @ self.draws
        if benchmark and draws.std() > 0:
            if_all_err_alike = shares @ self.draws.std(axis=1)
            error = np.clip(benchmark.standard_error, draws.std(), if_all_err_alike)
            draws = whole + (draws - whole) * error / draws.std()
        return Estimate(self.of_places, whole[None], draws[None])


class AreaModel:
    """The `spatial` model of one outcome, with an effect for each area, and what it says of the places."""

    def __init__(
        self, outcome: Outcome, features: np.ndarray, clusters: Locations, places: Places, box_km: float
    ) -> None:
        self._outcome, self._places = outcome, places
        self._model = model = Spatial.fit(features, outcome.level, replace(clusters, noise=outcome.noise), box_km)
        self._expected = model.expected(places.features)
        self._wobble_of_clusters = model.expected(features).wobble
        self._kriging = krige(model.covariance, model.locations, places.locations)
        self._level = self._expected.value + self._kriging.weights @ model.residuals
        self._variance = model.variance(self._kriging, self._expected.covariates, model.expected_of_own.covariates)
        self._held_out = model.leave_one_out()

        nugget = model.covariance.nugget
        self._own_variance = 0.0
        if places.are_single:
            self._own_variance = nugget if outcome.noise.any() else nugget * (1 - USUAL_NOISE_SHARE)
        self._evened_variance = outcome.noise + nugget - self._own_variance

    def from_features(self) -> tuple[np.ndarray, np.ndarray]:
        """The places' levels before any cluster nearby is heeded, and the clusters' residuals from such levels."""
        return self._expected.value, self._model.residuals

    def for_a_cluster(self) -> tuple[Fitted, Fitted]:
        """What a cluster would show at each place, and the same for each of the survey's, held out."""
        model, held = self._model, self._held_out
        assert held.spread is not None
        errors = (model.target - held.value) / held.spread
        spread = np.sqrt(self._variance + model.covariance.nugget + self._outcome.noise.mean())
        spread *= regional_scale(errors, model.locations, self._places.locations)
        held_spread = held.spread * regional_scale(errors, model.locations, model.locations, leave_out_self=True)
        return Fitted(self._level, spread), Fitted(held.value, held_spread)

    def crowding(self, weights: np.ndarray) -> Crowding | None:
        """For places that are weighted by their land. `weights` are the clusters'."""
        to_areas, scores, area = self._places.to_areas, self._expected.value, self._model.locations.area
        mean = to_areas @ scores
        spread = np.sqrt((to_areas @ scores**2 - mean**2).clip(0))
        inside = np.isin(area, np.flatnonzero(to_areas.sum(1)))
        return crowding(mean, spread, self._model.expected_of_own.value[inside], area[inside], weights[inside])

    def estimate(self, benchmarks: dict[str, Benchmark], crowding: Crowding | None) -> dict[str, Estimate]:
        """Each indicator's expected value, shifted to meet its benchmark if it has one."""
        to_areas, area, random = self._places.to_areas, self._places.locations.area, np.random.default_rng(0)
        crowding = crowding or Crowding(*np.zeros((2, to_areas.shape[0])))
        trust, surveyed = self._own_clusters()
        of_land = (1 - trust) * self._level + trust * surveyed
        level, own_spread = of_land + crowding.shift[area], np.sqrt(self._own_variance * (1 - trust))
        spread = np.sqrt((1 - trust) ** 2 * self._variance + own_spread**2 + crowding.error[area] ** 2)
        doubt = random.normal(size=DRAWS)

        links, shifts, estimates = {}, {}, {}
        for indicator in self._outcome.indicators:
            links[indicator.name] = link = self._link(indicator)
            shift, unsure = 0.0, 0.0
            if benchmark := benchmarks.get(indicator.name):
                national = partial(_national, benchmark.shares @ to_areas, link, level, spread)
                shift, unsure = _shift_to(benchmark, national, self._reach)
            shifts[indicator.name] = shift + unsure * np.r_[doubt, -doubt]
            of_places, of_areas = (
                link.expected(of_land + shift, spread),
                to_areas @ link.expected(level + shift, spread),
            )
            estimates[indicator.name] = Estimate(of_places, of_areas, np.zeros((len(of_areas), 2 * DRAWS)))

        errors_at = self._errors(random)
        of_crowding = crowding.error[:, None] * random.normal(size=(len(crowding.error), DRAWS))
        for start in range(0, len(level), PLACES_AT_ONCE):
            some = slice(start, start + PLACES_AT_ONCE)
            errors = errors_at(some) * (1 - trust[some, None]) + of_crowding[area[some]]
            if self._own_variance:
                errors += own_spread[some, None] * random.normal(size=errors.shape)
            levels = level[some, None] + np.hstack([errors, -errors])
            for name, estimate in estimates.items():
                estimate.draws[:] += to_areas[:, some] @ links[name](levels + shifts[name])
        return estimates

    @property
    def _reach(self) -> float:
        return 3 * float(np.std(self._outcome.level))

    def _link(self, indicator: Indicator) -> Link:
        """People differ from their place's level by their household's deviation and their cluster's own error."""
        held, around = self._held_out, self._outcome.around
        assert held.spread is not None
        own = (self._outcome.level - held.value) / held.spread * np.sqrt(self._evened_variance)
        cluster = around["cluster"].to_numpy()
        offsets = around["deviation"].to_numpy() + own[cluster]
        return Link.fit(indicator, held.value[cluster], offsets, around["share"].to_numpy())

    def _own_clusters(self) -> tuple[np.ndarray, np.ndarray]:
        """For a single place that was itself surveyed: how far to trust its cluster, and the level that it showed."""
        from scipy.spatial import KDTree

        points = self._places.locations.points
        if not self._own_variance:
            return np.zeros(len(points)), np.zeros(len(points))
        distance, cluster = (np.asarray(each) for each in KDTree(self._model.locations.points).query(points))
        is_same = distance < SAME_PLACE_KM
        is_same &= np.bincount(cluster, is_same)[cluster] == 1
        trust = self._own_variance / (self._own_variance + self._evened_variance[cluster])
        return np.where(is_same, trust, 0), self._outcome.level[cluster]

    def _errors(self, random: np.random.Generator) -> Callable[[slice], np.ndarray]:
        """Makes up countries under the model, surveys them at the same clusters, and sees how far kriging misses."""
        model, places = self._model, self._places
        fields = RandomFields(model.covariance, places.to_areas.shape[0], DRAWS, random)
        starts = range(0, len(model.locations), PLACES_AT_ONCE)
        surveyed = np.vstack([fields.at(model.locations[start : start + PLACES_AT_ONCE]) for start in starts])
        surveyed += random.normal(size=surveyed.shape) * np.sqrt(model.covariance.nugget + self._outcome.noise)[:, None]
        coefficients = np.linalg.cholesky(model.coefficient_errors) @ random.normal(
            size=(len(model.coefficients), DRAWS)
        )
        fits = random.normal(size=(PARTS, DRAWS))
        surveyed += model.expected_of_own.covariates @ coefficients + self._wobble_of_clusters @ fits

        def errors_at(some: slice) -> np.ndarray:
            truth = fields.at(places.locations[some]) + self._expected.covariates[some] @ coefficients
            truth += self._expected.wobble[some] @ fits
            return truth - self._kriging.weights[some] @ surveyed

        return errors_at


def _national(shares: np.ndarray, link: Link, level: np.ndarray, spread: np.ndarray, shift: float) -> float:
    return float(shares @ link.expected(level + shift, spread))


def _shift_to(benchmark: Benchmark, national: Callable[[float], float], reach: float) -> tuple[float, float]:
    """The shift of all levels that meets the figure, and how much of that may be the survey's own error."""
    from scipy.optimize import brentq

    def shift_to(figure: float) -> float:
        misses = {end: national(end) - figure for end in (-reach, reach)}
        if misses[-reach] * misses[reach] >= 0:
            return min(misses, key=lambda end: abs(misses[end]))
        return float(np.asarray(brentq(lambda shift: national(shift) - figure, -reach, reach, xtol=reach * 1e-9)))

    shift = shift_to(benchmark.figure)
    towards_model = np.sign(national(0) - benchmark.figure) * benchmark.standard_error
    return shift, min(abs(shift), abs(shift - shift_to(benchmark.figure + towards_model)))
