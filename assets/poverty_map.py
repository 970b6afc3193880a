"""Predictions over an area, from the feature sets that exist away from the survey."""

import numpy as np
import polars as pl
import shapely

from ..core import ground
from ..models.poverty.held_out import hold_out
from ..models.poverty.map_boxes import MapBoxes
from ..models.poverty.mapping import predict_boxes, summarise_areas
from ..sources.areas import read_named_areas
from ..sources.rasters import count_people, population_tiles
from ..sources.sections import Map, Survey
from ..storage.tables.poverty import POVERTY_AREAS, POVERTY_MAP
from .box_features import SURVEY_SCENES, ground_sets, headline, scans_under, with_combined
from .cluster_features import cluster_features, training
from .mechanism.plan import Plan
from .mechanism.steps import settings, step
from .surveys import EACH_SURVEY, map_boxes, map_cells


def _check(survey: Survey, plan: Plan) -> None:
    map_boxes(survey, plan)
    if survey.map and survey.map.population:
        population_tiles(survey.map.population)


@step(
    POVERTY_MAP,
    POVERTY_AREAS,
    over=EACH_SURVEY,
    deps=[cluster_features, *scans_under(map_cells)],
    after=[SURVEY_SCENES],
    inputs=settings("map", "box_km", "rasters", "min_score", "models", "poverty_line"),
    version=2,
    when=lambda survey: survey.map,
    check=_check,
)
def poverty_map(survey: Survey, plan: Plan) -> tuple[pl.DataFrame, pl.DataFrame]:
    assert survey.map
    data, boxes = training(survey, plan), map_boxes(survey, plan)
    validation, (_, model) = data.validation(), headline(survey, list(data.sets), plan)
    places, weights = _places(boxes, survey.map), _weights(boxes, survey.map)
    sets = with_combined(ground_sets(survey, boxes.ids, boxes.bounds, map_cells(survey, plan), plan), survey, plan)
    maps, areas = [], []
    for name, features in sets.items():
        known = data.sets[name]
        held = hold_out(model, known.values, data.target, validation)
        predicted = predict_boxes(model, known.values, data.target, held, features.ordered_as(known.names))
        maps.append(places.hstack(predicted).with_columns(feature_set=pl.lit(name)))
        areas.append(summarise_areas(predicted, weights).with_columns(feature_set=pl.lit(name)))
    by_people = survey.map.population is not None
    return pl.concat(maps), pl.concat(areas).with_columns(
        weighted_by=pl.lit("population" if by_people else "area"),
        population=pl.col("total_weight") if by_people else None,
    )


def _places(boxes: MapBoxes, wanted: Map) -> pl.DataFrame:
    lon, lat = (boxes.bounds[:, :2] + boxes.bounds[:, 2:]).T / 2
    largest = boxes.shares.sort("box", "share", "area_name").unique("box", keep="last", maintain_order=True)
    population = np.full(len(lon), np.nan)
    if wanted.population:
        population = count_people(wanted.population, ground.boxes(boxes.bounds))
    geometry = pl.Series(shapely.to_wkb(ground.boxes(boxes.bounds)).tolist())
    columns = {"box_id": boxes.ids, "lon": lon, "lat": lat, "area_name": largest["area_name"]}
    return pl.DataFrame(columns | {"population": population, "geometry": geometry})


def _weights(boxes: MapBoxes, wanted: Map) -> pl.DataFrame:
    """People are counted in each area's own part of a box, so that a town does not weigh on its neighbour."""
    if not wanted.population:
        return boxes.shares.rename({"share": "weight"})
    areas = read_named_areas(wanted)
    pieces = [
        shapely.box(*boxes.bounds[box]) if share == 1 else shapely.clip_by_rect(areas[name], *boxes.bounds[box])
        for box, name, share in boxes.shares.iter_rows()
    ]
    return boxes.shares.select(
        "box", "area_name", weight=pl.Series(count_people(wanted.population, np.array(pieces)), nan_to_null=True)
    )
