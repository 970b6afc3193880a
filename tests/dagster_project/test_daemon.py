"""`earthtally ui`, with its real web server and daemon."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
import pytest
import requests
from support import (
    EARTHTALLY,
    all_rows,
    build,
    cli,
    column_study,
    hamlet_study,
    query,
    survey_rows,
    wait_for,
    write_hamlets,
    written_at,
)

from earthtally.demo.city import write_city


@contextmanager
def serving(study):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(graphql, **variables):
        with suppress(requests.ConnectionError):
            answer = requests.post(
                f"http://127.0.0.1:{port}/graphql", json={"query": graphql, "variables": variables}, timeout=60
            )
            return answer.json()["data"]

    with (study / "ui.log").open("w") as log:
        command = [EARTHTALLY, "ui", "--port", str(port)]
        process = subprocess.Popen(command, cwd=study, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_for(lambda: (ask("{ assetNodes { id } }") or {}).get("assetNodes"), "the web server")
        yield ask
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_a_new_scene_a_new_date_and_a_corrected_survey_are_picked_up(tmp_path, weights, demo):
    extra = '[schedule]\nsettle_seconds = 1\n[sites.town]\nimages = "town/images/*.tif"\n'
    study = hamlet_study(tmp_path / "s", weights, extra=extra + '[destruction]\npatch_px = 24\nweights = "kept.pt"')
    shutil.copyfile(demo / "lake" / query(demo, "SELECT weights FROM destruction_models").item(), study / "kept.pt")
    write_city(study / "town", np.random.default_rng(0), across=10)
    later = (study / "town/images/2020-10-01.tif").rename(study / "later.tif")
    cli("run", cwd=study)
    before = written_at(study)
    with serving(study):
        write_hamlets(study, 9)
        later.rename(study / "town/images/2020-10-01.tif")
        pl.read_csv(study / "survey.csv").with_columns(pl.col("cons") * 2).write_csv(study / "survey.csv")
        report = study / "lake/tables/report/study.parquet"
        wait_for(lambda: report.stat().st_mtime_ns != before[report], "the report", 420)
    changed = [path.parent.name for path, time in written_at(study).items() if before.get(path) != time]
    assert [
        changed.count(name) for name in ("detections", "patch_scores", "loocv_predictions", "destruction_panel")
    ] == [1] * 4
    assert not {"detectors", "patches", "patch_networks", "destruction_models"} & set(changed)
    assert "Everything is fresh" in cli("run", cwd=study).stderr


def test_a_backfill_gives_the_rows_of_a_run(tmp_path, weights):
    study = hamlet_study(tmp_path / "s", weights, extra='[schedule]\nwatch = false\ncron = "0 2 29 2 *"')
    clean = shutil.copytree(study, tmp_path / "clean")
    build(clean)
    build(study, skip=["detections", "report"], ok=False)
    cells = sorted(path.stem for path in clean.glob("lake/tables/coverage/land*"))
    launch = """mutation($p: LaunchBackfillParams!) {
        launchPartitionBackfill(backfillParams: $p) { ... on LaunchBackfillSuccess { backfillId } }
    }"""
    status = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"
    assets = ["detections", "coverage", "clusters", "cluster_features", "loocv_predictions", "shap_values", "ablations"]
    with serving(study) as ask:
        launched = ask(launch, p={"assetSelection": [{"path": [name]} for name in assets], "partitionNames": cells})
        backfill = launched["launchPartitionBackfill"]["backfillId"]
        wait_for(
            lambda: "COMPLETED" in ask(status, id=backfill)["partitionBackfillOrError"]["status"], "the backfill", 420
        )
        assert ask(status, id=backfill)["partitionBackfillOrError"]["status"] == "COMPLETED_SUCCESS"
    assert all_rows(study) == all_rows(clean)
    assert not list(study.glob("lake/tables/poverty_scores/hamlets*")), "with watch = false, nothing else starts"


def test_the_schedule_alone_brings_a_corrected_survey_up_to_date(tmp_path):
    extra = 'models = "linear"\n[schedule]\nwatch = false\nsettle_seconds = 0\ncron = "* * * * *"'
    build(study := column_study(tmp_path, extra=extra))
    total = "SELECT sum(target) FROM surveyed_clusters"
    expected = pytest.approx(2 * query(study, total).item())
    survey_rows().with_columns(pl.col("cons") * 2).write_csv(study / "survey.csv")
    with serving(study) as ask:
        wait_for(lambda: query(study, total).item() == expected, "the schedule")
        runs = ask("{ runsOrError { ... on Runs { results { jobName } } } }")["runsOrError"]["results"]
    assert runs[-1]["jobName"] == "start_sweep"
    assert "superseded" not in (study / "ui.log").read_text()
