"""Real processes, killed, doubled, watched and starved of disk."""

import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import dagster as dg
import duckdb
import pytest
from support import EARTHTALLY, all_rows, build, cli, edit, hamlet_study, states, wait_for, write_hamlets

CELLS = 16
RUN = ["run", "--only", "loocv_predictions"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, weights):
    study = hamlet_study(tmp_path_factory.mktemp("clean"), weights, CELLS)
    build(study)
    return study


@pytest.fixture
def study(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "study", ignore=shutil.ignore_patterns("lake"))


def start(study):
    return subprocess.Popen([EARTHTALLY, *RUN], cwd=study, stderr=subprocess.PIPE, text=True)


def finished_cells(study):
    return {path: path.stat().st_mtime_ns for path in study.glob("lake/tables/coverage/land*")}


def run_statuses(study):
    with dg.DagsterInstance.from_config(str(study / "lake/dagster")) as instance:
        return [run.status.value for run in instance.get_runs()]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_without_redoing_finished_cells(study, clean, how):
    process = start(study)
    wait_for(lambda: len(finished_cells(study)) >= 2, "two cells")
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode != 0
    assert not list(study.glob("lake/tables/loocv_predictions/hamlets*"))
    done = finished_cells(study)
    cli(*RUN, cwd=study)
    assert all_rows(study) == all_rows(clean) and done.items() <= finished_cells(study).items()
    assert set(run_statuses(study)) <= {"SUCCESS", "FAILURE", "CANCELED"}


def test_two_runs_at_once_while_an_analyst_holds_the_catalog_open(study, clean):
    for place in range(CELLS):
        write_hamlets(study, place, seed=1)
    build(study)
    cli("sql", "SELECT 1", cwd=study)
    shutil.copytree(clean / "imagery", study / "imagery", dirs_exist_ok=True)
    sql = "SELECT count(*), count(DISTINCT (cell, lon, lat)), count(DISTINCT cell), max(score) <= 1 FROM detections"
    with duckdb.connect(study / "lake/lake.duckdb", read_only=True) as analyst:
        processes, seen = [start(study), start(study)], set()
        while any(process.poll() is None for process in processes):
            rows, distinct, cells, is_sane = analyst.sql(sql).fetchall()[0]
            assert rows == distinct and cells == CELLS and is_sane
            seen.add(rows)
            time.sleep(0.05)
        assert [(process.returncode, process.communicate()[1].count("Error")) for process in processes] == [(0, 0)] * 2
        assert len(seen) > 1 and analyst.sql(sql).fetchall()[0][0] == len(all_rows(clean)["detections"])
    assert all_rows(study) == all_rows(clean)


def test_a_full_disk_loses_nothing(study, clean):
    """On a small file system of its own where that is allowed, and otherwise under a limit on file size."""
    lake, options = study / "lake", {}
    lake.mkdir()
    with ExitStack() as stack:
        is_mounted = not subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", lake], capture_output=True
        ).returncode
        if is_mounted:
            stack.callback(subprocess.run, ["umount", lake], check=True)
        for place in range(CELLS):
            write_hamlets(study, place, seed=1)
        cli(*RUN, cwd=study)
        before = all_rows(study)
        shutil.copytree(clean / "imagery", study / "imagery", dirs_exist_ok=True)
        if is_mounted:
            (lake / "filler").write_bytes(bytes(shutil.disk_usage(lake).free - 150_000))
        else:
            options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
        assert "Traceback" not in cli(*RUN, cwd=study, ok=False, **options).stderr
        assert all_rows(study)["loocv_predictions"] == before["loocv_predictions"]
        (lake / "filler").unlink(missing_ok=True)
        cli(*RUN, cwd=study)
        assert all_rows(study) == all_rows(clean)


def test_a_failed_cell_shows_as_failed_and_stops_no_other(study):
    file = study / "imagery/5.tif"
    file.write_bytes(file.read_bytes()[:300_000])
    assert "imagery/5.tif is corrupt or truncated" in cli(*RUN, cwd=study, ok=False).stderr
    fresh = {key for key, status in states(study, "detections").items() if status.state == "fresh"}
    with dg.DagsterInstance.from_config(str(study / "lake/dagster")) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("detections")) == fresh and len(fresh) == CELLS - 1


def test_a_dask_cluster_gives_the_rows_of_a_local_run_though_a_worker_is_killed(study, clean, tmp_path):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    edit(study / "earthtally.toml", "[compute]", f'[compute]\ndask = "{address}"')
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", *local]
    with ExitStack() as stack:
        processes = []
        for command in (["scheduler", "--port", str(port), *local], worker, worker):
            processes.append(
                subprocess.Popen([sys.executable, "-m", "dask", *command], cwd=tmp_path, stderr=subprocess.DEVNULL)
            )
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        client = stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        run = start(study)
        wait_for(lambda: all(client.processing().values()) or run.poll() is not None, "both workers to hold cells")
        processes[1].kill()
        assert run.wait(timeout=240) == 0, run.stderr.read()
        loaded = client.run(lambda: len(__import__("sys").modules["earthtally.models.engines.choice"].loaded))
        assert list(loaded.values()) == [1]
    assert all_rows(study) == all_rows(clean)
