import os
import subprocess
import sys

import dagster as dg
from support import NOT_IN_THE_DEMO, REPOSITORY, column_study, hamlet_study, survey_rows, write_study
from ticker import Ticker, lakehouse_of

from earthtally import open_study
from earthtally.dagster_project.automation import SWEEP_JOB
from earthtally.dagster_project.instance import home_of, open_instance
from earthtally.planner.states import MAX_ATTEMPTS
from earthtally.storage.lake import Lake
from earthtally.storage.tables import TABLES


def definitions_of(study):
    return open_study(study).definitions()


def made_by_runs(study):
    return [asset for asset in definitions_of(study).assets or [] if isinstance(asset, dg.AssetsDefinition)]


def test_the_workspace_loads(demo):
    command = [sys.executable, "-m", "dagster", "definitions", "validate", "-w", REPOSITORY / "workspace.yaml"]
    environment = os.environ | {
        "EARTHTALLY_STUDY": str(demo / "earthtally.toml"),
        "DAGSTER_HOME": str(home_of(Lake(demo / "lake"))),
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_table_is_an_asset_with_a_description_a_schema_and_a_check(demo):
    assets = made_by_runs(demo)
    specs = {spec.key.to_user_string(): spec for asset in assets for spec in asset.specs}
    assert set(specs) == {table.name for table in TABLES} - {"partitions", *NOT_IN_THE_DEMO}
    assert all(spec.description and spec.metadata["dagster/column_schema"].columns for spec in specs.values())
    assert {check.asset_key for asset in assets for check in asset.check_specs} == {spec.key for spec in specs.values()}


def test_absent_sections_have_no_assets(tmp_path):
    groups = {spec.group_name for asset in made_by_runs(column_study(tmp_path)) for spec in asset.specs}
    assert groups == {"poverty", "findings"}
    assert not definitions_of(write_study(tmp_path, "")).assets


def test_the_history_shows_row_counts_figures_and_warnings(demo):
    with open_instance(lakehouse_of(demo)) as instance:
        assert not instance.telemetry_enabled
        metadata = instance.get_latest_materialization_event(
            dg.AssetKey("loocv_predictions")
        ).asset_materialization.metadata
    assert metadata["dagster/partition_row_count"].value == 144 * 10 * 5
    assert "data:image/png" in metadata["figure"].value


def test_a_failed_partition_is_retried_a_bounded_number_of_times(tmp_path, weights):
    study = hamlet_study(tmp_path, weights, extra="[schedule]\nsettle_seconds = 0")
    whole = (study / "imagery/1.tif").read_bytes()
    (study / "imagery/1.tif").write_bytes(whole[:300_000])
    ticker = Ticker(study)
    started = ticker.until_quiet()
    assert started.count("detections") == MAX_ATTEMPTS and "cluster_features" not in started
    (study / "imagery/1.tif").write_bytes(whole)
    assert ticker.until_quiet()[:3] == ["scenes", "detections", "cluster_features"]


def test_without_the_watch_only_the_schedule_starts_work_and_sees_it_through(tmp_path):
    schedule = '[schedule]\ncron = "0 2 * * *"\nwatch = false\nsettle_seconds = 0'
    study = column_study(tmp_path, extra='models = "linear"\n' + schedule)
    ticker = Ticker(study)
    assert ticker.definitions.resolve_schedule_def("sweep").cron_schedule == "0 2 * * *"
    for seed in (1, 0, 1):  # The third is the first again, and must still run.
        survey_rows(seed=seed).write_csv(study / "survey.csv")
        assert ticker.until_quiet() == []
        assert ticker.run(SWEEP_JOB).success
        assert ticker.until_quiet()[-2:] == ["poverty_scores", "report"]


def test_unlike_groups_warn_and_the_run_succeeds(tmp_path):
    rows = survey_rows(200).with_columns(guess=2.0)
    text = '[audits.a]\ntable = "survey.csv"\nid = "id"\n'
    text += 'predictions = { cons = "guess" }\ngroups = "roofs"\nmatch_on = "cons"'
    ticker = Ticker(write_study(column_study(tmp_path, rows), text))
    tags = {f"dagster/asset_partition_range_{end}": "a" for end in ("start", "end")}
    assert not ticker.run("make_matched_pairs", tags).success, "no step builds on missing upstream"
    ticker.run("make_audit_predictions", tags)
    result = ticker.run("make_matched_pairs", tags)
    assert result.success
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == [
        "groups_comparable"
    ]
