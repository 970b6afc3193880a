import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from support import DATA, needs_data, paths_to

from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.core.paths import date_in_path
from earthtally.demo.drawing import utm_grid, write_raster
from earthtally.sources.mosaic import Mosaic
from earthtally.sources.products import Delivery
from earthtally.sources.scenes import describe_scene

GRID = utm_grid(460_000, 112_000, 400, 400)


def mosaic_of(path, bands=None):
    return Mosaic([describe_scene(paths_to(path), Delivery((path.name,)), bands, "imagery.x.bands")])


def written(tmp_path, pixels, grid=GRID, bands=None):
    write_raster(tmp_path / "s.tif", grid, pixels)
    return mosaic_of(tmp_path / "s.tif", bands)


def test_pixels_come_back_in_place_as_rgb(tmp_path):
    rgb = np.random.default_rng(0).integers(1, 255, (400, 400, 3), np.uint8)
    pixels = written(tmp_path, rgb).read(GRID.window(-10, 50, 100, 100))
    assert (pixels.rgb[:, 10:] == rgb[50:150, :90]).all()
    assert pixels.valid[:, 10:].all() and not pixels.valid[:, :10].any()


def test_finer_pixels_are_averaged(tmp_path):
    stripes = np.broadcast_to(np.tile(np.uint8([50, 150]), 200)[:, None, None], (400, 400, 3))
    for pixel_m in (1, 2, 4):
        grid = utm_grid(460_000, 112_000, 50, 50, pixel_m)
        assert np.unique(written(tmp_path, stripes).read(grid).rgb).tolist() == [100]


def test_one_stretch_serves_the_whole_scene(tmp_path):
    ramp = np.broadcast_to(np.linspace(200, 2000, 400).astype(np.uint16)[:, None], (400, 400, 1))
    mosaic = written(tmp_path, ramp)
    whole, part = mosaic.read(GRID).rgb, mosaic.read(GRID.window(100, 0, 50, 50)).rgb
    assert (whole[:50, 100:150] == part).all() and (whole.min(), whole.max()) == (0, 255)


def test_ambiguous_bands_name_the_key(tmp_path):
    bands = np.broadcast_to(np.arange(10, 90, 10, np.uint8), (400, 400, 8))
    with rasterio.Env(), pytest.raises(EarthtallyError, match=r"8 bands.*Set imagery\.x\.bands"):
        written(tmp_path, bands)
    assert written(tmp_path, bands, bands=[5, 3, 2]).read(GRID).rgb[0, 0].tolist() == [50, 30, 20]


def test_blank_margins_are_unobserved_but_white_roofs_and_black_shadows_are_not(tmp_path):
    rgb = np.full((400, 400, 3), 90, np.uint8)
    rgb[:5], rgb[:, -7:], rgb[250:380, 20:150] = 0, 255, 255
    blank = (rgb != 90).any(2)
    rgb[50:130, 50:130], rgb[200:215, 200:300] = 255, 0
    mosaic = written(tmp_path, rgb)
    assert (mosaic.read(GRID).valid == ~blank).all()
    for left, top in [(0, 100), (100, 240), (140, 370), (350, 0)]:
        assert (mosaic.read(GRID.window(left, top, 30, 30)).valid == ~blank[top : top + 30, left : left + 30]).all()


def test_a_wide_window_follows_a_curved_projection(tmp_path):
    grid = Grid("EPSG:4326", Affine(0.01, 0, 30, 0, -0.01, 64), 600, 400)
    rows = np.broadcast_to((np.arange(400) // 2 + 10).astype(np.uint8)[:, None, None], (400, 600, 3))
    target = utm_grid(400_000, 7_000_000, 200, 200, 1000)
    _, expected = grid.to_pixels(*target.to_lonlat(*np.meshgrid(np.arange(200) + 0.5, np.arange(200) + 0.5)))
    assert np.abs(written(tmp_path, rows, grid).read(target).rgb[..., 0] - (expected / 2 + 9.5)).max() < 1


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("raqqa_2017-05-08.tif", "2017-05-08"),
        ("2016-01-01/2017_05_08/tile_0001.tif", "2017-05-08"),
        ("S2A_MSIL2A_20170508T081611.tif", "2017-05-08"),
        ("2017/05/08/a.tif", "2017-05-08"),
        ("1114_2048_0_2688_640.tif", "None"),
    ],
)
def test_dates_in_paths(name, date):
    assert str(date_in_path(name)) == date


@needs_data
@pytest.mark.parametrize("name", ["usgs_hro_alpha", "usgs_hro_mask", "usgs_hro_nodata"])
def test_flagged_masks_agree_with_gdal(name):
    mosaic = mosaic_of(DATA / f"rasters/{name}.tif")
    with rasterio.open(DATA / f"rasters/{name}.tif") as file:
        assert (mosaic.read(mosaic.scenes[0].grid).valid == (file.dataset_mask() > 0)).mean() > 0.999


@pytest.mark.parametrize(("factor", "kind"), [(1, "uint16"), (8, "uint16"), (257, "uint16"), (1 / 255, "float32")])
@pytest.mark.parametrize("driver", ["GTiff", "COG"])
def test_bytes_saved_in_a_wider_type_are_read_as_they_were(tmp_path, factor, kind, driver):
    grid, rgb = utm_grid(460_000, 112_000, 600, 600), np.random.default_rng(0).integers(30, 200, (600, 600, 3))
    write_raster(tmp_path / "plain.tiff", grid, (rgb * factor).astype(kind))
    rasterio.shutil.copy(tmp_path / "plain.tiff", tmp_path / "a.tif", driver=driver)
    np.testing.assert_array_equal(mosaic_of(tmp_path / "a.tif").read(grid).rgb, rgb)


def test_oblong_pixels_are_averaged_only_along_their_short_side(tmp_path):
    grid = utm_grid(460_000, 112_000, 64, 64)
    rgb = np.random.default_rng(0).integers(1, 255, (64, 64, 3), np.uint8)
    write_raster(tmp_path / "a.tif", Grid(grid.crs, grid.transform @ Affine.scale(0.5, 1), 128, 64), rgb.repeat(2, 1))
    np.testing.assert_array_equal(mosaic_of(tmp_path / "a.tif").read(grid).rgb, rgb)


def test_a_glance_reads_the_overviews(tmp_path):
    grid = utm_grid(460_000, 112_000, 512, 512)
    write_raster(tmp_path / "a.tif", grid, np.full((512, 512, 3), 50, np.uint8))
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.build_overviews([2, 4])
        file.write(np.full((3, 512, 512), 90, np.uint8))
    mosaic = mosaic_of(tmp_path / "a.tif")
    assert [mosaic.read(grid.coarser(4), is_glance).rgb.mean() for is_glance in (True, False)] == [50, 90]
