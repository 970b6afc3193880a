"""How often each test cries bias where there is none, and finds it where there is. Seeded, on synthetic places.

usage: fairness_errors.py              the simulations
       fairness_errors.py STUDY LAKE   a placebo on the real survey of the study's first audit
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from audited_places import KINDS, audited

from earthtally.assets.fairness.audits import matched_pairs
from earthtally.assets.registry import open_plan

AUDITS, PLACEBOS = 400, 200


def simulate() -> None:
    print("| Places | Errors | Paper's t-test | Abadie-Imbens | `gap` | `is_biased` | Planted bias in range | Found |")
    for places in (600, 4000):
        for seed, kind in enumerate(KINDS):
            random = np.random.default_rng([places, seed])
            fair, planted = (pl.concat(audited(places, kind, bias, random) for _ in range(AUDITS)) for bias in (0, 0.5))
            rates = fair.select(
                pl.col("t_test_p") < 0.05,
                (pl.col("raw_gap") / pl.col("abadie_imbens_se")).abs() > stats.norm.ppf(0.975),
                pl.col("p_value") < 0.05,
                "is_biased",
            ).hstack(planted.select(held=pl.col("planted").is_between("bias_low", "bias_high"), found="is_biased"))
            print(
                f"| {places:,} | {kind} | " + " | ".join(f"{rate:.0%}" for rate in rates.mean().row(0)) + " |",
                flush=True,
            )


def placebo(study_file: Path, lake: Path) -> None:
    """The model's predictions stand for the truth, and its errors, shuffled among clusters, for a survey's noise."""
    plan = open_plan(study_file, lake)
    given = plan.arguments(matched_pairs, next(iter(plan.study.audits)))
    design, real = given["design"], given["predictions"].filter(model=given["headline"][0])
    columns = ["gap", "calibration_gap", "is_biased", "noise_to_explain", "share_missed", "share_missed_of_others"]
    found = matched_pairs(**given | {"predictions": real})[1]
    print(found.select(columns), found["summary"][0], found["cost_summary"][0], sep="\n")
    rows, outcome = [], real["outcome"][0]
    for seed in range(PLACEBOS):
        own = real.with_columns(observed=pl.col("predicted") + (pl.col("observed") - pl.col("predicted")).shuffle(seed))
        in_order = pl.DataFrame({"unit_id": design.ids}).join(own, on="unit_id", how="left", maintain_order="left")
        design.covariates[outcome] = in_order["observed"].to_numpy()
        rows.append(matched_pairs(**given | {"predictions": own})[1])
    print(
        pl.concat(rows).select(pl.col("gap", "is_biased").mean(), gap_is_significant=(pl.col("p_value") < 0.05).mean())
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        placebo(*map(Path, sys.argv[1:]))
    else:
        simulate()
