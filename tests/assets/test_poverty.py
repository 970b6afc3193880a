import tracemalloc

import numpy as np
import polars as pl
import pytest
import shapely
from affine import Affine
from support import (
    DATA,
    build,
    column_study,
    edit,
    hamlet_study,
    needs_data,
    query,
    survey_rows,
    write_hamlets,
    write_study,
)

from earthtally.core import ground
from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.demo.drawing import write_raster, write_shapes
from earthtally.models.poverty.map_boxes import tile_areas
from earthtally.planner import hashes
from earthtally.storage.catalog import run_transform
from earthtally.storage.lake import Lake
from earthtally.storage.tables.detection import DETECTIONS
from earthtally.storage.tables.poverty import LOOCV_PREDICTIONS, POVERTY_SCORES


@pytest.mark.parametrize(("lon", "lat"), [(32, 0), (25, 60), (180, -17)])
def test_the_sql_join_agrees_with_brute_force(tmp_path, lon, lat):
    random, lake = np.random.default_rng(0), Lake(tmp_path).create()
    x, y = lon + random.uniform(-0.3, 0.3, 3000), lat + random.uniform(-0.3, 0.3, 3000)
    score, width = random.random(3000).round(3), random.uniform(2, 9, 3000).round(1)
    blank = dict.fromkeys(["imagery", "detector", "cell", "scene", "class_name", "parent_class"], "a")
    rows = pl.DataFrame({"lon": ground.wrap(x), "lat": y, "score": score, "width_m": width})
    lake.write(
        {
            DETECTIONS: DETECTIONS.conform(
                rows.with_columns(height_m=2, geometry=None, weight=2, chance=0.5, block=0), **blank
            )
        },
        "k",
        {},
    )
    bounds = ground.square_bounds(ground.wrap(x[:30]), y[:30], 10_000)
    boxes = pl.DataFrame(bounds, ["west", "south", "east", "north"], orient="row").with_row_index("box")
    sums = run_transform(lake, "objects_in_boxes", DETECTIONS, ["k"], {"boxes": boxes}, min_score=0.6, step=0.2)
    for box, _, *found in sums.rows():
        half = (bounds[box, 2:] - bounds[box, :2]) / 2
        inside = (abs(x - x[box]) < half[0]) & (abs(y - y[box]) < half[1]) & (score >= 0.6)
        assert found == pytest.approx([2 * inside.sum(), 2 * score[inside].sum(), 4 * width[inside].sum()])
    assert sums.height == 30


def test_targeting_by_hand(tmp_path):
    lake = Lake(tmp_path / "lake").create()
    rows = pl.DataFrame({"cluster_id": list("abcdefghij"), "observed": range(10)})
    guesses = {"right": range(10), "swapped": [0, 9, 2, 3, 4, 5, 6, 7, 8, 1], "flat": [1] * 10}
    rows = pl.concat(rows.with_columns(model=pl.lit(name), predicted=pl.Series(v)) for name, v in guesses.items())
    rows = rows.with_columns(**dict.fromkeys(["low", "high", "prob_below_line", "percentile", "n_train", "validation"]))
    lake.write({LOOCV_PREDICTIONS: LOOCV_PREDICTIONS.conform(rows, survey="s", feature_set="f")}, "s", {})
    scores = (
        rows.select("model").unique().with_columns(**dict.fromkeys(column.name for column in POVERTY_SCORES.values))
    )
    lake.write({POVERTY_SCORES: POVERTY_SCORES.conform(scores, survey="s", feature_set="f")}, "s", {})
    found = query(tmp_path, "SELECT model, share_reached FROM targeting WHERE budget_share = 0.2").rows()
    assert dict(found) == pytest.approx({"right": 1, "swapped": 0.5, "flat": 0.2})


@pytest.mark.parametrize("higher_is", ["richer", "poorer"])
def test_clusters_that_tie_in_the_dark_are_reached_as_by_chance_among_them(tmp_path, higher_is):
    rows = survey_rows(100).with_columns(roofs=pl.col("roofs").rank("ordinal") > 60)
    rows = rows.with_columns(cons=(pl.col("cons") + 9 * pl.col("roofs")) ** (1 if higher_is == "richer" else -1))
    build(
        column_study(
            tmp_path, rows.cast({"roofs": pl.Int64}), f'models = ["gbdt", "linear"]\nhigher_is = "{higher_is}"'
        )
    )
    reached = query(tmp_path, "SELECT share_reached FROM targeting WHERE budget_share = 0.2").to_series()
    assert reached.to_list() == pytest.approx([20 / 60] * 2)
    ideal = rows.select(pl.corr("cons", "roofs", method="spearman").abs()).item()
    assert query(tmp_path, "SELECT spearman FROM poverty_scores").to_series().to_list() == pytest.approx([ideal] * 2)


def test_pooled_countries_are_held_out_in_turn_and_audited(tmp_path):
    for place, name in enumerate(["a/b", "c", "d"]):
        rows = survey_rows(30, place).with_columns(
            pl.col("lon") + 5 * place, country=pl.lit(name), **{f"only_{place}": 1}
        )
        rows.with_columns(pl.col("cons") * 3**place).drop("lat", "lon").write_csv(tmp_path / f"round_{place}.csv")
        rows.select("lat", "lon", "country", pl.col("id").cast(pl.Int64)).write_csv(tmp_path / f"gps_{place}.csv")
    text = """
        [surveys.s]
        table = "round_*.csv"
        locations = "gps_*.csv"
        id = ["country", "id"]
        target = "cons"
        hold_out = "Country"
        columns = { own = "roofs" }

        [audits.a]
        survey = "s"
        groups = ["roofs>50"]
        match_on = ["lat"]
    """
    build(write_study(tmp_path, text))
    rows = query(tmp_path, "FROM loocv_predictions JOIN survey_wide USING (cluster_id) ORDER BY cluster_id")
    assert rows.select("validation", "n_train").unique().rows() == [("held_out_groups", 60)]
    assert rows["cluster_id"][0] == "a%2Fb/000" and rows["only_2"].count() == 30 * 5
    unseen = rows.filter(country="d")
    assert unseen["predicted"].mean() < 0.6 * unseen["observed"].mean()
    assert query(tmp_path, "SELECT count(*) FROM fairness_gaps").item() == 5


def test_a_map_follows_its_raster_weighs_people_and_marks_the_unfamiliar(tmp_path):
    grid = Grid("EPSG:4326", Affine(0.02, 0, 29.8, 0, -0.02, 4.2), 300, 220)
    lon, lat = grid.to_lonlat(*np.meshgrid(np.arange(300) + 0.5, np.arange(220) + 0.5))
    write_raster(tmp_path / "lights.tif", grid, np.where(lat > 0.4, lon - 29, np.nan)[..., None])
    write_raster(tmp_path / "people.tif", grid, np.where(abs(lon - 31.5) < 0.1, 10.0, 0)[..., None])
    areas = [
        ((20, 20, 100, 60), {"N": "West"}),
        ((230, 20, 280, 60), {"N": "East"}),
        ((20, 200, 60, 215), {"N": "Dark"}),
    ]
    write_shapes(tmp_path / "areas.geojson", grid, areas)
    extra = 'rasters = { lights = "lights.tif" }\nmodels = "gbdt"\nmap = { area = "areas.geojson", name = "n" }'
    build(column_study(tmp_path, survey_rows(150).with_columns(cons=pl.col("lon") - 29), extra))

    assert query(tmp_path, "SELECT feature_set FROM poverty_scores WHERE is_headline").item() == "combined"
    boxes = query(tmp_path, "FROM poverty_map")
    west = boxes.filter(area_name="West")
    assert (west["predicted"] - (west["lon"] - 29)).abs().mean() < 0.08
    assert west["is_extrapolated"].mean() < 0.1 and boxes.filter(area_name="East")["is_extrapolated"].all()
    assert boxes.filter(area_name="Dark")["predicted"].count() == 0
    assert ground.area_m2(shapely.from_wkb(west["geometry"][0])) == pytest.approx(1e8, rel=0.001)
    means = "SELECT predicted, population FROM poverty_areas WHERE area_name = 'West'"
    assert query(tmp_path, means).row(0) == (pytest.approx(2.0, abs=0.05), None)
    edit(tmp_path / "earthtally.toml", '"n" }', '"n", population = "people.tif" }')
    build(tmp_path)
    assert query(tmp_path, means).row(0) == (pytest.approx(2.5, abs=0.08), pytest.approx(10 * 10 * 40))


def test_a_thin_area_lays_out_only_its_own_boxes():
    road = shapely.LineString([(0, 0), (10, 10)]).buffer(0.001)
    tracemalloc.start()
    boxes = tile_areas(np.array([road]), 1, "key")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 and len(boxes.ids) < 3000  # Its bounding box holds 1.2 million.
    assert boxes.shares["share"].sum() == pytest.approx(ground.area_m2(road) / 1e6, rel=0.002)


@pytest.mark.parametrize("fault", ["table", "map"])
def test_input_past_a_limit_is_refused_before_anything_large_is_hashed(tmp_path, monkeypatch, fault):
    extra = 'rasters = { lights = "lights.tif" }\nbox_km = 0.1\nmap = { area = "areas.geojson" }'
    world = Grid("EPSG:4326", Affine.identity(), 1, 1)
    write_shapes(column_study(tmp_path, extra=extra) / "areas.geojson", world, [((30, 0, 34, 4), {})])
    for name in {"lights.tif", "survey.csv" if fault == "table" else "lights.tif"}:
        with (tmp_path / name).open("ab") as file:
            file.truncate(3 * 2**30)
    hashed = []
    monkeypatch.setattr(hashes, "file_hash", lambda path: hashed.append(path.stat().st_size) or "hash")
    with pytest.raises(EarthtallyError, match="the limit"):
        build(tmp_path)
    assert sum(hashed) < 1e6


@needs_data
def test_nightlights_predict_consumption_in_uganda(tmp_path):
    text = f'[surveys.u]\ntable = "{DATA}/surveys/uganda_2012.csv"\nid = "id"\ntarget = "cons"\nmodels = "gbdt"\n'
    build(write_study(tmp_path, text + 'poverty_line = 1.9\ncolumns = { lights = "NL_*" }'))
    score, covered = query(tmp_path, "SELECT pearson_r2_log, interval_coverage FROM poverty_scores").row(0)
    assert score >= 0.43 and 0.87 <= covered <= 0.93
    assert query(tmp_path, "SELECT avg(prob_below_line) FROM loocv_predictions").item() == pytest.approx(
        0.175, abs=0.03
    )
    assert query(tmp_path, "SELECT share_reached FROM targeting WHERE budget_share = 0.2").item() > 0.28


def test_a_map_of_other_imagery_counts_that_imagerys_objects(tmp_path, weights):
    study = hamlet_study(tmp_path, weights, extra='[imagery.abroad]\nfiles = "abroad/imagery/*"\nsurveys_only = true')
    hamlets = pl.DataFrame(write_hamlets(study / "abroad", 9))
    hamlets.write_csv(study / "points.csv")
    write_hamlets(study / "abroad", 12)
    edit(study / "earthtally.toml", '["ridge"]', '["ridge"]\nmap = { points = "points.csv", imagery = "abroad" }')
    build(study)
    mapped = query(study, "FROM poverty_map WHERE feature_set = 'objects.parent.counts' ORDER BY box_id")
    assert np.corrcoef(mapped["predicted"], hamlets["cons"])[0, 1] > 0.95
    assert query(study, "SELECT count(*) FROM coverage WHERE imagery = 'abroad'").item() == 1
