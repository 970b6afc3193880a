"""Small studies in their true file formats, and ways to run them."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from earthtally import connect
from earthtally.assets.registry import open_plan
from earthtally.core.paths import Paths
from earthtally.demo.drawing import draw_scene, scatter, utm_grid, write_raster
from earthtally.planner.runner import make, set_aside_orphans
from earthtally.study.file import load_study

REPOSITORY = Path(__file__).parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the real data is not here")
NOT_IN_THE_DEMO = {"baseline_predictions", "mapped_objects", "object_sets", "repeated_objects", "verdicts"}
EARTHTALLY = str(Path(sys.executable).with_name("earthtally"))


def cli(*arguments, cwd, ok=True, **options):
    done = subprocess.run([EARTHTALLY, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options)
    assert (done.returncode == 0) == ok, done.stderr
    return done


def write_study(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "earthtally.toml").write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def study_of(folder, text):
    return load_study(write_study(folder, text) / "earthtally.toml")


def paths_to(*files, **options):
    return Paths(tuple(file.name for file in files), files[0].parent, "key", **options)


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def plan_of(folder, **options):
    return open_plan(folder / "earthtally.toml", folder / "lake", **options)


def build(folder, skip=("report", "threshold_sweep", "shap_interactions"), ok=True):
    """Run the planner's steps without Dagster, and return the outcomes of all that were not fresh."""
    plan, outcomes = plan_of(folder), {}
    set_aside_orphans(plan, plan.all_steps)
    for step in plan.steps:
        plan = plan.again()
        due = [key for key in plan.partitions(step) if not plan.status(step, key).is_fresh]
        for outcome in make(step, due, plan) if step.name not in skip else []:
            if ok and outcome.error:
                raise outcome.error
            outcomes[step.name, outcome.key] = outcome
    return outcomes


def states(folder, name):
    return {key: status for step, key, status in plan_of(folder).statuses() if step.name == name}


def query(folder, sql, *values):
    return connect(folder / "lake").sql(sql, params=list(values)).pl()


def all_rows(folder, views=("scenes", "detections", "coverage", "clusters", "cluster_features", "loocv_predictions")):
    database = connect(folder / "lake")
    return {view: database.sql(f"FROM {view} ORDER BY ALL").fetchall() for view in views}


def written_at(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "lake" / "tables").glob("*/*.parquet")}


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def write_hamlets(folder, place, seed=0):
    """A scene of 3 × 3 synthetic hamlets, in a cell of its own for each place. Returns their survey rows."""
    random, grid = np.random.default_rng([place, seed]), utm_grid(460_000 + 20_000 * place, 112_000, 288, 288)
    things, rows = [], []
    for hamlet in range(9):
        left, top, houses = 96 * (hamlet % 3) + 4, 96 * (hamlet // 3) + 4, int(random.integers(1, 12))
        things += scatter(["house"] * houses, left, top, 88, random)
        lon, lat = grid.to_lonlat(left + 44, top + 44)
        rows.append({"id": f"{place}-{hamlet}", "lat": float(lat), "lon": float(lon), "cons": 1.0 + houses})
    write_raster(folder / f"imagery/{place}.tif", grid, draw_scene(grid, things, random))
    return rows


def hamlet_study(folder, weights, places=4, extra=""):
    rows = [row for place in range(places) for row in write_hamlets(folder, place)]
    pl.DataFrame(rows).write_csv(folder / "survey.csv")
    (folder / "weights.pt").write_bytes(weights.read_bytes())
    text = """
        [detectors.objects]
        weights = "weights.pt"
        pixel_m = 0.5

        [imagery.land]
        files = "imagery/*.tif"

        [surveys.hamlets]
        table = "survey.csv"
        id = "id"
        target = "cons"
        box_km = 0.044
        imagery = "land"
        min_score = 0.4
        models = ["ridge"]

        [compute]
        backend = "torch"
    """
    return write_study(folder, textwrap.dedent(text) + extra)


def survey_rows(count=40, seed=0):
    random = np.random.default_rng(seed)
    roofs = random.integers(0, 100, count)
    return pl.DataFrame(
        {
            "id": [f"{index:03d}" for index in range(count)],
            "lat": random.uniform(0, 4, count).round(5),
            "lon": random.uniform(30, 34, count).round(5),
            "cons": np.exp(roofs / 60 + random.normal(0, 0.1, count)).round(4),
            "roofs": roofs,
        }
    )


def column_study(folder, rows=None, extra=""):
    folder.mkdir(parents=True, exist_ok=True)
    (survey_rows() if rows is None else rows).write_csv(folder / "survey.csv")
    text = '[surveys.s]\ntable = "survey.csv"\nid = "id"\ntarget = "cons"\ncolumns = { own = ["roofs"] }\n'
    return write_study(folder, text + extra)
