import re

import numpy as np
import polars as pl
import pytest
from support import DATA, all_rows, build, column_study, needs_data, paths_to, query, survey_rows, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster
from earthtally.models.fairness import nightlight_models
from earthtally.reports.answers.fairness import verdicts
from earthtally.reports.views import Views
from earthtally.sources.published_maps import map_values
from earthtally.storage.lake import Lake

AUDIT = '[audits.a]\ntable = "places.csv"\nid = "id"\ngroups = ["tribe"]\nmatch_on = ["lat", "lon", "poor", "lit"]\n'
OWN_MODELS = 'outcomes = ["poor", "lit"]\nnightlights = "lights"\nregion = "state"\npopulation = "people"\n'
VIEWS = ("audit_predictions", "audit_scores", "matched_pairs", "fairness_gaps", "covariate_balance")


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    monkeypatch.setattr(nightlight_models, "TREES", (5, 10))


def places(n=900):
    """A tribe's villages are dimmer than others that are as poor, and a third lack the second outcome."""
    random = np.random.default_rng(0)
    poor, tribe, lon = random.random(n), random.random(n) < 0.3, random.uniform(70, 76, n)
    lit = np.where(random.random(n) < 0.3, np.nan, random.random(n) > poor)
    lights = np.expm1(3.6 - 2 * poor - 0.6 * tribe + random.normal(0, 0.2, n))
    columns = {"id": range(n), "lon": lon, "lat": random.uniform(20, 26, n), "state": lon.astype(int), "people": 100}
    return pl.DataFrame(columns | {"poor": poor, "lit": lit, "tribe": tribe * 1, "lights": lights}).fill_nan(None)


def audited(folder, rows, text=AUDIT + OWN_MODELS):
    rows.write_csv(write_study(folder, text) / "places.csv")
    build(folder)
    return folder


def test_the_papers_models_find_a_planted_bias_whatever_the_order_of_rows(tmp_path):
    rows = places()
    first, second = (
        audited(tmp_path / "a", rows),
        audited(tmp_path / "b", rows.sample(fraction=1, shuffle=True, seed=1)),
    )
    assert all_rows(first, VIEWS) == all_rows(second, VIEWS)

    gaps = query(first, "FROM fairness_gaps WHERE outcome = 'poor'")
    assert gaps.height == 4 and gaps["low"].min() > 0.1 and gaps["n_treated"].unique().item() == rows["tribe"].sum()
    counts = query(first, "SELECT DISTINCT outcome, n FROM audit_scores WHERE fold IS NULL").rows()
    assert dict(counts) == {"poor": 900, "lit": rows["lit"].count()}

    own = query(first, "FROM audit_predictions WHERE model = 'linear_nightlights' AND outcome = 'poor'")
    own = own.join(rows.cast({"id": str}), left_on="unit_id", right_on="id")
    assert own.select("state", "fold").n_unique() == 6 and own["fold"].n_unique() == 3
    held, rest = own.filter(fold=1), own.filter(pl.col("fold") != 1)
    line = np.polyfit(np.log1p(rest["lights"]), rest["poor"], 1)
    np.testing.assert_allclose(held["predicted"], np.polyval(line, np.log1p(held["lights"].to_numpy())))
    across = """
        SELECT count(*) FROM matched_pairs AS p JOIN audit_predictions AS c
        ON (c.model, c.outcome, c.unit_id) = (p.model, p.outcome, p.control_id) WHERE c.fold <> p.fold
    """
    assert query(first, across).item() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tribe": 0}, 'No place is in the group "tribe"'),
        ({"state": 1}, "holds a single region"),
        ({"lit": 1}, '"lit" is constant'),
        ({"id": 1}, "a duplicate id"),
    ],
)
def test_what_cannot_be_audited_is_an_error(tmp_path, change, message):
    with pytest.raises(EarthtallyError, match=re.escape(message)):
        audited(tmp_path, places(120).with_columns(**change))


GIVEN = '[audits.a]\ntable = "places.{}"\nid = "id"\npredictions = {{ poor = "guess" }}\ngroups = {}\nmatch_on = {}\n'


def gaps_of(folder, rows, groups, match_on=("poor",), suffix="csv"):
    """Places in zone 2 are overpredicted by 0.1."""
    noise = np.random.default_rng(1).normal(0, 0.01, rows.height)
    rows = rows.with_columns(guess=pl.col("poor") + 0.1 * (pl.col("zone") == 2) + noise)
    labels = {"zone": {1: "Coast", 2: "Hills", 3: "Plain"}}
    rows.to_pandas().to_stata(
        write_study(folder, "") / "places.dta", write_index=False, version=118, value_labels=labels
    )
    audited(folder, rows, GIVEN.format(suffix, list(groups), list(match_on)))
    found = query(folder, "SELECT group_name, n_treated, round(gap, 2) FROM fairness_gaps").rows()
    return {name: (count, gap) for name, count, gap in found}


def zoned():
    return places(300).with_columns(zone=pl.col("id") % 3 + 1).with_columns(kind=pl.format("zone {}", "zone"))


def test_codes_labels_and_words_give_a_group_each(tmp_path):
    assert gaps_of(tmp_path, zoned(), ["zone"])["zone=2"] == (100, 0.1)
    assert gaps_of(tmp_path, zoned(), ["kind"])["kind=zone 2"] == (100, 0.1)
    assert set(gaps_of(tmp_path, zoned(), ["zone"], suffix="dta")) == {"zone=Coast", "zone=Hills", "zone=Plain"}
    found = gaps_of(tmp_path, zoned(), ["zone=hills", "zone=2", "zone>1"], suffix="dta")
    assert found == {"zone=hills": (100, 0.1), "zone=2": (100, 0.1), "zone>1": (200, 0.05)}
    with pytest.raises(EarthtallyError, match="may be codes or amounts"):
        gaps_of(tmp_path, zoned().with_columns(unit=pl.col("id") % 30 + 1), ["unit"])


def test_stray_spellings_join_their_group_or_are_named(tmp_path):
    def spelled(*spellings):
        own = pl.Series([*spellings, *["rural"] * (300 - len(spellings))]).gather(np.arange(300) // 3)
        return zoned().with_columns(kind=pl.when(zone=2).then(own).otherwise(pl.lit("urban")))

    assert gaps_of(tmp_path, spelled("Rural.", "ｒｕｒａｌ", "rúral "), ["kind=rural"]) == {"kind=rural": (100, 0.1)}
    for slip in ("rurla", "rual", "<b>rural</b>"):
        with pytest.raises(EarthtallyError, match=f'holds {slip} beside "rural"'):
            gaps_of(tmp_path, spelled(slip), ["kind=rural"])


@pytest.mark.parametrize(("column", "value", "blank"), [("zone", "2", "-99"), ("kind", "zone 2", "Don't know")])
def test_a_place_whose_group_is_unknown_is_no_control(tmp_path, column, value, blank):
    rows = zoned().with_columns(own=pl.when(pl.col("id") < 90).then(pl.lit(blank)).otherwise(pl.col(column).cast(str)))
    assert gaps_of(tmp_path, rows, [f"own={value}"]) == {f"own={value}": (70, 0.1)}


def test_one_stray_value_leaves_a_column_a_yes_or_no(tmp_path):
    rows = zoned().with_columns(flag=pl.when(id=0).then(9).otherwise((pl.col("zone") != 2).cast(int)))
    assert gaps_of(tmp_path, rows, ["flag"]) == {"flag": (199, -0.1)}


def test_matching_on_a_column_of_words_removes_its_effect(tmp_path):
    rows = zoned().with_columns(
        tribe=pl.Series(np.random.default_rng(2).random(300)) < 0.2 + 0.5 * (pl.col("zone") == 2)
    )
    assert gaps_of(tmp_path, rows, ["tribe"])["tribe"][1] > 0.03
    assert gaps_of(tmp_path, rows, ["tribe"], ["poor", "kind"])["tribe"][1] == 0


def test_a_group_with_no_outcome_gets_a_reason_and_no_p_value(tmp_path):
    rows = places(200).with_columns(guess=0.5, lit=pl.when(tribe=0).then("lit"))
    audited(tmp_path, rows, AUDIT + 'predictions = { lit = "guess" }')
    gap = query(tmp_path, "FROM fairness_gaps").row(0, named=True)
    assert gap["p_value"] is gap["p_holm"] is gap["gap"] is None and "has this outcome" in gap["reason"]


def test_categories_match_exactly_and_a_column_has_one_joint_test(tmp_path):
    rows = zoned().with_columns(tribe=pl.Series(np.random.default_rng(2).random(300)) < 0.5)
    for column in ("kind", "zone"):
        gaps_of(tmp_path, rows, ["tribe"], ["lat", "poor", column])
        assert query(tmp_path, "SELECT bool_and(treated_id::INT % 3 = control_id::INT % 3) FROM matched_pairs").item()
    gaps_of(tmp_path, rows, ["kind", "tribe"])
    joint = dict(query(tmp_path, "SELECT DISTINCT group_column, joint_p_value FROM fairness_gaps").rows())
    assert joint.keys() == {"kind", None} and joint["kind"] < 1e-6 and joint[None] is None


def test_the_verdict_matches_on_the_outcome_even_if_the_study_does_not(tmp_path):
    rows = places().with_columns(poor=pl.col("poor") + 0.3 * pl.col("tribe"))
    rows = rows.with_columns(guess=0.3 + pl.col("poor") / 2 + np.random.default_rng(1).normal(0, 0.1, 900))
    gap = query(audited(tmp_path, rows, GIVEN.format("csv", ["tribe"], ["lat"])), "FROM fairness_gaps").row(
        0, named=True
    )
    assert gap["high"] < 0 and gap["calibration_high"] < 0 and not gap["is_biased"]


def test_a_known_error_corrects_the_gap_and_leaves_the_papers_columns(tmp_path):
    rows = places(2000).with_columns(guess=pl.col("poor") + 0.25 * pl.col("tribe"), se=0.2)
    rows = rows.with_columns(poor=pl.col("guess") + np.random.default_rng(1).normal(0, 0.2, 2000))
    text, found = GIVEN.format("csv", ["tribe"], ["poor"]), []
    for keys in ("", "outcome_se = { poor = 0.2 }", 'outcome_se = { POOR = "se" }'):
        found.append(query(audited(tmp_path, rows, text + keys), "FROM fairness_gaps").row(0, named=True))
    plain, by_number, by_column = found
    assert plain["low"] > 0.04 and by_number["low"] < 0 < by_number["high"] and by_number == by_column
    assert by_number["raw_gap"] == plain["raw_gap"] and not (plain["is_biased"] or by_number["is_biased"])
    with pytest.raises(EarthtallyError, match='names "pour", which is not an outcome'):
        audited(tmp_path, rows, text + "outcome_se = { pour = 0.2 }")


def test_a_published_index_is_read_from_a_raster_or_tiles_and_compared_by_rank(tmp_path):
    """It runs against poverty, and makes a tribe's places look richer than they are."""
    random, grid = np.random.default_rng(0), Grid.over((70, 20, 71, 21), 3600)
    row, column = np.mgrid[: grid.height, : grid.width].reshape(2, -1)
    lon, lat = grid.to_lonlat(column + 0.5, row + 0.5)
    poor, tribe = random.random(len(lon)), random.random(len(lon)) < 0.3
    index = (2 - 4 * poor + 0.8 * tribe + random.normal(0, 0.3, len(lon))).astype(np.float32)
    write_raster(tmp_path / "index.tif", grid, index.reshape(grid.height, grid.width, 1))
    pl.DataFrame({"latitude": lat, "longitude": lon, "rwi": index, "error": 0.3}).write_csv(tmp_path / "tiles.csv")
    rows = pl.DataFrame({"id": range(len(lon)), "lon": lon + 0.005, "lat": lat, "poor": poor, "tribe": tribe * 1})
    text = AUDIT.replace(', "lit"', "") + 'rasters.poor = { grid = "index.tif", tiles = "tiles.csv" }'
    of_grid, of_tiles = query(audited(tmp_path, rows, text), "FROM fairness_gaps ORDER BY model").to_dicts()
    assert of_grid["gap"] == pytest.approx(of_tiles["gap"]) and -25 < of_grid["gap"] < -12 and of_grid["is_biased"]
    assert "percentiles lower" in of_grid["summary"] and "ranks are compared" in of_grid["summary"]
    is_poorest, is_reached = poor > np.quantile(poor, 0.8), index < np.quantile(index, 0.2)
    assert of_grid["share_missed"] == pytest.approx(1 - is_reached[is_poorest & tribe].mean(), abs=0.02)
    assert of_grid["missed_low"] > of_grid["share_missed_of_others"]
    assert query(tmp_path, "SELECT min(r2) FROM audit_scores").item() > 0.5


def test_a_map_is_read_over_the_surveys_box_and_the_report_quotes_the_headline_model(tmp_path):
    rows = survey_rows(80).with_columns(setting=pl.Series(["rural", "urban"] * 40))
    grid = Grid.over((29, -1, 35, 5), 5000)
    write_raster(tmp_path / "map.tif", grid, np.random.default_rng(0).random((grid.height, grid.width, 1), np.float32))
    text = 'models = ["ridge", "linear"]\nbox_km = 30\n[audits.a]\nsurvey = "s"\ngroups = "setting=rural"\n'
    build(column_study(tmp_path, rows, text + 'match_on = "cons"\nrasters.cons.vendor = "map.tif"'))
    assert (
        0.03 < query(tmp_path, "SELECT stddev(predicted) FROM audit_predictions WHERE model = 'vendor'").item() < 0.06
    )
    headline = query(tmp_path, "SELECT model FROM fairness_gaps WHERE is_headline ORDER BY ALL")["model"].to_list()
    assert headline == ["own.ridge", "vendor"]
    assert sorted(each.map for each in verdicts(Views(Lake(tmp_path / "lake")), "a")) == ["our poverty map", "vendor"]


@needs_data
def test_the_relative_wealth_index_as_downloaded():
    places = pl.read_csv(next(DATA.glob("surveys/uganda*.csv")))
    values = map_values(paths_to(DATA / "formats/uga_relative_wealth_index.csv"), places, 10)
    is_read = np.isfinite(values)
    assert (
        is_read.mean() > 0.95 and np.corrcoef(values[is_read], places["cons"].log().filter(is_read))[0, 1] ** 2 > 0.35
    )


def test_a_survey_of_households_is_audited_by_cluster(tmp_path):
    rows = survey_rows(60).with_columns(setting=pl.Series(["Rural", "urban"] * 30))
    text = 'models = "ridge"\nhouseholds = {}\n'
    text += '[audits.a]\nsurvey = "s"\ngroups = "setting=rural"\nmatch_on = ["LAT", "cons"]'
    build(column_study(tmp_path, pl.concat([rows, rows]), text))
    assert query(tmp_path, "SELECT model, outcome, n_treated FROM fairness_gaps").rows() == [("own.ridge", "cons", 30)]
