"""Detectors, and how good they are."""

from dataclasses import asdict, replace
from typing import Annotated

import polars as pl

from ...core.errors import EarthtallyError
from ...core.progress import log
from ...models.detection.trained import USUAL_MIN_SCORE, Recipe, TrainedDetector
from ...planner.inputs import From, Keys, Rows, Selected, Value
from ...planner.steps import Partitioning, each, step
from ...sources import xview
from ...storage.tables.detection import DETECTOR_SCORES, DETECTORS
from ...study.detection import Detector
from ..common import LakeModels, StudyPlan
from .labels import LabelledImages, testing_images, training_images

EACH_DETECTOR = Partitioning[Detector]("detectors", each("detector", lambda study: study.detectors.values()))

TrainingImages = Annotated[LabelledImages | None, Selected(training_images)]
TestImages = Annotated[LabelledImages | None, Selected(testing_images)]


def _trained(rows: Annotated[pl.DataFrame, Rows(DETECTORS)]) -> TrainedDetector:
    return TrainedDetector(**rows.row(0, named=True))


Trained = Annotated[TrainedDetector, From(_trained)]


def _if_trained(detector: Detector, _: StudyPlan) -> Detector | None:
    return detector if detector.train else None


def _check_detector(detector: Detector, plan: StudyPlan) -> None:
    from ...models.detection.architectures import layout
    from ...models.detection.checkpoints import RawDetector

    if detector.weights:
        RawDetector(detector.weights.one())
    else:
        layout(detector.architecture)
        training_images(detector, plan).load()


@step(DETECTORS, over=EACH_DETECTOR, check=_check_detector, is_costly=True)
def detectors(
    detector: Annotated[Detector, Keys("pixel_m", "weights")],
    training: Annotated[Detector | None, Keys("architecture", "epochs", of=_if_trained)],
    images: TrainingImages,
    models: LakeModels,
) -> pl.DataFrame:
    """Each detector's weights, as they are given or as they are trained."""
    from ...models.detection.checkpoints import RawDetector
    from ...models.detection.fitting import fit_detector

    architecture = skipped = None
    if training and images:
        architecture, skipped = training.architecture, images.labels.skipped_in_words()
        if skipped:
            log.info("%s skips %s", images.key, skipped)
        labels, recipe = images.labels, Recipe(training.architecture, training.epochs)
        with models.training_folder() as folder:
            checkpoint, min_score = fit_detector(labels.scenes, labels.parents, detector.pixel_m, recipe, folder)
            weights = models.keep(checkpoint)
    else:
        assert detector.weights
        weights, min_score = models.keep(detector.weights.one()), USUAL_MIN_SCORE

    network = RawDetector(models.file(weights))
    parent_of = network.parents or xview.parents_of(network.classes)
    parents = [parent_of.get(name, name) for name in network.classes]
    row = TrainedDetector(
        detector.name, weights, detector.pixel_m, min_score, network.classes, parents, architecture, skipped
    )
    return pl.DataFrame([asdict(row)])


def _check_test(detector: Detector, plan: StudyPlan) -> None:
    if test := testing_images(detector, plan).load():
        _require_other_scenes(test, training_images(detector, plan).load())


def _require_other_scenes(test: LabelledImages, training: LabelledImages | None) -> None:
    for name, content in test.hashes.items():
        if training and content in training.hashes.values():
            raise EarthtallyError(f"{name} is in both {training.key} and test. Scores need other scenes.")


@step(DETECTOR_SCORES, over=EACH_DETECTOR, version=4, check=_check_test)
def detector_scores(
    detector: Trained,
    min_score: Annotated[float | None, Value("min_score")],
    test: TestImages,
    training: TrainingImages,
    models: LakeModels,
) -> pl.DataFrame:
    """On the test scenes, or else on the ground that was held out of training; and the threshold that counts use."""
    from ...models.detection.fitting import score_detector
    from ...models.detection.plots import Plot, hold_out

    if test:
        _require_other_scenes(test, training)
        classes = detector.class_names
        if not {name.casefold() for name in classes} & {name.casefold() for name in test.labels.parents}:
            raise EarthtallyError(f"No class of {test.key} is one of the detector's: {', '.join(classes)}.")
        plots, scored_on = [Plot.whole(scene, detector.pixel_m) for scene in test.labels.scenes], "test"
    elif training:
        _, plots = hold_out(training.labels.scenes, detector.pixel_m)
        scored_on = "validation"
    else:
        plots, scored_on = [], None
    if detector.architecture is None:  # Its row may hold another, and making that again would repeat every scan.
        detector = replace(detector, min_score=USUAL_MIN_SCORE)
    min_score = min_score or (None if test else detector.min_score)
    return score_detector(detector, models.file(detector.weights), plots, min_score).with_columns(
        scored_on=pl.lit(scored_on)
    )
