"""What a STAC item means: its day, which assets are its colours and its mask, and how their values are scaled."""

import datetime
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

import shapely

from ..core.errors import EarthtallyError, listed, suggest
from ..study.imagery import Stac
from .products import COLOURS
from .stac_search import Json

MASKS = ("scl", "qa_pixel")
WHOLE_PICTURE = "visual"
SAME_GROUND = 0.98
FIRST_BASELINE_WITH_OFFSET = 4.0
SENTINEL_2_SCALE, SENTINEL_2_OFFSET = 1e-4, -0.1
MADE_AT = ("s2:generation_time", "landsat:product_generated", "processing:datetime", "updated", "created")


@dataclass(frozen=True)
class Item:
    """It holds only what JSON can, so that it can be kept for when the catalogue is out of reach."""

    id: str
    date: str
    made_at: str
    hrefs: dict[str, str]
    """By part: red, green and blue, or visual; and perhaps scl or qa_pixel."""
    scaling: dict[str, list[float]]
    """The scale and offset that turn a part's values into reflectance, where those are known."""


def items_to_use(found: Iterable[Json], stac: Stac, area: shapely.Geometry) -> list[Item]:
    """Catalogues ignore filters without a word, repeat items between pages, and keep scenes that they have redone."""
    passes: dict[tuple[object, ...], list[tuple[Item, shapely.Geometry]]] = {}
    for raw in found:
        properties = raw["properties"]
        outline = shapely.make_valid(shapely.from_geojson(json.dumps(raw["geometry"]))) if raw["geometry"] else area
        date, cloud = _local_day(properties, outline), properties.get("eo:cloud_cover") or 0
        is_in_time = (stac.start or date) <= date <= (stac.end or date)
        if is_in_time and shapely.intersects(outline, area) and (stac.max_cloud is None or cloud <= stac.max_cloud):
            tile = properties.get("grid:code") or properties.get("s2:mgrs_tile")
            key = date, tile, properties.get("s2:datatake_id", "").rpartition("_")[0], properties.get("platform")
            passes.setdefault(key, []).append((_item(raw, date, stac), outline))
    kept = []
    for own in passes.values():
        newer: list[shapely.Geometry] = []
        for item, outline in sorted(own, key=lambda each: (each[0].made_at, each[0].id), reverse=True):
            if not (shapely.area(shapely.intersection(outline, newer)) >= SAME_GROUND * shapely.area(outline)).any():
                kept.append(item)
                newer.append(outline)
    return sorted(kept, key=lambda item: (item.date, item.id))


def _local_day(properties: Json, outline: shapely.Geometry) -> datetime.date:
    """By the sun, so that a morning's pass over Australia is not split by midnight in Greenwich."""
    time = datetime.datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
    if time.time() == datetime.time():  # A mosaic has only a day.
        return time.date()
    utc = time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta())
    return (utc + datetime.timedelta(hours=shapely.get_x(shapely.point_on_surface(outline)) / 15)).date()


def _item(raw: Json, date: datetime.date, stac: Stac) -> Item:
    properties, colours = raw["properties"], _colours(raw, stac)
    masks = {key.lower(): asset for key, asset in raw["assets"].items() if key.lower() in MASKS}
    made_at = next(filter(None, map(properties.get, MADE_AT)), "")
    return Item(
        raw["id"],
        date.isoformat(),
        f"{properties.get('s2:processing_baseline', '')} {made_at}",
        {part: asset["href"] for part, asset in (colours | masks).items()},
        {part: scaling for part, asset in colours.items() if (scaling := _scaling(asset, properties))},
    )


def _colours(raw: Json, stac: Stac) -> dict[str, Json]:
    assets: dict[str, Json] = raw["assets"]
    for key in stac.assets or []:
        if key not in assets:
            raise EarthtallyError(f'{raw["id"]} has no asset "{key}" ({stac.key("assets")}). {suggest(key, assets)}')
    if stac.assets:
        parts = COLOURS if len(stac.assets) > 1 else [WHOLE_PICTURE]
        return {part: assets[key] for part, key in zip(parts, stac.assets, strict=True)}
    by_colour: dict[tuple[str, ...], Json] = {}
    for key in sorted(
        assets, key=lambda key: (not re.search("tiff", assets[key].get("type", "")), key != WHOLE_PICTURE)
    ):
        bands = assets[key].get("eo:bands") or assets[key].get("bands") or [assets[key]]
        names = tuple(band.get("common_name") or band.get("eo:common_name") or key.lower() for band in bands)
        by_colour.setdefault(names, assets[key])
    if all((colour,) in by_colour for colour in COLOURS):
        return {colour: by_colour[colour,] for colour in COLOURS}
    whole = assets.get(WHOLE_PICTURE) or next((each for names, each in by_colour.items() if names[:3] == COLOURS), None)
    if whole is None:
        raise EarthtallyError(
            f"{raw['id']} does not say which of its assets are red, green and blue: {listed(assets)}. "
            f"Set {stac.key('assets')}."
        )
    return {WHOLE_PICTURE: whole}


def _scaling(asset: Json, properties: Json) -> list[float] | None:
    """Earth Search may declare an offset that it has already taken off, and the Planetary Computer declares none."""
    if properties.get("earthsearch:boa_offset_applied"):
        return [SENTINEL_2_SCALE, 0]
    band = (asset.get("raster:bands") or asset.get("bands") or [asset])[0]
    if scale := band.get("scale") or band.get("raster:scale"):
        return [scale, band.get("offset") or band.get("raster:offset") or 0]
    if baseline := properties.get("s2:processing_baseline"):
        return [SENTINEL_2_SCALE, SENTINEL_2_OFFSET if float(baseline) >= FIRST_BASELINE_WITH_OFFSET else 0]
    return None
