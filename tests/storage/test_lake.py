import json
import shutil
import stat
import zipfile

import duckdb
import polars as pl
import pytest
from support import REPOSITORY, build, cli, column_study, query

from earthtally.storage import connect
from earthtally.storage.catalog import refresh_catalog
from earthtally.storage.lake import FORMAT_VERSION, Lake
from earthtally.storage.tables import TABLES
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
    rows = rows.with_columns(excluded=None, stray=1)
    conformed = CLUSTERS.conform(rows, survey="007")
    assert conformed.schema == CLUSTERS.empty().schema
    assert conformed.row(0) == ("007", "1", None, 1.0, None, None, None)
    with pytest.raises(ValueError, match="two rows"):
        CLUSTERS.conform(rows.with_columns(cluster_id=1), survey="s")


def test_the_catalog_follows_a_moved_lake(tmp_path):
    build(column_study(tmp_path / "a", extra='models = "linear"'))
    cli("sql", "SELECT 1", cwd=tmp_path / "a")
    moved = shutil.move(tmp_path / "a", tmp_path / "it's [moved]")
    cli("sql", "SELECT 1", cwd=moved)
    with duckdb.connect(moved / "lake/lake.duckdb", read_only=True) as database:
        assert database.sql("SELECT count(roofs) FROM features_wide").fetchall() == [(40,)]


def test_a_newer_lake_is_refused_untouched(tmp_path):
    (column_study(tmp_path) / "lake").mkdir()
    (tmp_path / "lake/lake.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    for command in (["run"], ["sql", "SELECT 1"], ["prune", "--yes"]):
        assert "Upgrade earthtally" in cli(*command, cwd=tmp_path, ok=False).stderr
    assert [path.name for path in (tmp_path / "lake").iterdir()] == ["lake.json"]


def test_a_folder_with_someone_elses_weights_is_not_taken_for_a_lake(tmp_path):
    (column_study(tmp_path) / "weights").mkdir()
    assert "is not a lake" in cli("prune", "--yes", "--lake", ".", cwd=tmp_path, ok=False).stderr


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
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
