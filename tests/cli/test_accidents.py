"""Ordinary accidents, through the real commands."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest
from support import EARTHTALLY, all_rows, build, cli, column_study, edit, hamlet_study, query, states, wait_for

from earthtally import connect
from earthtally.core import files
from earthtally.core.errors import EarthtallyError
from earthtally.models import boosting
from earthtally.storage.lake import Lake

COUNT = ["sql", "SELECT count(*) AS n FROM clusters", "--format", "csv"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    study = column_study(tmp_path_factory.mktemp("built"), extra='models = "linear"')
    cli("run", cwd=study)
    return study


@pytest.fixture
def study(built, tmp_path):
    return shutil.copytree(built, tmp_path / "study")


def one_line(*arguments, cwd, **options):
    (line,) = cli(*arguments, cwd=cwd, ok=False, **options).stderr.splitlines()
    return line


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_study_is_refused_until_it_adopts_the_lake(study):
    before = contents(study / "lake/tables")
    (study / "other.toml").write_text((study / "earthtally.toml").read_text().replace("surveys.s", "surveys.t"))
    for command in (["run"], ["prune", "--yes"], COUNT):
        assert "earthtally adopt" in one_line(*command, "--study", "other.toml", cwd=study)
    assert contents(study / "lake/tables") == before
    cli("adopt", "--study", "other.toml", cwd=study)
    assert "other.toml" in one_line("status", cwd=study)
    assert "tables/clusters/s.parquet" in cli("prune", "--study", "other.toml", cwd=study, input="n\n").stdout
    assert contents(study / "lake/tables") == before


def test_a_fresh_study_in_the_old_ones_place_is_another_and_a_renamed_one_is_not(study):
    (study / "earthtally.toml").rename(study / "renamed.toml")
    cli("init", cwd=study)
    assert "holds the results of another study" in one_line("prune", "--yes", cwd=study)
    assert "Everything is fresh" in cli("run", "--study", "renamed.toml", cwd=study).stderr


@pytest.mark.parametrize("name", ["lake.duckdb", "report.html", "weights/my_model.pt", "lake.json"])
def test_a_folder_of_ones_own_is_not_made_a_lake(tmp_path, name):
    (mine := tmp_path / "mine" / name).parent.mkdir(parents=True)
    mine.write_text("{}")
    with pytest.raises(EarthtallyError, match="is not a lake"):
        Lake(tmp_path / "mine").create()
    assert contents(tmp_path / "mine") == {mine: b"{}"}


def test_a_users_files_inside_a_lake_are_never_replaced_or_pruned(study):
    lake = study / "lake"
    (lake / "lake.duckdb").unlink()
    with duckdb.connect(lake / "lake.duckdb") as mine:
        mine.execute("CREATE TABLE notes AS SELECT 1")
    own = [
        "report.html",
        "weights/my_model.pt",
        "aside/mine/notes.txt",
        "cache/models/mine/a",
        "tables/clusters/a (1).parquet",
    ]
    for name in own:
        (lake / name).parent.mkdir(parents=True, exist_ok=True)
        (lake / name).write_text("mine")
    cli("report", cwd=study)
    cli("prune", "--yes", cwd=study)
    assert all((lake / name).read_text() == "mine" for name in ["report-yours-1.html", *own[1:]])
    assert duckdb.connect(lake / "lake-yours-1.duckdb").sql("FROM notes").fetchall() == [(1,)]


def test_a_zeroed_file_is_named_by_every_command_and_made_again(study, built):
    file = study / "lake/tables/clusters/s.parquet"
    file.write_bytes(file.read_bytes()[:400] + bytes(8) + file.read_bytes()[408:])
    for name in ("lake.json", "cache/hashes.json", "lake.duckdb", "dagster/history/runs.db"):
        (study / "lake" / name).chmod(0o644)
        (study / "lake" / name).write_bytes(b"torn" * 300 if "dagster" in name else b"")
    named = "tables/clusters/s.parquet is damaged"
    assert named in one_line(*COUNT, cwd=study) and named in cli("status", cwd=study).stdout
    assert named in cli("verify", cwd=study, ok=False).stdout and named in cli("run", cwd=study).stderr
    assert all_rows(study) == all_rows(built) and "are intact" in cli("verify", cwd=study).stdout
    assert duckdb.connect(study / "lake/lake.duckdb", read_only=True).sql("FROM clusters").shape[0] == 40


def test_verify_finds_damage_that_left_a_files_size_and_times_alone(study, monkeypatch):
    from earthtally.storage import folders, upkeep

    monkeypatch.setattr(folders, "signature", lambda stat: "the same")
    connect(study / "lake")
    file = study / "lake/tables/clusters/s.parquet"
    file.write_bytes(file.read_bytes()[:400] + bytes(8) + file.read_bytes()[408:])
    assert states(study, "cluster_features")["s"].state == "fresh"
    assert upkeep.verify(Lake(study / "lake"))[1] == ["tables/clusters/s.parquet is damaged"]


def test_what_macos_and_sync_clients_leave_is_ignored_and_reported(study):
    file = study / "lake/tables/clusters/s.parquet"
    file.with_name("._s.parquet").write_bytes(b"resource fork")
    for name in ("s (1)", "s-LAPTOP", "s.sync-conflict-20270102-ABC"):
        shutil.copyfile(file, file.with_stem(name))
    before = contents(file.parent)
    assert cli(*COUNT, cwd=study).stdout == "n\n40\n"
    said = cli("run", cwd=study).stderr
    assert "Everything is fresh" in said and said.count("tables/clusters/") == 4 and contents(file.parent) == before


def test_lost_or_damaged_weights_come_back_without_a_new_scan(tmp_path, weights):
    study = hamlet_study(tmp_path, weights)
    edit(study / "earthtally.toml", '"torch"', '"openvino-f32"')
    build(study)
    before, (kept,) = all_rows(study), study.glob("lake/weights/*")
    for harm in (lambda: shutil.rmtree(kept.parent), lambda: kept.write_bytes(kept.read_bytes()[:1000])):
        harm()
        assert f"weights/{kept.name} is" in states(study, "detectors")["objects"].reason
        assert list(build(study)) == [("detectors", "objects")] and kept.read_bytes() == weights.read_bytes()

    (exported,) = study.glob("lake/cache/models/*/*/f32.bin")
    exported.write_bytes(bytes(exported.stat().st_size))
    shutil.rmtree(study / "lake/tables/coverage")
    cli("run", "--only", "detections", cwd=study)
    assert all_rows(study) == before


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_read_only_lake_is_queried_wherever_it_lies(tmp_path, weights, monkeypatch, has_cache):
    build(study := hamlet_study(tmp_path / "a", weights))
    expected, moved = all_rows(study), Path(shutil.move(study, tmp_path / "b"))
    if not has_cache:
        shutil.rmtree(moved / "lake/cache")
    before = contents(moved)

    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    # Permissions do not bind root, who often runs the tests.
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert all_rows(moved) == expected and states(moved, "detections") and contents(moved) == before
    with pytest.raises(EarthtallyError, match="is read-only"):
        Lake(moved / "lake").lock("writer")


def test_a_folder_with_marks_that_urls_use(tmp_path, weights):
    name = "50%20 done! #1 {a}" if sys.platform == "win32" else "what? 50%20 done! #1 {a} *"
    study = hamlet_study(tmp_path / name, weights)
    cli("run", cwd=study)
    cli("export", "FROM clusters", study / "clusters.gpkg", cwd=study)
    edit(study / "earthtally.toml", "survey.csv", "clusters.gpkg")
    edit(study / "earthtally.toml", 'id = "id"\ntarget = "cons"', 'id = "cluster_id"\ntarget = "target"')
    build(study)
    assert query(study, "SELECT DISTINCT n FROM poverty_scores").item() == 36 and list(tmp_path.iterdir()) == [study]


def test_a_full_disk_stops_no_query_and_fails_an_export_in_a_line(study):
    (study / "lake/lake.duckdb").unlink()
    full = {"cwd": study, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))}
    assert cli(*COUNT, **full).stdout == "n\n40\n"
    for suffix in ("csv", "xlsx", "gpkg", "parquet"):
        assert f"out.{suffix} could not be written" in one_line("export", "FROM clusters", f"out.{suffix}", **full)
    assert {path.name for path in study.iterdir()} == {"earthtally.toml", "survey.csv", "lake"}


@pytest.mark.parametrize("seconds", [0, 1])
def test_ctrl_c_ends_an_export_in_a_line_and_leaves_no_file(study, seconds):
    command = [EARTHTALLY, "export", "SELECT sum(hash(range) % 7) FROM range(1000000000000)", "out.csv"]
    process = subprocess.Popen(command, cwd=study, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: list(study.glob(".*.csv")), "the export to start")
    time.sleep(seconds)
    process.send_signal(signal.SIGINT)
    try:
        assert process.communicate(timeout=60)[1] == "Interrupted. Whatever was finished is kept.\n"
    finally:
        process.kill()
    assert process.returncode == 130 and not [*study.glob(".*.csv"), *study.glob("out*")]


def test_on_windows_a_file_is_flushed_while_writable_and_a_busy_one_is_waited_for(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 3, os.replace

    def busy_replace(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", busy_replace)
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.write(descriptor, b""))  # Fails unless open for writing.
    monkeypatch.setattr(sys, "platform", "win32")
    files.write_note(tmp_path / "note", {"a": 1})
    assert files.read_note(tmp_path / "note") == {"a": 1} and not refusals


def test_on_macos_a_missing_openmp_is_named(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(EarthtallyError, match="brew install libomp"):
        boosting.lightgbm()


def test_ctrl_c_stops_a_command_even_while_garbage_is_collected():
    program = """if True:
        import signal, time
        from earthtally.cli import main

        class Garbage:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        def app():
            Garbage()
            for _ in range(1000):
                time.sleep(0.01)

        main.app = app
        main.main()
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=Path(__file__).parent)
    assert (ended.returncode, ended.stderr) == (130, "Interrupted. Whatever was finished is kept.\n")
