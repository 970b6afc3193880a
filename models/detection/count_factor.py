"""How many objects there truly are for each one that a detector counts, from labelled ground."""

import numpy as np
import polars as pl

TAIL = 0.05


def count_factors(hits: pl.DataFrame, truth: pl.DataFrame, min_score: float) -> pl.DataFrame:
    """For each class that is both labelled and counted: labels over detections, with a 90% interval.

    Both frames have the columns class_name, scene and part. A detector errs alike throughout a scene, so the scenes
    must show how it varies. Their parts, and its single errors, show the least that it can.
    """
    from scipy.special import ndtri

    counted, rows = hits.filter(pl.col("score") >= min_score), []
    for name in sorted(set(counted["class_name"]) & set(truth["class_name"])):
        ours, theirs = counted.filter(class_name=name), truth.filter(class_name=name)
        marks = pl.concat([each.select("scene", "part", is_true=each is theirs) for each in (ours, theirs)])
        errors = ours.height + theirs.height - 2 * int(ours["is_hit"].sum())
        by_chance = ndtri(1 - TAIL) * np.sqrt((errors + 1) / (ours.height * theirs.height))
        reach = max(by_chance, _reach(marks, ["scene"]), _reach(marks, ["scene", "part"]))
        factor = theirs.height / ours.height
        rows.append((name, factor, factor / np.exp(reach), factor * np.exp(reach)))
    schema = {"class_name": pl.String} | dict.fromkeys(["count_factor", "factor_low", "factor_high"], pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _reach(marks: pl.DataFrame, unit: list[str]) -> float:
    """How far the log of the factor may be off, by a jackknife over the units."""
    from scipy.special import stdtrit

    counts = marks.group_by(unit).agg(labelled=pl.sum("is_true"), counted=(~pl.col("is_true")).sum()).sort(unit)
    if (freedom := counts.height - 1) == 0:
        return 0
    labelled, counted = (counts[column].sum() - counts[column].to_numpy() + 0.5 for column in ("labelled", "counted"))
    return float(stdtrit(freedom, 1 - TAIL) * np.sqrt(freedom * np.var(np.log(labelled / counted))))
