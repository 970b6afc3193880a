import io
import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import zipfile

import duckdb
import numpy as np
import polars as pl
import pytest
from support import REPOSITORY, build, cli, column_study, edit, hamlet_study, query

from earthtally import connect
from earthtally.demo.drawing import utm_grid, write_raster, write_shapes
from earthtally.sql import literal
from earthtally.storage import catalog
from earthtally.storage.catalog import refresh_catalog
from earthtally.storage.lake import Lake
from earthtally.storage.marker import FORMAT_VERSION
from earthtally.storage.tables import PACKED, TABLES
from earthtally.storage.tables.poverty import CLUSTERS


def test_every_view_answers_with_its_types_and_descriptions_on_an_empty_lake(tmp_path):
    refresh_catalog(Lake(tmp_path).create())
    assert not (tmp_path / "lake.duckdb").stat().st_mode & stat.S_IWUSR
    for database in (connect(tmp_path), duckdb.connect(tmp_path / "lake.duckdb", read_only=True)):
        views = database.sql("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal").fetchall()
        assert len(views) > len(TABLES)
        assert all(comment and database.sql(f"FROM {name}").fetchall() == [] for name, comment in views)
        assert database.sql("FROM duckdb_columns() WHERE NOT internal AND comment IS NULL").fetchall() == []
    for table in TABLES:
        assert [str(kind) for kind in connect(tmp_path).view(table.name).types] == [c.sql_type for c in table.columns]


def test_rows_are_cast_to_the_declaration_and_keys_are_unique():
    rows = pl.DataFrame({"cluster_id": [2, 1], "lon": float("nan"), "lat": 1, "target": None, "n_households": None})
    rows = rows.with_columns(excluded=None, weight=1, hold_out=None, stray=1)
    conformed = CLUSTERS.conform(rows, survey="007")
    assert conformed.schema == CLUSTERS.empty().schema
    assert conformed.row(0) == ("007", "1", None, 1.0, None, 1.0, None, None, None)
    with pytest.raises(ValueError, match="two rows"):
        CLUSTERS.conform(rows.with_columns(cluster_id=1), survey="s")


def test_a_copys_catalog_never_reads_the_original_and_any_command_mends_it(tmp_path):
    build(column_study(tmp_path / "a", extra='models = "linear"'))
    cli("sql", "SELECT 1", cwd=tmp_path / "a")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "it's [a copy]")
    with duckdb.connect(tmp_path / "a/lake/lake.duckdb", read_only=True) as database:
        database.execute(f"ATTACH {literal(str(copy / 'lake/lake.duckdb'))} AS other (READ_ONLY)")
        with pytest.raises(duckdb.Error, match="was copied or moved"):
            database.sql("SELECT count(*) FROM other.clusters").fetchall()
    shutil.rmtree(tmp_path / "a")
    cli("sql", "SELECT 1", cwd=copy)
    with duckdb.connect(copy / "lake/lake.duckdb", read_only=True) as database:
        assert database.sql("SELECT count(roofs) FROM features_wide").fetchall() == [(40,)]


def test_a_newer_lake_is_refused_untouched(tmp_path):
    (column_study(tmp_path) / "lake").mkdir()
    (tmp_path / "lake/lake.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    for command in (["run"], ["sql", "SELECT 1"], ["prune", "--yes"]):
        assert "Upgrade earthtally" in cli(*command, cwd=tmp_path, ok=False).stderr
    assert [path.name for path in (tmp_path / "lake").iterdir()] == ["lake.json"]


@pytest.mark.parametrize("version", [1])
def test_a_lake_of_each_released_format_opens_whole(tmp_path, version):
    """The archive holds a few synthetic rows of every table. It is never regenerated."""
    with zipfile.ZipFile(REPOSITORY / f"tests/storage/lake-format-{version}.zip") as archive:
        archive.extractall(tmp_path / "lake")
    folders = sorted((tmp_path / "lake/tables").iterdir())
    written = {folder.name: pl.read_parquet(folder / "*.parquet") for folder in folders}
    assert len(written) > 30
    for name, rows in written.items():
        assert rows.height and query(tmp_path, f"FROM {name}").select(rows.columns).equals(rows), name
    for view in query(tmp_path, "SELECT view_name FROM duckdb_views() WHERE NOT internal")["view_name"]:
        query(tmp_path, f"FROM {view}")
    lake = Lake(tmp_path / "lake")
    assert all(lake.stamp([table], key) for table in TABLES for key in lake.keys(table))
    assert lake.marker.format_version == FORMAT_VERSION


def test_a_read_only_lake_of_format_1_answers_in_every_view(tmp_path, monkeypatch):
    with zipfile.ZipFile(REPOSITORY / "tests/storage/lake-format-1.zip") as archive:
        archive.extractall(tmp_path / "lake")
    counted = pl.read_parquet(tmp_path / "lake/tables/coverage/*.parquet")["area_m2"].sum() / 1e6
    monkeypatch.setattr(Lake, "is_writable", False)
    monkeypatch.setattr(catalog, "catch_up", lambda _: False)
    database = connect(tmp_path / "lake")
    for (view,) in database.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall():
        database.sql(f"FROM {view}").fetchall()
    assert database.sql("FROM object_totals").pl()["area_km2"][0] == pytest.approx(counted)
    assert json.loads((tmp_path / "lake/lake.json").read_text())["format_version"] == 1


def test_a_result_that_format_1_set_aside_comes_back_with_its_new_columns(tmp_path):
    with zipfile.ZipFile(REPOSITORY / "tests/storage/lake-format-1.zip") as archive:
        archive.extractall(tmp_path / "lake")
    old = Lake(tmp_path / "lake")
    key = min(old.keys(PACKED[0]))
    inputs = old.stamp(PACKED, key).inputs
    old.set_aside(PACKED, key)
    lake = Lake(tmp_path / "lake").create()
    assert lake.restore(PACKED, key, inputs)
    assert lake.read(PACKED[1], [key], ["scan"]).item() == "full"


def test_an_upgrade_repeats_only_the_scans_and_training_that_a_fix_changes(tmp_path, weights):
    """The lake is made by the released code itself, from this repository's history."""
    released = subprocess.run(["git", "archive", "396448a"], cwd=REPOSITORY, capture_output=True)
    if released.returncode:
        pytest.skip("the history is not here")
    with tarfile.open(fileobj=io.BytesIO(released.stdout)) as archive:
        archive.extractall(tmp_path / "old/earthtally", filter="data")
    (tmp_path / "old/earthtally/__init__.py").touch()
    trained = (
        'architecture = "tiny"\nepochs = 1\npixel_m = 0.5\ntrain = {{ images = "imagery/0.tif", labels = "{}" }}\n'
    )
    extra = "".join(f"[detectors.{name}]\n{trained.format(f'{name}.geojson')}" for name in ("kept", "misread"))
    study = hamlet_study(tmp_path / "study", weights, extra=extra)
    edit(study / "earthtally.toml", '*.tif"', '*.tif"\ndetectors = ["objects"]')
    edit(
        study / "earthtally.toml",
        "min_score",
        'rasters = { n = "lights.tif" }\nbaselines = ["nightlight_cnn"]\nmin_score',
    )
    write_raster(study / "lights.tif", utm_grid(459_000, 113_000, 70, 3, 1000), np.arange(210.0).reshape(3, 70, 1) / 7)
    grid = utm_grid(460_000, 112_000, 288, 288)
    for name, repeats in (("kept", 1), ("misread", 2)):
        write_shapes(study / f"{name}.geojson", grid, [((10, 10, 30, 30), {}), ((50, 50, 70, 70), {})] * repeats)
    write_raster(
        study / "imagery/gap.tif",
        utm_grid(700_000, 112_000, 64, 64),
        np.where(np.eye(64)[..., None], -9999, np.arange(192.0).reshape(64, 3)),
    )
    command = [
        sys.executable,
        "-c",
        "from earthtally.cli.main import main; main()",
        "run",
        "--only",
        "cluster_features",
        "baseline_predictions",
    ]
    subprocess.run(command, cwd=study, env=os.environ | {"PYTHONPATH": str(tmp_path / "old")}, check=True)
    assert json.loads((study / "lake/lake.json").read_text()) == {"format_version": 1}

    costly = [(step, key) for step, key in build(study) if step in ("detectors", "detections", "baseline_predictions")]
    (cell,) = query(study, "SELECT cell FROM coverage WHERE area_m2 < 2000")["cell"]
    assert costly == [("detectors", "misread"), ("detections", f"land.objects.{cell}")]
