"""How alike two places are in what their features leave unexplained, and how that is learnt from a survey."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...core import ground
from ..blocks import spatial_blocks

NO_AREA = -1
BLOCK_CLUSTERS = 400
MAX_BLOCKS = 6
SLOPE_SPREAD = 0.5
"""How far from zero a correction to the trend's slope is expected to be."""
LEVEL_SPREAD = 10
"""The same for the common level, in standard deviations of the residuals."""
WAVES = 1024


@dataclass(frozen=True)
class Locations:
    lon: np.ndarray
    lat: np.ndarray
    points: np.ndarray
    """In three dimensions and km, so that distances hold at the poles and the antimeridian."""
    area: np.ndarray
    """The number of each one's area, or NO_AREA."""
    noise: np.ndarray
    """The variance that comes of sampling a cluster's households, where that is known."""

    @classmethod
    def at(cls, lon: np.ndarray, lat: np.ndarray, area: np.ndarray | None = None) -> "Locations":
        area = np.full(len(lon), NO_AREA) if area is None else area
        return cls(lon, lat, ground.in_space(lon, lat) / 1000, area, np.zeros(len(lon)))

    def __getitem__(self, which: np.ndarray | slice) -> "Locations":
        return Locations(self.lon[which], self.lat[which], self.points[which], self.area[which], self.noise[which])

    def __len__(self) -> int:
        return len(self.lon)


@dataclass(frozen=True)
class Pairs:
    """Each of some locations with each of some others."""

    km: np.ndarray
    share_area: np.ndarray

    @classmethod
    def of(cls, rows: Locations, columns: Locations) -> "Pairs":
        origin = columns.points[..., :1, :]
        near, far = rows.points - origin, columns.points - origin
        squares = (near**2).sum(-1)[..., None] + (far**2).sum(-1)[..., None, :] - 2 * near @ far.swapaxes(-1, -2)
        share_area = (rows.area[..., None] == columns.area[..., None, :]) & (rows.area[..., None] != NO_AREA)
        return cls(np.sqrt(squares.clip(0)), share_area)


@dataclass(frozen=True)
class Covariance:
    """Four variances. Two fade with distance, one is shared within an area, and the nugget is each cluster's own."""

    regional: float
    local: float
    area: float
    nugget: float
    regional_km: float
    local_km: float

    @property
    def shared(self) -> float:
        """The variance that other clusters can tell of."""
        return self.regional + self.local + self.area

    def between(self, pairs: Pairs) -> np.ndarray:
        regional = self.regional * np.exp(pairs.km / -self.regional_km)
        local = self.local * np.exp(pairs.km / -self.local_km)
        return regional + local + self.area * pairs.share_area

    def among(self, pairs: Pairs, noise: np.ndarray) -> np.ndarray:
        """For clusters paired with themselves."""
        return self.between(pairs) + (self.nugget + noise)[..., None] * np.eye(pairs.km.shape[-1])


class RandomFields:
    """Draws of the shared part, which can be read at any locations: sums of random waves (Rahimi and Recht 2007)."""

    def __init__(self, covariance: Covariance, areas: int, draws: int, random: np.random.Generator) -> None:
        from scipy.special import ndtri

        # The exponential covariance has Cauchy's spectrum. Even quantiles of it serve better than random ones.
        stretch = 1 / ndtri(0.5 + (np.arange(WAVES) + 0.5) / WAVES / 2)
        is_regional = np.arange(WAVES) % 4 > 0
        ranges = np.where(is_regional, covariance.regional_km, covariance.local_km)
        variances = np.where(
            is_regional, covariance.regional / is_regional.sum(), covariance.local / (~is_regional).sum()
        )
        self._frequencies = random.normal(size=(3, WAVES)) * stretch / ranges
        self._amplitudes = (random.normal(size=(2, WAVES, draws)) * np.sqrt(variances)[:, None]).astype(np.float32)
        self._area_effects = np.zeros((areas + 1, draws))  # NO_AREA is the last row.
        self._area_effects[:-1] = random.normal(0, np.sqrt(covariance.area), (areas, draws))

    def at(self, locations: Locations) -> np.ndarray:
        """Locations × draws."""
        turns = locations.points @ self._frequencies / (2 * np.pi)
        phases = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
        waves = np.cos(phases) @ self._amplitudes[0] + np.sin(phases) @ self._amplitudes[1]
        return waves + self._area_effects[locations.area]


class Likelihood:
    """Of residuals that are a level, slopes on some covariates, and a Gaussian process.

    A large survey is cut into blocks that are taken as independent, so the work grows only in step with it.
    """

    def __init__(self, locations: Locations, covariates: np.ndarray, residuals: np.ndarray) -> None:
        """The first covariate is the constant."""
        blocks = spatial_blocks(locations.lon, locations.lat, -(-len(locations) // BLOCK_CLUSTERS))
        self._blocks = [np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)]
        self._locations, self._columns = locations, np.column_stack([covariates, residuals])
        self._variance = max(float(np.var(residuals)), 1e-12 * float(np.mean(residuals**2)), 1e-30)
        spreads = [LEVEL_SPREAD * np.sqrt(self._variance), *[SLOPE_SPREAD] * (covariates.shape[1] - 1)]
        self._prior_precision = np.diag(1 / np.square(spreads))

    def best_covariance(self, local_km: float) -> Covariance:
        """The mode under weak priors, which keep a variance from zero, where intervals would be too narrow."""
        from scipy.optimize import minimize

        blocks = self._blocks[:: -(-len(self._blocks) // MAX_BLOCKS)]
        pairs = [self._pairs(block) for block in blocks]
        has_areas = any(each.share_area.any() for each in pairs)
        extent_km = max(float(np.linalg.norm(np.ptp(self._locations.points, axis=0))), local_km)
        usual_km = max(extent_km / 10, local_km)

        def covariance(logs: np.ndarray) -> Covariance:
            regional, local, nugget, *area = self._variance * np.exp(2 * logs[1:])
            return Covariance(regional, local, sum(area), nugget, usual_km * np.exp(logs[0]), local_km)

        def misfit(logs: np.ndarray) -> float:
            prior = logs[0] ** 2 / 2 + (2 * np.exp(logs[1:]) - logs[1:]).sum()
            return self._solve(covariance(logs), blocks, pairs)[2] + prior

        start = np.log([1, 0.5, 0.3, 0.7, 0.2][: 5 if has_areas else 4])
        bounds = [(-4, 4), *[(-4, 2)] * (len(start) - 1)]
        return covariance(minimize(misfit, start, method="L-BFGS-B", bounds=bounds, options={"gtol": 0.3}).x)

    def coefficients(self, covariance: Covariance) -> tuple[np.ndarray, np.ndarray]:
        """The level and the slopes, and the covariance of their errors."""
        estimates, precision, _ = self._solve(covariance, self._blocks, map(self._pairs, self._blocks))
        return estimates, np.linalg.inv(precision)

    def _pairs(self, block: np.ndarray) -> Pairs:
        return Pairs.of(self._locations[block], self._locations[block])

    def _solve(
        self, covariance: Covariance, blocks: list[np.ndarray], pairs: Iterable[Pairs]
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Generalised least squares: the coefficients, their precision, and minus the log likelihood."""
        from scipy.linalg import solve_triangular

        products, half_log_determinant = np.zeros([self._columns.shape[1]] * 2), 0.0
        for block, own in zip(blocks, pairs, strict=True):
            root = np.linalg.cholesky(covariance.among(own, self._locations.noise[block]))
            whitened = solve_triangular(root, self._columns[block], lower=True, check_finite=False)
            products += whitened.T @ whitened
            half_log_determinant += np.log(np.diag(root)).sum()
        precision = products[:-1, :-1] + self._prior_precision
        estimates = np.linalg.solve(precision, products[:-1, -1])
        squares = products[-1, -1] - estimates @ products[:-1, -1]
        return estimates, precision, half_log_determinant + (np.linalg.slogdet(precision)[1] + squares) / 2
