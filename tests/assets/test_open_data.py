"""Footprints, land cover and embeddings as a survey's features."""

import geopandas as gpd
import numpy as np
import polars as pl
import pytest
import rasterio
import shapely
from affine import Affine
from footprints import EAST, NORTH, UTM, villages, write_google, write_microsoft, write_overture
from support import DATA, build, edit, needs_data, paths_to, query, write_study

from earthtally import open_study
from earthtally.core.errors import EarthtallyError
from earthtally.core.ground import square_bounds
from earthtally.sources.rasters import box_means

BUILDINGS, SURVEY = villages()
STUDY = """
    [surveys.s]
    table = "survey.csv"
    id = "id"
    target = "cons"
    box_km = 2
    models = "ridge"
    objects = { buildings = "tiles/*" }
"""


@pytest.fixture
def study(tmp_path):
    """Two tiles, which both have the buildings along their seam. One cluster is far from either."""
    far = SURVEY.head(1).with_columns(id=pl.lit("far"), lon=pl.col("lon") + 1)
    pl.concat([SURVEY, far]).write_csv(tmp_path / "survey.csv")
    (tmp_path / "tiles").mkdir()
    write_microsoft(BUILDINGS[BUILDINGS.centroid.x < EAST + 6100], tmp_path / "tiles/west.csv.gz")
    write_overture(BUILDINGS[BUILDINGS.centroid.x > EAST + 5900], tmp_path / "tiles/east.parquet")
    return write_study(tmp_path, STUDY)


def features(study, survey="s"):
    rows = query(study, "FROM cluster_features WHERE survey = ? ORDER BY cluster_id", survey)
    return rows.pivot("feature", index="cluster_id", values="value")


def test_footprints_give_features_and_a_map(study):
    halves = [shapely.box(EAST + x - 1000, NORTH - 1000, EAST + x + 7500, NORTH + 16_000) for x in (0, 8500, 90_000)]
    gpd.GeoDataFrame({"name": ["west", "east", "abroad"]}, geometry=halves, crs=UTM).to_file(study / "areas.gpkg")
    write_study(study, STUDY + '    map = { area = "areas.gpkg", name = "name" }')
    open_study(study).run()
    found = features(study)
    assert found["count"].to_list() == [*SURVEY["planted"], None]
    assert found["built_m2"].sum() == pytest.approx(BUILDINGS.to_crs(6933).area.sum(), rel=1e-4)
    assert found["confidence"].sum() == pytest.approx(BUILDINGS["confidence"].sum())
    dense = found.with_row_index().filter(pl.col("count") > 100)
    assert dense["alignment"].to_list() == pytest.approx((dense["index"] % 2).to_list(), abs=0.25)
    assert (dense["neighbours"] / (dense["count"] / 64)).mean() == pytest.approx(1, abs=0.15)
    assert query(study, "SELECT cluster_id FROM clusters WHERE excluded IS NOT NULL").item() == "far"
    assert query(study, "SELECT count(*) FROM survey_objects").item() == len(BUILDINGS)
    assert query(study, "SELECT count(*) FROM mapped_objects").item() > len(BUILDINGS)
    assert query(study, "SELECT pearson_r2 FROM poverty_scores WHERE is_headline").item() > 0.8
    areas = query(study, "SELECT area_name, share_observed FROM poverty_areas ORDER BY ALL").rows()
    assert areas == [("abroad", 0), ("east", pytest.approx(1)), ("west", pytest.approx(1))]


def test_a_new_survey_or_threshold_rereads_nothing_and_a_new_file_only_itself(study):
    def files_read():
        return [key for step, key in build(study) if step == "mapped_objects"]

    assert len(files_read()) == 2
    write_study(
        study, STUDY + STUDY.replace("surveys.s", "surveys.t").replace("buildings", "roofs") + "    min_score = 0.8"
    )
    assert files_read() == []
    assert features(study, "t")["count"].sum() == (BUILDINGS["confidence"] >= 0.8).sum()
    write_google(BUILDINGS.head(0), study / "tiles/sea.csv.gz")
    assert len(files_read()) == 1
    edit(study / "earthtally.toml", "tiles/*", "nowhere/*")
    build(study, ok=False)
    assert query(study, "SELECT count(DISTINCT source) FROM mapped_objects").item() == 2


def test_classes_roads_and_an_area(study):
    classed = BUILDINGS.assign(**{"class": np.where(BUILDINGS.area > 100, "Shop", None)})
    write_overture(classed, study / "classed.parquet")
    road = shapely.LineString([(EAST - 5000, NORTH), (EAST + 20_000, NORTH)])
    gpd.GeoDataFrame(geometry=[road], crs=UTM).to_file(study / "road.gpkg")
    gpd.GeoDataFrame(geometry=[shapely.box(EAST - 20_000, NORTH, EAST - 14_500, NORTH + 1)], crs=UTM).to_file(
        study / "a.gpkg"
    )
    edit(study / "earthtally.toml", '"tiles/*"', '{ file = ["classed.parquet", "road.gpkg"], area = "a.gpkg" }')
    build(study)
    found = features(study).with_columns(column=pl.int_range(pl.len()) % 6)
    assert found["count.shop"].sum() == ((BUILDINGS.area > 100) & (BUILDINGS.centroid.x < EAST + 10_500)).sum()
    assert found["length_km"].head(3).to_list() == pytest.approx([2] * 3, abs=0.06)
    assert found.filter(column=5)["count"].count() == 0


def write(file, values, transform, **options):
    profile = {"count": len(values), "height": values.shape[1], "width": values.shape[2], "dtype": values.dtype}
    with rasterio.open(
        file, "w", driver="GTiff", crs=UTM, transform=transform, tiled=True, **profile, **options
    ) as raster:
        raster.write(values)
    return file


def box_at(x, y, side_m):
    place = gpd.points_from_xy([EAST + x], [NORTH + y], crs=UTM).to_crs(4326)
    return square_bounds(place.x, place.y, side_m)


@pytest.mark.parametrize(
    ("name", "codes", "options", "classes"),
    [
        ("a.tif", [10, 40, 50], {}, ["tree_cover", "cropland", "built_up"]),
        ("landcover.tif", [1, 2, 7], {}, ["class_1", "class_2", "class_7"]),
        ("a.tif", [1, 2, 7], {"categorical": True}, ["class_1", "class_2", "class_7"]),
        ("a.tif", [1, 2, 7], {}, None),
        ("landcover.tif", [1, 2, 7], {"categorical": False}, None),
    ],
)
def test_land_cover_gives_the_share_of_each_class(tmp_path, name, codes, options, classes):
    """The rarest class is scattered in single pixels, which an overview would lose."""
    values = np.full((1, 600, 600), codes[0], np.uint8)
    values[:, :, 300:] = codes[1]
    values[:, ::5, ::5] = codes[2]
    file = write(tmp_path / name, values, Affine(10, 0, EAST, 0, -10, NORTH + 6000), nodata=0)
    for side_m in (500, 5000):
        means = box_means(paths_to(file, **options), box_at(3000, 3000, side_m))
        shares = {band: share for band, share in zip(means.bands, means.mean[0], strict=True) if share}
        expected = dict(zip(classes, [0.48, 0.48, 0.04], strict=True)) if classes else {"band_1": values.mean()}
        assert shares == pytest.approx(expected, abs=0.004)


def test_embeddings_are_decoded_and_read_from_their_overviews(tmp_path):
    values = np.tile(np.arange(-32, 32, dtype=np.int8)[:, None, None] * 3, (1, 256, 256))
    values[:, 128:] = -128
    file = write(tmp_path / "aef.tiff", values, Affine(10, 0, EAST, 0, 10, NORTH), nodata=-128)  # South to north.
    with rasterio.open(file, "r+") as raster:
        raster.build_overviews([2, 4, 8])
    with rasterio.open(file, "r+") as raster:  # Only the overviews are left with the values.
        raster.write(np.zeros_like(values))
    means = box_means(paths_to(file), np.vstack([box_at(1280, 1280, 2000), box_at(1280, 2300, 2000)]))
    stored = np.arange(-32, 32) * 3
    np.testing.assert_allclose(means.mean[0], np.sign(stored) * (stored / 127.5) ** 2)
    assert means.coverage[:, 0] == pytest.approx([0.5, 0], abs=0.01)


def test_a_planet_is_refused_without_an_area(study, monkeypatch):
    monkeypatch.setattr("earthtally.sources.objects.MAX_BYTES_WITHOUT_AREA", 1000)
    with pytest.raises(EarthtallyError, match=r"Narrow it: .*area ="):
        open_study(study).run()


@needs_data
def test_worldcover_as_downloaded():
    file, bounds = DATA / "formats/ESA_WorldCover_10m_2021_v200_N00E006_Map.tif", np.array([[6.65, 0.28, 6.75, 0.38]])
    with rasterio.open(file) as raster:
        codes = raster.read(1, window=raster.window(*bounds[0]))
    means = box_means(paths_to(file), bounds)
    assert means.mean[0, means.bands.index("built_up")] == pytest.approx((codes[codes > 0] == 50).mean(), abs=1e-4)
