"""Only the right partitions go stale, and the lake ends as a run from scratch would."""

import os
import random
import shutil

import polars as pl
import pytest
from support import all_rows, build, edit, hamlet_study, plan_of, query, states, write_hamlets

from earthtally.assets.detection.detections import detections
from earthtally.core.errors import EarthtallyError
from earthtally.planner import runner
from earthtally.planner.steps import safe_name


@pytest.fixture(scope="module")
def built(tmp_path_factory, weights):
    study = hamlet_study(tmp_path_factory.mktemp("built"), weights)
    build(study)
    return study


@pytest.fixture
def study(built, tmp_path):
    return shutil.copytree(built, tmp_path / "study")


def scanned(outcomes, result="written"):
    return sum(step == "detections" and outcome.result == result for (step, _), outcome in outcomes.items())


def change_weights(study):
    from earthtally.models.detection import checkpoints

    model = checkpoints.load_safely(study / "weights.pt")
    model.model[-1].cv3[0][-1].bias.data += 0.25
    checkpoints.save(model, study / "weights.pt", model.parent_classes)


def test_a_copy_a_touch_and_a_renamed_survey_make_nothing_stale(study):
    os.utime(study / "imagery/0.tif", (1, 1))
    (study / "survey.csv").rename(study / "lsms.csv")
    edit(study / "earthtally.toml", "survey.csv", "lsms.csv")
    assert build(study) == {}


def test_an_edited_scene_stales_its_own_cell_whose_old_rows_stay_visible(study):
    before, times = all_rows(study), (study / "imagery/2.tif").stat()
    write_hamlets(study, 2, seed=1)
    os.utime(study / "imagery/2.tif", ns=(times.st_atime_ns, times.st_mtime_ns))
    runner.publish(plan_of(study))
    late = query(study, "SELECT state, reason FROM partitions WHERE table_name = 'detections' AND state <> 'fresh'")
    assert late.rows() == [("stale", "scenes changed")] and all_rows(study) == before
    assert scanned(build(study)) == 1


def test_a_renamed_scene_is_rescanned_alone_and_its_models_are_not_refitted(study):
    (study / "imagery/2.tif").rename(study / "imagery/two.tif")
    outcomes = build(study)
    assert scanned(outcomes) == 1 and ("loocv_predictions", "hamlets") not in outcomes


def test_a_corrected_survey_or_threshold_costs_no_pixels(study):
    edit(study / "earthtally.toml", "min_score = 0.4", "min_score = 0.9")
    pl.read_csv(study / "survey.csv").with_columns(pl.col("cons") * 2).write_csv(study / "survey.csv")
    assert {step for step, _ in build(study)} == {
        "surveyed_clusters",
        "survey_columns",
        "cluster_features",
        "loocv_predictions",
        "poverty_scores",
    }


def test_a_deleted_scene_moves_aside_and_comes_back_free(study):
    before = all_rows(study)
    (study / "imagery/3.tif").rename(study / "3.tif")
    assert scanned(build(study)) == 0
    assert query(study, "SELECT count(*), (SELECT count(excluded) FROM clusters) FROM coverage").row(0) == (3, 9)
    (study / "3.tif").rename(study / "imagery/3.tif")
    assert scanned(build(study), "restored") == 1 and all_rows(study) == before


def test_rows_from_different_weights_never_stand_together(study):
    before, original = all_rows(study), (study / "weights.pt").read_bytes()
    change_weights(study)
    build(study, skip=["detections", "report"], ok=False)
    plan = plan_of(study)
    list(runner.make(detections, list(plan.partitions(detections))[:1], plan))
    assert query(study, "SELECT count(DISTINCT cell) FROM detections").item() == 1
    assert query(study, "SELECT count(*) FROM coverage JOIN detectors USING (weights)").item() == 1
    (study / "weights.pt").write_bytes(original)
    assert scanned(build(study), "restored") == 4 and all_rows(study) == before


def test_an_unmounted_disk_is_an_error_and_nothing_moves(study):
    before = all_rows(study)
    (study / "imagery").rename(study / "elsewhere")
    build(study, ok=False)
    assert "No file matches" in states(study, "scenes")["imagery.land"].reason and all_rows(study) == before


def test_a_file_that_changes_while_it_is_read_is_not_committed(study, monkeypatch):
    write_hamlets(study, 0, seed=1)
    build(study, skip=["detections", "report"], ok=False)
    commit = runner._commit
    monkeypatch.setattr(runner, "_commit", lambda *arguments: (write_hamlets(study, 0, seed=2), commit(*arguments)))
    with pytest.raises(EarthtallyError, match="changed while it was being read"):
        build(study)


def test_a_step_killed_between_its_two_tables_or_a_damaged_file_is_made_again(study):
    before = all_rows(study)
    next((study / "lake/tables/coverage").glob("land*")).unlink()
    (study / "lake/tables/shap_values/hamlets.parquet").write_bytes(b"torn")
    assert scanned(build(study)) == 1 and all_rows(study) == before


def test_a_tick_waits_for_a_file_to_settle_and_never_indexes(study):
    build(study)
    write_hamlets(study, 7)
    reasons = {step.name: status.reason for step, _, status in plan_of(study, is_tick=True).statuses()}
    assert reasons["scenes"] == "waits for imagery/7.tif to stop changing"
    edit(study / "earthtally.toml", "[compute]", "[schedule]\nsettle_seconds = 0\n[compute]")
    plan = plan_of(study, is_tick=True)
    assert [step.name for step, _, status in plan.statuses() if status.is_ready] == ["scenes"]
    assert len(plan.partitions(detections)) == 4 and len(states(study, "detections")) == 5


def test_keys_are_safe_and_distinct():
    names = ["uganda_2012", "../../etc", "a, b", "a. b", "<script>", "كييف", "x" * 300, "_no_rows"]
    keys = [*map(safe_name, names)]
    assert keys[0] == names[0] and len(set(keys) - {"_no_rows"}) == len(names)
    assert all(len(key) < 50 and key.replace("-", "").replace("_", "").isalnum() and key.isascii() for key in keys)


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_edits_ends_equal_to_a_run_from_scratch(study, tmp_path, seed):
    chance = random.Random(seed)

    def toggle(first, second):
        is_first = first in (study / "earthtally.toml").read_text()
        edit(study / "earthtally.toml", *((first, second) if is_first else (second, first)))

    def spare():
        return chance.choice([path for path in sorted(study.glob("imagery/*.tif")) if path.stem not in "012"] or [None])

    edits = [
        lambda: write_hamlets(study, chance.randrange(6), chance.randrange(2)),
        lambda: (path := spare()) and path.unlink(),
        lambda: (path := spare()) and path.rename(path.with_stem(path.stem + "x")),
        lambda: change_weights(study),
        lambda: toggle("pixel_m = 0.5\n", "pixel_m = 0.45\n"),
        lambda: toggle("box_km = 0.044", "box_km = 0.04 "),
        lambda: toggle("surveys.hamlets", "surveys.renamed"),
        lambda: toggle('*.tif"\n', '*.tif" \nbands = [3, 2, 1]\n'),
        lambda: pl.read_csv(study / "survey.csv").with_columns(pl.col("cons") + 1).write_csv(study / "survey.csv"),
    ]
    for _ in range(10):
        chance.choice(edits)()
        if chance.random() < 0.3:
            study = shutil.move(study, tmp_path / f"moved{chance.random()}")
        if chance.random() < 0.6:
            build(study, skip=["report", "threshold_sweep", chance.choice(["detections", "", ""])], ok=False)
    build(study)
    scratch = shutil.copytree(study, tmp_path / "scratch", ignore=shutil.ignore_patterns("lake"))
    build(scratch)
    assert all_rows(study) == all_rows(scratch)
