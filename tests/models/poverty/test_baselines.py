"""Each baseline learns a planted signal, and says that it was validated by blocks."""

import numpy as np
import polars as pl
import pytest
from support import build, query, write_study

from earthtally.core.errors import EarthtallyError
from earthtally.demo.drawing import draw_scene, scatter, utm_grid, write_raster


def test_all_three_learn_that_roofs_and_lights_mean_wealth(tmp_path):
    from earthtally.models.imagenet import pretrained_resnet18

    try:
        pretrained_resnet18()
    except EarthtallyError:
        pytest.skip("the ImageNet weights cannot be fetched")
    random, grid = np.random.default_rng(0), utm_grid(460_000, 112_000, 6 * 200, 5 * 200)
    roofs, things = random.permutation(np.linspace(2, 80, 30).astype(int)).reshape(5, 6), []
    for (row, column), count in np.ndenumerate(roofs):
        things += scatter(["house"] * count, 200 * column, 200 * row, 200, random)
    write_raster(tmp_path / "day.tif", grid, draw_scene(grid, things, random))
    write_raster(tmp_path / "night.tif", utm_grid(460_000, 112_000, 6, 5, 100), roofs[..., None].astype(np.float32))
    lon, lat = grid.to_lonlat(*np.meshgrid(np.arange(6) * 200 + 100, np.arange(5) * 200 + 100))
    columns = {"id": range(30), "lon": lon.ravel(), "lat": lat.ravel(), "cons": 1 + roofs.ravel() / 10}
    pl.DataFrame(columns).write_csv(tmp_path / "survey.csv")
    text = """
        [imagery.day]
        files = "day.tif"
        [surveys.s]
        table = "survey.csv"
        id = "id"
        target = "cons"
        box_km = 0.095
        imagery = "day"
        rasters = { nightlights = "night.tif" }
        models = ["ridge"]
        baselines = ["nightlight_cnn", "rgb_cnn", "transfer"]
    """
    build(write_study(tmp_path, text))
    scores = query(tmp_path, "FROM poverty_scores WHERE feature_set = 'pixels' ORDER BY model")
    assert scores.select("model", "n", "validation").rows() == [
        (name, 30, "spatial_blocks") for name in ("nightlight_cnn", "rgb_cnn", "transfer")
    ]
    assert scores["pearson_r2_log"].min() > 0.5, scores
