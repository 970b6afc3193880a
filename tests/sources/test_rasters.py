import gzip
import re
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from support import DATA, needs_data, paths_to

from earthtally.core import ground
from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.core.paths import Paths
from earthtally.demo.drawing import utm_grid, write_raster
from earthtally.sources import rasters
from earthtally.sources.rasters import box_means, count_people, sample_boxes

GRID = Grid("EPSG:4326", Affine(0.1, 0, 10, 0, -0.1, 4), 60, 40)
VALUES = np.random.default_rng(0).integers(1, 60, (40, 60)).astype(np.float32)
BOX = np.array([[12.0, 1, 14, 3]])
IN_BOX = np.s_[10:30, 20:40]


def saved(path, values, left=0, nodata=None, names=()):
    write_raster(path, GRID.window(left, 0, values.shape[1], 40), np.atleast_3d(values))
    with rasterio.open(path, "r+") as file:
        file.nodata = nodata
        for band, name in enumerate(names, 1):
            file.set_band_description(band, name)
    return path


def mean_of(*files, **options):
    return box_means(paths_to(*files, **options), BOX).mean[0]


def test_raster_means_weigh_part_pixels_and_skip_nodata(tmp_path):
    values = np.array([[1, 2, -9], [3, 4, -9]], np.float32)
    write_raster(tmp_path / "r.tif", Grid("EPSG:4326", Affine(1, 0, 10, 0, -1, 2), 3, 2), values[..., None])
    with rasterio.open(tmp_path / "r.tif", "r+") as file:
        file.nodata = -9
    sums = box_means(Paths(("r.tif",), tmp_path), np.array([[10.5, 0, 12, 1], [11, 1, 13, 2], [50, 0, 51, 1.0]]))
    np.testing.assert_allclose(sums.mean[:, 0], [(1.5 + 4) / 1.5, 2, np.nan])
    np.testing.assert_allclose(sums.coverage[:, 0], [1, 0.5, 0])


def test_rasters_in_another_crs_and_across_the_antimeridian(tmp_path):
    grid = utm_grid(300_000, 6_700_000, 200, 200, pixel_m=100)
    write_raster(tmp_path / "utm.tif", grid, np.ones((200, 200, 1), np.float32))
    box = ground.square_bounds(*grid.to_lonlat([100], [100]), 10_000)
    assert box_means(Paths(("utm.tif",), tmp_path), box).total.item() == pytest.approx(100 * 100, rel=0.002)

    world = np.broadcast_to(np.arange(360, dtype=np.float32)[:, None], (180, 360, 1))
    write_raster(tmp_path / "world.tif", Grid("EPSG:4326", Affine(1, 0, -180, 0, -1, 90), 360, 180), world)
    sums = box_means(Paths(("world.tif",), tmp_path), np.array([[179.5, 0, 180.5, 1]]))
    assert (sums.mean.item(), sums.coverage.item()) == pytest.approx((359 / 2, 1))


@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        *(("float32", fill) for fill in (-1, -200, -999.9, -9999, -99999, -3.4e38, 9.96921e36, 65535)),
        *(("int16", -32768), ("int16", 32767), ("uint16", 65535), ("uint8", 255)),
    ],
)
def test_an_untagged_fill_is_no_data(tmp_path, kind, fill):
    values = VALUES.astype(kind)
    values[:15] = fill
    file = saved(tmp_path / "r.tif", values)
    assert mean_of(file) == pytest.approx(VALUES[15:30, 20:40].mean())
    assert count_people(paths_to(file), ground.boxes(BOX))["people"].item() == pytest.approx(VALUES[15:30, 20:40].sum())
    assert np.isnan(sample_boxes(paths_to(file), BOX, 20)).mean() == 0.25


@pytest.mark.parametrize(
    "values",
    [
        (VALUES > 30).astype(np.uint8) * 255,
        (VALUES * 4.4).clip(0, 255).astype(np.uint8),
        VALUES * 99 - 1098,
        VALUES - 5,
    ],
)
def test_values_that_only_look_like_fills_are_kept(tmp_path, values):
    assert mean_of(saved(tmp_path / "r.tif", values)) == pytest.approx(values[IN_BOX].mean())


def test_the_study_has_the_last_word_on_fills(tmp_path):
    file = saved(tmp_path / "r.tif", np.where(VALUES == 1, -99, VALUES))
    assert mean_of(file, missing=[]) < mean_of(saved(tmp_path / "c.tif", VALUES))
    assert mean_of(file, missing=[-99, 2]) == pytest.approx(VALUES[IN_BOX][VALUES[IN_BOX] > 2].mean())


def test_a_population_that_is_empty_or_a_density_is_refused(tmp_path):
    for name, values, message in [("a.tif", VALUES * np.nan, "is empty over"), ("ben_pd_2020.tif", VALUES, "per km²")]:
        with pytest.raises(EarthtallyError, match=message):
            count_people(paths_to(saved(tmp_path / name, values)), ground.boxes(BOX))


def test_tiles_are_joined_by_the_names_of_their_bands(tmp_path):
    both = np.dstack([VALUES, VALUES / 100])
    west = saved(tmp_path / "1.tif", both[:, :30], names=["lights", "ndvi"])
    east = saved(tmp_path / "2.tif", both[:, 30:, ::-1], 30, names=["ndvi", "lights"])
    assert mean_of(west, east) == pytest.approx(both[IN_BOX].mean((0, 1)))
    with pytest.raises(EarthtallyError, match=r"has the bands lights, ndvi, and 3\.tif has band_1, band_2"):
        mean_of(west, saved(tmp_path / "3.tif", both[:, 30:], 30))


def test_tiles_may_overlap_where_they_agree_or_one_has_no_data(tmp_path):
    is_west = np.add.outer(np.arange(40), np.arange(60)) < 50
    countries = [
        saved(tmp_path / f"{n}.tif", np.where(own, VALUES, -5), nodata=-5) for n, own in enumerate([is_west, ~is_west])
    ]
    edges = [saved(tmp_path / "w.tif", VALUES[:, :32]), saved(tmp_path / "e.tif", VALUES[:, 30:], 30)]
    for files in (countries, edges):
        sums = box_means(paths_to(*files), BOX)
        assert (sums.total.item(), sums.coverage.item()) == pytest.approx((VALUES[IN_BOX].sum(), 1))
    with pytest.raises(EarthtallyError, match="overlap with different values"):
        mean_of(saved(tmp_path / "2019.tif", VALUES), saved(tmp_path / "2020.tif", VALUES + 1))


def test_gaps_among_people_are_nobody_and_among_anything_else_a_choice(tmp_path):
    settled = np.where(VALUES > 35, VALUES, np.nan)
    assert mean_of(saved(tmp_path / "pop.tif", settled)) == pytest.approx(np.nan_to_num(settled)[IN_BOX].mean())
    with pytest.raises(EarthtallyError, match=re.escape('key = { file = "r.tif", nodata_is_zero = true }')):
        mean_of(saved(tmp_path / "r.tif", settled))
    assert mean_of(tmp_path / "r.tif", nodata_is_zero=True) == mean_of(tmp_path / "pop.tif")
    assert mean_of(tmp_path / "r.tif", nodata_is_zero=False) == pytest.approx(np.nanmean(settled[IN_BOX]))
    abroad = np.where(np.arange(60) < 32, VALUES, np.nan)
    assert mean_of(saved(tmp_path / "pop.tif", abroad)) == pytest.approx(np.nanmean(abroad[IN_BOX]))


def test_gzipped_zipped_and_netcdf_rasters(tmp_path):
    plain, expected = saved(tmp_path / "r.tif", np.dstack([VALUES, VALUES * 2])), VALUES[IN_BOX].mean()
    (tmp_path / "r.tif.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.write(plain, "data/r.tif")
    assert mean_of(tmp_path / "r.tif.gz")[0] == mean_of(tmp_path / "r.zip")[0] == pytest.approx(expected)
    rasterio.shutil.copy(plain, tmp_path / "r.nc", driver="netCDF")
    with pytest.raises(EarthtallyError, match=r"several variables .* Band1, Band2\. .* variable ="):
        mean_of(tmp_path / "r.nc")
    assert mean_of(tmp_path / "r.nc", choice="band2") == pytest.approx(2 * expected)
    assert {path.name for path in tmp_path.iterdir()} == {"r.tif", "r.tif.gz", "r.zip", "r.nc"}


def test_a_world_whose_corners_lie_off_the_earth(tmp_path):
    grid = Grid("ESRI:54009", Affine(1e5, 0, -181e5, 0, -1e5, 91e5), 362, 182)
    write_raster(tmp_path / "w.tif", grid, np.full((182, 362, 1), 7, np.float32))
    assert mean_of(tmp_path / "w.tif") == pytest.approx(7)


def test_a_product_gives_its_bands_in_reflectance_under_its_mask(tmp_path):
    product = "LC08_L2SP_008059_20191201_20200825_02_T1"
    files = [saved(tmp_path / f"{product}_SR_B{n}.TIF", np.full((40, 60), 10_000 * n, np.uint16)) for n in (2, 4)]
    saved(tmp_path / f"{product}_QA_PIXEL.TIF", np.tile(np.where(np.arange(60) < 25, 8, 64), (40, 1)).astype(np.uint16))
    sums = box_means(paths_to(*files), BOX)
    assert sums.bands == ["B2", "B4"]
    np.testing.assert_allclose([sums.mean[0], sums.coverage[0]], [[0.35, 0.9], [0.75, 0.75]])


@pytest.mark.parametrize("window_values", [49, 2**20])
def test_sums_in_any_shapes_agree_with_clipping_each_pixel(tmp_path, monkeypatch, window_values):
    monkeypatch.setattr(rasters, "WINDOW_VALUES", window_values)
    random = np.random.default_rng(1)
    discs = shapely.buffer(
        shapely.points(random.uniform((9.5, -0.5), (16.5, 4.5), (12, 2))), random.uniform(0.5, 2, 12)
    )
    rings = shapely.difference(discs, shapely.buffer(discs, -0.3))
    shapes = np.array(
        [*discs, *shapely.reverse(rings), shapely.box(0, -9, 30, 9), shapely.box(11.01, 1.01, 11.02, 1.1)]
    )
    lon, lat = GRID.to_lonlat(*np.meshgrid(np.arange(60) + 0.5, np.arange(40) + 0.5))
    pixels = shapely.box(lon - 0.05, lat - 0.05, lon + 0.05, lat + 0.05)
    found = count_people(paths_to(saved(tmp_path / "r.tif", VALUES)), shapes)
    for shape, row in zip(shapes, found.rows(), strict=True):
        people = VALUES * shapely.area(shapely.intersection(pixels, shape)) / 0.01
        assert row == pytest.approx((people.sum(), np.average(lon, weights=people), np.average(lat, weights=people)))


def test_boxes_over_equal_pixels_tie_exactly(tmp_path):
    values = np.dstack([VALUES + 0.1] * 2)
    values[:, 20:] = 0, 0.3
    bounds = ground.square_bounds(*np.random.default_rng(0).uniform((12.3, 1), (15, 3), (50, 2)).T, 20_000)
    means = box_means(paths_to(saved(tmp_path / "r.tif", values)), np.vstack([BOX - 2, bounds])).mean[1:]
    assert not means[:, 0].any() and len(set(means[:, 1])) == 1


@needs_data
@pytest.mark.parametrize("suffix", ["nc", "h5"])
def test_nasas_layouts(suffix):
    cases, box = DATA.parent / "cases/raster_packed", np.array([[7.1, 9.1, 7.55, 9.6]])
    packed = box_means(paths_to(cases / f"lights.{suffix}", choice="radiance"), box)
    assert packed.mean == pytest.approx(box_means(paths_to(cases / "lights.tif"), box).mean)
