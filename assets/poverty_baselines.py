"""The paper's pixel baselines, on the same clusters as the other models."""

from typing import Any

import cv2
import numpy as np
import polars as pl

from ..core import ground
from ..core.grid import Grid
from ..core.progress import track
from ..core.threads import map_ahead
from ..models.poverty.held_out import predictions
from ..sources.rasters import sample_boxes
from ..sources.sections import Survey
from ..storage.tables.poverty import BASELINE_PREDICTIONS
from .box_features import SURVEY_SCENES
from .cluster_features import cluster_features, training
from .imagery import mosaic_near
from .mechanism.plan import Plan
from .mechanism.steps import settings, step
from .scenes import scene_inputs
from .surveys import EACH_SURVEY, cluster_bounds

BLOCKS = 5
NIGHTLIGHT_PX = 48
TILE_M = 300  # The paper's tile: 1,000 pixels of 0.3 m.
TILE_PX = 224
TRANSFER_OFFSETS = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]) / 4  # As shares of the box, centre first.


def _inputs(survey: Survey, plan: Plan) -> dict[str, Any]:
    inputs = settings("baselines", "box_km", "poverty_line", "nightlights")(survey, plan)
    if survey.imagery and set(survey.baselines) != {"nightlight_cnn"}:
        imagery = plan.study.imagery[survey.imagery]
        near = mosaic_near(imagery, ground.boxes(cluster_bounds(training(survey, plan).clusters, survey)), plan)
        inputs |= settings("bands", "area", "masks", "date")(imagery, plan)
        read = scene_inputs(imagery, [scene.name for scene in near.scenes], plan)
        inputs |= {"scenes": read.files, "reading": read.readings}
    return inputs


@step(
    BASELINE_PREDICTIONS,
    over=EACH_SURVEY,
    deps=[cluster_features],
    after=[SURVEY_SCENES],
    inputs=_inputs,
    when=lambda survey: survey.baselines,
    is_costly=True,
)
def baseline_predictions(survey: Survey, plan: Plan) -> pl.DataFrame:
    from ..models.imagenet import pretrained_resnet18
    from ..models.poverty import baselines

    data = training(survey, plan)
    bounds, validation, held = cluster_bounds(data.clusters, survey), data.validation(BLOCKS), {}
    if "nightlight_cnn" in survey.baselines and survey.nightlights:
        chips = sample_boxes(survey.nightlights, bounds, NIGHTLIGHT_PX)
        held["nightlight_cnn"] = baselines.nightlight_cnn(chips, data.target, validation)
    if survey.imagery and set(survey.baselines) != {"nightlight_cnn"}:
        offsets = TRANSFER_OFFSETS if "transfer" in survey.baselines else TRANSFER_OFFSETS[:1]
        centres = (bounds[:, None, :2] + (0.5 + offsets) * (bounds[:, None, 2:] - bounds[:, None, :2])).reshape(-1, 2)
        tiles = ground.square_bounds(ground.wrap(centres[:, 0]), centres[:, 1], min(TILE_M, survey.box_km * 500))
        mosaic = mosaic_near(plan.study.imagery[survey.imagery], ground.boxes(bounds), plan)

        def read(tile: np.ndarray) -> np.ndarray:
            grid = Grid.over(tile, min(TILE_M, survey.box_km * 500) / TILE_PX)
            return cv2.resize(mosaic.read(grid).rgb, (TILE_PX, TILE_PX))

        backbone = pretrained_resnet18()
        features = baselines.early_features(backbone, track(map_ahead(read, tiles), "Daytime tiles", len(tiles)))
        if "rgb_cnn" in survey.baselines:
            held["rgb_cnn"] = baselines.rgb_cnn(backbone, features[:: len(offsets)], data.target, validation)
        if "transfer" in survey.baselines and survey.nightlights:
            lights, owner = sample_boxes(survey.nightlights, tiles, 1).ravel(), np.arange(len(tiles)) // len(offsets)
            held["transfer"] = baselines.transfer(backbone, features, lights, owner, data.target, validation)
    return pl.concat(
        predictions(data.ids, own, data.target, validation).with_columns(
            feature_set=pl.lit("pixels"), model=pl.lit(name)
        )
        for name, own in held.items()
    )
