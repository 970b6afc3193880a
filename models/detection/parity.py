"""Whether a faster back end finds what the detector finds at full precision, once its scores are set level."""

from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import TypeVar

import numpy as np
from scipy.special import expit, logit

from ..engines.choice import Verdict, agrees
from ..engines.running import Engine
from .boxes import CLASS, LOWEST_SCORE, SCORE, bounds, distinct_boxes, overlap
from .metrics import MATCH_IOU
from .trained import TrainedDetector
from .trial_ground import TrialGround

T = TypeVar("T")
View = tuple[int, int]
"""A window of the trial, and how many quarter turns it is given. From four on, it is mirrored too."""

CALIBRATION_WINDOWS = 24
LOOKED_AT = 1000
MOST_VIEWS = 700
ENOUGH_OBJECTS = 4000
FEWEST_OBJECTS = 50
EMPTY_ONE_IN = 16
OBJECTS_TO_LEVEL_A_CLASS = 100
CLEAR_BY = 1.0
"""An object is clear if the log of its odds is this far over the threshold's. Fainter ones come and go by chance."""
SHARE_FOUND = 0.95


class Levelled:
    """An engine whose scores are shifted, in log odds and by class. Rounding moves them all one way, by a little."""

    def __init__(self, engine: Engine, shifts: np.ndarray) -> None:
        self.name, self.engine, self.shifts = engine.name, engine, shifts

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        for tag, anchors in self.engine.run(images):
            matter = np.flatnonzero(anchors[SCORE] > LOWEST_SCORE / 4)
            anchors[SCORE, matter] = _shifted(anchors[:, matter].T, self.shifts)[:, SCORE]
            yield tag, anchors


class ParityTrial:
    def __init__(self, ground: TrialGround, detector: TrainedDetector) -> None:
        self._ground, self._detector = ground, detector
        self._spared = min(CALIBRATION_WINDOWS, len(ground.grids) // 3)
        self._of_reference: dict[View, np.ndarray] = {}

    def calibration(self) -> list[np.ndarray]:
        return [rgb for _, rgb in self._ground.images(range(self._spared))]

    def judge(self, engine: Engine, reference: Engine) -> Verdict:
        """One shift is fitted over a wide band of scores. Counts at the threshold and the objects must then agree."""
        found = self._telling_views(engine)
        self._of_reference |= self._find(reference, [view for view in found if view not in self._of_reference])
        pairs = [(boxes, self._of_reference[view]) for view, boxes in found.items()]
        shifts = self._shifts(pairs)
        checked = [(_shifted(ours, shifts), theirs) for ours, theirs in pairs]

        counts = [self._detector.counts(_stacked(pair[side] for pair in checked)) for side in (0, 1)]
        shares = [self._share_found(pair[::step] for pair in checked) for step in (1, -1)]
        is_alike = agrees(*counts) and min(shares) >= SHARE_FOUND
        return Verdict(is_alike, counts[0].tolist(), counts[1].tolist(), min(shares), shifts.tolist())

    def _telling_views(self, engine: Engine) -> dict[View, np.ndarray]:
        """The engine's boxes in the windows that hold anything, and in a few others in case it is blind.

        In the countryside these are few, so they are turned and mirrored, which rounds each object's score anew.
        """
        found, objects = {}, 0
        windows = range(self._spared, min(LOOKED_AT, len(self._ground.grids)))
        for view, anchors in engine.run(self._images((window, 0) for window in windows)):
            boxes = distinct_boxes(anchors)
            if (boxes[:, SCORE] >= self._detector.min_score / 2).any() or view[0] % EMPTY_ONE_IN == 0:
                found[view] = boxes
                objects += self._detector.counts(boxes).sum()
            if objects >= ENOUGH_OBJECTS or len(found) >= MOST_VIEWS:
                return found
        if objects < FEWEST_OBJECTS:
            return found
        windows = [window for (window, _), boxes in found.items() if len(boxes)]
        turns = range(1, min(8, -(-ENOUGH_OBJECTS // int(objects))))
        more = islice(((window, turn) for turn, window in product(turns, windows)), MOST_VIEWS - len(found))
        return found | self._find(engine, list(more))

    def _images(self, views: Iterable[View]) -> Iterator[tuple[View, np.ndarray]]:
        turns: dict[int, list[int]] = {}
        for window, turn in views:
            turns.setdefault(window, []).append(turn)
        for window, rgb in self._ground.images(turns):
            for turn in turns[window]:
                yield (window, turn), np.ascontiguousarray(np.rot90(rgb[::-1] if turn >= 4 else rgb, turn))

    def _find(self, engine: Engine, views: list[View]) -> dict[View, np.ndarray]:
        return {view: distinct_boxes(anchors) for view, anchors in engine.run(self._images(views))}

    def _shifts(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Rank for rank, how much higher the reference scores around the threshold. Small classes share one shift."""
        ours, theirs = (_stacked(pair[side] for pair in pairs) for side in (0, 1))

        def shift(ours: np.ndarray, theirs: np.ndarray) -> float:
            counted = int((theirs[:, SCORE] >= self._detector.min_score).sum())
            ranks = slice(counted * 2 // 3, min(counted * 3 // 2, len(ours), len(theirs)))
            gaps = np.subtract(*(np.sort(_log_odds(boxes[:, SCORE]))[::-1][ranks] for boxes in (theirs, ours)))
            return float(np.mean(gaps)) if len(gaps) else 0.0

        shifts = np.full(len(self._detector.class_names), shift(ours, theirs))
        for number in np.flatnonzero(self._detector.counts(theirs) >= OBJECTS_TO_LEVEL_A_CLASS):
            shifts[number] = shift(ours[ours[:, CLASS] == number], theirs[theirs[:, CLASS] == number])
        return shifts.round(3)

    def _share_found(self, pairs: Iterable[tuple[np.ndarray, ...]]) -> float:
        """Of the clear objects in each pair's first, those that count in its second."""
        threshold, found = self._detector.min_score, [np.zeros(0)]
        for first, second in pairs:
            clear = first[first[:, SCORE] >= expit(_log_odds(np.array(threshold)) + CLEAR_BY)]
            counted = second[second[:, SCORE] >= threshold]
            is_same = overlap(bounds(clear)[:, None], bounds(counted)) >= MATCH_IOU
            found.append((is_same & (clear[:, None, CLASS] == counted[:, CLASS])).any(1))
        every = np.concatenate(found)
        return float(every.mean()) if len(every) else 1.0


def _stacked(found: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros((0, CLASS + 1)), *found])


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(scores.clip(1e-6, 1 - 1e-6))


def _shifted(boxes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    boxes = boxes.copy()
    boxes[:, SCORE] = expit(_log_odds(boxes[:, SCORE]) + shifts[boxes[:, CLASS].astype(int)])
    return boxes
