"""The pixels that the paper's baselines see of each cluster, and their held-out predictions."""

from collections.abc import Callable, Collection

import cv2
import numpy as np
import polars as pl

from ...core import ground
from ...core.grid import Grid, PixelSource
from ...core.progress import track
from ...core.threads import map_ahead
from ..imagenet import pretrained_resnet18
from . import baselines
from .box_features import DAYTIME_PX, daytime_tile_m
from .held_out import predictions
from .training import TrainingData

BLOCKS = 5
NIGHTLIGHT_PX = 48
TRANSFER_OFFSETS = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]) / 4  # As shares of the box, centre first.

Nightlights = Callable[[np.ndarray, int], np.ndarray]
"""Given bounds and a number of pixels across, a chip for each box."""


def predict_from_pixels(
    data: TrainingData, wanted: Collection[str], nightlights: Nightlights | None, daytime: PixelSource | None
) -> pl.DataFrame:
    bounds, validation, held = data.boxes.bounds, data.validation(BLOCKS), {}
    if "nightlight_cnn" in wanted and nightlights:
        held["nightlight_cnn"] = baselines.nightlight_cnn(nightlights(bounds, NIGHTLIGHT_PX), data.target, validation)
    if daytime:
        offsets = TRANSFER_OFFSETS if "transfer" in wanted else TRANSFER_OFFSETS[:1]
        tile_m = daytime_tile_m(data.box_km)
        tiles = _tiles(bounds, offsets, tile_m)

        def read(tile: np.ndarray) -> np.ndarray:
            return cv2.resize(daytime.read(Grid.over(tile, tile_m / DAYTIME_PX)).rgb, (DAYTIME_PX, DAYTIME_PX))

        backbone = pretrained_resnet18()
        features = baselines.early_features(backbone, track(map_ahead(read, tiles), "Daytime tiles", len(tiles)))
        if "rgb_cnn" in wanted:
            held["rgb_cnn"] = baselines.rgb_cnn(backbone, features[:: len(offsets)], data.target, validation)
        if "transfer" in wanted and nightlights:
            lights, cluster = nightlights(tiles, 1).ravel(), np.arange(len(tiles)) // len(offsets)
            held["transfer"] = baselines.transfer(backbone, features, lights, cluster, data.target, validation)
    rows = (
        predictions(data.ids, held[name], data.target, validation).with_columns(model=pl.lit(name)) for name in held
    )
    return pl.concat(rows).with_columns(feature_set=pl.lit("pixels"))


def _tiles(bounds: np.ndarray, offsets: np.ndarray, tile_m: float) -> np.ndarray:
    corners, sides = bounds[:, None, :2], bounds[:, None, 2:] - bounds[:, None, :2]
    lon, lat = (corners + (0.5 + offsets) * sides).reshape(-1, 2).T
    return ground.square_bounds(ground.wrap(lon), lat, tile_m)
