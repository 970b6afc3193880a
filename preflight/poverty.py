"""A survey, its features and its map."""

import numpy as np
import polars as pl
import shapely

from ..assets.imagery.ground import wanted_ground
from ..assets.poverty.baselines import baseline_predictions
from ..assets.poverty.ground import feature_sources
from ..assets.poverty.maps import poverty_map
from ..assets.poverty.objects import mapped_objects
from ..assets.poverty.predictions import loocv_predictions, shap_interactions
from ..assets.poverty.surveys import map_boxes
from ..core.errors import listed
from ..core.paths import Paths
from ..models.poverty.box_features import Boxes
from ..models.poverty.features import MIN_COVERAGE, WEIGHTINGS, Features, observed
from ..models.poverty.folds import MAX_LEAVE_ONE_OUT
from ..models.poverty.target import Target
from ..reports.wording import counted
from ..sources.areas import read_named_areas
from ..sources.layout import Wanted
from ..sources.measurements import gaps_are_zero, tiles_of
from ..sources.points import read_points
from ..sources.rasters import box_means
from ..sources.surveys import SurveyFile, read_clusters, read_column_features, read_households, require_usable
from ..sources.tables import Table, place_columns
from ..study.poverty import Map, Survey
from . import speeds, words
from .checklist import Checklist, Reading
from .ground import describe_areas, describe_objects, describe_people

PLAUSIBLY_POOR = 0.005, 0.98
MOSTLY = 0.8


def check_survey(survey: Survey, checklist: Checklist) -> None:
    file, clusters, sets = None, pl.DataFrame(schema={"cluster_id": pl.String, "lon": float, "lat": float}), {}
    with checklist.reading(survey, "table") as reading:
        file = SurveyFile.read(survey)
        clusters = read_clusters(survey, file.table)
        _describe_table(reading, survey, file.table, clusters)
    boxes = Boxes.around(clusters, survey.box_km)

    for name in survey.columns if file else []:
        with checklist.reading(survey, f"columns.{name}") as reading:
            assert file
            sets[name] = Features.from_rows(
                read_column_features(survey, file.table).filter(feature_set=name), boxes.ids
            )
            reading.facts.append(f"{counted(len(sets[name].names), 'column')}: {listed(sets[name].names, 6)}.")
    for name, paths in survey.rasters.items():
        with checklist.reading(survey, f"rasters.{name}") as reading:
            sets[name] = _describe_raster(reading, paths, boxes)
    for name, objects in survey.objects.items():
        with checklist.reading(survey, f"objects.{name}") as reading:
            describe_objects(reading, objects.file)
            checklist.expect(
                mapped_objects, sum(map(objects.file.size, objects.file.names())) / speeds.OBJECT_BYTES_PER_S
            )
    if boxes.ids:
        with checklist.reading(survey, "clusters") as reading:
            _describe_left_out(reading, survey, clusters, boxes, sets, checklist)
        _expect_work(survey, len(boxes.ids), checklist)
    if survey.map:
        _check_map(survey, survey.map, clusters.drop_nulls("lon"), checklist)


def _describe_table(reading: Reading, survey: Survey, table: Table, clusters: pl.DataFrame) -> None:
    ids = ", ".join(f'"{table.find(name)}"' for name in survey.id)
    rows = f"{table.cells.height:,} households in {clusters.height:,}" if survey.households else f"{clusters.height:,}"
    reading.facts.append(f"{table.name}: {rows} clusters, by {ids}.")

    values, people, of = clusters["target"], clusters["weight"], "clusters"
    if survey.households:
        households = read_households(survey, table)
        values, people, of = households["target"], households["people"], "people"
        if lost := table.cells.height - households.height:
            reading.facts.append(f"{counted(lost, 'household')} lack a target, weight or size, and are left out.")
    divided = ", divided by the household's size," if survey.households and survey.households.total else ""
    reading.facts.append(
        f'"{table.find(survey.target)}"{divided} {words.spread(values)}. Higher is {survey.higher_is}.'
    )
    is_amount = Target(clusters["target"].drop_nulls().to_numpy(), None).is_logged and survey.higher_is == "richer"
    if is_amount:
        reading.facts.append("It is taken as an amount, and fitted on logs.")
    if weight := (survey.households or survey).weight:
        reading.facts.append(
            f'By the weights in "{table.find(weight)}", the survey stands for {people.sum():,.0f} people.'
        )
    else:
        reading.facts.append("No weights are given, so each row has the same.")

    if (line := survey.poverty_line) is not None:
        is_poor = values >= line if survey.higher_is == "poorer" else values < line
        share = float(people.filter(is_poor).sum()) / float(people.sum())
        reading.facts.append(f"By the poverty line of {line:,.10g}, {share:.0%} of {of} are poor.")
        if not PLAUSIBLY_POOR[0] < share < PLAUSIBLY_POOR[1]:
            reading.doubts.append("Is the line in the target's units: the same currency and period, for each person?")
        if not survey.households and survey.higher_is == "richer":
            reading.facts.append("With no households, districts get an average and a rank, but no poverty rate.")

    if survey.locations:
        table = Table.read(survey.locations.file, Wanted(place_columns(survey.lon, survey.lat), lambda _: False))
    placed, columns = clusters.drop_nulls("lon"), table.location_columns(survey.lon, survey.lat, survey.key())
    where = words.extent(placed["lon"].to_numpy(), placed["lat"].to_numpy())
    reading.facts.append(
        f"{placed.height:,} clusters are placed {words.coordinates(*columns)} in {table.name}, {where}."
    )


def _describe_raster(reading: Reading, paths: Paths, boxes: Boxes) -> Features:
    first, *_ = tiles = tiles_of(paths)
    pixels = f"pixels of {words.length(max(first.grid.pixel_size_m()))}, in {words.crs_name(first.grid.crs)}"
    bands = counted(len(first.bands), *(("class", "classes") if first.classes else ("band",)))
    named = f" ({listed(first.bands, 5)})" if first.is_named or first.classes else ""
    reading.facts.append(f"{words.files(paths)}: {bands}{named}, with {pixels}.")
    with first.opened() as raster:
        if unit := raster.units[0]:
            reading.facts.append(f"Its unit is {unit}.")
    if first.scales[0] != 1 or first.offsets[0]:
        reading.facts.append(f"Its values are multiplied by {first.scales[0]:g}, and {first.offsets[0]:g} is added.")
    if gaps_are_zero(tiles):
        reading.facts.append("Its gaps are read as zero.")
    if not boxes.ids:
        return Features([], [], np.zeros((0, 0)))

    means = box_means(paths, boxes.bounds)
    features = observed(boxes.ids, means.bands, means.mean, means.coverage)
    covered, band = len(boxes.ids) - len(features.lacking()), f" of {means.bands[0]}" if len(means.bands) > 1 else ""
    reading.facts.append(f"It covers {covered:,} clusters, where the mean{band} {words.spread(features.values[:, 0])}.")
    return features


def _describe_left_out(
    reading: Reading,
    survey: Survey,
    clusters: pl.DataFrame,
    boxes: Boxes,
    sets: dict[str, Features],
    checklist: Checklist,
) -> None:
    sources = feature_sources(survey, checklist.plan)
    if survey.imagery:
        imaged = shapely.union_all(wanted_ground(checklist.plan.study.imagery[survey.imagery], checklist.plan))
        shares = (shapely.area(shapely.intersection(boxes.shapes, imaged)) / shapely.area(boxes.shapes))[:, None]
        reading.facts.append(f"The imagery covers most of the box of {(shares >= MIN_COVERAGE).sum():,} clusters.")
        sets = sets | dict.fromkeys(
            sources.main_sets[: len(sources.detectors)], observed(boxes.ids, [""], shares, shares)
        )
    unread = Features([], [], np.zeros((0, 0)))
    clusters = sources.exclude_lacking(clusters, dict.fromkeys(sources.main_sets, unread) | sets)

    usable = clusters["excluded"].null_count()
    reading.facts.append(f"{usable:,} of {clusters.height:,} can be used, each with a box of {survey.box_km:g} km.")
    for (reason,), own in clusters.drop_nulls("excluded").group_by("excluded", maintain_order=True):
        reading.facts.append(f"{own.height:,} left out ({reason}): {listed(own['cluster_id'], 8)}.")
    if survey.objects:
        reading.facts.append("The run also leaves out any that lie beyond the ground of a file of objects.")
    if usable < MOSTLY * clusters.height:
        reading.doubts.append(f"{1 - usable / clusters.height:.0%} of the clusters are left out.")
    require_usable(clusters, survey)


def _check_map(survey: Survey, wanted: Map, clusters: pl.DataFrame, checklist: Checklist) -> None:
    areas = None
    with checklist.reading(survey, "map") as reading:
        areas = read_points(wanted, []).areas if wanted.points else read_named_areas(wanted)
        describe_areas(reading, areas)
        places = len(map_boxes(survey, checklist.plan).ids)
        reading.facts.append(f"{places:,} {'points' if wanted.points else 'boxes'} will be predicted.")
        checklist.expect(
            poverty_map, _sets(survey, checklist) * (speeds.MAP_S + speeds.MAP_BOX_S * places), survey=survey.name
        )
        if wanted.area and clusters.height:
            inside, holding = map(np.unique, areas.holding(clusters["lon"].to_numpy(), clusters["lat"].to_numpy()))
            reading.facts.append(
                f"{len(inside):,} clusters lie in them. Districts with none: {len(areas) - len(holding):,}."
            )
            if not len(inside) and not wanted.has_own_features:
                reading.doubts.append("No cluster lies on the map. Are latitude and longitude swapped?")
    if wanted.population and areas:
        with checklist.reading(survey, "map.population") as reading:
            describe_people(reading, wanted.population, areas.outlines, "in the districts")
    for name, paths in wanted.rasters.items():
        with checklist.reading(survey, f"map.rasters.{name}") as reading:
            _describe_raster(reading, paths, Boxes([], np.zeros((0, 4))))


def _sets(survey: Survey, checklist: Checklist) -> int:
    sources = feature_sources(survey, checklist.plan)
    return len(sources.main_sets) + len(sources.detectors) * (len(WEIGHTINGS) - 1) + (len(sources.main_sets) > 1)


def _expect_work(survey: Survey, clusters: int, checklist: Checklist) -> None:
    each_set = clusters * (speeds.HELD_OUT_S if clusters <= MAX_LEAVE_ONE_OUT else speeds.IN_BLOCKS_S)
    slow_models = len({"spatial", "gbdt"} & set(survey.models))
    checklist.expect(
        loocv_predictions, each_set * _sets(survey, checklist) * (1 + 2 * slow_models) / 5, survey=survey.name
    )
    checklist.expect(shap_interactions, each_set * ("gbdt" in survey.models), survey=survey.name)
    checklist.expect(
        baseline_predictions, clusters * len(survey.baselines) * speeds.BASELINE_S, True, survey=survey.name
    )
