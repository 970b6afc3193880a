"""From labelled scenes to a detector with its threshold, and to its scores."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...core.progress import log
from ..engines.running import plain_engine
from .checkpoints import RawDetector, save
from .metrics import best_threshold, class_scores
from .plots import LabelledScene, Plot, find_and_match, hold_out, stage
from .trained import Recipe, TrainedDetector
from .training import train


def fit_detector(
    scenes: Sequence[LabelledScene], parents: dict[str, str | None], pixel_m: float, recipe: Recipe, folder: Path
) -> tuple[Path, float]:
    """A checkpoint in the folder, and the lowest score that should count. `parents` holds every class, in order."""
    classes, checkpoint = list(parents), folder / "trained.pt"
    training, validation = hold_out(scenes, pixel_m)
    samples = stage(training, classes, folder)
    save(train(samples, classes, recipe.architecture, recipe.epochs, folder / "state"), checkpoint, parents)

    engine = plain_engine(RawDetector(checkpoint))
    hits, objects = find_and_match(validation, engine, classes)
    if not objects:
        log.info("No label lies on the ground held out, so min_score is chosen on the training ground")
        hits, objects = find_and_match(training, engine, classes)
    return checkpoint, best_threshold(hits, len(objects))


def score_detector(detector: TrainedDetector, checkpoint: Path, plots: list[Plot]) -> pl.DataFrame:
    """A row for each class that is detected or labelled, and one for all."""
    classes = detector.class_names
    hits, objects = find_and_match(plots, plain_engine(RawDetector(checkpoint)), classes)
    never_detected = sorted(set(objects) - set(classes))
    scores = class_scores(hits, objects, classes + never_detected, detector.min_score)
    if not plots:
        scores = scores.with_columns(n_objects=None, n_counted=None)
    return scores.with_columns(min_score=detector.min_score, weights=pl.lit(detector.weights))
