"""Reading a household file of DHS's size, beside pandas reading the same five columns."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from measure import EARTHTALLY, process, study

HOUSEHOLDS, COLUMNS = 30_000, 6000
USED = ["hv001", "hv005", "hv271", "lat", "lon"]
PEERS = {"csv": f"read_csv(file, usecols={USED})", "dta": f"read_stata(file, columns={USED})"}


def households() -> pd.DataFrame:
    random = np.random.default_rng(0)
    cluster = np.arange(HOUSEHOLDS) // 25
    used = [
        cluster,
        random.integers(1e5, 3e6, HOUSEHOLDS),
        random.normal(0, 1e5, HOUSEHOLDS),
        cluster / 300 + 5,
        cluster % 40 / 9 + 5,
    ]
    others = pd.DataFrame(
        random.integers(0, 9, (HOUSEHOLDS, COLUMNS), np.int8), columns=[f"v{n}" for n in range(COLUMNS)]
    )
    return pd.concat([pd.DataFrame(dict(zip(USED, used, strict=True))), others], axis=1)


def main(folder: Path) -> None:
    rows = households()
    pl.from_pandas(rows).write_csv(folder / "households.csv")
    rows.to_stata(folder / "households.dta", write_index=False)
    for suffix, peer in PEERS.items():
        file = folder / f"households.{suffix}"
        text = f'[surveys.s]\ntable = "{file}"\nid = "hv001"\ntarget = "hv271"\nhouseholds = {{ weight = "hv005" }}\n'
        study(folder / suffix, text + 'columns = { own = "v1" }')
        reading = "from earthtally.sources.surveys import *; from earthtally.study.file import *; "
        reading += "SurveyFile.read(load_study(Path('earthtally.toml')).surveys['s'])"
        ours = process(sys.executable, "-c", reading, cwd=folder / suffix)
        theirs = process(sys.executable, "-c", f"import pandas; file = '{file}'; pandas.{peer}")
        whole = process(EARTHTALLY, "run", "--only", "clusters", cwd=folder / suffix)
        print(f"{suffix}, {file.stat().st_size / 1e6:.0f} MB")
        for name, (seconds, memory) in {"reading": ours, "pandas": theirs, "a run to `clusters`": whole}.items():
            print(f"  {name}: {seconds:.1f} s ({seconds / theirs[0]:.2f} × pandas), {memory:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
