"""Each detector architecture's accuracy and speed, on the labels of a study's first detector.

usage: architectures.py STUDY ARCHITECTURE[:EPOCHS]…
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import EARTHTALLY, process, study, timed

from earthtally.models.detection.checkpoints import RawDetector
from earthtally.models.engines.choice import choose_engine
from earthtally.storage.tables.detection import DETECTOR_SCORES
from earthtally.study.detection import Labelled
from earthtally.study.file import load_study

WINDOWS = [(None, np.zeros((1024, 1024, 3), np.uint8))] * 4


def as_toml(labelled: Labelled) -> str:
    images, labels = (json.dumps([*map(str, paths.all())]) for paths in (labelled.images, labelled.labels))
    return f"{{ images = {images}, labels = {labels} }}"


def main(study_file: Path, choice: str, folder: Path) -> None:
    detector = next(iter(load_study(study_file).detectors.values()))
    architecture, _, epochs = choice.partition(":")
    text = f'[detectors.d]\narchitecture = "{architecture}"\npixel_m = {detector.pixel_m}\n'
    text += f"train = {as_toml(detector.train)}\ntest = {as_toml(detector.test)}\n"
    plan = study(folder, text + (f"epochs = {epochs}" if epochs else ""))
    training = process(EARTHTALLY, "run", "--only", "detector_scores", cwd=folder)[0]
    scores = plan.read(DETECTOR_SCORES).filter(class_name="all").row(0, named=True)
    engine = choose_engine(RawDetector(plan.lake.root / scores["weights"]), folder / "engine", "openvino-f32")
    speed = len(WINDOWS) * 1024**2 / 1e6 / timed(lambda: list(engine.run(WINDOWS)), 3)[0]
    print(f"{choice}: AP50 {scores['ap50']:.3f}, {speed:.2f} Mpx a second, trained in {training:.0f} s", flush=True)


if __name__ == "__main__":
    for each in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(sys.argv[1]), each, Path(scratch))
