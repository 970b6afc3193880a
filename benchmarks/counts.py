"""Whether `object_totals` holds on real ground: corrected by labels in places unseen in training, and from samples.

usage: counts.py WEIGHTS DATA SCENE...

The scenes are sampled with their cell's luck drawn anew each time.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from detection import scan_again
from measure import study

from earthtally import connect
from earthtally.models.detection import sampling
from earthtally.models.detection.plots import Plot
from earthtally.sources.labels import read_labels

SPLITS, SAMPLES = 30, 100
MIN_SCORE = 0.3


def total(folder: Path, text: str) -> dict[str, float]:
    return connect(scan_again(study(folder, text)).lake.root).sql("FROM object_totals").pl().row(0, named=True)


def unseen_place(weights: Path, place: Path, folder: Path) -> None:
    """Half of the chips have labels, and the other half are counted."""
    chips = np.array(sorted(map(str, place.glob("*.tif"))))
    labels = json.loads((place / "labels.geojson").read_text())
    for feature in labels["features"]:
        feature["properties"] = {"class": "Building"}
    folder.mkdir()
    (folder / "labels.geojson").write_text(json.dumps(labels))

    def text(labelled: np.ndarray, counted: np.ndarray) -> str:
        test = f'test = {{ images = {json.dumps([*labelled])}, labels = "labels.geojson" }}' if len(labelled) else ""
        return f'[detectors.d]\nweights = "{weights}"\n{test}\n[imagery.i]\nfiles = {json.dumps([*counted])}'

    detector = study(folder, text(chips, chips)).study.detectors["d"]
    truths = np.array([len(Plot.whole(each, 0.3).objects()[1]) for each in read_labels(detector, detector.test).scenes])
    plain, labelled = (total(folder, text(each, chips))["n_objects"] for each in (chips[:0], chips))
    rows = []
    for seed in range(SPLITS):
        is_labelled = np.random.default_rng(seed).permutation(len(chips)) < (len(chips) + 1) // 2
        if truths[is_labelled].sum() and truths[~is_labelled].sum():
            rows.append(
                total(folder, text(chips[is_labelled], chips[~is_labelled])) | {"truth": truths[~is_labelled].sum()}
            )
    papers = total(folder, text(chips[:0], chips).replace("[imagery", "min_score = 0.6\n[imagery"))["n_objects"]
    print(f"{place.name}: {truths.sum()} labelled; {papers} at 0.6, {plain} with no labels, {labelled} with them")
    report(pl.DataFrame(rows))


def samples(weights: Path, scene: Path, folder: Path) -> None:
    text = f'[detectors.d]\nweights = "{weights}"\nmin_score = {MIN_SCORE}\n[imagery.i]\nfiles = "{scene}"\n'
    truth, rows = total(folder, text + 'scan = "full"')["n_objects"], []
    print(f"{scene.name}: {truth} in full, {total(folder, text + 'sample = 0.99999')['n_objects']} block by block")
    random = np.random.default_rng(0)
    with patch.object(sampling, "draw", lambda _, chances: np.flatnonzero(random.random(chances.shape) < chances)):
        rows = [total(folder, text + "sample = 0.05") | {"truth": truth} for _ in range(SAMPLES)]
    report(pl.DataFrame(rows))


def report(rows: pl.DataFrame) -> None:
    ratio = pl.col("estimated") / pl.col("truth")
    figures = rows.select(
        mean=ratio.mean(),
        error=(ratio - 1).abs().median(),
        held=pl.col("truth").is_between("low", "high").mean(),
        width=((pl.col("high") - pl.col("low")) / pl.col("truth")).median(),
    )
    print(
        "  estimate over truth {:.2f}, median error {:.0%}, inside {:.0%}, width {:.0%}".format(*figures.row(0)),
        flush=True,
    )


if __name__ == "__main__":
    model, data, *scenes = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for each in ("rio", "buildings/atlanta"):
            unseen_place(model, data / each, Path(scratch, Path(each).name))
        for each in scenes:
            samples(model, each, Path(scratch, each.stem))
