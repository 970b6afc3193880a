"""The paper's pixel baselines, on the same clusters as the other models."""

from functools import partial
from typing import Annotated

import polars as pl

from ...core.paths import Paths
from ...models.poverty.box_features import DAYTIME_PX, Boxes, daytime_tile_m
from ...models.poverty.training import TrainingData
from ...planner.inputs import Selected, Selection, Value
from ...planner.steps import Upstream, safe_name, step
from ...sources.mosaic import Mosaic
from ...sources.rasters import sample_boxes
from ...storage.tables.poverty import BASELINE_PREDICTIONS, CLUSTERS
from ...study.poverty import Survey
from ..common import StudyPlan
from ..imagery.ground import mosaic_near
from ..imagery.scenes import fingerprint_scenes
from .cluster_features import PovertyLine, RateName, cluster_features
from .ground import SURVEY_SCENES
from .surveys import EACH_SURVEY


def usable_clusters(survey: Survey, plan: StudyPlan) -> pl.DataFrame:
    """As the lake has them now."""
    return plan.read(CLUSTERS, survey=survey.name).filter(pl.col("excluded").is_null())


def fingerprint_clusters(usable: pl.DataFrame) -> dict[str, object]:
    return {"clusters": usable.select("cluster_id", "lon", "lat", "target", "hold_out").rows()}


def _clusters(survey: Survey, plan: StudyPlan) -> Selection[pl.DataFrame]:
    """Apart from their features, so that a new feature trains no network again."""
    plan.require_fresh(cluster_features, [safe_name(survey.name)])
    usable = usable_clusters(survey, plan)
    return Selection(fingerprint_clusters(usable), lambda: usable)


def _daytime_pixels(survey: Survey, plan: StudyPlan) -> Selection[Mosaic | None]:
    if survey.imagery is None or set(survey.baselines) == {"nightlight_cnn"}:
        return Selection({}, lambda: None)
    imagery = plan.study.imagery[survey.imagery]
    mosaic = mosaic_near(imagery, Boxes.around(usable_clusters(survey, plan), survey.box_km).shapes, plan)
    scenes = fingerprint_scenes(imagery, mosaic.names, daytime_tile_m(survey.box_km) / DAYTIME_PX, plan)
    settings = {name: getattr(imagery, name) for name in ("bands", "area", "masks", "date")}
    return Selection(settings | {"scenes": scenes.files, "reading": scenes.readings or None}, lambda: mosaic)


@step(
    BASELINE_PREDICTIONS,
    over=EACH_SURVEY,
    after=[SURVEY_SCENES, Upstream(CLUSTERS)],
    when=lambda survey: survey.baselines,
    is_costly=True,
)
def baseline_predictions(
    clusters: Annotated[pl.DataFrame, Selected(_clusters)],
    box_km: Annotated[float, Value("box_km")],
    rate: RateName,
    poverty_line: PovertyLine,
    baselines: Annotated[list[str], Value("baselines")],
    nightlights: Annotated[Paths | None, Value("nightlights")],
    daytime: Annotated[Mosaic | None, Selected(_daytime_pixels)],
) -> pl.DataFrame:
    from ...models.poverty.pixel_baselines import predict_from_pixels

    training = TrainingData.of(clusters, box_km).as_rate(rate).with_line(poverty_line)
    lights = partial(sample_boxes, nightlights) if nightlights else None
    return predict_from_pixels(training, baselines, lights, daytime)
