import datetime
import re
import shutil

import numpy as np
import polars as pl
import pytest
import rasterio
import rasterio.shutil
from clouds import clouded
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from support import DATA, build, edit, needs_data, query, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.demo.city import ORIGIN, PATCH_PX, write_city
from earthtally.demo.drawing import utm_grid, write_raster, write_shapes
from earthtally.models.destruction import training
from earthtally.sources.events import read_events
from earthtally.study.file import load_study

GRID = utm_grid(*ORIGIN, 40 * PATCH_PX, 40 * PATCH_PX)
PANEL = "FROM destruction_panel WHERE site = 'city' ORDER BY date, patch_id"


def read(path):
    with rasterio.open(path) as file:
        return file.read().transpose(1, 2, 0)


@pytest.fixture
def city(demo_copy):
    """The demo's trained study, less its other subjects."""
    file = demo_copy / "earthtally.toml"
    file.write_text("[sites.city]" + file.read_text().partition("[sites.city]")[2])
    return demo_copy


def test_a_new_image_is_scored_without_retraining_and_revises_only_provisional_dates(city):
    before = query(city, PANEL)
    write_raster(city / "city/images/2020-11-01.tif", GRID, read(city / "city/images/2020-03-01.tif"))
    made = build(city)
    assert [key for step, key in made if step.startswith(("patch", "destruction_models"))] == ["city.2020-11-01"]
    after = query(city, PANEL)
    settled = before.filter(~pl.col("is_provisional"))
    assert after.head(settled.height).equals(settled) and before.height - settled.height == 2 * 1600
    assert after.filter("is_provisional")["date"].unique().sort().dt.month().to_list() == [10, 11]


def test_dates_may_differ_in_footprint_crs_resolution_brightness_and_shift(city):
    expected = query(city, "FROM destruction_panel WHERE date = '2020-10-01' ORDER BY patch_id")
    rgb = read(last := city / "city/images/2020-10-01.tif")
    write_raster(city / "source.tiff", GRID.window(4, -3, 720, 960), (rgb[:, :720] * 0.75).astype(np.uint8))
    with rasterio.open(city / "source.tiff") as source:
        shape = rasterio.warp.calculate_default_transform(
            source.crs, "EPSG:3857", 720, 960, *source.bounds, resolution=0.4
        )
        options = dict(zip(("transform", "width", "height"), shape, strict=True))
        with WarpedVRT(source, crs="EPSG:3857", resampling=Resampling.cubic, **options) as warped:
            rasterio.shutil.copy(warped, last, driver="GTiff")
    write_shapes(city / "cloud_2020-10-01.geojson", GRID, [((0, 0, 960, 240), {})])
    edit(city / "earthtally.toml", "[destruction]", 'masks = "cloud_*.geojson"\n[destruction]')
    assert ("patch_networks", "study") not in build(city)

    found = query(city, "FROM destruction_panel WHERE date = '2020-10-01' ORDER BY patch_id")
    seen = found["score"].is_not_null()
    assert seen.sum() == pytest.approx(30 * 30, abs=30) and found.filter(~seen)["is_destroyed"].count() == 0
    assert ((found["cnn_score"] > 0.5) == (expected["cnn_score"] > 0.5)).filter(seen).mean() > 0.98


def test_a_kept_model_scores_an_unlabelled_site_and_never_tests_on_its_training_ground(city, tmp_path):
    expected, other = query(city, PANEL), tmp_path / "other"
    write_city(other / "town", np.random.default_rng(9), across=16)
    shutil.copytree(city / "city", other / "city")
    shutil.copyfile(city / "lake" / query(city, "SELECT weights FROM destruction_models").item(), other / "kept.pt")
    text = (
        city / "earthtally.toml"
    ).read_text() + 'weights = "kept.pt"\n[sites."<town>"]\nimages = "town/images/*.tif"'
    build(write_study(other, text))
    assert query(other, PANEL).equals(expected)
    town = query(other, "FROM destruction_timeline WHERE site = '<town>' ORDER BY date").row(-1, named=True)
    assert (town["is_validated"], town["estimated_destroyed"], town["buildings_destroyed"]) == (False, None, None)
    assert town["n_flagged"] == pytest.approx(pl.read_csv(other / "town/planted.csv").height, rel=0.2)

    edit(other / "earthtally.toml", "patch_px = 24", "patch_px = 32")
    with pytest.raises(EarthtallyError, match="trained with patch_px = 24"):
        build(other)


def small_city(folder, monkeypatch, site="", architecture="cnn"):
    monkeypatch.setattr(training, "CNN_SEARCH", training.CNN_SEARCH[:1])
    monkeypatch.setattr(training, "STEPS", (100, 100))
    write_city(folder, np.random.default_rng(4))
    for month in (2, 3, 5, 6, 7, 9, 10):
        (folder / f"images/2020-{month:02d}-01.tif").unlink()
    text = f'[destruction]\npatch_px = 24\narchitecture = "{architecture}"\n[sites.city]\nimages = "images/*.tif"\n'
    return write_study(folder, text + 'damage = "damage.csv"\n' + site)


def test_shuffled_labels_score_at_chance(tmp_path, monkeypatch):
    small_city(tmp_path, monkeypatch)
    lon, lat = GRID.to_lonlat(*np.random.default_rng(0).uniform(0, 960, (2, 300)))
    pl.DataFrame({"lon": lon, "lat": lat, "SensDt": "2020-08-01", "DmgCls": 1}).write_csv(tmp_path / "damage.csv")
    build(tmp_path)
    for ap, auc, share in query(tmp_path, "SELECT ap, auc, share_destroyed FROM destruction_scores").rows():
        assert ap < share + 0.06 and auc == pytest.approx(0.5, abs=0.1)


def test_the_siamese_default_with_a_late_baseline_and_a_no_analysis_zone(tmp_path, monkeypatch):
    from earthtally.models.imagenet import pretrained_resnet18

    try:
        pretrained_resnet18()
    except EarthtallyError:
        pytest.skip("the ImageNet weights cannot be fetched")
    small_city(tmp_path, monkeypatch, 'baseline = 2020-04-15\nno_analysis = "zone.geojson"', "resnet18")
    write_shapes(tmp_path / "zone.geojson", GRID, [((0, 0, 960, 192), {})])
    build(tmp_path)
    panel = query(
        tmp_path, "SELECT p.*, is_no_analysis, block_id FROM destruction_panel AS p JOIN patches USING (patch_id)"
    )
    zone, early = panel.filter("is_no_analysis"), panel.filter("was_destroyed_at_baseline")
    assert (zone.height, zone["label"].count(), zone["split"].count(), zone["score"].count()) == (320, 0, 0, 320)
    assert early.height > 10 and early["is_destroyed"].count() == early.height and not early["label"].sum()
    assert query(tmp_path, "SELECT n_destroyed_at_baseline FROM destruction_timeline").item() == early.height
    assert panel.drop_nulls("split").group_by("block_id").agg(pl.n_unique("split"))["split"].max() == 1
    assert query(tmp_path, "SELECT min(auc) FROM destruction_scores").item() > 0.9


def test_a_cloud_is_unobserved_on_any_date_and_changes_no_other(city):
    def flags():
        return query(city, "FROM destruction_timeline ORDER BY date")

    expected, late = flags(), city / "city/images/2020-10-01.tif"
    write_raster(late, GRID, clouded(read(late), 0.5)[0])
    baseline = read(first := city / "city/images/2020-01-01.tif")
    write_raster(first, GRID, clouded(baseline, 0.5, seed=1)[0])
    write_raster(city / "city/images/2019-12-01.tif", GRID, (baseline * 0.9).astype(np.uint8))
    shutil.copyfile(city / "lake" / query(city, "SELECT weights FROM destruction_models").item(), city / "kept.pt")
    edit(city / "earthtally.toml", "[destruction]", 'baseline = 2020-01-01\n[destruction]\nweights = "kept.pt"')
    build(city)
    found = flags()
    assert 0.2 < found["share_observed"][-1] < 0.8 < 0.95 < found["share_observed"][:-1].min()
    assert found["n_flagged"][:-1].to_list() == pytest.approx(expected["n_flagged"][:-1].to_list(), abs=8)
    assert found["n_flagged"][-1] <= expected["n_flagged"][-1] and found["buildings_destroyed"].is_sorted()


def test_the_same_images_as_16_bit_and_a_cutoff_of_ones_own(city):
    expected = query(city, PANEL)
    for month in (9, 10):
        image = city / f"city/images/2020-{month:02d}-01.tif"
        write_raster(image, GRID, read(image).astype(np.uint16) * 40)
    edit(city / "earthtally.toml", "[destruction]", "[destruction]\ncutoff = 0.999999")
    build(city)
    found = query(city, PANEL)
    assert found["score"].equals(expected["score"]) and (found["is_destroyed"] == (found["score"] >= 0.999999)).all()


def test_an_assessment_alone_gives_buildings_by_district(tmp_path):
    """Of three points, one is in a house, one misses its house by 4 m, and one has none. One is downgraded later."""
    houses = [(100, 100, 120, 120), (200, 100, 220, 120), (300, 100, 320, 120), (600, 100, 620, 120)]
    write_shapes(tmp_path / "b.geojson", GRID, [(box, {"id": name}) for box, name in zip(houses, "abcd", strict=True)])
    halves = [
        ((0, 0, 480, 400), {"name": "west"}),
        ((480, 0, 960, 400), {"name": "east"}),
        ((0, 9000, 90, 9090), {"name": "far"}),
    ]
    write_shapes(tmp_path / "q.geojson", GRID, halves)
    lon, lat = GRID.to_lonlat([110, 228, 700, 310] * 2, [110, 110, 200, 110] * 2)
    classes = [
        "Destroyed",
        "Moderate Damage",
        "Moderate Damage",
        "Moderate Damage",
        "Severe Damage",
        "Destroyed",
        "Destroyed",
        "Severe Damage",
    ]
    pl.DataFrame(
        {"lon": lon, "lat": lat, "date": ["2022-03-01"] * 4 + ["2022-05-01"] * 4, "damage": classes}
    ).write_csv(tmp_path / "d.csv")
    text = '[sites.x]\ndamage = "d.csv"\nbuildings = "b.geojson"\ndistricts = { file = "q.geojson", name = "name" }\n'
    build(write_study(tmp_path, text), skip=())
    counts = "SELECT list(buildings_destroyed ORDER BY date, area_name) FROM destruction_areas"
    assert query(tmp_path, counts).item().to_list() == [0, None, 1, 1, None, 2]
    fallen = query(tmp_path, "SELECT building_id, month(first_destroyed) FROM building_damage ORDER BY ALL").rows()
    assert fallen == [("a", 3), ("b", 5), ("c", None), ("d", None), ("point-3", 5)]
    build(write_study(tmp_path, text + 'counts_as_destroyed = ["destroyed", "severe"]'))
    assert query(tmp_path, "SELECT buildings_destroyed, is_known FROM destruction_timeline ORDER BY date").rows() == [
        (1, True),
        (4, True),
    ]


def test_labels_are_counted_without_images(tmp_path):
    (tmp_path / "d.csv").write_text("lon,lat,SensDt,DmgCls\n38,36,2015-01-22,Destroyed\n")
    build(write_study(tmp_path, '[sites.x]\ndamage = "d.csv"'))
    assert query(tmp_path, "SELECT buildings_destroyed, is_known FROM destruction_timeline").rows() == [(1, True)]
    assert query(tmp_path, "SELECT date, damage FROM damage_labels").rows() == [
        (datetime.date(2015, 1, 22), "destroyed")
    ]


def test_the_review_queue_and_the_fatalities(demo):
    queue = query(demo, "FROM review_queue")
    assert queue["score"].is_sorted(descending=True) and queue["first_flagged"].min() == datetime.date(2020, 9, 1)
    events = pl.read_csv(demo / "city/events.csv", try_parse_dates=True, glob=False)
    for date, deaths in query(demo, "SELECT date, deaths FROM destruction_vs_fatalities").rows():
        assert deaths == events.filter(pl.col("date") <= date)["deaths"].sum()


def test_the_deaths_of_a_long_event_are_spread_over_its_days(city):
    lon, lat = GRID.to_lonlat(480, 480)
    rows = {"date_start": ["2019-12-23", "2020-02-10"], "date_end": ["2020-03-31", "2020-02-10"], "best": [1000, 7]}
    pl.DataFrame(rows).with_columns(lat=float(lat), lon=float(lon)).write_csv(city / "city/events.csv")
    build(city)
    deaths = query(city, "SELECT deaths FROM destruction_vs_fatalities ORDER BY date")["deaths"].to_list()
    assert deaths[:4] == [310, 607, 907, 907]  # Ten a day, from the day after the baseline of 1 January.


@needs_data
def test_ucdp_events_at_a_towns_centre_are_never_patch_level(tmp_path):
    text = f'[sites.x]\ndamage = "d"\nevents = "{DATA}/damage/raqqa/ucdp_events.csv"'
    events = read_events(load_study(write_study(tmp_path, text) / "earthtally.toml").sites["x"].events)
    centre = events.filter(lat=35.952829)
    assert (events.height, centre.height, centre["excluded"].count(), centre["is_local"].sum()) == (774, 622, 622, 622)


def test_an_undated_image_is_named(tmp_path, monkeypatch):
    shutil.copyfile(small_city(tmp_path, monkeypatch) / "images/2020-01-01.tif", tmp_path / "images/latest.tif")
    with pytest.raises(EarthtallyError, match=re.escape("images/latest.tif has no date")):
        build(tmp_path)


def test_a_site_that_has_only_its_baseline_waits_for_an_image(city):
    write_city(city / "town", np.random.default_rng(9), across=8)
    with (city / "earthtally.toml").open("a") as file:
        file.write('[sites.town]\nimages = "town/images/2020-01-*.tif"\n')
    assert ("patch_networks", "study") not in build(city, skip=())
    sites = "SELECT site, count(DISTINCT patch_id) FROM {} GROUP BY ALL"
    assert dict(query(city, sites.format("patches")).rows()) == {"city": 1600, "town": 64}
    assert dict(query(city, sites.format("destruction_panel")).rows()) == {"city": 1600}
