"""The names at the package's root, and the analyst's own views."""

import shutil
import subprocess
import sys

import duckdb
import pytest
from support import cli, column_study, edit, query, survey_rows

import earthtally
from earthtally.sources import table_files, tables


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    study = column_study(tmp_path_factory.mktemp("built"), extra='models = "linear"\n[sql]\nviews = "*.sql"')
    (study / "a top.sql").write_text(
        '-- The richest.\nWITH clusters AS (FROM "Z_rich") SELECT count(*) AS n FROM clusters;'
    )
    (study / "Z_rich.sql").write_text("select * from clusters where target > 3 -- a last remark", encoding="utf-16")
    earthtally.open_study(study).run()
    return study


@pytest.fixture
def study(built, tmp_path):
    return shutil.copytree(built, tmp_path / "study")


def test_importing_loads_no_library_and_the_version_is_one(built):
    code = "import sys, earthtally; print({'dagster', 'polars', 'duckdb', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=built, text=True) == "set()\n"
    assert cli("--version", cwd=built).stdout == f"earthtally {earthtally.__version__}\n"
    status = earthtally.open_study(built / "earthtally.toml").status()
    assert set(status.select("state", "made_by").rows()) == {("fresh", earthtally.__version__)}


def test_a_run_reads_its_survey_once_and_a_fault_is_raised(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(tables, "read_table_file", lambda *a: (opened.append(a), table_files.read_table_file(*a))[1])
    study = earthtally.open_study(column_study(tmp_path, extra='models = "linear"'), lake=tmp_path / "elsewhere")
    study.run(["poverty_scores"])
    assert len(opened) == 1 and study.connect().sql("SELECT n FROM poverty_scores").fetchall() == [(40,)]
    edit(study.file, '"cons"', '"con"')
    with pytest.raises(earthtally.EarthtallyError, match='Did you mean "cons"'):
        study.run()


def test_own_views_answer_everywhere_in_any_order_and_follow_edits(study):
    count, rich = 'FROM "a top"', (survey_rows()["cons"] > 3).sum()
    assert cli("sql", count, "--format", "csv", cwd=study).stdout == f"n\n{rich}\n"
    assert duckdb.connect(study / "lake/lake.duckdb", read_only=True).sql(count).fetchall() == [(rich,)]
    (study / "Z_rich.sql").write_text("CREATE OR REPLACE VIEW z_rich AS FROM clusters")
    assert earthtally.connect(study / "lake").sql(count).fetchall() == [(40,)]
    cli("export", count, "out.csv", cwd=study)
    assert (study / "out.csv").read_text() == "n\n40\n"
    (study / "extra.sql").write_text("SELECT 1")
    earthtally.open_study(study).status()
    (study / "extra.sql").unlink()
    earthtally.open_study(study).status()
    assert not list(study.glob("lake/*yours*"))
    shutil.move(study / "lake", study.parent)
    shutil.rmtree(study)
    assert query(study.parent, count).item() == 40


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("x", "SELECT nothing FROM clusters", '"nothing" not found'),
        ("x", "SELEC 1", "syntax error"),
        ("x", "SELECT 1; DROP VIEW clusters", "one SELECT"),
        ("x", "", "one SELECT"),
        ("x", "FROM x", "reads itself"),
        ("Clusters", "SELECT 1", "already"),
    ],
)
def test_a_faulty_view_names_its_file_and_stops_no_other(study, name, text, said):
    (study / f"{name}.sql").write_text(text)
    with pytest.raises(earthtally.EarthtallyError, match=f"{name}.sql .*{said}"):
        earthtally.open_study(study).run()
    assert query(study, "SELECT count(*) FROM clusters").item() == 40
    if name == "x":
        with pytest.raises(duckdb.Error, match=r"x\.sql"):
            query(study, "SELECT count(*) FROM x")


def test_create_view_says_where_it_belongs(study):
    assert "[sql] views" in cli("sql", "CREATE VIEW v AS FROM clusters", cwd=study, ok=False).stderr
    assert cli("sql", "CREATE VIEW v AS SELECT 1 AS n; FROM v", "--format", "csv", cwd=study).stdout == "n\n1\n"


def test_no_view_reads_a_column_that_is_marked_as_geometry(demo):
    """With its spatial extension, DuckDB 1.x converts such a column as 2.0 can, and then refuses the view."""
    database = earthtally.connect(demo / "lake")
    database.execute("SET enable_geoparquet_conversion = true")
    views = database.sql("SELECT table_name FROM duckdb_columns() WHERE column_name = 'geometry'").fetchall()
    assert {database.sql(f"SELECT typeof(any_value(geometry)) FROM {view}").fetchall()[0][0] for (view,) in views} == {
        "BLOB"
    }
