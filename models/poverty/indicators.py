"""The mean, the poverty rate and the poverty gap: as a survey's clusters show them, and as a place's level implies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from .target import Target

MEAN, RATE, GAP = "mean", "rate", "gap"
LEVELS = 2048
QUANTILES = 400
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


@dataclass(frozen=True)
class Indicator:
    name: str
    surveyed: np.ndarray
    """Its value in each cluster."""
    of_value: Callable[[np.ndarray], np.ndarray]
    """What a value on the fitted scale adds to it."""
    limits: tuple[float, float]


@dataclass(frozen=True)
class Outcome:
    """A level that is modelled from cluster to cluster, and the indicators that follow from it."""

    level: np.ndarray
    noise: np.ndarray
    """The variance of each cluster's level that comes of sampling its households. Zeros, if it is not known."""
    around: pl.DataFrame
    """Columns cluster (an index), deviation from its level, and share of its people."""
    indicators: list[Indicator]


def outcomes_of(target: Target, households: pl.DataFrame | None, higher_is_poorer: bool) -> list[Outcome]:
    """`households` has the columns cluster (an index into the target), target and people.

    The mean follows from the clusters' means. A rate follows from their typical households, so that the few rich,
    who move a mean, do not move it.
    """
    count = len(target.observed)
    means = pl.DataFrame({"cluster": np.arange(count), "deviation": 0.0, "share": 1.0})
    mean = Indicator(MEAN, target.observed, np.exp if target.is_logged else np.asarray, target.limits)
    if households is None:
        return [Outcome(target.fitted_scale, np.zeros(count), means, [mean])]

    cluster, values, people = (households[column].to_numpy() for column in ("cluster", "target", "people"))
    share = people / np.bincount(cluster, people)[cluster]

    def cluster_means(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cluster, share * terms)

    def noise(deviation: np.ndarray) -> np.ndarray:
        """One variance serves all clusters, as each has too few households to show its own."""
        concentration = cluster_means(share)
        return concentration * cluster_means(deviation**2).sum() / max((1 - concentration).sum(), 1e-9)

    own_means = target.observed[cluster]
    relative = values / own_means.clip(target.floor) - 1 if target.is_logged else values - own_means
    outcomes = [Outcome(target.fitted_scale, noise(relative), means, [mean])]
    if target.poverty_line is not None and not target.whole:
        scale = Target(values, target.poverty_line)
        level = cluster_means(scale.fitted_scale)
        deviation = scale.fitted_scale - level[cluster]
        measures = _poverty_measures(target.poverty_line, scale, higher_is_poorer)
        indicators = [
            Indicator(name, cluster_means(of(values)), lambda value, of=of: of(scale.to_units(value)), (0, 1))
            for name, of in measures.items()
        ]
        around = pl.DataFrame({"cluster": cluster, "deviation": deviation, "share": share})
        outcomes.append(Outcome(level, noise(deviation), around, indicators))
    return outcomes


def _poverty_measures(
    line: float, scale: Target, higher_is_poorer: bool
) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Foster, Greer and Thorbecke's. A shortfall as a share of the line means nothing for an index."""
    if higher_is_poorer:
        return {RATE: lambda value: (value >= line).astype(float)}
    measures = {RATE: lambda value: (value < line).astype(float)}
    if line > 0 and scale.limits[0] == 0:
        measures[GAP] = lambda value: (1 - value / line).clip(0, 1)
    return measures


@dataclass(frozen=True)
class Link:
    """An indicator among the people of a place, as a table over the place's level."""

    first: float
    step: float
    table: np.ndarray

    @classmethod
    def fit(cls, indicator: Indicator, levels: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> "Link":
        """People lie around any level as these offsets lie around theirs, more widely where that is the rule."""
        reach = np.ptp(levels) + 4 * np.std(offsets) + 1e-9
        grid, step = np.linspace(levels.min() - reach, levels.max() + reach, LEVELS, retstep=True)
        spread = _spread_by_level(levels, offsets, weights)
        typical, shares = _summarised(offsets / spread(levels), weights)
        table = indicator.of_value(grid[:, None] + np.outer(spread(grid), typical)) @ shares
        return cls(grid[0], float(step), table.clip(*indicator.limits))

    def __call__(self, level: np.ndarray) -> np.ndarray:
        place = ((level - self.first) / self.step).clip(0, LEVELS - 1.001)
        below = place.astype(np.intp)
        return self.table[below] + (place - below) * np.diff(self.table)[below]

    def expected(self, level: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Where each level is known only to within a normal error."""
        return self(level[:, None] + np.outer(spread, NODES)) @ NODE_WEIGHTS / NODE_WEIGHTS.sum()


def _spread_by_level(
    levels: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A straight line through the offsets' sizes, as a share of their mean size."""
    sizes = np.abs(offsets) + 1e-12
    middle, usual = np.average(levels, weights=weights), np.average(sizes, weights=weights)
    slope = (weights * (levels - middle)) @ (sizes / usual) / (weights @ (levels - middle) ** 2 + 1e-300)
    low, high = np.quantile(levels, [0.025, 0.975])
    return lambda level: (1 + slope * (level.clip(low, high) - middle)).clip(0.5, 2)


def _summarised(offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of a few hundred slices, centred on zero, and each slice's share."""
    order = np.argsort(offsets)
    starts = np.unique(np.arange(QUANTILES) * len(order) // QUANTILES)
    shares = np.add.reduceat(weights[order], starts) / weights.sum()
    means = np.add.reduceat((weights * offsets)[order], starts) / weights.sum() / shares
    return means - means @ shares, shares
