"""How well the panel agrees with the labels of its test patches."""

import numpy as np
import polars as pl

POOLED = "all"

STAGES = {"cnn": "cnn_score", "smoothed": "score"}
RECALLS = np.arange(1, 101) / 100
HOLDS_BOTH = pl.col("label").n_unique().over("site", "date") == 2


def labelled_rows(panel: pl.DataFrame) -> pl.DataFrame:
    """The seen, labelled test patches, each marked by whether its date holds both classes."""
    rows = panel.filter(pl.col("split").is_not_null(), pl.col("review_chance").is_null()).drop_nulls(["label", "score"])
    return rows.with_columns(holds_both=HOLDS_BOTH).filter(split="test")


def score_stages(labelled: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of destruction_scores and precision_recall. Empty unless the test patches hold both classes."""
    from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

    rows, calm = labelled.filter("holds_both"), labelled.filter(~pl.col("holds_both"), label=0)
    if rows["label"].n_unique() < 2:
        return pl.DataFrame(), pl.DataFrame()
    labels, flagged = rows["label"].to_numpy(), rows["is_destroyed"].to_numpy()
    evened = np.where(labels == 1, 1 / labels.mean(), 1 / (1 - labels.mean()))
    scores, curves = [], []
    for stage, column in STAGES.items():
        values = rows[column].to_numpy()
        row = {"stage": stage, "n": rows.height, "n_dates": rows.select("site", "date").n_unique()}
        row |= {"share_destroyed": labels.mean(), "auc": roc_auc_score(labels, values)}
        row["ap"] = average_precision_score(labels, values)
        row["ap_balanced"] = average_precision_score(labels, values, sample_weight=evened)
        row["ap_as_newest"] = average_precision_score(labels, values if stage == "cnn" else rows["score_as_newest"])
        cutoff = {"precision": labels[flagged].mean() if flagged.any() else None, "recall": flagged[labels == 1].mean()}
        cutoff["false_alarm_rate"] = calm["is_destroyed"].mean()
        scores.append(row | (cutoff if stage == "smoothed" else dict.fromkeys(cutoff)))
        curve = {"recall": RECALLS}
        for name, weights in (("precision", None), ("precision_balanced", evened)):
            precision, recall, _ = precision_recall_curve(labels, values, sample_weight=weights)
            curve[name] = precision[::-1][np.searchsorted(recall[::-1], RECALLS - 1e-9)]
        curves.append(pl.DataFrame(curve).with_columns(stage=pl.lit(stage)))
    return pl.DataFrame(scores), pl.concat(curves)


def score_sites(tested: dict[str, pl.DataFrame]) -> list[pl.DataFrame]:
    """The scores and the precision-recall curves of each site that has test labels, and of all pooled."""
    scores, curves = [], []
    for name, rows in (tested | {POOLED: pl.concat(tested.values())}).items():
        own_scores, own_curves = score_stages(rows)
        if own_scores.height:
            scores.append(own_scores.with_columns(site=pl.lit(name)))
            curves.append(own_curves.with_columns(site=pl.lit(name)))
    return [pl.concat(frames or [pl.DataFrame()], how="vertical_relaxed") for frames in (scores, curves)]
