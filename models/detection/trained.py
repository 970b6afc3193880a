"""What is known of a detector once it has weights. Nothing here imports PyTorch."""

from dataclasses import dataclass

import numpy as np

from .boxes import CLASS, SCORE

USUAL_MIN_SCORE = 0.25
"""Ultralytics' own default, for weights that no labels have judged."""


@dataclass(frozen=True)
class TrainedDetector:
    """A row of `detectors`."""

    detector: str
    weights: str
    pixel_m: float
    min_score: float
    class_names: list[str]
    parent_classes: list[str | None]
    architecture: str | None = None
    skipped: str | None = None

    def counts(self, boxes: np.ndarray) -> np.ndarray:
        """Of each class, at the threshold."""
        counted = boxes[boxes[:, SCORE] >= self.min_score, CLASS].astype(int)
        return np.bincount(counted, minlength=len(self.class_names))


@dataclass(frozen=True)
class Recipe:
    architecture: str
    epochs: int | None
