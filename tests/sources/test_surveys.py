import numpy as np
import polars as pl
import pytest
import rasterio
from affine import Affine
from support import build, column_study, edit, query, survey_rows

from earthtally.core import ground
from earthtally.core.errors import EarthtallyError
from earthtally.core.grid import Grid
from earthtally.demo.drawing import utm_grid, write_raster
from earthtally.sources.paths import Paths
from earthtally.sources.rasters import sum_over_boxes


def test_households_become_a_weighted_mean_per_person_and_are_not_stored(tmp_path):
    clusters = survey_rows()
    first = clusters.select("id", "roofs", cons=pl.col("cons") * 2, size=2, weight=1.0, name=pl.lit("secret"))
    households = pl.concat([first, first.with_columns(cons=24.0, size=4, weight=3.0)])
    column_study(
        tmp_path,
        households,
        'households = { weight = "weight", size = "size", total = true }\nlocations = { file = "gps.csv", id = "ea" }\n'
        'models = "linear"',
    )
    clusters[1:].select(ea=pl.col("id").cast(int), LATNUM="lat", LONGNUM="lon").write_csv(tmp_path / "gps.csv")
    build(tmp_path)
    found = query(tmp_path, "FROM clusters ORDER BY cluster_id")
    np.testing.assert_allclose(found["target"], (clusters["cons"] * 2 + 6 * 12) / 14)
    assert found["lat"][1:].to_list() == clusters["lat"][1:].to_list()
    assert found["excluded"].to_list() == ["no location"] + [None] * 39
    assert found["n_households"].unique().to_list() == [2]
    assert not any("secret" in str(pl.read_parquet(path).rows()) for path in tmp_path.glob("lake/tables/*/*.parquet"))


def test_unusable_clusters_stay_with_their_reason(tmp_path):
    rows = survey_rows()
    rows[0, "cons"], rows[1, "roofs"], rows[2, "lat"], rows[2, "lon"], rows[3, "lat"] = None, None, 0, 0, 0
    build(column_study(tmp_path, rows, 'models = "ridge"'))
    reasons = query(tmp_path, "SELECT excluded FROM clusters ORDER BY cluster_id LIMIT 4").to_series().to_list()
    assert reasons == ["no target", "no value in own", "no location", None]
    assert query(tmp_path, "SELECT n FROM poverty_scores").item() == 37


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (survey_rows(19), "19 usable clusters, and needs 20"),
        (survey_rows().with_columns(cons=2.0), "is constant"),
        (pl.concat([survey_rows(), survey_rows()[:1]]), 'data row 41: column "id" holds "000", a duplicate id'),
    ],
)
def test_a_survey_that_cannot_be_modelled(tmp_path, rows, message):
    with pytest.raises(EarthtallyError, match=message):
        build(column_study(tmp_path, rows))


def test_the_target_cannot_be_its_own_feature(tmp_path):
    edit(column_study(tmp_path) / "earthtally.toml", '"roofs"', '"*o?s"')
    with pytest.raises(EarthtallyError, match='matches "cons"'):
        build(tmp_path)


def test_raster_means_weigh_part_pixels_and_skip_nodata(tmp_path):
    values = np.array([[1, 2, -9], [3, 4, -9]], np.float32)
    write_raster(tmp_path / "r.tif", Grid("EPSG:4326", Affine(1, 0, 10, 0, -1, 2), 3, 2), values[..., None])
    with rasterio.open(tmp_path / "r.tif", "r+") as file:
        file.nodata = -9
    sums = sum_over_boxes(Paths(("r.tif",), tmp_path), np.array([[10.5, 0, 12, 1], [11, 1, 13, 2], [50, 0, 51, 1.0]]))
    np.testing.assert_allclose(sums.mean[:, 0], [(1.5 + 4) / 1.5, 2, np.nan])
    np.testing.assert_allclose(sums.coverage[:, 0], [1, 0.5, 0])


def test_rasters_in_another_crs_and_across_the_antimeridian(tmp_path):
    grid = utm_grid(300_000, 6_700_000, 200, 200, pixel_m=100)
    write_raster(tmp_path / "utm.tif", grid, np.ones((200, 200, 1), np.float32))
    box = ground.square_bounds(*grid.to_lonlat([100], [100]), 10_000)
    assert sum_over_boxes(Paths(("utm.tif",), tmp_path), box).total.item() == pytest.approx(100 * 100, rel=0.002)

    world = np.broadcast_to(np.arange(360, dtype=np.float32)[:, None], (180, 360, 1))
    write_raster(tmp_path / "world.tif", Grid("EPSG:4326", Affine(1, 0, -180, 0, -1, 90), 360, 180), world)
    sums = sum_over_boxes(Paths(("world.tif",), tmp_path), np.array([[179.5, 0, 180.5, 1]]))
    assert (sums.mean.item(), sums.coverage.item()) == pytest.approx((359 / 2, 1))
