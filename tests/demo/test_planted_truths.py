"""The pipeline recovers what the synthetic study plants."""

import numpy as np
import polars as pl
import pytest
import shapely
from support import NOT_IN_THE_DEMO, cli, query, written_at

from earthtally.demo.villages import VENDOR_BIAS
from earthtally.storage.tables import TABLES


@pytest.fixture(scope="module")
def survey(demo):
    return pl.read_csv(demo / "villages/survey.csv", schema_overrides={"village": pl.String}, glob=False)


def test_every_table_is_filled(demo):
    empty = [table.name for table in TABLES if not query(demo, f"SELECT count(*) FROM {table.name}").item()]
    assert set(empty) == NOT_IN_THE_DEMO
    assert query(demo, "SELECT DISTINCT state FROM partitions").item() == "fresh"


@pytest.mark.parametrize("kind", ["hut", "house", "truck"])
def test_objects_are_counted_in_their_own_village(demo, survey, kind):
    sql = "SELECT value FROM cluster_features WHERE feature_set = 'objects.child.counts' AND feature = ?"
    sql += " ORDER BY cluster_id"
    counted, planted = query(demo, sql, kind)["value"].to_numpy(), survey[f"planted_{kind}s"].to_numpy()
    assert np.mean(counted.round() == planted) > 0.95
    assert counted.sum() == pytest.approx(planted.sum(), rel=0.01)


def test_sizes_and_areas_are_in_metres(demo):
    assert query(demo, "SELECT sum(area_m2) FROM coverage").item() == pytest.approx(1056**2, rel=0.005)
    assert query(demo, "SELECT count(*) FROM coverage").item() > 1
    area = query(demo, "SELECT median(width_m * height_m) FROM counted_objects WHERE class_name = 'house'").item()
    assert area == pytest.approx(8.5 * 6, rel=0.1)


def test_the_papers_whole_grid_is_scored(demo):
    assert query(demo, "SELECT count(*) FROM poverty_scores WHERE feature_set LIKE 'objects.%'").item() == 4 * 2 * 5


def test_trucks_explain_consumption(demo):
    headline = query(demo, "FROM poverty_scores WHERE is_headline").row(0, named=True)
    assert (headline["feature_set"], headline["model"]) == ("objects.parent.counts", "spatial")
    assert headline["r2"] > 0.6
    where = "WHERE feature_set = 'objects.child.counts'"
    assert query(demo, f"SELECT feature FROM feature_importance {where} AND rank = 1").item() == "truck"
    assert query(demo, f"SELECT arg_max(feature, pearson_r2_drop) FROM ablations {where}").item() == "truck"


def test_shap_values_add_up_to_each_prediction(demo):
    sql = """
        SELECT exp(sum(shap) + any_value(base_value)) AS summed, any_value(predicted) AS predicted
        FROM shap_values JOIN loocv_predictions USING (survey, feature_set, cluster_id)
        WHERE model = 'gbdt' GROUP BY feature_set, cluster_id
    """
    np.testing.assert_allclose(*query(demo, sql).to_numpy().T, rtol=1e-9)
    sql = """
        SELECT sum(interaction), any_value(shap) FROM shap_interactions
        JOIN shap_values USING (survey, feature_set, cluster_id, feature) GROUP BY cluster_id, feature
    """
    np.testing.assert_allclose(*query(demo, sql).to_numpy().T, atol=1e-7)


def test_the_sweep_counts_fewer_objects_at_higher_thresholds(demo, survey):
    counts = query(
        demo, "SELECT mean_count FROM threshold_sweep WHERE feature = 'vehicle' ORDER BY min_score"
    ).to_series()
    assert counts.len() == 9 and counts.is_sorted(descending=True)
    assert counts[4] == pytest.approx(survey["planted_trucks"].mean(), rel=0.03)


def test_each_districts_rate_is_that_of_its_villages(demo, survey):
    areas = query(demo, "FROM poverty_areas WHERE is_headline")
    assert areas["feature_set"].unique().item() == "objects.parent.counts" and areas["n_clusters"].to_list() == [16] * 9
    assert areas["predicted"].mean() == pytest.approx(survey["consumption"].mean(), rel=0.03)
    assert (areas["poverty_rate"] - areas["direct_rate"]).abs().mean() < 0.05
    assert " people are poor" in (demo / "lake/report.html").read_text(encoding="utf-8")


def test_planted_biases_are_found_and_a_fair_map_passes(demo):
    biased, fair = query(demo, "FROM fairness_gaps WHERE audit = 'vendor' ORDER BY model").to_dicts()
    assert biased["low"] < VENDOR_BIAS < biased["high"] and biased["p_holm"] < 0.001 and biased["is_comparable"]
    assert fair["low"] < 0 < fair["high"] and fair["summary"].startswith("No evidence of a gap")
    assert biased["is_biased"] and not fair["is_biased"] and biased["bias_low"] < VENDOR_BIAS < biased["bias_high"]
    own = query(demo, "FROM fairness_gaps WHERE model = 'objects.parent.counts.gbdt'").row(0, named=True)
    assert own["low"] > 0 and own["calibration_low"] > 0


def test_ruins_are_flagged_on_their_dates(demo):
    planted = pl.read_csv(demo / "city/planted.csv", try_parse_dates=True, glob=False)
    patches = query(
        demo, "SELECT lon, lat, first_flagged FROM patches LEFT JOIN first_destruction USING (patch_id, lon, lat)"
    )
    apart = patches.select("lon", "lat").to_numpy() - planted.select("longitude", "latitude").to_numpy()[:, None]
    flagged = patches["first_flagged"].gather(np.linalg.norm(apart, axis=2).argmin(1))
    assert flagged.count() > 0.95 * planted.height
    assert flagged.count() > 0.97 * patches["first_flagged"].count()
    assert (flagged >= planted["fell"]).mean() > 0.97

    assert query(demo, "SELECT min(ap) FROM destruction_scores").item() > 0.95
    for date, estimate in query(demo, "SELECT date, estimated_destroyed FROM destruction_timeline").rows():
        assert estimate == pytest.approx((planted["fell"] <= date).sum(), abs=0.1 * planted.height)


def test_the_buildings_and_people_lost_in_each_quarter(demo):
    planted = pl.read_csv(demo / "city/planted.csv", try_parse_dates=True, glob=False)
    rows = query(demo, "FROM destruction_areas")
    places = shapely.points(planted.select("longitude", "latitude").to_numpy())
    truth = pl.Series(
        (shapely.contains(shapely.from_wkb(outline), places) & (planted["fell"] <= date).to_numpy()).sum()
        for outline, date in rows.select("geometry", "date").rows()
    )
    assert rows.height == 4 * 9 and (rows["buildings_destroyed"] - truth).abs().max() < 3
    assert ((rows["buildings_low"] <= truth) & (truth <= rows["buildings_high"])).mean() >= 0.85
    assert ((rows["buildings_low"] == rows["buildings_high"]) == rows["is_known"]).all()
    assert rows["people"].to_list() == pytest.approx((5 * rows["buildings_destroyed"]).to_list(), rel=0.02)
    fallen = query(demo, "SELECT first_destroyed FROM building_damage WHERE first_destroyed IS NOT NULL").to_series()
    assert (fallen.dt.month().sort().len(), fallen.dt.month().sum()) == pytest.approx(
        (planted.height, planted["fell"].dt.month().sum()), rel=0.03
    )


def test_the_event_study_jumps_at_the_strike(demo):
    effects = query(demo, "FROM event_study WHERE outcome = 'cnn_score'")
    assert effects.filter(pl.col("event_time") < 0)["estimate"].abs().max() < 0.1
    assert effects.filter(pl.col("event_time") >= 0)["estimate"].min() > 0.8


def test_a_copied_study_is_fresh_and_a_second_run_rewrites_nothing(demo_copy):
    before = written_at(demo_copy)
    assert "Everything is fresh" in cli("run", cwd=demo_copy).stderr
    assert written_at(demo_copy) == before


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "earthtally.toml").write_text("# mine")
    assert "holds other files" in cli("demo", ".", cwd=tmp_path, ok=False).stderr
    assert (tmp_path / "earthtally.toml").read_text() == "# mine"
