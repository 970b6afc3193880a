"""Scenes from a catalogue."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from support import DATA, build, edit, needs_data, plan_of, query, states, study_of, write_study

from earthtally.assets.destruction.sites import image_on, site_dates
from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.sources import stac
from earthtally.sources.stac_items import items_to_use

SIDE = 64
TOKEN = "st=1&sig=S3CR3T"
GROUND = Grid("EPSG:32637", rasterio.Affine(10, 0, 500_000, 0, -10, 3_980_000), 2 * SIDE, SIDE)
REFLECTANCE = np.random.default_rng(0).integers(200, 3000, (3, SIDE, 2 * SIDE))
STUDY = """
    [sites.town]
    stac.url = "{0}/api/stac/v1"
    stac.collection = "s2"
    stac.from = 2024-01-01
    stac.max_cloud = 90
    stac.token_url = "{0}/api/sas/v1/token"
    area = "area.geojson"
    damage = "damage.csv"
    [destruction]
    pixel_m = 10
    patch_px = 8
"""
ONLY_SCENES = ("damage_labels", "patches", "patch_networks", "patch_scores", "destruction_models", "destruction_panel")


def item(server, date, half, baseline="05.00", cloudy_rows=0, **properties):
    """One of two tiles, as the Planetary Computer lists it."""
    name, grid = f"S2_{date}_{half}_{baseline}", GROUND.window(SIDE * half, 0, SIDE, SIDE)
    bands = REFLECTANCE[:, :, SIDE * half : SIDE * (half + 1)] + (1000 if baseline >= "04" else 0)
    classes = np.where(np.arange(SIDE)[:, None] < cloudy_rows, 9, np.full((SIDE, SIDE), 5))
    (server.folder / "box" / name).mkdir(parents=True, exist_ok=True)
    assets = {}
    for key, colour, values in zip(
        ["B04", "B03", "B02", "SCL"], ["red", "green", "blue", None], [*bands, classes], strict=True
    ):
        profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint16", "nodata": 0, "crs": grid.crs}
        with rasterio.open(
            server.folder / f"box/{name}/{key}.tif", "w", "COG", transform=grid.transform, **profile
        ) as file:
            file.write(values, 1)
        assets[key] = {"href": f"{server.url}/box/{name}/{key}.tif", "eo:bands": [{"common_name": colour}]}
    properties |= {"datetime": f"{date}T08:00:00Z", "s2:processing_baseline": baseline, "s2:mgrs_tile": f"T{half}"}
    outline = shapely.geometry.mapping(grid.footprint())
    return {"id": name, "collection": "s2", "geometry": outline, "properties": properties, "assets": assets}


@pytest.fixture
def catalogue(server, tmp_path):
    stac._tokens.clear()
    server.set(token=TOKEN)
    study = write_study(tmp_path / "study", STUDY.format(server.url))
    (study / "area.geojson").write_text(shapely.to_geojson(GROUND.footprint()))
    (study / "damage.csv").write_text("lon,lat,date,damage\n39.003,35.96,2024-02-01,destroyed\n")

    def publish(*items):
        (server.folder / "items.json").write_text(json.dumps(items))

    return study, publish


def pixels(study):
    plan = plan_of(study)
    site = plan.study.sites["town"]
    return {
        str(date): image_on(site, date, plan).mosaic().read(GROUND) for date in [None, *site_dates(site, plan).later]
    }


def test_items_become_dated_scenes_with_their_scales_and_masks(server, catalogue):
    study, publish = catalogue
    items = [item(server, "2024-01-05", half, "03.00") for half in (0, 1)]
    items += [item(server, "2024-02-01", 0, "03.00", cloudy_rows=SIDE), item(server, "2024-02-01", 0, cloudy_rows=16)]
    items += [item(server, "2024-02-01", 1), item(server, "2023-12-31", 0)]
    items += [
        item(server, "2024-02-06", 0, **{"eo:cloud_cover": 95}),
        item(server, "2024-02-07", 0) | {"collection": "x"},
    ]
    publish(*items)
    server.set(token=TOKEN, only="search", status=429, times=2)
    seen = pixels(study)
    expected = (REFLECTANCE.transpose(1, 2, 0) / 4000 * 255).round()
    assert list(seen) == ["None", "2024-02-01"] and seen["None"].valid.all()
    assert (~seen["2024-02-01"].valid).sum() == 16 * SIDE
    for each in seen.values():
        np.testing.assert_allclose(each.rgb[each.valid], expected[each.valid], atol=1)
    assert len(server.requests("token")) == 1 and not list(server.folder.parent.glob("cache/**/*.tif"))


def test_a_new_pass_is_a_new_partition_and_an_outage_loses_nothing(server, catalogue):
    study, publish = catalogue
    items = [item(server, date, 0) for date in ("2024-01-05", "2024-02-01")]
    publish(*items)
    build(study, skip=ONLY_SCENES, ok=False)
    publish(*items, item(server, "2024-02-06", 0), item(server, "2024-02-11", 0))
    server.set(token=TOKEN, only="2024-02-11", status=500)
    build(study, skip=ONLY_SCENES, ok=False)
    assert list(states(study, "patch_scores")) == [f"town.2024-02-{day}" for day in ("01", "06", "11")]
    assert not server.requests("2024-02-01_0")
    assert "2024-02-11" in query(study, "SELECT error FROM scenes WHERE error IS NOT NULL").item()
    server.set(token=TOKEN)
    build(study, skip=ONLY_SCENES, ok=False)
    assert query(study, "SELECT count(*), count(error) FROM scenes").row(0) == (4, 0)

    for fault in ({"only": "search", "cut_after": 200}, {"status": 500}):
        server.set(token=TOKEN, **fault)
        assert len(states(study, "patch_scores")) == 3 and states(study, "scenes")["sites.town"].is_fresh
    assert not [file for file in (study / "lake").rglob("*") if file.is_file() and b"S3CR3T" in file.read_bytes()]


def test_a_token_is_renewed_before_it_expires(server, catalogue):
    study, publish = catalogue
    publish(item(server, "2024-01-05", 0))
    server.set(token=TOKEN, lasts=60)
    pixels(study)
    server.set(token="sig=next")
    assert pixels(study)["None"].valid.any()


def test_a_static_catalogue_with_relative_links(server, catalogue):
    study, _ = catalogue
    common = {"stac_version": "1.0.0", "type": "Catalog", "description": "d"}
    one = item(server, "2024-01-05", 0) | {
        "type": "Feature",
        "stac_version": "1.0.0",
        "bbox": [0, 0, 1, 1],
        "links": [],
    }
    for asset in one["assets"].values():
        asset["href"] = asset["href"].replace(f"{server.url}/box", ".")
    files = {
        "catalog.json": common | {"id": "root", "links": [{"rel": "child", "href": "box/event.json"}]},
        "box/event.json": common | {"id": "s2", "links": [{"rel": "item", "href": "item.json"}]},
        "box/item.json": one | {"id": "11/0313/1030"},
    }
    for name, content in files.items():
        (server.folder / name).write_text(json.dumps(content))
    server.set()
    edit(study / "earthtally.toml", "api/stac/v1", "catalog.json")
    edit(study / "earthtally.toml", f'stac.token_url = "{server.url}/api/sas/v1/token"', "")
    assert pixels(study)["None"].valid.mean() == 0.5
    edit(study / "earthtally.toml", '"s2"', '"s3"')
    assert 'has no item of "s3"' in states(study, "scenes")["sites.town"].reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [("", 'needs "area"'), ('area = "a"\nfiles = "b"', "not both")],
)
def test_a_catalogue_needs_an_area_and_replaces_files(tmp_path, keys, words):
    with pytest.raises(EarthtallyError, match=words):
        study_of(tmp_path, f'[imagery.i]\nstac = {{ url = "https://example.org", collection = "c" }}\n{keys}')


@needs_data
@pytest.mark.parametrize(
    ("name", "parts", "scaling", "is_signed"),
    [
        ("earth_search_sentinel-2-c1-l2a", "red green blue scl", [1e-4, -0.1], False),
        ("earth_search_sentinel-2-l2a", "red green blue scl", [1e-4, 0], False),
        ("planetary_computer_sentinel-2-l2a", "red green blue scl", [1e-4, -0.1], True),
        ("earth_search_landsat-c2-l2", "red green blue qa_pixel", [2.75e-5, -0.2], False),
        ("planetary_computer_landsat-c2-l2", "red green blue qa_pixel", [2.75e-5, -0.2], True),
        ("maxar_item", "visual", None, False),
    ],
)
def test_real_items(server, tmp_path, name, parts, scaling, is_signed):
    raw = json.loads((DATA / f"stac/{name}.json").read_text())
    pages = [json.loads(page.read_text())["features"] for page in sorted(DATA.glob("stac/earth_search_page*"))]
    (server.folder / "items.json").write_text(json.dumps([raw, *pages[0], *pages[1]]))
    (tmp_path / "a.geojson").write_text(json.dumps(raw["geometry"]))
    text = f'[imagery.i]\narea = "a.geojson"\nstac.url = "{server.url}/api/stac/v1"\n'
    text += f'stac.collection = "{raw["collection"]}"'
    imagery = study_of(tmp_path, text).imagery["i"]
    files = stac.ItemFiles.search(imagery.stac, imagery.area)
    assert sorted(name.rpartition("/")[2][:-4] for name in files.names()) == sorted(parts.split())
    asset = files.servers.assets[next(name for name in files.names() if name.endswith(f"{parts.split()[0]}.tif"))]
    assert asset.scaling == scaling and asset.token_url == (f"{server.url}/api/sas/v1/token" if is_signed else None)
    assert not asset.href.endswith(".jp2")


def test_a_pass_in_two_strips_keeps_both_and_takes_the_local_day(server, tmp_path):
    section = study_of(tmp_path, STUDY.format(server.url)).sites["town"].stac
    strips = [item(server, "2024-01-05", 0) | {"id": str(south)} for south in (-30, -31)]
    for strip in strips:
        strip["geometry"] = shapely.geometry.mapping(shapely.box(150, int(strip["id"]), 151, int(strip["id"]) + 1))
        strip["properties"]["datetime"] = "2024-01-05T23:59:00Z"
    assert [each.date for each in items_to_use(strips, section, shapely.box(150, -31, 151, -29))] == ["2024-01-06"] * 2
