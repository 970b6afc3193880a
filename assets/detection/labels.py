"""A detector's labelled images, as an input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...core.text import decode
from ...planner.inputs import Selection, only_keys
from ...sources.labels import LabelSet, read_labels
from ...sources.yolo import class_lists, label_files
from ...study.detection import Detector, Labelled
from ..common import StudyPlan


@dataclass(frozen=True)
class LabelledImages:
    labels: LabelSet
    hashes: dict[str, str]
    """Of each image file, by name."""
    key: str


def training_images(detector: Detector, plan: StudyPlan) -> Selection[LabelledImages | None]:
    return _select(detector, "train", plan)


def testing_images(detector: Detector, plan: StudyPlan) -> Selection[LabelledImages | None]:
    return _select(detector, "test", plan)


def _select(detector: Detector, use: Literal["train", "test"], plan: StudyPlan) -> Selection[LabelledImages | None]:
    labelled: Labelled | None = getattr(detector, use)
    if labelled is None:
        return Selection({}, lambda: None)
    keys = ["pixel_m", "format", "bands", *(["classes"] if detector.format == "xview" else [])]
    fingerprint: dict[str, object] = {use: labelled, **{key: getattr(detector, key) for key in keys}}
    if detector.format != "vector":  # These pair labels with images by name.
        fingerprint[f"{use} names"] = [Path(name).name for name in labelled.images.names()]
    if detector.format == "yolo":
        lists = [decode(path.read_bytes()).replace("\r\n", "\n") for path in class_lists(labelled.labels)]
        fingerprint[f"{use} label names"] = [file.name for file in label_files(labelled.labels)]
        fingerprint[f"{use} classes"] = lists

    def load() -> LabelledImages:
        hashes = {name: plan.hashes.of(name) for name in labelled.images.names()}
        return LabelledImages(read_labels(only_keys(detector, keys), labelled), hashes, detector.key(use))

    return Selection(fingerprint, load)
