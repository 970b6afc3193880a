"""An audit of the paper's size: 525,255 synthetic villages, two outcomes and two groups."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import EARTHTALLY, process, study

from earthtally.storage import connect

VILLAGES = 525_255
AUDIT = '[audits.a]\ntable = "../villages.csv"\nid = "id"\ngroups = ["caste", "tribe"]\n'
MATCH = 'match_on = ["lat", "lon", "poverty", "electricity", "population"]\n'
GIVEN = 'predictions = { poverty = "poverty_map", electricity = "electricity_map" }'
CASES = {
    "given predictions": MATCH + GIVEN,
    "given predictions, nearly all places tied": 'match_on = ["electricity", "state"]\n' + GIVEN,
    "our own four models": MATCH + 'outcomes = ["poverty", "electricity"]\nnightlights = "lights"\nregion = "state"',
}


def villages(n: int = VILLAGES) -> pl.DataFrame:
    random = np.random.default_rng(0)
    lon, lat, poverty = random.uniform(70, 88, n), random.uniform(10, 30, n), random.beta(2, 4, n)
    columns = {"id": np.arange(n), "lon": lon, "lat": lat, "state": (lon - 70) // 3 * 10 + (lat - 10) // 4}
    columns |= {"poverty": poverty, "population": random.lognormal(6.6, 1, n).round()}
    columns["electricity"] = np.where(random.random(n) < 0.3, np.nan, random.random(n) > poverty)
    columns |= {"caste": random.beta(1, 4, n), "tribe": random.beta(1, 4, n) * (random.random(n) < 0.45)}
    columns["lights"] = np.expm1((2 - 3 * poverty + random.normal(0, 1, n)).clip(0))
    columns |= {"poverty_map": poverty + random.normal(0, 0.1, n), "electricity_map": 1 - poverty}
    return pl.DataFrame(columns).fill_nan(None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        villages().write_csv(Path(scratch, "villages.csv"), float_precision=5)
        for number, (name, text) in enumerate(CASES.items()):
            plan = study(Path(scratch, str(number)), AUDIT + text)
            seconds, peak = process(EARTHTALLY, "run", cwd=plan.study.root)
            pairs = connect(plan.lake).sql("SELECT count(*) FROM matched_pairs").fetchall()[0][0]
            print(f"With {name}: {seconds:.0f} s, {peak:.2f} GB, {pairs:,} pairs", flush=True)
