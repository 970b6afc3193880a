"""Counts from a screen or a sample, and their correction by labels."""

import shutil
from functools import partial

import numpy as np
import polars as pl
import pytest
import shapely
from support import build, edit, hamlet_study, query, write_study

from earthtally.demo.drawing import draw_scene, scatter, utm_grid, write_labels, write_raster
from earthtally.models.detection import cell_scan, sampling, scanner, scanning, screen, screen_trial
from earthtally.models.poverty.box_features import Boxes, ObjectSource
from earthtally.storage.lake import Lake
from earthtally.storage.packs import pack
from earthtally.storage.stored import StoredRows
from earthtally.storage.tables.detection import COVERAGE, DETECTIONS, DETECTOR_SCORES, DETECTORS

SIDE = 5120
GRID = utm_grid(460_000, 112_000, SIDE, SIDE)
STUDY = """
    [compute]
    backend = "openvino-f32"
    [detectors.d]
    weights = "w.pt"
    pixel_m = 0.5
    min_score = 0.4
    [imagery.i]
    files = "land.tif"
"""


@pytest.fixture(scope="module")
def countryside(tmp_path_factory):
    """Forty hamlets, and a few trucks by themselves."""
    random, things = np.random.default_rng(0), []
    for number, spot in enumerate(random.choice(400, 55, replace=False)):
        kinds = ["hut"] * int(random.integers(3, 12)) + ["house"] * 3 if number < 40 else ["truck"]
        things += scatter(
            kinds, spot % 20 * 256 + random.integers(120), spot // 20 * 256 + random.integers(120), 128, random
        )
    file = tmp_path_factory.mktemp("countryside") / "land.tif"
    write_raster(file, GRID, draw_scene(GRID, things, random))
    return file, pl.Series([thing.kind for thing in things])


@pytest.fixture
def study(countryside, weights, tmp_path):
    shutil.copyfile(countryside[0], tmp_path / "land.tif")
    shutil.copyfile(weights, tmp_path / "w.pt")
    return write_study(tmp_path, STUDY)


def totals(study, keys=""):
    build(write_study(study, STUDY + keys))
    return query(study, "FROM object_totals ORDER BY class_name")


def test_a_screen_skips_the_empty_ground_and_its_audit_catches_it_going_blind(study, countryside, monkeypatch):
    monkeypatch.setattr(scanner, "MIN_SCREEN_PIXELS", 1e6)
    monkeypatch.setattr(screen, "STEPS", 400)
    full = totals(study, 'scan = "full"')
    area = query(study, "SELECT sum(area_m2), sum(skipped_m2) FROM coverage").row(0)
    assert full["n_objects"].sum() == pytest.approx(len(countryside[1]), rel=0.02) and area[1] == 0
    assert not full["is_calibrated"].any() and not full["low"].count()

    screened, coverage = totals(study), query(study, "FROM coverage")
    assert coverage["scan"].item() == "screened" and coverage["skipped_m2"].item() > 0.8 * area[0]
    assert (
        coverage["area_m2"].item() == pytest.approx(area[0], rel=0.005) and 0 < coverage["share_missed"].item() < 0.02
    )
    assert screened["n_objects"].to_list() == pytest.approx(full["n_objects"].to_list(), rel=0.02)

    guided = totals(study, "    sample = 0.2")
    assert guided["n_objects"].sum() > 0.6 * full["n_objects"].sum()
    assert guided["estimated"].sum() == pytest.approx(full["n_objects"].sum(), rel=0.15)

    (file,) = (file for file in screen_trial.loaded if study in file.parents)
    monkeypatch.setitem(screen_trial.loaded, file, screen_trial.Screen(screen_trial.loaded[file].engine, 2.0, 0.01))
    monkeypatch.setattr(cell_scan, "AUDIT_CHANCE", 0.1)
    shutil.rmtree(study / "lake/aside")
    assert totals(study).equals(full) and query(study, "SELECT scan FROM coverage").item() == "full"


def test_a_larger_sample_scans_only_its_new_blocks_and_equals_one_from_scratch(study, countryside, monkeypatch):
    scanned = []

    def counting(grid, windows, *others):
        scanned.append(len(windows))
        return scanning.scan_apart(grid, windows, *others)

    monkeypatch.setattr(cell_scan, "scan_apart", counting)
    totals(study, "sample = 0.2")
    estimates, raised = totals(study, "sample = 0.6"), query(study, "FROM detections")
    counts = query(study, "FROM object_counts ORDER BY class_name")
    assert counts["n_objects"].equals(estimates["estimated"].round().cast(pl.Int64), check_names=False)
    assert estimates["n_objects"].sum() < estimates["low"].sum() < len(countryside[1]) < estimates["high"].sum()
    shutil.rmtree(study / "lake")
    totals(study, "sample = 0.6")
    assert query(study, "FROM detections").equals(raised) and scanned[0] + scanned[1] == scanned[2] > 200


def test_a_sample_weights_the_features(weights, tmp_path):
    study = hamlet_study(tmp_path, weights)
    edit(study / "earthtally.toml", '*.tif"', '*.tif"\nsample = 0.5')
    build(study)
    houses = "SELECT sum(value) FROM cluster_features WHERE feature_set = 'objects.child.counts' AND feature = 'house'"
    seen = "SELECT count(*) FROM detections WHERE class_name = 'house' AND score >= 0.4"
    assert query(study, houses).item() == pytest.approx(2 * query(study, seen).item(), rel=0.05)


def test_the_interval_of_a_sampled_feature_holds(tmp_path):
    """Each box is one draw from the same clumped ground, where two classes share a parent and their blocks."""
    random, lake, draws, blocks = np.random.default_rng(0), Lake(tmp_path / "lake").create(), 400, 2000
    counts = random.poisson(random.gamma(0.1, 5, blocks))
    box, block = np.nonzero(random.random((draws, blocks)) < 0.05)
    found = pl.DataFrame({"lon": box / 10 + 0.05, "block": block})[np.repeat(np.arange(len(box)), counts[block])]
    found = found.with_columns(
        lat=0.05, score=1, chance=0.05, weight=20, class_name=random.integers(2, size=len(found))
    )
    lake.write(
        {DETECTIONS: DETECTIONS.conform(pl.concat([DETECTIONS.empty(), found], how="diagonal_relaxed"))}, "k", {}
    )
    bound = partial(StoredRows(lake, DETECTIONS, {"k": {}}).in_boxes, "sampled_counts_in_boxes", share=0.05)
    source = ObjectSource("d", ["0", "1"], ["p", "p"], 0.5, np.array([shapely.box(0, 0, 50, 1)]), None, bound)
    bounds = np.array([[0, 0, 0.1, 0.1]]) + np.arange(draws)[:, None] * [0.1, 0, 0.1, 0]
    rows = source.intervals(Boxes([*map(str, range(draws))], bounds), 0.5).filter(feature="p")
    assert (
        rows.height == draws and 0.85 <= ((rows["low"] <= counts.sum()) & (rows["high"] >= counts.sum())).mean() <= 0.96
    )


def test_test_labels_choose_the_threshold_and_correct_the_total_and_no_threshold_scans_again(study):
    random, grid = np.random.default_rng(1), utm_grid(400_000, 112_000, 512, 512)
    things = scatter(["hut"] * 150, 0, 0, 512, random)
    write_raster(study / "test.tif", grid, draw_scene(grid, things[:100], random))  # A third lie under trees.
    write_labels(study / "test.geojson", grid, things)
    plain = totals(study).filter(class_name="hut")
    edit(study / "earthtally.toml", "min_score = 0.4", 'test = { images = "test.tif", labels = "test.geojson" }')
    assert {step for step, _ in build(study)} == {"detector_scores"}
    assert query(study, "SELECT min_score FROM detectors").item() not in (0.4, 0.6)
    house, hut, _ = query(study, "FROM object_totals ORDER BY class_name").to_dicts()
    assert hut["estimated"] == pytest.approx(1.5 * plain["n_objects"].item(), rel=0.03)
    assert hut["low"] < hut["estimated"] < hut["high"] and hut["calibrated_on"] == "test" and not house["is_calibrated"]

    edit(study / "earthtally.toml", "pixel_m", "min_score = 1\npixel_m")
    assert {step for step, _ in build(study)} == {"detector_scores"}
    assert query(study, "SELECT count(*) FROM counted_objects").item() == 0


@pytest.mark.parametrize(
    ("blocks", "has_screen", "doubt"), [(5000, True, 0), (5000, False, 0), (1500, True, 0.1), (600, True, 0)]
)
def test_the_interval_of_a_sampled_total_holds(tmp_path, blocks, has_screen, doubt):
    """Each imagery is one draw from the same clumped country, and each detector one draw of its correction."""
    random, lake, draws = np.random.default_rng(0), Lake(tmp_path / "lake").create(), 400
    expected = random.gamma(0.1, 5, blocks)
    counts = random.poisson(expected)
    chances = sampling.chances_of(has_screen * expected * random.lognormal(0, 1, blocks), np.ones(blocks, bool), 0.05)
    names = pl.DataFrame({"detector": np.arange(draws)}).with_columns(imagery=0, cell=0, class_name=0, weights=0)
    draw, block = np.nonzero(random.random((draws, blocks)) < chances)
    found = names[draw].with_columns(block=block, chance=chances[block], weight=1 / chances[block], score=1)
    factor = np.exp(random.normal(0, doubt, draws))
    frames = {
        DETECTIONS: found[np.repeat(np.arange(len(block)), counts[block])],
        COVERAGE: names.with_columns(area_m2=1, chance=0.05),
        DETECTORS: names.with_columns(min_score=0.5, class_names=pl.lit(["0"]), parent_classes=pl.lit(["0"])),
        DETECTOR_SCORES: names.with_columns(
            count_factor=factor, factor_high=factor * np.exp(1.645 * doubt), n_counted=0
        ),
    }
    rows = {
        table: table.conform(pl.concat([table.empty(), frame], how="diagonal_relaxed"))
        for table, frame in frames.items()
    }
    lake.write({table: rows[table] for table in (DETECTIONS, COVERAGE)}, "i.d.000000000000", {})
    for table in (DETECTORS, DETECTOR_SCORES):
        lake.write({table: rows[table]}, "d", {})
    pack(lake)
    estimates = query(tmp_path, "FROM object_totals")
    assert estimates["estimated"].mean() == pytest.approx(counts.sum(), rel=0.04)
    assert 0.85 <= ((estimates["low"] <= counts.sum()) & (estimates["high"] >= counts.sum())).mean() <= 0.95
