"""Inputs that several subjects have: images, areas, rasters and mapped objects."""

from itertools import islice

import numpy as np
import polars as pl
import shapely

from ..assets.common import StudyPlan
from ..assets.imagery.ground import area_of, clouds_of, footprints
from ..assets.imagery.scenes import Source, scene_index
from ..core import ground
from ..core.areas import NamedAreas
from ..core.errors import EarthtallyError, listed
from ..core.paths import Paths
from ..reports.wording import counted, joined
from ..sources.objects import read_objects
from ..sources.rasters import count_people, population_tiles
from . import words
from .checklist import Reading

TOO_COARSE = 3
READ_WHOLE_MB = 100
KINDS = {"building": ["building"], "line": ["piece of line", "pieces of line"], "amenity": ["amenity", "amenities"]}
BANDS_FROM = {
    "study": "as the study says",
    "tags": "by their tags",
    "band numbers": "by their files' names",
    "position": "by their order, as nothing names them",
}


def describe_scenes(reading: Reading, source: Source, pixel_m: float | None, plan: StudyPlan) -> shapely.Geometry:
    """Gives the ground that they cover within the source's area. `pixel_m` is what they will be brought to."""
    index = scene_index(source, plan)
    if error := index["error"].drop_nulls().first():
        raise EarthtallyError(str(error))
    covered = shapely.union_all(footprints(source, plan))
    sizes = dict.fromkeys(words.length(each) for each in np.quantile(index["pixel_m"], [0, 1]))
    systems = listed(map(words.crs_name, index["crs"].unique().sort()), 3)
    reading.facts.append(f"{counted(index.height, 'scene')} with pixels of {' to '.join(sizes)}, in {systems}.")
    lon, lat = shapely.get_coordinates(covered).T
    reading.facts.append(f"They cover {words.km2(ground.area_m2(covered))}, {words.extent(lon, lat)}.")
    if (area := area_of(source, plan)) is not None:
        covered = shapely.intersection(covered, area)
        share = ground.area_m2(covered) / ground.area_m2(area)
        reading.facts.append(f"Of that, {words.km2(ground.area_m2(covered))} is in the area: {share:.0%} of it.")

    for bands, origin in index.select("bands", "bands_from").unique(maintain_order=True).rows():
        colours = "Red, green and blue are bands" if len(bands) > 1 else "Grey is band"
        reading.facts.append(f"{colours} {', '.join(map(str, bands))}, {BANDS_FROM[origin]}.")
    if stretched := index["stretch"].count():
        reading.facts.append(f"{stretched:,} are not 8-bit, and are stretched to it.")
    if fills := index["fills"].explode().drop_nulls().unique().sort().to_list():
        reading.facts.append(f"Untagged, but read as no data: {listed(map(words.figure, fills))}.")
    if masked := index["mask_files"].count():
        reading.facts.append(f"{masked:,} have a raster that masks their clouds.")
    clouds_of(source, plan)
    if pixel_m and (usual := float(np.median(index["pixel_m"]))) > TOO_COARSE * pixel_m:
        reading.doubts.append(f"pixel_m is {pixel_m:g}, far finer than these pixels of {words.length(usual)}.")
    return covered


def describe_areas(reading: Reading, areas: NamedAreas) -> None:
    text = f"{counted(len(areas), 'district')} ({listed(areas.names, 4)})"
    if areas.outlines[0] is not None:
        text += f", of {words.km2(sum(map(ground.area_m2, areas.outlines)))}"
    reading.facts.append(f"{text}.")


def describe_people(reading: Reading, paths: Paths, shapes: np.ndarray, where: str) -> None:
    pixel_m, people = max(population_tiles(paths)[0].grid.pixel_size_m()), count_people(paths, shapes)["people"]
    reading.facts.append(f"{words.files(paths)}, as people in each pixel of {words.length(pixel_m)}.")
    reading.facts.append(f"{people.sum():,.0f} people live {where}.")


def describe_objects(reading: Reading, paths: Paths) -> None:
    """Of large files, only the first rows are read, since a country's take minutes."""
    megabytes = sum(map(paths.size, paths.names())) / 1e6
    most = None if megabytes <= READ_WHOLE_MB else 1
    batches = [batch for name in paths.names() for batch in islice(read_objects(paths, name, None), most)]
    reading.facts.append(f"{words.files(paths)}, of {words.figure(megabytes)} MB.")
    if (rows := pl.concat([pl.DataFrame(), *batches], how="diagonal")).is_empty():
        reading.doubts.append("There is no object in it.")
        return
    kinds = [counted(count, *KINDS[kind]) for kind, count in rows["kind"].value_counts(sort=True).rows()]
    where = words.extent(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    reading.facts.append(f"{'The first rows hold' if most else 'That is'} {joined(kinds)}, {where}.")
    for column, name in (("area_m2", "area, in m²,"), ("score", "confidence")):
        if rows[column].count():
            reading.facts.append(f"Their {name} {words.spread(rows[column])}.")
