"""One scene gives the same count however its files come."""

import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from support import DATA, build, cli, edit, hamlet_study, needs_data, query, states, write_study

from earthtally.core.cells import cell_bounds, cells_near
from earthtally.core.grid import Grid
from earthtally.demo.drawing import draw_scene, scatter, utm_grid, write_raster, write_shapes

SIDE, OBJECTS = 1100, 600
GRID = utm_grid(460_000, 112_000, SIDE, SIDE)
AREA_M2 = (SIDE / 2) ** 2
RANDOM = np.random.default_rng(0)
THINGS = scatter(["hut", "house", "truck"] * (OBJECTS // 3), 0, 0, SIDE, RANDOM)
RGB = draw_scene(GRID, THINGS, RANDOM)


@pytest.fixture
def scan(tmp_path, weights):
    def scan(files="*.tif", extra="", model=weights):
        shutil.copyfile(model, tmp_path / "w.pt")
        text = '[compute]\nbackend = "torch"\n[detectors.d]\nweights = "w.pt"\npixel_m = 0.5\n'
        text += f'[imagery.i]\nfiles = "{files}"\n'
        build(write_study(tmp_path, text + extra))
        sql = "SELECT (SELECT count(*) FROM detections WHERE score >= 0.4), sum(area_m2) FROM coverage"
        return query(tmp_path, sql).row(0)

    return scan


def centred_on(lon, lat):
    """A grid of true half metres."""
    return Grid(
        f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84", Affine(0.5, 0, -SIDE / 4, 0, -0.5, SIDE / 4), SIDE, SIDE
    )


def write_tiles(folder, step, size):
    for top in range(0, SIDE, step):
        for left in range(0, SIDE, step):
            part = RGB[top : top + size, left : left + size]
            write_raster(folder / f"{top}_{left}.tif", GRID.window(left, top, *part.shape[1::-1]), part)


def write_warped(folder, crs, grid=GRID):
    write_raster(folder / "source.tiff", grid, RGB)
    with (
        rasterio.open(folder / "source.tiff") as source,
        WarpedVRT(source, crs=crs, resampling=Resampling.cubic) as warped,
    ):
        rasterio.shutil.copy(warped, folder / "warped.tif", driver="GTiff")


CORNER = cell_bounds(next(iter(cells_near(np.array([shapely.Point(32.6, 1)])))))[:2]
TURNED = Grid(GRID.crs, GRID.transform @ Affine.rotation(90), SIDE, SIDE)
FORMS = {
    "whole": lambda folder: write_raster(folder / "a.tif", GRID, RGB),
    "small files": lambda folder: write_tiles(folder, 170, 170),
    "overlapping files": lambda folder: write_tiles(folder, 300, 450),
    "degrees": lambda folder: write_warped(folder, "EPSG:4326"),
    "Web Mercator at 60 north": lambda folder: write_warped(folder, "EPSG:3857", centred_on(25, 60)),
    "degrees at 60 north": lambda folder: write_warped(folder, "EPSG:4326", centred_on(25, 60)),
    "four cells": lambda folder: write_raster(folder / "a.tif", centred_on(*CORNER), RGB),
    "antimeridian": lambda folder: write_raster(folder / "a.tif", centred_on(180, -17), RGB),
    "turned": lambda folder: write_raster(folder / "a.tif", TURNED, RGB),
    "askew": lambda folder: write_raster(
        folder / "a.tif", Grid(GRID.crs, GRID.transform @ Affine.rotation(8), SIDE, SIDE), RGB
    ),
    "16 bits": lambda folder: write_raster(folder / "a.tif", GRID, RGB.astype(np.uint16) * 8),
    "floats": lambda folder: write_raster(folder / "a.tif", GRID, RGB / np.float32(255)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_count_and_the_area_do_not_depend_on_the_files(tmp_path, scan, form):
    FORMS[form](tmp_path)
    count, area = scan()
    assert count == pytest.approx(OBJECTS, rel=0.015)
    assert area == pytest.approx(AREA_M2, rel=0.01)
    if form in ("four cells", "antimeridian"):
        assert query(tmp_path, "SELECT count(DISTINCT cell) FROM detections").item() == (
            4 if form == "four cells" else 2
        )
        assert query(tmp_path, "SELECT max(abs(lon)) FROM detections").item() <= 180


def test_objects_are_where_they_were_drawn_and_a_vrt_follows_its_source(tmp_path, scan):
    write_raster(tmp_path / "a.tif", GRID, RGB)
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "m.vrt", driver="VRT")
    scan("m.vrt")
    found = query(tmp_path, "SELECT lon, lat, geometry FROM detections WHERE score >= 0.4")
    spots = np.column_stack(GRID.to_pixels(found["lon"], found["lat"]))
    assert np.median([np.hypot(*(spots - (thing.x, thing.y)).T).min() for thing in THINGS]) < 1
    assert shapely.contains_xy(
        shapely.from_wkb(found["geometry"].to_numpy()), *found.select("lon", "lat").to_numpy().T
    ).all()
    write_raster(tmp_path / "a.tif", GRID, np.full_like(RGB, 90))
    assert scan("m.vrt")[0] == 0


@pytest.mark.parametrize("key", ["masks", "area"])
def test_cloud_and_ground_outside_the_area_are_unobserved(tmp_path, scan, key):
    write_raster(tmp_path / "a.tif", GRID, RGB)
    write_shapes(tmp_path / "west.geojson", GRID, [((-50, -50, 440, SIDE + 50), {})])
    west = sum(thing.x < 440 for thing in THINGS)
    expected = (west, 0.4 * AREA_M2) if key == "area" else (OBJECTS - west, 0.6 * AREA_M2)
    assert scan(extra=f'{key} = "west.geojson"') == pytest.approx(expected, rel=0.015)


def test_the_nearest_date_wins_and_another_scene_fills_its_cloud(tmp_path, scan):
    write_raster(tmp_path / "2012-01-01.tif", GRID, RGB)
    write_raster(tmp_path / "2020-01-01.tif", GRID, np.full_like(RGB, 90))
    assert scan()[0] == 0
    assert scan(extra="date = 2013-06-01")[0] == pytest.approx(OBJECTS, rel=0.015)
    write_shapes(tmp_path / "2020-01-01.geojson", GRID, [((-50, -50, SIDE + 50, SIDE + 50), {})])
    assert scan(extra='masks = "*.geojson"') == pytest.approx((OBJECTS, AREA_M2), rel=0.015)


def test_obb_weights_give_rotated_boxes(tmp_path, scan):
    from earthtally.models.detection.architectures import layout  # isort: skip (sets Ultralytics' environment first)
    from earthtally.models.detection.checkpoints import save  # isort: skip (sets Ultralytics' environment first)
    from ultralytics.nn.tasks import OBBModel

    plan = layout("tiny") | {"nc": 1}
    plan["head"][-1][2:] = ["OBB", ["nc", 1]]
    model = OBBModel(plan, verbose=False)
    head = model.model[-1]
    for branch in (*head.cv2, *head.cv3, *head.cv4):
        branch[-1].weight.data.zero_()
    for box, score, angle, chance in zip(head.cv2, head.cv3, head.cv4, (-9.0, 3.0), strict=True):
        box[-1].bias.data.view(4, 16)[:, 2:] = -30  # Half a stride to each side.
        score[-1].bias.data[:], angle[-1].bias.data[:] = chance, 0  # An angle of 45 degrees.
    save(model, tmp_path / "obb.pth")
    write_raster(tmp_path / "a.tif", GRID.window(0, 0, 160, 160), RGB[:160, :160])
    assert scan(model=tmp_path / "obb.pth")[0] == pytest.approx(100, abs=21)
    row = query(tmp_path, "FROM detections").row(0, named=True)
    outline = shapely.from_wkb(row["geometry"])
    assert (row["width_m"], outline.area / outline.envelope.area) == pytest.approx((8, 0.5), rel=0.01)


@pytest.mark.parametrize("damage", ["truncated", "zeroed", "never readable"])
def test_a_corrupt_file_fails_its_own_cell_by_name(tmp_path, weights, damage):
    study = hamlet_study(tmp_path, weights)
    if damage == "zeroed":
        build(study)
    file = study / "imagery/1.tif"
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2] if damage == "truncated" else bytes(1000))
    build(study, ok=False)
    cells = states(study, "detections").values()
    assert sorted(status.state for status in cells) == ["failed", "fresh", "fresh", "fresh"]
    assert all("imagery/1.tif is corrupt or truncated" in status.reason for status in cells if status.reason)
    assert states(study, "cluster_features")["hamlets"].reason.startswith("waits for detections")
    file.write_bytes(whole)
    build(study)
    assert query(study, "SELECT n FROM poverty_scores LIMIT 1").item() == 36


def test_a_partly_imaged_box_is_scaled_or_left_out(tmp_path, weights):
    study = hamlet_study(tmp_path, weights)
    grid = utm_grid(460_000, 112_000, 288, 288)
    write_shapes(study / "cloud.geojson", grid, [((0, 0, 26, 96), {}), ((96, 0, 166, 96), {})])
    edit(study / "earthtally.toml", '*.tif"', '*.tif"\nmasks = "cloud.geojson"')
    build(study)
    sql = (
        "SELECT value, coverage FROM cluster_features WHERE feature_set = 'objects.child.counts' AND feature = 'house'"
    )
    (value, share), (nothing, little) = query(study, sql + " ORDER BY cluster_id LIMIT 2").rows()
    assert (share, little, nothing) == (pytest.approx(0.75, abs=0.02), pytest.approx(0.25, abs=0.02), None)
    assert value > 0 and value * share == pytest.approx(round(value * share))
    assert "under half" in query(study, "SELECT excluded FROM clusters WHERE cluster_id = '0-1'").item()


@pytest.mark.parametrize("is_built", [False, True])
def test_imagery_limited_to_a_survey_that_cannot_be_read_fails_with_it_and_loses_nothing(tmp_path, weights, is_built):
    study = hamlet_study(tmp_path, weights)
    edit(study / "earthtally.toml", '*.tif"', '*.tif"\nsurveys_only = true')
    if is_built:
        build(study)
        (study / "lake/tables/surveyed_clusters/hamlets.parquet").unlink()
    edit(study / "survey.csv", "cons", "con")
    assert 'survey.csv has no column "cons"' in cli("run", "--only", "detections", cwd=study, ok=False).stderr
    assert [status.state for status in states(study, "detections").values()] == ["failed"]
    build(study, ok=False)
    assert query(study, "FROM coverage").height == 4 * is_built


def test_imagery_can_be_limited_to_its_surveys_cells(tmp_path, weights):
    study = hamlet_study(tmp_path, weights)
    write_raster(study / "imagery/far.tif", utm_grid(600_000, 200_000, 64, 64), RGB[:64, :64])
    assert len(states(study, "detections")) == 5
    edit(study / "earthtally.toml", '*.tif"', '*.tif"\nsurveys_only = true')
    assert len(states(study, "detections")) == 4


@needs_data
@pytest.mark.parametrize("name", sorted(path.stem for path in DATA.glob("rasters/*.tif")))
def test_real_rasters_are_scanned_with_their_observed_area(scan, name):
    from pyproj import Geod, Transformer

    with rasterio.open(DATA / f"rasters/{name}.tif") as file:
        values, seen = file.read(), file.dataset_mask() > 0
        corners = [
            file.transform @ spot for spot in [(0, 0), (file.width, 0), (file.width, file.height), (0, file.height)]
        ]
        whole = abs(
            Geod(ellps="WGS84").polygon_area_perimeter(
                *Transformer.from_crs(file.crs, 4326, always_xy=True).transform(*zip(*corners, strict=True))
            )[0]
        )
    seen &= values[:3].any(0) & ~((values == 255).all(0) & ("town" in name))
    area = scan(DATA / f"rasters/{name}.tif", "bands = [5, 3, 2]" * ("8band" in name))[1]
    assert area == pytest.approx(whole * seen.mean(), rel=0.015)
