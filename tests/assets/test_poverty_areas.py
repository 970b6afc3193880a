import numpy as np
import polars as pl
import pyogrio
import pytest
import rasterio
import shapely
from country import GRID, STUDY, Country, write_layer
from support import build, cli, edit, query

from earthtally import open_study
from earthtally.core.errors import EarthtallyError
from earthtally.demo.drawing import write_shapes

SKIPPED = ["D07", "D14", "D22", "D28"]
ONLY_THE_MAP = ("report", "loocv_predictions", "poverty_scores", "survey_columns")
IS_SAMPLED = pl.col("n_clusters") > 0
BY_CLUSTER = STUDY.replace('households = { weight = "weight", size = "size" }', 'weight = "people"')
PEOPLE = pl.col("weight") * pl.col("size")
IS_POOR = pl.col("cons") < 2


def areas_of(country, folder, households, study=STUDY):
    build(country.write(folder, households, study), skip=ONLY_THE_MAP)
    return query(folder, "FROM poverty_areas WHERE is_headline").join(country.truth(), on="area_name", how="left")


def clusters_of(households, target):
    mean = (target * PEOPLE).sum() / PEOPLE.sum()
    return households.group_by("cluster", "lon", "lat").agg(cons=mean, people=PEOPLE.sum())


@pytest.fixture(scope="module")
def country():
    return Country.make(0, villages=800)


@pytest.fixture(scope="module")
def households(country):
    return country.households(0, skipped=SKIPPED, oversampling=3)


@pytest.fixture(scope="module")
def study(country, households, tmp_path_factory):
    folder = country.write(tmp_path_factory.mktemp("country"), households)
    open_study(folder / "earthtally.toml").run()
    return folder


@pytest.mark.parametrize(
    "study_text", [STUDY, STUDY.replace(', population = "people.tif"', "")], ids=["people", "land"]
)
def test_intervals_hold_and_errors_shrink_over_many_countries(tmp_path, study_text):
    results, totals = [], []
    for seed in range(20):
        country = Country.make(seed, villages=600)
        households = country.households(seed, skipped=SKIPPED, oversampling=1 + seed % 2 * 2)
        results.append(areas_of(country, tmp_path / str(seed), households, study_text))
        true_rate = np.average(results[-1]["true_rate"], weights=results[-1]["true_people"])
        totals.append(query(tmp_path / str(seed), "SELECT *, ? AS true_rate FROM poverty_totals", true_rate))
    rows, totals = pl.concat(results), pl.concat(totals)

    def held(truth, prefix):
        return pl.col(truth).is_between(f"{prefix}low", f"{prefix}high")

    for truth, prefix in [("true_mean", ""), ("true_rate", "poverty_rate_"), ("true_gap", "poverty_gap_")]:
        assert 0.85 <= rows.select(held(truth, prefix).filter(IS_SAMPLED).mean()).item() <= 0.95
        assert 0.8 <= rows.select(held(truth, prefix).filter(~IS_SAMPLED).mean()).item() <= 0.98
    assert totals.select(held("true_rate", "poverty_rate_").mean()).item() >= 0.8
    width = (pl.col("poverty_rate_high") - pl.col("poverty_rate_low")).mean()
    assert totals.select(width).item() < 0.5 * rows.select(width).item()
    assert rows.select(held("true_rank", "rank_").mean()).item() >= 0.87
    assert rows.select(held("true_mean", "direct_").mean()).item() >= 0.84
    ours, alone = (((pl.col(each) - pl.col("true_rate")) ** 2).mean() for each in ("poverty_rate", "direct_rate"))
    assert rows.filter(IS_SAMPLED).select(ours / alone).item() < (1 / 3 if "people" in study_text else 0.6)


def test_the_areas_add_up_to_the_survey_and_their_boxes_to_them(study, country, households):
    areas = query(study, "FROM poverty_areas").join(country.truth(), on="area_name")
    assert areas["is_benchmarked"].all() and areas["why_no_rate"].is_null().all()
    np.testing.assert_allclose(areas["population"], areas["true_people"], rtol=1e-6)
    np.testing.assert_allclose(areas["n_poor"], areas["population"] * areas["poverty_rate"])
    surveyed = {"predicted": pl.col("cons"), "poverty_rate": IS_POOR, "poverty_gap": (1 - pl.col("cons") / 2).clip(0)}
    for column, value in surveyed.items():
        national = households.select((value * PEOPLE).sum() / PEOPLE.sum()).item()
        assert np.average(areas[column], weights=areas["population"]) == pytest.approx(national, rel=1e-6)
    poor = query(study, "SELECT sum(poverty_rate * population) FROM poverty_map").item()
    assert poor == pytest.approx(areas["n_poor"].sum(), rel=1e-4)
    total = query(study, "SELECT n_poor, population, poverty_line FROM poverty_totals").row(0)
    assert total == pytest.approx((areas["n_poor"].sum(), areas["population"].sum(), 2))

    own = households.group_by(area_name="district").agg(rate=(IS_POOR * PEOPLE).sum() / PEOPLE.sum(), n=pl.len() // 10)
    both = areas.join(own, on="area_name")
    np.testing.assert_allclose(both.select("direct_rate", "n_clusters"), both.select("rate", "n"), atol=1e-12)
    assert areas.sort("rank")["poverty_rate"].is_sorted(descending=True)
    unsampled, sampled = areas.filter(~IS_SAMPLED), areas.filter(pl.col("n_clusters") > 4)
    assert set(SKIPPED) <= set(unsampled["area_name"]) and not unsampled["direct"].count()
    assert (unsampled["high"] / unsampled["low"]).mean() > 1.1 * (sampled["high"] / sampled["low"]).mean()


def test_the_answer_is_in_the_report_and_exports_as_a_map(study, tmp_path):
    poorest = query(study, "SELECT area_name FROM poverty_areas WHERE rank = 1").item()
    page = (study / "lake/report.html").read_text(encoding="utf-8")
    assert f"The poorest districts are {poorest} (" in page and "A higher cons is taken to mean richer" in page

    cli("export", "FROM poverty_areas", tmp_path / "areas.gpkg", cwd=study)
    assert shapely.area(pyogrio.read_dataframe(tmp_path / "areas.gpkg").geometry.array) == pytest.approx([0.09] * 36)
    cli("export", "FROM poverty_map", tmp_path / "map.tif", cwd=study)
    boxes = query(study, "FROM poverty_map")
    with rasterio.open(tmp_path / "map.tif") as raster:
        band = raster.descriptions.index("poverty_rate") + 1
        found = np.concatenate(list(raster.sample(boxes.select("lon", "lat").rows(), band)))
    np.testing.assert_allclose(found, boxes["poverty_rate"].to_numpy(), rtol=1e-6)


def test_only_columns_of_whole_clusters_are_kept(study):
    wide = query(study, "FROM survey_wide")
    assert set(wide.columns) == {"survey", "cluster_id", "cluster", "district", "lat", "lon", "weight"}
    assert wide.height == 150 and (wide["district"].dtype, wide["weight"].dtype) == (pl.String, pl.Float64)


def test_cluster_means_give_no_rate_and_say_why(country, households, study, tmp_path):
    areas = areas_of(country, tmp_path, clusters_of(households, pl.col("cons")), BY_CLUSTER)
    assert not areas["poverty_rate"].count() and "only a mean for each cluster" in areas["why_no_rate"][0]
    assert areas.sort("rank")["predicted"].is_sorted()
    from_households = query(study, "FROM poverty_areas ORDER BY area_name")
    np.testing.assert_allclose(areas.sort("area_name")["direct"], from_households["direct"])


@pytest.mark.parametrize(("name", "whole"), [("cons", 1), ("pct_poor", 100)])
def test_a_target_that_is_a_rate(country, households, tmp_path, name, whole):
    study = BY_CLUSTER.replace("poverty_line = 2.0", 'higher_is = "poorer"').replace('"cons"', f'"{name}"')
    areas = areas_of(country, tmp_path, clusters_of(households, IS_POOR * whole).rename({"cons": name}), study)
    assert areas.select(pl.corr("rank", "true_rank")).item() > 0.7
    assert (areas["poverty_rate"] - areas["true_rate"]).abs().mean() < 0.08
    assert areas["poverty_rate_low"].min() >= 0 and areas["poverty_rate_high"].max() <= 1
    build(tmp_path)
    assert query(tmp_path, "SELECT share_reached FROM targeting WHERE budget_share = 0.2").item() > 0.35


def test_a_part_of_the_country_is_not_benchmarked_and_a_neighbour_does_not_count(country, households, tmp_path):
    west = households.filter(pl.col("lon") < 30.9)
    areas = areas_of(country, tmp_path, west)
    column = areas["area_name"].str.slice(1).cast(pl.Int64) % 6
    assert areas["is_benchmarked"].equals(column < 3) and areas["poverty_rate"].count() == 36

    country.write(tmp_path, households)
    namesakes = [((30 * n, 0, 30 * n + 30, 90), {"name": "Bassa", "code": f"N{n}"}) for n in (0, 2)]
    write_shapes(tmp_path / "districts.geojson", GRID, namesakes)
    edit(tmp_path / "earthtally.toml", 'name = "name"', 'name = "name", id = "code"')
    build(tmp_path, skip=ONLY_THE_MAP)
    areas = query(tmp_path, "SELECT area_id, is_benchmarked, n_clusters FROM poverty_areas ORDER BY 1").rows()
    inside = [pl.col("lon").is_between(west, west + 0.3) & (pl.col("lat") > 1.1) for west in (30, 30.6)]
    assert areas == [(f"N{2 * n}", False, households.filter(each).height // 10) for n, each in enumerate(inside)]


def test_a_later_year_is_mapped_from_its_own_files(country, households, study, tmp_path):
    write_layer(tmp_path / "later.tif", 2 * country.lights)
    later = areas_of(
        country, tmp_path, households, STUDY.replace("map = {", 'map = { rasters = { lights = "later.tif" },')
    )
    earlier = query(study, "FROM poverty_areas ORDER BY area_name")
    assert not later["is_benchmarked"].any()
    assert (later.sort("area_name")["predicted"] > earlier["predicted"]).mean() > 0.9


@pytest.mark.parametrize("areas", ['area = "districts.geojson", ', ""])
def test_a_table_of_points_with_the_surveys_columns(country, households, tmp_path, areas):
    villages = country.villages.with_row_index("village").rename({"people": "residents"})
    villages.select("village", "name", "lon", "lat", "residents").write_csv(tmp_path / "villages.csv")
    points = f'points = {{ file = "villages.csv", id = "village", population = "residents" }}, {areas}name = "name"'
    study = STUDY.partition("rasters")[0] + f'columns = {{ census = "resid*" }}\nmap = {{ {points} }}'
    rows = areas_of(
        country, tmp_path, households.join(villages.select("lon", "lat", "residents"), on=["lon", "lat"]), study
    )
    assert rows["is_benchmarked"].all() and rows["n_clusters"].sum() == 150
    assert rows["geometry"].count() == (36 if areas else 0)
    assert (rows["poverty_rate"] - rows["true_rate"]).abs().mean() < 0.06
    mapped = query(tmp_path, "FROM poverty_map ORDER BY CAST(box_id AS INT)")
    assert mapped["area_name"].equals(villages["name"])
    assert np.corrcoef(np.log(mapped["predicted"]), villages["level"])[0, 1] > 0.85

    villages.select("village", "name", "lon", "lat", pl.col("residents") - 500).write_csv(tmp_path / "villages.csv")
    with pytest.raises(EarthtallyError, match="needs its number of people"):
        build(tmp_path)
