import json
import os
import subprocess
import sys

import pytest
from support import build, cli, column_study, edit, hamlet_study, query


def test_a_run_with_nothing_to_do_imports_nothing_slow(demo_copy):
    done = cli("run", cwd=demo_copy, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported and "Everything is fresh." in imported
    assert not imported & {"dagster", "torch", "scipy", "sklearn", "matplotlib"}


def test_help_imports_nothing_heavy():
    code = (
        "import sys, earthtally.cli.main; print({'dagster', 'torch', 'polars', 'duckdb', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cons"', '"con"', 'survey.csv has no column "con" (surveys.hamlets.target). Did you mean "cons"?'),
        ('"survey.csv"', '"lsms.csv"', 'No file matches "lsms.csv" (surveys.hamlets.table)'),
        ('"weights.pt"', '"survey.csv"', "survey.csv is not an Ultralytics checkpoint"),
        ("imagery/*.tif", "imagery", 'imagery is a folder. Name the images in it, as in "imagery/**/*.tif"'),
        ("box_km", "boxkm", 'Did you mean "box_km"?'),
    ],
)
def test_a_fault_is_one_line_before_any_work(tmp_path, weights, old, new, message):
    edit(hamlet_study(tmp_path, weights) / "earthtally.toml", old, new)
    (line,) = cli("run", cwd=tmp_path, ok=False).stderr.splitlines()
    assert message in line and not list(tmp_path.glob("lake/tables/*/[!_]*"))


def test_dry_run_only_and_status(tmp_path, weights):
    study, lake = hamlet_study(tmp_path / "study", weights), tmp_path / "lake"
    files, options = sorted(study.rglob("*")), {"cwd": tmp_path}
    options["env"] = os.environ | {"EARTHTALLY_STUDY": str(study / "earthtally.toml"), "EARTHTALLY_LAKE": str(lake)}
    listed = cli("run", "--dry-run", **options).stdout
    assert "detections: 4 of 4" in listed and "0.08 km² to scan" in listed and not list(lake.glob("tables/*/[!_]*"))

    cli("run", "--only", "object_counts", "surveyed_clusters", **options)
    fresh = query(tmp_path, "SELECT DISTINCT table_name FROM partitions WHERE state = 'fresh'")["table_name"]
    assert set(fresh) == {"scenes", "detectors", "detector_scores", "detections", "coverage", "surveyed_clusters"}
    assert sorted(study.rglob("*")) == files

    edit(study / "earthtally.toml", '"cons"', '"lat"')
    assert "surveyed_clusters [hamlets] is stale: target changed" in cli("status", **options).stdout
    assert 'Did you mean "detections"' in cli("run", "--only", "detection", ok=False, **options).stderr


def test_sql_formats_print_data_alone(demo):
    sql = "SELECT '007' AS id, 1.5 AS x, 'nan'::DOUBLE AS y, DATE '2020-01-02' AS day, sum(1) AS n"
    rows = json.loads(cli("sql", sql, "--format", "json", cwd=demo).stdout)
    assert rows == [{"id": "007", "x": 1.5, "y": None, "day": "2020-01-02", "n": 1}]
    assert cli("sql", sql, "--format", "csv", cwd=demo).stdout == "id,x,y,day,n\n007,1.5,NaN,2020-01-02,1\n"
    assert json.loads(cli("sql", "FROM clusters LIMIT 0", "--format", "json", cwd=demo).stdout) == []
    assert "villages" in cli("sql", "FROM poverty_scores", cwd=demo).stdout
    failed = cli("sql", "FROM detection", cwd=demo, ok=False)
    assert failed.stdout == "" and len(failed.stderr.splitlines()) == 1 and "detections" in failed.stderr


def test_prune_lists_before_it_deletes(tmp_path):
    build(column_study(tmp_path, extra='models = "linear"'))
    edit(tmp_path / "earthtally.toml", "surveys.s", "surveys.t")
    build(tmp_path)
    kept = sorted(tmp_path.glob("lake/aside/*/*"))
    assert "aside/loocv_predictions/s." in cli("prune", cwd=tmp_path, input="n\n").stdout
    cli("prune", cwd=tmp_path, input="", ok=False)
    assert sorted(tmp_path.glob("lake/aside/*/*")) == kept
    cli("prune", "--yes", cwd=tmp_path)
    assert not list(tmp_path.glob("lake/aside/*/*")) and build(tmp_path) == {}


def test_dagster_settings_that_cannot_be_used_are_named(tmp_path):
    (column_study(tmp_path) / "lake/dagster").mkdir(parents=True)
    (tmp_path / "lake/dagster/dagster.yaml").write_text("storage:\n  sqlite:\n    base_dir:\n      env: NOT_SET\n")
    (line,) = cli("run", cwd=tmp_path, ok=False).stderr.splitlines()
    assert "dagster.yaml" in line and "NOT_SET" in line
