"""The second stage: a forest over each patch's neighbours in space and time. It never sees a neighbour's label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...core.errors import EarthtallyError
from ...core.hardware import cores
from ..boosting import lightgbm
from .patches import FOLDS

REACH_DATES = 2
TREES = 300
TREES_PER_FOLD = 100
MAX_ROWS = 300_000
TARGET_RECALL = 0.5
# The score; the mean and deviation of two rings, of earlier dates and of later dates; two means over all five dates.
RISES_WITH_DESTRUCTION = [1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1]
FOREST = {
    "boosting": "rf",
    "objective": "regression",
    "max_depth": 15,
    "num_leaves": 255,
    "min_data_in_leaf": 20,
    "bagging_fraction": 0.632,
    "bagging_freq": 1,
    "feature_fraction_bynode": 0.4,
    "monotone_constraints": RISES_WITH_DESTRUCTION,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Neighbourhood:
    """A site's network scores, dates × patches, NaN where unseen."""

    scores: np.ndarray
    columns: np.ndarray
    rows: np.ndarray

    def features(self, date: int, later: int = REACH_DATES, patches: np.ndarray | None = None) -> np.ndarray:
        """With `later` below 2, as they were before the following images came."""
        patches = np.arange(len(self.columns)) if patches is None else patches
        start, own = max(0, date - REACH_DATES), self.scores[date, patches]
        span = np.pad(self.scores[start : date + 1 + later], ((0, 0), (0, 1)), constant_values=np.nan)
        now, (inner, outer) = date - start, (ring[:, patches] for ring in self._rings)
        groups = span[now, inner], span[now, outer], span[:now, patches], span[now + 1 :, patches]
        summaries = [value for group in groups for value in _summary(group, own)]
        lasting = _summary(span[:, patches], own)[0], _summary(span[:, inner].reshape(-1, len(patches)), own)[0]
        return np.column_stack([own, *summaries, *lasting])

    @cached_property
    def _rings(self) -> list[np.ndarray]:
        """The indices of the 8 nearest patches and of the 16 around them; -1 where there is none."""
        codes = self.rows.astype(np.int64) * 2**32 + self.columns
        order, rings = np.argsort(codes), [[], []]
        for down, across in product(range(-2, 3), repeat=2):
            if ring := max(abs(down), abs(across)):
                wanted = codes + down * 2**32 + across
                found = order[np.searchsorted(codes, wanted, sorter=order).clip(max=len(codes) - 1)]
                rings[ring - 1].append(np.where(codes[found] == wanted, found, -1))
        return [np.array(ring) for ring in rings]


@dataclass(frozen=True)
class TrainingSet:
    """The labels of a site's training patches on one date."""

    site: Neighbourhood
    date: int
    patches: np.ndarray
    labels: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class Smoother:
    forest: str
    calibration: list[float]
    """Weights on the log odds of the forest and of the network, and a constant."""
    cutoff: float

    def score(self, features: np.ndarray) -> np.ndarray:
        seen, scores = np.isfinite(features[:, 0]), np.full(len(features), np.nan)
        if seen.any():
            votes = self._booster.predict(features[seen], num_threads=cores())
            scores[seen] = _calibrated(_evidence(votes, features[seen]), self.calibration)
        return scores

    @cached_property
    def _booster(self) -> Any:
        return lightgbm().Booster(model_str=self.forest)


def fit_smoother(training_sets: Sequence[TrainingSet]) -> Smoother:
    """The calibration and the cutoff come from forests that left out each fold in turn."""
    views = [
        (each, later)
        for each in training_sets
        for later in range(min(REACH_DATES + 1, len(each.site.scores) - each.date))
    ]
    share, random, parts = MAX_ROWS / sum(len(each.patches) for each, _ in views), np.random.default_rng(0), []
    for each, later in views:
        kept = (random.random(len(each.patches)) < share) & np.isfinite(each.site.scores[each.date, each.patches])
        if kept.any():
            parts.append(
                (each.site.features(each.date, later, each.patches[kept]), each.labels[kept], each.folds[kept])
            )
    x, y, folds = (np.concatenate(column) for column in zip(*parts, strict=True))
    if len(np.unique(y)) < 2:
        raise EarthtallyError(
            "The training patches that were imaged hold only one class, so there is nothing to learn."
        )

    votes = np.zeros(len(y))
    for fold in range(FOLDS):
        if (held := folds == fold).any():
            votes[held] = _grow(x[~held], y[~held], TREES_PER_FOLD).predict(x[held], num_threads=cores())
    calibration = _calibrate(_evidence(votes, x), y)
    cutoff = choose_cutoff(_calibrated(_evidence(votes, x), calibration), y)
    return Smoother(_grow(x, y, TREES).model_to_string().partition("\nparameters:")[0], calibration, cutoff)


def choose_cutoff(scores: np.ndarray, labels: np.ndarray) -> float:
    """The score that reaches 50% recall, or a lower one where that costs no precision."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(labels, scores)
    half = np.flatnonzero(recall >= TARGET_RECALL)[-1]
    lowest = np.flatnonzero(precision >= precision[half])[0]
    return float(thresholds[max(0, lowest - 1) : lowest + 1].mean())


def _grow(x: np.ndarray, y: np.ndarray, trees: int) -> Any:
    settings = FOREST | {"num_threads": cores() if len(y) > 50_000 else 1}
    return lightgbm().train(settings, lightgbm().Dataset(x, y), trees)


def _summary(values: np.ndarray, default: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With nothing seen, the patch's own score stands in: a gap must not tell the forest which date it is."""
    count = np.isfinite(values).sum(0)
    mean = np.where(count, np.nansum(values, 0) / count.clip(1), default)
    return mean.astype(np.float32), np.sqrt(np.nansum((values - mean) ** 2, 0) / count.clip(1)).astype(np.float32)


def _evidence(votes: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The network's own score stays in, since with few ruins a forest's leaves are too coarse to rank them."""
    chances = np.column_stack([votes.clip(1e-3, 1 - 1e-3), features[:, 0].astype(float).clip(1e-6, 1 - 1e-6)])
    return np.column_stack([np.log(chances / (1 - chances)), np.ones(len(votes))])


def _calibrated(evidence: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    return 1 / (1 + np.exp(-(evidence * weights).sum(1).clip(-30, 30)))


def _calibrate(evidence: np.ndarray, labels: np.ndarray) -> list[float]:
    """A logistic fit with Platt's softened labels, which keep it finite when the classes separate."""
    from scipy.optimize import minimize

    soft = np.where(labels == 1, (labels.sum() + 1) / (labels.sum() + 2), 1 / (len(labels) - labels.sum() + 2))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = evidence @ weights
        return (np.logaddexp(0, odds) - soft * odds).sum(), evidence.T @ (_calibrated(evidence, list(weights)) - soft)

    return minimize(loss, [0.5, 0.5, 0], jac=True, bounds=[(0, None), (0.01, None), (None, None)]).x.tolist()
