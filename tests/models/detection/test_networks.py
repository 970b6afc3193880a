import os
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from earthtally.core.errors import EarthtallyError
from earthtally.demo.drawing import Thing, draw_scene, scatter, utm_grid
from earthtally.models.detection import training
from earthtally.models.detection.architectures import build, layout
from earthtally.models.detection.boxes import SCORE, bounds, distinct_boxes
from earthtally.models.detection.checkpoints import RawDetector, save
from earthtally.models.detection.crops import Crops, Sample, outlines_of
from earthtally.models.engines import choice
from earthtally.models.engines.running import TorchEngine, plain_engine


@pytest.fixture(autouse=True)
def usual_threads():
    """Ultralytics' predictor changes PyTorch's threads for the whole process."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def roofs(seed=0, side=960):
    things = [Thing("house", x, y) for x in range(16, side, 32) for y in range(16, side, 32)]
    return draw_scene(utm_grid(0, 0, side, side), things, np.random.default_rng(seed))


def boxes_from(engine, rgb, min_score=0.4):
    ((_, anchors),) = engine.run([(None, rgb)])
    boxes = distinct_boxes(anchors)
    return boxes[boxes[:, SCORE] >= min_score]


def painted_sample():
    import shapely

    rgb, boxes = (
        np.full((300, 300, 3), 30, np.uint8),
        [(x, y, x + 30, y + 14) for x in (20, 130, 240) for y in (40, 200)],
    )
    for left, top, right, bottom in boxes:
        rgb[top:bottom, left:right] = 250
    return Sample(rgb, outlines_of(shapely.box(*np.transpose(boxes))), np.zeros(6, int))


@pytest.mark.parametrize("name", ["torch", "openvino-f32", "openvino-bf16", "openvino-int8", "openvino-int8-mixed1"])
def test_a_window_with_900_roofs_gives_900_on_each_back_end(weights, tmp_path, name):
    """How a CPU rounds at reduced precision depends on its instructions, so those are held to the bar of a trial."""
    engine = choice.open_engine(name, RawDetector(weights), tmp_path, choice.Trial("t", lambda: [roofs(1, 256)], None))
    tolerance = 0 if name in ("torch", "openvino-f32") else choice.PARITY
    assert len(boxes_from(engine, roofs())) == pytest.approx(900, rel=tolerance)


def test_a_window_and_the_same_chip_as_a_file_give_the_same_boxes(weights, tmp_path):
    from ultralytics import YOLO

    random = np.random.default_rng(0)
    rgb = draw_scene(utm_grid(0, 0, 256, 256), scatter(["truck", "hut", "house"] * 8, 0, 0, 256, random), random)
    cv2.imwrite(str(tmp_path / "chip.png"), rgb[..., ::-1])
    theirs = YOLO(weights).predict(tmp_path / "chip.png", imgsz=256, conf=0.4, iou=0.5, agnostic_nms=True)[0].boxes
    ours = boxes_from(plain_engine(RawDetector(weights)), rgb)
    assert len(ours) == 24 and ours[:, 6].tolist() == theirs.cls.tolist()
    np.testing.assert_allclose(bounds(ours), theirs.xyxy.cpu(), atol=0.1)


@pytest.mark.parametrize(
    ("is_faster", "agrees", "tried", "chosen"),
    [(True, True, 1, "openvino-int8"), (True, False, 2, "openvino-f32"), (False, True, 0, "openvino-f32")],
)
def test_a_back_end_is_used_only_if_it_is_faster_and_agrees_and_the_choice_is_kept(
    weights, tmp_path, monkeypatch, is_faster, agrees, tried, chosen
):
    monkeypatch.setattr(choice, "candidates", lambda _: ["openvino-int8", "openvino-bf16", "openvino-f32"])
    monkeypatch.setattr(choice, "is_faster", lambda *_: is_faster)
    network, judged = RawDetector(weights), []

    def judge(engine, reference):
        judged.append((engine.name, reference.name))
        return choice.Verdict(agrees, [1000], [1000])

    trial = choice.Trial("t", lambda: [roofs(1, 256)], judge)
    assert [choice.choose_engine(network, tmp_path, "auto", trial).name for _ in range(2)] == [chosen] * 2
    assert judged == [("openvino-int8", "openvino-f32"), ("openvino-bf16", "openvino-f32")][:tried]


def test_half_precision_keeps_boxes_exact_at_the_far_end_of_a_window(weights):
    network, rgb = RawDetector(weights), torch.from_numpy(np.tile(roofs(side=128)[:64], (1, 12, 1)))[None]
    with torch.inference_mode():
        full = network(rgb)[0]
        with torch.autocast("cpu", torch.float16):
            half = network(rgb)[0]
    assert (half - full)[:4, full[SCORE] > 0.4].abs().max() < 0.1


def test_parity_needs_evidence_and_holds_for_each_large_class():
    assert not choice.agrees(np.array([50]), np.array([50]))
    assert not choice.agrees(np.array([550, 450]), np.array([500, 500]))
    assert choice.agrees(np.array([993, 7]), np.array([995, 5]))


def test_every_digit_is_the_same_whatever_the_number_of_threads(weights):
    engine, outputs = TorchEngine(RawDetector(weights)), []
    for threads in (1, 2, 4):
        torch.set_num_threads(threads)
        outputs += [anchors for _, anchors in engine.run([(None, roofs(side=320))])]
        assert torch.get_num_threads() == threads
    assert np.array_equal(outputs[0], outputs[1]) and np.array_equal(outputs[0], outputs[2])


@pytest.mark.parametrize("architecture", ["yolov3", "yolo11n", "yolo26n", "yolov10n"])
def test_ultralytics_architectures_give_every_anchor(tmp_path, architecture):
    save(build(architecture, ["a", "b"]), tmp_path / "w.pt")
    assert RawDetector(tmp_path / "w.pt")(torch.zeros(1, 192, 256, 3, dtype=torch.uint8)).shape == (
        1,
        7,
        768 + 192 + 48,
    )


def test_checkpoints_that_cannot_be_scanned_with_are_refused(tmp_path):
    from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel

    kinds = {"takes 10 bands": DetectionModel(layout("tiny") | {"nc": 1}, ch=10, verbose=False)}
    kinds["not a YOLO|loads safely"] = RTDETRDetectionModel("yolov8n-rtdetr.yaml", verbose=False)
    for message, model in kinds.items():
        save(model, tmp_path / "w.pt")
        with pytest.raises(EarthtallyError, match=message):
            RawDetector(tmp_path / "w.pt")


def test_an_unknown_architecture_and_an_unsafe_checkpoint_are_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(EarthtallyError, match='"yolo99" is unknown'):
        build("yolo99", ["a"])
    torch.save({"model": Payload()}, tmp_path / "zip.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(Payload(), 2))
    for name in ("zip.pt", "plain.pt"):
        with pytest.raises(EarthtallyError, match="loads safely"):
            RawDetector(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_boxes_follow_their_pixels_through_augmentation():
    images, labels = Crops([painted_sample()]).batch(0, 16, seed=0)
    assert len(labels) > 30
    for crop, _, x, y, width, height in labels:
        left, top, right, bottom = np.round(
            np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) * 256
        ).astype(int)
        assert (images[int(crop), top:bottom, left:right].mean(2) > 140).mean() > 0.75


def test_training_is_seeded_and_resumes_where_it_stopped(tmp_path, monkeypatch):
    def train(name):
        return training.train([painted_sample()], ["a"], "tiny", 2, tmp_path / name).state_dict()

    whole, steps, batch = train("whole"), [], Crops.batch

    def interrupted(self, step, *arguments):
        steps.append(step)
        if steps.count(5) == 1 and step == 5:
            raise KeyboardInterrupt
        return batch(self, step, *arguments)

    monkeypatch.setattr(training, "CHECKPOINT_EVERY_S", -1)
    monkeypatch.setattr(Crops, "batch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("parts")
    resumed = train("parts")
    assert steps.count(0) == 1
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_an_export_is_not_reused_by_another_release_of_a_library(weights, tmp_path, monkeypatch):
    for release in ("1", "1", "2"):
        monkeypatch.setattr(choice, "version", lambda _, release=release: release)
        choice.choose_engine(RawDetector(weights), tmp_path, "openvino-f32")
    assert len(list(tmp_path.glob("*/f32.xml"))) == 2


def test_a_checkpoint_runs_no_code_though_ultralytics_was_imported_first(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"model": Trap()}, tmp_path / "w.pt")
    code = "import ultralytics.nn.tasks, pathlib; from earthtally.models.detection.checkpoints import RawDetector; "
    code += "RawDetector(pathlib.Path('w.pt'))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "loads safely" in done.stderr and not (tmp_path / "sprung").exists()
