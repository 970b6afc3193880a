"""Detectors, their labels, and the imagery that they scan."""

from ..assets.detection.cells import km2_to_scan
from ..assets.detection.detections import detections
from ..assets.detection.detectors import detector_scores, detectors
from ..core import ground
from ..core.errors import listed
from ..reports.wording import counted
from ..sources.labels import read_labels
from ..study.detection import Detector, Labelled
from ..study.imagery import Imagery
from . import speeds, words
from .checklist import Checklist, Reading
from .ground import describe_scenes

SCENES_FOR_A_RANGE = 5


def check_detector(detector: Detector, checklist: Checklist) -> None:
    if detector.weights:
        from ..models.detection.checkpoints import RawDetector

        with checklist.reading(detector, "weights") as reading:
            classes = RawDetector(detector.weights.one()).classes
            reading.facts.append(f"{words.files(detector.weights)} finds {listed(classes)}.")
            reading.facts.append(f"It is taken to have been trained on pixels of {detector.pixel_m:g} m.")
            if not detector.test:
                reading.doubts.append("With no test labels, its count cannot allow for what it misses.")
    if detector.train:
        from ..models.detection.training import epochs_for

        with checklist.reading(detector, "train") as reading:
            pixels, _ = _describe_labels(reading, detector, detector.train)
            epochs = detector.epochs or epochs_for(pixels)
            reading.facts.append(
                f"{detector.architecture} will see them {counted(epochs, 'time')}, at {detector.pixel_m:g} m."
            )
            seconds = pixels * epochs * speeds.TRAINING_COST / _pixels_per_s(detector)
            checklist.expect(detectors, seconds, is_network=True, detector=detector.name)
    if detector.test:
        with checklist.reading(detector, "test") as reading:
            pixels, scenes = _describe_labels(reading, detector, detector.test)
            checklist.expect(detector_scores, pixels / _pixels_per_s(detector), is_network=True, detector=detector.name)
            if scenes < SCENES_FOR_A_RANGE:
                reading.facts.append(
                    f"{SCENES_FOR_A_RANGE} or more scenes would show better how far the count may be off."
                )


def check_imagery(imagery: Imagery, checklist: Checklist) -> None:
    plan = checklist.plan
    scanners = plan.study.detectors_of(imagery.name)
    with checklist.reading(imagery, "stac" if imagery.stac else "files") as reading:
        describe_scenes(reading, imagery, min((each.pixel_m for each in scanners), default=None), plan)
        for detector in scanners:
            cells = plan.partitions(detections, imagery=imagery.name, detector=detector.name).values()
            area_m2 = 1e6 * sum(km2_to_scan(cell.subject, plan) for cell in cells)
            share = f"{imagery.sample:.0%} of " if imagery.sample else ""
            reading.facts.append(
                f"{detector.name} will scan {share}{words.km2(area_m2)}, in {counted(len(cells), 'cell')}."
            )
            pixels = area_m2 / detector.pixel_m**2 * min(1, (imagery.sample or 1) + speeds.SAMPLE_OVERHEAD)
            speed = min(speeds.SCAN_GAIN * _pixels_per_s(detector), speeds.DECODED_PER_S)
            checklist.expect(detections, pixels / speed, is_network=True, imagery=imagery.name, detector=detector.name)


def _describe_labels(reading: Reading, detector: Detector, labelled: Labelled) -> tuple[float, int]:
    """Gives the pixels that the detector will see, and the scenes."""
    labels = read_labels(detector, labelled)
    area_m2 = sum(ground.area_m2(scene.grid.footprint()) for scene in labels.scenes)
    objects = words.tally(name for scene in labels.scenes for name in scene.names)
    reading.facts.append(f"{counted(len(labels.scenes), 'scene')} of {words.km2(area_m2)}, with the labels {objects}.")
    if empty := sum(not scene.names for scene in labels.scenes):
        reading.facts.append(f"Scenes with no label, which are taken to hold nothing: {empty:,}.")
    if skipped := labels.skipped_in_words():
        reading.facts.append(f"Skipped: {skipped}.")
    return area_m2 / detector.pixel_m**2, len(labels.scenes)


def _pixels_per_s(detector: Detector) -> float:
    return speeds.PIXELS_PER_S.get(detector.architecture, speeds.PIXELS_PER_S["resnet18"])
