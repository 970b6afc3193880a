"""How good a detector is: average precision and recall at an overlap of one half, as COCO defines them."""

import numpy as np
import polars as pl
import shapely

from .boxes import overlap, rectangles

MATCH_IOU = 0.5
BOUNDS = ["left", "top", "right", "bottom"]
MEAN_ROW = "all"


def mark_hits(found: pl.DataFrame, truth: pl.DataFrame) -> pl.DataFrame:
    """One scene's detections, best first, with `is_hit` where each takes a true object that is still free."""
    found = found.sort("score", descending=True, maintain_order=True)
    ours, theirs = (frame.select(BOUNDS).to_numpy().reshape(-1, 4) for frame in (found, truth))
    box, real = shapely.STRtree(rectangles(theirs)).query(rectangles(ours))
    iou = overlap(ours[box], theirs[real])
    fits = (iou >= MATCH_IOU) & (found["class_name"].to_numpy()[box] == truth["class_name"].to_numpy()[real])
    is_hit, is_taken = np.zeros(len(ours), bool), np.zeros(len(theirs), bool)
    for pair in np.flatnonzero(fits)[np.lexsort((-iou[fits], box[fits]))]:
        if not (is_hit[box[pair]] or is_taken[real[pair]]):
            is_hit[box[pair]] = is_taken[real[pair]] = True
    return found.drop(BOUNDS).with_columns(is_hit=is_hit)


def average_precision(is_hit: np.ndarray, n_objects: int) -> float:
    """The mean, over 101 levels of recall, of the best precision at that recall or beyond."""
    hits = np.cumsum(is_hit)
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.r_[precision, 0][np.searchsorted(hits / n_objects, np.linspace(0, 1, 101))].mean())


def class_scores(hits: pl.DataFrame, true_classes: list[str], classes: list[str], min_score: float) -> pl.DataFrame:
    """A row per class, then their mean. A class with no test object has NULL scores and is not in the mean."""
    hits = hits.sort("score", descending=True, maintain_order=True)
    rows = []
    for name in classes:
        own, n_objects = hits.filter(pl.col("class_name") == name), true_classes.count(name)
        counted = own.filter(pl.col("score") >= min_score)["is_hit"].to_numpy()
        row: dict[str, object] = {"class_name": name, "n_objects": n_objects, "n_counted": len(counted)}
        if n_objects:
            row["ap50"] = average_precision(own["is_hit"].to_numpy(), n_objects)
            row["recall"] = int(own["is_hit"].sum()) / n_objects
            row["recall_at_min_score"] = counted.sum() / n_objects
        rows.append(row | {"precision_at_min_score": counted.mean() if len(counted) else None})
    rates = ["ap50", "recall", "recall_at_min_score", "precision_at_min_score"]
    schema = {"class_name": pl.String, "n_objects": pl.Int64, "n_counted": pl.Int64} | dict.fromkeys(rates, pl.Float64)
    scores = pl.DataFrame(rows, schema=schema)
    means = pl.col(rates).filter(pl.col("n_objects") > 0).mean()
    return pl.concat(
        [scores, scores.select(pl.lit(MEAN_ROW).alias("class_name"), pl.sum("n_objects", "n_counted"), means)]
    )


def best_threshold(hits: pl.DataFrame, n_objects: int) -> float:
    """The score with the best F1. The curve is flat on top, so take the middle of the top, which is steadier."""
    thresholds = np.arange(5, 96) / 100
    score, is_hit = hits["score"].to_numpy(), hits["is_hit"].to_numpy()
    f1 = np.array([2 * is_hit[score >= t].sum() / max(1, (score >= t).sum() + n_objects) for t in thresholds])
    top = thresholds[f1 >= 0.99 * f1.max()]
    return float(top[(len(top) - 1) // 2]) if f1.max() else float(thresholds[0])
