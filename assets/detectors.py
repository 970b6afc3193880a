"""Detectors, and how good they are."""

from pathlib import Path
from typing import Any

import polars as pl

from ..core.errors import EarthtallyError
from ..core.progress import log
from ..sources import xview
from ..sources.archives import decode
from ..sources.labels import LabelSet, read_labels
from ..sources.sections import Detector, Labelled
from ..sources.yolo import class_lists, label_files
from ..storage.stamps import digest
from ..storage.tables.detection import DETECTOR_SCORES, DETECTORS
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partitioning, each, step

PAPER_MIN_SCORE = 0.6
EACH_DETECTOR = Partitioning("detectors", each("detector", lambda study: study.detectors.values()))


def _label_inputs(detector: Detector, field: str, plan: Plan) -> dict[str, Any]:
    labelled: Labelled | None = getattr(detector, field)
    if labelled is None:
        return {}
    inputs: dict[str, Any] = {field: labelled, "format": detector.format, "bands": detector.bands}
    if detector.format != "vector":  # These pair labels with images by name.
        inputs[f"{field} names"] = [Path(name).name for name in labelled.images.names()]
    if detector.format == "yolo":
        inputs[f"{field} label names"] = [file.name for file in label_files(labelled.labels)]
        inputs[f"{field} classes"] = [
            decode(path.read_bytes()).replace("\r\n", "\n") for path in class_lists(labelled.labels)
        ]
    return inputs | {"classes": detector.classes if detector.format == "xview" else None}


def _detector_inputs(detector: Detector, plan: Plan) -> dict[str, Any]:
    training = {"architecture": detector.architecture, "epochs": detector.epochs} if detector.train else {}
    return (
        {"pixel_m": detector.pixel_m, "weights": detector.weights} | training | _label_inputs(detector, "train", plan)
    )


@per_plan
def _training_labels(detector: Detector, _: Plan) -> LabelSet:
    assert detector.train
    return read_labels(detector, detector.train)


def _check_detector(detector: Detector, plan: Plan) -> None:
    from ..models.detection.architectures import layout
    from ..models.detection.checkpoints import RawDetector

    if detector.weights:
        RawDetector(detector.weights.one())
    else:
        layout(detector.architecture)
        _training_labels(detector, plan)


@step(DETECTORS, over=EACH_DETECTOR, inputs=_detector_inputs, check=_check_detector, is_costly=True)
def detectors(detector: Detector, plan: Plan) -> pl.DataFrame:
    from ..models.detection.checkpoints import RawDetector

    row = {"pixel_m": detector.pixel_m, "architecture": None, "skipped": None, "min_score": PAPER_MIN_SCORE}
    row |= {"weights": plan.lake.keep_weights(detector.weights.one())} if detector.weights else _train(detector, plan)
    network = RawDetector(plan.lake.root / row["weights"])
    parents = network.parents or (xview.PARENT_OF_CLASS if set(network.classes) <= set(xview.PARENT_OF_CLASS) else {})
    return pl.DataFrame(
        [row | {"class_names": network.classes, "parent_classes": [parents.get(c, c) for c in network.classes]}]
    )


def _train(detector: Detector, plan: Plan) -> dict[str, Any]:
    from ..models.detection.checkpoints import RawDetector, save
    from ..models.detection.metrics import best_threshold
    from ..models.detection.training import train
    from ..models.engines.running import plain_engine
    from .labelled_ground import find_and_match, hold_out, stage

    labels = _training_labels(detector, plan)
    skipped = "; ".join(f"{count} {reason}" for reason, count in labels.skipped.items()) or None
    if skipped:
        log.info("%s skips %s", detector.key("train"), skipped)
    classes = list(labels.parents)
    training, validation = hold_out(labels.scenes, detector.pixel_m)
    key = next(iter(plan.partitions(detectors, detector=detector.name)))
    with plan.lake.training_folder(digest(plan.status(detectors, key).inputs)) as folder:
        model = train(
            stage(training, classes, folder), classes, detector.architecture, detector.epochs, folder / "state"
        )
        save(model, folder / "trained.pt", labels.parents)
        engine = plain_engine(RawDetector(folder / "trained.pt"))
        hits, objects = find_and_match(validation, engine, classes)
        if not objects:
            log.info("No label lies on the ground held out, so min_score is chosen on the training ground")
            hits, objects = find_and_match(training, engine, classes)
        weights = plan.lake.keep_weights(folder / "trained.pt")
    min_score = best_threshold(hits, len(objects))
    return {"weights": weights, "architecture": detector.architecture, "min_score": min_score, "skipped": skipped}


def _check_test(detector: Detector, plan: Plan) -> None:
    if detector.test:
        read_labels(detector, detector.test)
    if detector.test and detector.train:
        trained_on = set(plan.hashes.of_all(detector.train.images.names()))
        for name in detector.test.images.names():
            if plan.hashes.of(name) in trained_on:
                raise EarthtallyError(f"{name} is in both {detector.key('train')} and test. Scores need other scenes.")


@step(
    DETECTOR_SCORES,
    over=EACH_DETECTOR,
    deps=[detectors],
    inputs=lambda detector, plan: _label_inputs(detector, "test", plan),
    version=2,
    check=_check_test,
)
def detector_scores(detector: Detector, plan: Plan) -> pl.DataFrame:
    from ..models.detection.checkpoints import RawDetector
    from ..models.detection.metrics import class_scores
    from ..models.engines.running import plain_engine
    from .labelled_ground import Plot, find_and_match, hold_out

    model = detector_row(detector, plan)
    classes = model["class_names"]
    _check_test(detector, plan)
    if detector.test:
        labels = read_labels(detector, detector.test)
        plots, scored_on = [Plot.whole(scene, detector.pixel_m) for scene in labels.scenes], "test"
        if not {name.casefold() for name in classes} & {name.casefold() for name in labels.parents}:
            raise EarthtallyError(f"No class of {detector.key('test')} is one of the detector's: {', '.join(classes)}.")
    elif detector.train:
        plots, scored_on = hold_out(_training_labels(detector, plan).scenes, detector.pixel_m)[1], "validation"
    else:
        plots, scored_on = [], None
    hits, objects = find_and_match(plots, plain_engine(RawDetector(plan.lake.root / model["weights"])), classes)
    scores = class_scores(hits, objects, classes + sorted(set(objects) - set(classes)), model["min_score"])
    scores = scores if plots else scores.with_columns(n_objects=None, n_counted=None)
    return scores.with_columns(
        scored_on=pl.lit(scored_on), min_score=model["min_score"], weights=pl.lit(model["weights"])
    )


@per_plan
def detector_row(detector: Detector, plan: Plan) -> dict[str, Any]:
    return plan.read(DETECTORS, detector=detector.name).row(0, named=True)
