"""Imagery as it is delivered gives the pixels of its tidy twin."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp
from support import DATA, build, needs_data, plan_of, query, write_study

from earthtally.assets.imagery.ground import footprints, mosaic_near
from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.demo.drawing import utm_grid, write_raster, write_shapes

GRID = utm_grid(460_000, 112_000, 200, 200)
HALF = Grid(GRID.crs, GRID.transform @ Affine.scale(2), 100, 100)
RGB = np.random.default_rng(0).integers((200, 900, 1600), (700, 1400, 2100), (200, 200, 3)).astype(np.uint16)
IS_GAP = np.broadcast_to((np.arange(200) >= 90) & (np.arange(200) < 100), (200, 200))


def pixels_of(folder, files="*.tif", extra="", grid=GRID):
    plan = plan_of(write_study(folder, f'[imagery.i]\nfiles = "{files}"\n{extra}'))
    build(folder)
    imagery = plan.study.imagery["i"]
    mosaic = mosaic_near(imagery, footprints(imagery, plan), plan)
    return mosaic.read(grid or mosaic.scenes[0].grid)


def tagged(path, pixels, grid=GRID, colours=None, **tags):
    write_raster(path, grid, pixels)
    with rasterio.open(path, "r+") as file:
        if colours:
            file.colorinterp = [ColorInterp[colour] for colour in colours.split()]
        for name, value in tags.items():
            setattr(file, name, value)


@pytest.fixture
def twin(tmp_path):
    """The scene with its gap tagged as no data."""
    tagged(tmp_path / "twin/a.tif", np.where(IS_GAP[..., None], 0, RGB).astype(np.uint16), nodata=0)
    expected = pixels_of(tmp_path / "twin")

    def is_like(found):
        return (found.valid == ~IS_GAP).all() and np.abs(found.rgb.astype(int) - expected.rgb).max() <= 1

    return is_like


@pytest.mark.parametrize(
    ("kind", "fill"), [("float32", -9999), ("float32", -3.4e38), ("int16", -32768), ("uint16", 65535)]
)
def test_an_untagged_fill_is_unobserved_and_no_part_of_the_stretch(tmp_path, twin, kind, fill):
    write_raster(tmp_path / "a.tif", GRID, np.where(IS_GAP[..., None], fill, RGB.astype(float)).astype(kind))
    assert twin(pixels_of(tmp_path))
    coarse = Grid(GRID.crs, GRID.transform @ Affine.scale(10), 20, 20)
    assert pixels_of(tmp_path, grid=coarse).valid.mean() == 0.95


@pytest.mark.parametrize("mask", ["polygons", "raster"])
def test_a_masked_cloud_is_no_part_of_the_stretch(tmp_path, twin, mask):
    write_raster(tmp_path / "a.tif", GRID, np.where(IS_GAP[..., None], 20_000 + RGB, RGB))
    assert pixels_of(tmp_path).rgb[~IS_GAP].max() < 20
    if mask == "raster":
        write_raster(tmp_path / "masks/a.tif", HALF, IS_GAP[::2, ::2, None].astype(np.uint8))
    else:
        (tmp_path / "masks").mkdir()
        write_shapes(tmp_path / "masks/a.geojson", GRID, [((90, -5, 100, 205), {})])
    assert twin(pixels_of(tmp_path, extra='masks = "masks/*"'))


def test_a_mask_of_unknown_classes_is_refused(tmp_path):
    write_raster(tmp_path / "a.tif", GRID, RGB)
    write_raster(tmp_path / "masks/a.tif", GRID, (RGB[..., :1] % 5).astype(np.uint8))
    with pytest.raises(EarthtallyError, match="does not say which is cloud"):
        pixels_of(tmp_path, extra='masks = "masks/*"')


@pytest.mark.parametrize(
    "tags",
    [
        {"colours": "red green blue undefined"},
        {"colours": "gray undefined undefined undefined"},
        {"colours": "red green blue alpha", "nodata": 0},
    ],
)
def test_transparent_pixels_are_unobserved_however_the_band_is_tagged(tmp_path, twin, tags):
    tagged(tmp_path / "a.tif", np.dstack([RGB, ~IS_GAP * 65535]).astype(np.uint16), **tags)
    assert twin(pixels_of(tmp_path))


def test_near_infrared_is_not_transparency(tmp_path):
    tagged(tmp_path / "a.tif", np.dstack([RGB, ~IS_GAP * RGB[..., 0]]), colours="red green blue undefined")
    assert pixels_of(tmp_path).valid.all()


PRODUCTS = {
    "Earth Search": (["B04.tif", "B03.tif", "B02.tif", "B08.tif"], "SCL.tif", (4, 9)),
    "SAFE": (
        [f"R10m/T36_20200101T0806_B0{n}_10m.tif" for n in (4, 3, 2)],
        "R20m/T36_20200101T0806_SCL_20m.tif",
        (5, 3),
    ),
    "Landsat 8": ([f"LC08_L2SP_SR_B{n}.TIF" for n in (4, 3, 2, 1)], "LC08_L2SP_QA_PIXEL.TIF", (21824, 22280)),
    "Landsat 7": ([f"LE07_L2SP_SR_B{n}.TIF" for n in (3, 2, 1, 4)], "LE07_L2SP_QA_PIXEL.TIF", (5440, 1)),
    "band first": ([f"B0{n}_2020-01-01_(Raw).tif" for n in (4, 3, 2)], "SCL_2020-01-01_(Raw).tif", (4, 8)),
    "by colour": (["a_red.tif", "a_green.tif", "a_blue.tif", "a_nir.tif"], "a_scl.tif", (4, 10)),
}


@pytest.mark.parametrize("is_mask_listed", [True, False])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_file_for_each_band_is_one_scene_under_its_own_mask(tmp_path, twin, product, is_mask_listed):
    bands, mask, (clear, cloud) = PRODUCTS[product]
    for index, name in enumerate(bands):
        write_raster(tmp_path / "p" / name, GRID, 2 * RGB[..., index % 3, None] + 1000)  # With a scale and an offset.
    write_raster(tmp_path / "p" / mask, HALF, np.where(IS_GAP[::2, ::2, None], cloud, clear).astype(np.uint16))
    (tmp_path / "p/MTL.xml").write_text("<metadata/>")
    files = "p/**/*.*" if is_mask_listed else '", "'.join(f"p/{name}" for name in bands)
    write_study(tmp_path, f'[imagery.i]\nfiles = ["{files}"]')
    build(tmp_path)
    assert query(tmp_path, "SELECT band_files FROM scenes").rows() == [([f"p/{name}" for name in bands[:3]],)]
    plan = plan_of(tmp_path)
    assert twin(mosaic_near(plan.study.imagery["i"], np.array([GRID.footprint()]), plan).read(GRID))


def test_bands_of_an_unknown_sensor_need_the_key_and_tiles_named_like_bands_do_not(tmp_path):
    for number in (1, 2, 3):
        write_raster(tmp_path / f"bands/a_B{number}.tif", GRID, RGB[..., number - 1, None])
        write_raster(tmp_path / f"tiles/a_B{number}.tif", GRID.window(200 * number, 0, 200, 200), RGB[..., :1])
    with pytest.raises(EarthtallyError, match=r"are bands of one scene.*Set imagery\.i\.bands"):
        pixels_of(tmp_path, "bands/*")
    found = pixels_of(tmp_path, "bands/*", "bands = [3, 2, 1]").rgb
    assert np.corrcoef(found[..., 0].ravel(), RGB[..., 2].ravel())[0, 1] > 0.99
    for file in sorted(tmp_path.glob("bands/*")):
        file.rename(str(file).replace("_B", "-channel"))
    with pytest.raises(EarthtallyError, match="seem to be bands of one scene"):
        pixels_of(tmp_path, "bands/*")
    pixels_of(tmp_path, "tiles/*")
    assert query(tmp_path, "FROM scenes").height == 3


def test_bands_named_by_number_and_a_tile_that_lost_its_tags(tmp_path):
    tagged(tmp_path / "a.tif", RGB, descriptions=("B2", "B3", "B4"))
    pixels_of(tmp_path)
    assert query(tmp_path, "SELECT bands FROM scenes").rows() == [([3, 2, 1],)]
    write_raster(tmp_path / "b.tif", GRID.window(200, 0, 200, 200), RGB)
    with pytest.raises(EarthtallyError, match=r"b\.tif does not say which bands .* Set imagery\.i\.bands"):
        pixels_of(tmp_path)


@needs_data
@pytest.mark.parametrize(
    ("files", "clear"),
    [
        ("s2/exeter/2024-08-01/*", 117_902 - 1387 - 1971),
        ("s2/2018_coast/*", 65_536 - 6304 - 6212),
        ("landsat/*", 21_334),
    ],
)
def test_real_products_show_the_ground_that_their_masks_call_clear(tmp_path, files, clear):
    assert pixels_of(tmp_path, DATA / "clouds" / files, grid=None).valid.sum() == clear
