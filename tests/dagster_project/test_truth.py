"""What Dagster shows is the state of the lake."""

import shutil

import polars as pl
import pytest
from support import column_study, edit, hamlet_study, survey_rows, written_at
from ticker import Ticker

from earthtally import open_study
from earthtally.dagster_project.checks import DECLARATION_CHECK
from earthtally.storage.schema import Table

IDLE = "\n[schedule]\nwatch = false\nsettle_seconds = 0\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    study = column_study(tmp_path_factory.mktemp("built"), extra='models = "linear"\npoverty_line = 2' + IDLE)
    open_study(study).run()
    return study


@pytest.fixture
def study(built, tmp_path):
    return shutil.copytree(built, tmp_path / "study")


def test_an_edit_shows_on_the_assets_that_it_affects_with_its_reason(study):
    ticker = Ticker(study)
    edit(study / "earthtally.toml", "poverty_line = 2", "poverty_line = 3")
    assert ticker.until_quiet() == []
    assert ticker.check("loocv_predictions") == ("ERROR", "Stale [s]: poverty_line changed.")
    assert ticker.check("report")[0] == "ERROR" and "poverty_line changed" in ticker.check("poverty_scores")[1]
    assert ticker.check("cluster_features")[0] == "ok"
    open_study(study).run()
    assert ticker.check("loocv_predictions")[0] == "ok"


def test_deleted_results_are_missing_until_they_are_made_again(study):
    ticker = Ticker(study)
    (study / "lake/tables/poverty_scores/s.parquet").unlink()
    (study / "lake/report.html").unlink()
    ticker.tick()
    assert ticker.shown("poverty_scores", "s") == "MISSING" and ticker.events("report") == []
    open_study(study).run()
    assert ticker.shown("poverty_scores", "s") == "MATERIALIZED" and len(ticker.events("report")) == 1


def test_a_failure_that_is_undone_is_green_again(study):
    ticker = Ticker(study)
    survey_rows().with_columns(cons=1).write_csv(study / "survey.csv")
    assert not ticker.run("make_surveyed_clusters", {"dagster/partition": "s"}).success
    ticker.tick()
    assert ticker.shown("surveyed_clusters", "s") == "FAILED" and ticker.check("surveyed_clusters")[0] == "ERROR"
    survey_rows().write_csv(study / "survey.csv")
    ticker.tick()
    assert ticker.shown("surveyed_clusters", "s") == "MATERIALIZED" and ticker.check("surveyed_clusters")[0] == "ok"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("survey.csv", "gone.csv", 'No file matches "gone.csv"'),
        ("[schedule]", "[schedule", "not valid TOML"),
        ("surveys.s", "surveys.t", "Reload the definitions"),
        ("watch = false", 'watch = false\ncron = "0 2 * * *"', "schedule has changed"),
    ],
)
def test_a_broken_or_unloaded_study_fails_on_the_assets_until_it_is_mended(study, old, new, said):
    ticker = Ticker(study)
    edit(study / "earthtally.toml", old, new)
    ticker.tick()
    severity, description = ticker.check("surveyed_clusters")
    assert severity == "ERROR" and said in description
    edit(study / "earthtally.toml", new, old)
    ticker.tick()
    assert ticker.check("surveyed_clusters")[0] == ticker.check("study_file", "is_loaded")[0] == "ok"


def test_a_quiet_tick_reports_nothing_and_a_lost_history_is_filled_in(study):
    shutil.rmtree(study / "lake/dagster")
    ticker = Ticker(study)
    ticker.tick()
    last = ticker.instance.event_log_storage.get_maximum_record_id()
    ticker.tick()
    assert ticker.instance.event_log_storage.get_maximum_record_id() == last
    (event,) = ticker.events("cluster_features")
    assert event.metadata["dagster/row_count"].value == 40 and "data:image/png" in event.metadata["figure"].value


def test_a_range_gives_one_event_for_each_cell_and_force_redoes_it(tmp_path, weights):
    study = hamlet_study(tmp_path, weights, extra=IDLE)
    open_study(study).run("detections")
    ticker, before = Ticker(study), written_at(study)
    events = ticker.events("coverage")
    assert len(events) == len({event.partition for event in events}) == 4
    assert len({event.tags["dagster/data_version"] for event in events}) == 4
    assert events[0].metadata["dagster/row_count"].value == 4

    open_study(study).run("detections", force=True)
    remade = {path.parent.name for path, time in written_at(study).items() if before[path] != time}
    assert remade == {"detections", "coverage"}
    versions = [{event.tags["dagster/data_version"] for event in each} for each in (events, ticker.events("coverage"))]
    assert versions[0] == versions[1]

    gone, *others = sorted(event.partition for event in events)
    (study / f"lake/tables/coverage/{gone}.parquet").unlink()
    ticker.tick()
    assert [ticker.shown("coverage", key) for key in (gone, *others)] == ["MISSING", *["MATERIALIZED"] * 3]


@pytest.mark.parametrize("fault", [lambda rows: pl.concat([rows, rows]), lambda rows: rows.rename({"n": "m"})])
def test_the_check_of_the_declaration_fails_when_a_file_departs_from_it(study, monkeypatch, fault):
    ticker = Ticker(study)
    assert ticker.check("poverty_scores", DECLARATION_CHECK)[0] == "ok"
    stored = Table.as_stored

    def as_stored(table, rows):
        rows = stored(table, rows)
        return fault(pl.DataFrame(rows)).to_arrow() if table.name == "poverty_scores" and len(rows) else rows

    monkeypatch.setattr(Table, "as_stored", as_stored)
    ticker.run(
        "make_poverty_scores", {"dagster/partition": "s"}, {"ops": {"poverty_scores": {"config": {"force": True}}}}
    )
    assert ticker.check("poverty_scores", DECLARATION_CHECK)[0] == "ERROR"


def test_files_and_views_are_in_the_lineage(demo):
    graph = open_study(demo).definitions().resolve_asset_graph()
    parents = {
        key.to_user_string(): {p.to_user_string() for p in graph.get(key).parent_keys}
        for key in graph.get_all_asset_keys()
    }
    assert parents["surveyed_clusters"] == {"files/surveys-villages-table", "files/surveys-villages-locations-file"}
    assert parents["counted_objects"] == {"detections", "detectors"}
    files = {name for name in parents if name.startswith("files/")}
    assert files <= set().union(*parents.values()) and len(files) > 10
