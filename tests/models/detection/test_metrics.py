import numpy as np
import polars as pl
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from earthtally.models.detection.metrics import BOUNDS, best_threshold, class_scores, mark_hits

CLASSES = ["a", "b", "c", "absent"]


def random_scene(random):
    corners = random.uniform(0, 200, (60, 2))
    truth = pl.DataFrame(np.hstack([corners, corners + random.uniform(10, 30, (60, 2))]), BOUNDS, orient="row")
    truth = truth.with_columns(class_name=pl.Series(random.choice(CLASSES[:3], 60)))
    found = truth[random.integers(0, 60, 120)].with_columns(pl.col(c) + random.normal(0, 2, 120) for c in BOUNDS)
    names = np.where(random.random(120) < 0.2, random.choice(CLASSES, 120), found["class_name"])
    return found.with_columns(score=random.random(120), class_name=pl.Series(names.tolist())), truth


def as_coco(frames):
    rows = [(image, row) for image, frame in enumerate(frames) for row in frame.to_dicts()]
    notes = [
        {"id": index, "image_id": image, "category_id": CLASSES.index(row["class_name"]), "score": row.get("score")}
        | {
            "bbox": [row["left"], row["top"], row["right"] - row["left"], row["bottom"] - row["top"]],
            "area": 1,
            "iscrowd": 0,
        }
        for index, (image, row) in enumerate(rows, 1)
    ]
    coco = COCO()
    coco.dataset = {"annotations": notes, "images": [{"id": i} for i in range(len(frames))]}
    coco.dataset["categories"] = [{"id": index} for index in range(len(CLASSES))]
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_pycocotools(seed):
    random = np.random.default_rng(seed)
    found, truth = zip(*(random_scene(random) for _ in range(3)), strict=True)
    hits = pl.concat(map(mark_hits, found, truth))
    ours = class_scores(hits, pl.concat(truth)["class_name"].to_list(), CLASSES, 0.5)

    peer = COCOeval(as_coco(truth), as_coco(found), "bbox")
    peer.params.iouThrs, peer.params.maxDets = np.array([0.5]), [1000]
    peer.evaluate()
    peer.accumulate()
    for column, theirs in (
        ("ap50", peer.eval["precision"][0, :, :3, 0, 0].mean(0)),
        ("recall", peer.eval["recall"][0, :3, 0, 0]),
    ):
        np.testing.assert_allclose(ours[column].to_numpy(), [*theirs, np.nan, theirs.mean()], atol=1e-9)


def test_the_threshold_lies_between_the_hits_and_the_misses():
    hits = pl.DataFrame({"score": [0.5, 0.4, 0.2, 0.1], "is_hit": [True, True, False, False]})
    assert best_threshold(hits, 2) == 0.3
