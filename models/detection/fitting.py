"""From labelled scenes to a detector with its threshold, and to its scores."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...core.progress import log
from ..engines.running import plain_engine
from .checkpoints import RawDetector, save
from .count_factor import count_factors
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
    if objects.is_empty():
        log.info("No label lies on the ground held out, so min_score is chosen on the training ground")
        hits, objects = find_and_match(training, engine, classes)
    return checkpoint, best_threshold(hits, len(objects))


def score_detector(
    detector: TrainedDetector, checkpoint: Path, plots: list[Plot], min_score: float | None
) -> pl.DataFrame:
    """A row for each class that is detected or labelled, and one for all. With no `min_score`, the plots choose it."""
    classes = detector.class_names
    hits, objects = find_and_match(plots, plain_engine(RawDetector(checkpoint)), classes)
    labelled = objects["class_name"].to_list()
    if min_score is None:  # A class that nobody labelled would count as false alarms, and push the threshold up.
        judged = hits.filter(pl.col("class_name").is_in(labelled))
        findable = sum(name in classes for name in labelled)
        min_score = best_threshold(judged, findable) if judged["is_hit"].any() else detector.min_score
    scores = class_scores(hits, labelled, classes + sorted(set(labelled) - set(classes)), min_score)
    if not plots:
        scores = scores.with_columns(n_objects=None, n_counted=None)
    scores = scores.join(count_factors(hits, objects, min_score), on="class_name", how="left")
    return scores.with_columns(min_score=min_score, weights=pl.lit(detector.weights))
