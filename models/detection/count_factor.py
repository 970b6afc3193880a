"""How many objects there truly are for each one that a detector counts, from labelled ground."""

import numpy as np
import polars as pl

TAIL = 0.05
FEWEST_SCENES = 4


def count_factors(hits: pl.DataFrame, truth: pl.DataFrame, min_score: float) -> pl.DataFrame:
    """For each class that is both labelled and counted: labels over detections, with a 90% interval.

    Both frames have the columns class_name, scene and part. A detector errs alike throughout a scene, so scenes are the
    units that vary. Where they are too few to show that, their parts stand in.
    """
    counted, rows = hits.filter(pl.col("score") >= min_score), []
    for name in sorted(set(counted["class_name"]) & set(truth["class_name"])):
        ours, theirs = counted.filter(class_name=name), truth.filter(class_name=name)
        marks = pl.concat([each.select("scene", "part", is_true=each is theirs) for each in (ours, theirs)])
        unit = ["scene"] if marks["scene"].n_unique() >= FEWEST_SCENES else ["scene", "part"]
        counts = marks.group_by(unit).agg(labelled=pl.sum("is_true"), counted=(~pl.col("is_true")).sum()).sort(unit)
        errors = ours.height + theirs.height - 2 * int(ours["is_hit"].sum())
        factor, reach = _factor(counts["labelled"].to_numpy() * 1.0, counts["counted"].to_numpy() * 1.0, errors)
        rows.append((name, factor, factor / np.exp(reach), factor * np.exp(reach)))
    schema = {"class_name": pl.String} | dict.fromkeys(["count_factor", "factor_low", "factor_high"], pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _factor(labelled: np.ndarray, counted: np.ndarray, errors: int) -> tuple[float, float]:
    """The ratio, and how far its log may be off: by a jackknife, and no less than if each error came by itself."""
    from scipy.special import ndtri, stdtrit

    units = len(labelled)
    reach = ndtri(1 - TAIL) * np.sqrt((errors + 1) / (labelled.sum() * counted.sum()))
    if units > 1:
        without = np.log((labelled.sum() - labelled + 0.5) / (counted.sum() - counted + 0.5))
        reach = max(reach, stdtrit(units - 1, 1 - TAIL) * np.sqrt((units - 1) * np.var(without)))
    return float(labelled.sum() / counted.sum()), float(reach)
