"""The second stage: a forest over each patch's neighbours in space and time. It never sees a neighbour's label.

A ruin stays a ruin, so a patch's score is the highest that the forest has given it so far.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np

from ...core.errors import EarthtallyError
from ...core.hardware import cores
from ..boosting import lightgbm
from .patches import FOLDS, NO_FOLD

REACH_DATES = 2
HISTORY_DATES = 8
EVEN_ODDS = -1.1
"""The log odds at which the network, which learns from one ruin in four, has no opinion."""
NEXT_FOREST = "\nnext forest\n"
TREES_PER_FOLD = 100
MAX_ROWS = 300_000
TARGET_RECALL = 0.5
# The score; the mean and deviation of two rings, of earlier dates and of later dates; two means over all five dates;
# the odds of one change by now, and the mean over a longer past, for the patch and its inner ring; the steady score.
RISES_WITH_DESTRUCTION = [1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1]
LASTING = [9, 10]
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

CutoffRule = Literal["f1", "paper"]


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
        history = self._history(date, later)
        around = [_summary(np.append(each, np.nan)[inner], each[patches])[0] for each in history]
        steady = _steady(span[:, patches], now)
        return np.column_stack([own, *summaries, *lasting, *(each[patches] for each in history), *around, steady])

    def highest_so_far(self, score: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        """For each date in turn, given a score of one date's features. NaN where unseen."""
        so_far = np.full(len(self.columns), np.nan)
        for date in range(len(self.scores)):
            now = score(self.features(date))
            so_far = np.fmax(so_far, now)
            yield np.where(np.isnan(now), np.nan, so_far)

    def _history(self, date: int, later: int) -> tuple[np.ndarray, np.ndarray]:
        """Of every patch: the log odds that its one change has come by the date, and its mean score of late."""
        start = max(0, date - HISTORY_DATES)
        span = self.scores[start : date + 1 + later]
        evidence = np.nan_to_num(_log_odds(span, 1e-3) - EVEN_ODDS) / 2  # Halved, since dates share their errors.
        since = np.cumsum(evidence[::-1], 0)[::-1]
        by_now, not_yet = since[: date - start + 1].max(0), since[date - start + 1 :].max(0, initial=0)
        is_seen = np.isfinite(span).any(0)
        return np.where(is_seen, by_now - not_yet, np.nan), _summary(span, np.float32("nan"))[0]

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
class TrainingSite:
    """A site's training patches."""

    site: Neighbourhood
    patches: np.ndarray
    labels: np.ndarray
    """Dates × those patches, NaN where unknown."""
    folds: np.ndarray
    weights: np.ndarray

    def some(self, is_kept: np.ndarray) -> "TrainingSite":
        return TrainingSite(
            self.site, self.patches[is_kept], self.labels[:, is_kept], self.folds[is_kept], self.weights[is_kept]
        )


@dataclass(frozen=True)
class Smoother:
    forest: str
    """A forest for each fold, which left that fold out."""
    calibration: list[float]
    """Weights on the log odds of the forest and of the network, on 1, and on the network's steady score."""
    cutoff: float

    def scores(self, site: Neighbourhood, folds: np.ndarray) -> Iterator[np.ndarray]:
        """For each date in turn. NaN where unseen."""
        return site.highest_so_far(lambda features: self.score(features, folds))

    def score(self, features: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """On one date by itself."""
        return _calibrated(_evidence(_votes(self._forests, features, folds), features), self.calibration)

    @cached_property
    def _forests(self) -> list[Any]:
        return [lightgbm().Booster(model_str=text) for text in self.forest.split(NEXT_FOREST)]


def fit_smoother(sites: Sequence[TrainingSite], rule: CutoffRule = "f1") -> Smoother:
    """The calibration and the cutoff come from each patch's history as the forest that left it out scores it."""
    share, random = MAX_ROWS / sum(each.labels.size for each in sites), np.random.default_rng(0)
    sites = [each.some(random.random(len(each.patches)) < share) for each in sites]
    features = [[each.site.features(date, patches=each.patches) for date in range(len(each.labels))] for each in sites]
    forests = _forests_of(sites, features)
    histories = [
        np.stack([_evidence(_votes(forests, rows, each.folds), rows) for rows in own])
        for each, own in zip(sites, features, strict=True)
    ]
    is_known = [np.isfinite(each.labels + history[..., 0]) for each, history in zip(sites, histories, strict=True)]

    def known(values: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [np.broadcast_to(own, where.shape)[where] for own, where in zip(values, is_known, strict=True)]
        )

    def scores(calibration: Sequence[float]) -> np.ndarray:
        return known(np.fmax.accumulate(_calibrated(history, calibration)) for history in histories)

    labels, weights = known(each.labels for each in sites), known(each.weights for each in sites)
    calibration = _calibrate(scores, labels, weights)
    text = NEXT_FOREST.join(forest.model_to_string().partition("\nparameters:")[0] for forest in forests)
    return Smoother(text, calibration, choose_cutoff(scores(calibration), labels, weights, rule))


def _forests_of(sites: Sequence[TrainingSite], features: list[list[np.ndarray]]) -> list[Any]:
    """They learn from later dates both shown and hidden, as they are for the newest image."""
    random, parts = np.random.default_rng(0), []
    for each, own in zip(sites, features, strict=True):
        for date, (rows, labels) in enumerate(zip(own, each.labels, strict=True)):
            is_known = np.isfinite(rows[:, 0] + labels)
            parts.append((rows[is_known], labels[is_known], each.folds[is_known]))
            for later in range(min(REACH_DATES, len(each.site.scores) - date - 1)):
                if (kept := is_known & (random.random(len(labels)) < 1 / REACH_DATES)).any():
                    parts.append((each.site.features(date, later, each.patches[kept]), labels[kept], each.folds[kept]))
    x, y, folds = (np.concatenate(column) for column in zip(*parts, strict=True))
    if len(np.unique(y)) < 2:
        raise EarthtallyError(
            "The training patches that were imaged hold only one class, so there is nothing to learn."
        )
    return [_grow(x[folds != fold], y[folds != fold]) for fold in range(FOLDS)]


def _votes(forests: Sequence[Any], features: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A training patch's come from the forest that left it out, and any other's from all. NaN where unseen."""
    total, count = np.zeros(len(folds)), np.zeros(len(folds))
    for fold, forest in enumerate(forests):
        if (own := np.isfinite(features[:, 0]) & ((folds % len(forests) == fold) | (folds == NO_FOLD))).any():
            total[own] += forest.predict(features[own, : forest.num_feature()], num_threads=cores())
            count += own
    return total / np.where(count, count, np.nan)


def choose_cutoff(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, rule: CutoffRule) -> float:
    """The score with the best F1 or, as in the paper, the one that reaches 50% recall."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(labels, scores, sample_weight=weights)
    if rule == "paper":  # Or a lower one, where that costs no precision.
        half = np.flatnonzero(recall >= TARGET_RECALL)[-1]
        chosen = np.flatnonzero(precision >= precision[half])[0]
    else:
        chosen = np.argmax(precision * recall / (precision + recall).clip(1e-12))
    return float(thresholds[max(0, chosen - 1) : chosen + 1].mean())


def _grow(x: np.ndarray, y: np.ndarray) -> Any:
    settings = FOREST | {"num_threads": cores() if len(y) > 50_000 else 1}
    return lightgbm().train(settings, lightgbm().Dataset(x, y), TREES_PER_FOLD)


def _summary(values: np.ndarray, default: np.ndarray | np.floating) -> tuple[np.ndarray, np.ndarray]:
    """With nothing seen, the patch's own score stands in: a gap must not tell the forest which date it is."""
    count = np.isfinite(values).sum(0)
    mean = np.where(count, np.nansum(values, 0) / count.clip(1), default)
    return mean.astype(np.float32), np.sqrt(np.nansum((values - mean) ** 2, 0) / count.clip(1)).astype(np.float32)


def _steady(span: np.ndarray, now: int) -> np.ndarray:
    """Log odds that are high only if the dates on both sides agree, so that no odd image or later ruin lifts them."""
    odds = _log_odds(span.astype(float), 1e-6)
    before, after = odds[max(0, now - 1) : now + 1], odds[now:]
    return np.minimum(_summary(before, odds[now])[0], _summary(after, odds[now])[0])


def _evidence(votes: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The network's own score stays in, since with few ruins a forest's leaves are too coarse to rank them."""
    own, steady = _log_odds(features[:, 0].astype(float), 1e-6), features[:, -1]
    return np.column_stack([_log_odds(votes, 1e-3), own, np.ones(len(votes)), steady])


def _log_odds(chances: np.ndarray, least: float) -> np.ndarray:
    chances = chances.clip(least, 1 - least)
    return np.log(chances / (1 - chances))


def _calibrated(evidence: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    return 1 / (1 + np.exp(-(evidence[..., : len(weights)] * weights).sum(-1).clip(-30, 30)))


def _calibrate(scores: Callable[[Sequence[float]], np.ndarray], labels: np.ndarray, weights: np.ndarray) -> list[float]:
    """A logistic fit with Platt's softened labels, which keep it finite when the classes separate."""
    from scipy.optimize import minimize

    soft = np.where(labels == 1, (labels.sum() + 1) / (labels.sum() + 2), 1 / (len(labels) - labels.sum() + 2))

    def loss(calibration: Sequence[float]) -> float:
        chances = scores(calibration)
        return -100 * np.average(soft * np.log(chances) + (1 - soft) * np.log1p(-chances), weights=weights)

    return minimize(loss, [0.3, 0.3, 0, 0.3], bounds=[(0, None), (0.01, None), (None, None), (0, None)]).x.tolist()
