"""The index of a study's image files, as rows of `scenes`: made from the files, and read back as scenes."""

import datetime
from dataclasses import dataclass
from typing import Any

import polars as pl
import shapely
from affine import Affine

from ..core.errors import EarthtallyError, UnreachableError, UnreadableSceneError, listed
from ..core.grid import Grid
from ..core.paths import Paths, date_in_path
from ..core.progress import track
from ..core.threads import map_ahead
from .bands import BandsFrom
from .masks import CloudMasks
from .products import Delivery
from .raster_files import scenes_in
from .scenes import Scene, describe_scene

Row = dict[str, Any]

# `run` indexes once to find faults early, and again to write the table.
_described: dict[tuple[str, ...], list[Row]] = {}


@dataclass(frozen=True)
class SceneFiles:
    """The images of one section of the study."""

    section: str
    paths: Paths
    hashes: dict[Delivery, str]
    """What may be one scene each, with the hash of its files."""
    bands: list[int] | None
    masks: Paths | None
    settings: str
    """A digest of all but a scene's own files that its row depends on."""
    needs_dates: bool


@dataclass(frozen=True)
class LastIndex:
    rows: pl.DataFrame
    is_reusable: bool
    """Whether it was made by the same code, with the same settings."""


def index_scenes(files: SceneFiles, last: LastIndex) -> pl.DataFrame:
    """Only files whose content is new, or that could not be read last time, are opened."""
    current = [(name, content) for delivery, content in files.hashes.items() for name in delivery.images]
    current = pl.DataFrame(current, {"scene": pl.String, "content_hash": pl.String}, orient="row")
    readable = last.rows.filter(pl.col("error").is_null()) if last.is_reusable else last.rows.clear()
    kept = readable.join(current, on=current.columns, how="semi")

    done = set(kept["scene"])
    due = [delivery for delivery in files.hashes if delivery.name not in done]
    clouds = CloudMasks(files.masks if due else None, current["scene"].to_list())
    described = map_ahead(lambda delivery: _describe(files, delivery, clouds), due)
    rows = [row for own in track(described, "Indexing scenes", len(due)) for row in own]

    # A file that can no longer be opened keeps its last footprint, so that the right cells fail.
    footprints = last.rows.select("scene", last="geometry")
    new = pl.DataFrame(rows, last.rows.schema).join(footprints, on="scene", how="left")
    new = new.with_columns(source=pl.lit(files.section), geometry=pl.coalesce("geometry", "last")).drop("last")
    index = pl.concat([kept, new]).sort("scene")
    _check_index(files, index)
    return index


def readable_again(files: SceneFiles, index: pl.DataFrame) -> str | None:
    """A scene, if any, that the index could not read and that can be read now, as after a network's hiccup."""
    unread = index.filter(pl.col("error").is_not_null())
    names, hashes = set(unread["scene"]), set(unread["content_hash"])
    for delivery in [delivery for delivery, content in files.hashes.items() if content in hashes]:
        for row in _describe(files, delivery, CloudMasks(files.masks, index["scene"].to_list())):
            if row["scene"] in names and "error" not in row:
                return row["scene"]
    return None


def open_scenes(rows: pl.DataFrame, paths: Paths, date: datetime.date | None = None) -> list[Scene]:
    """In the order in which they win where they overlap: nearest to the date, or else newest, and then finest."""
    if (broken := rows["error"].drop_nulls()).len():
        raise EarthtallyError(broken[0])
    finest_first = rows.sort(pl.col("pixel_m").round_sig_figs(2), "scene").iter_rows(named=True)
    scenes = [_scene(row, paths) for row in finest_first]
    return sorted(scenes, key=lambda scene: abs((scene.date or datetime.date.min) - (date or datetime.date.max)))


def how_it_is_read(scene: Scene) -> list[object] | None:
    """All that decides a scene's pixels, where that is more than its one file declares. None for any other."""
    extras = scene.band_files, scene.mask_files, scene.alpha_band, scene.fills, scene.paths.choice
    if any(extras) or scene.stretch_skips_cloud or scene.was_8_bit or scene.bands_from == BandsFrom.NUMBERS:
        return [scene.bands, scene.alpha_band, scene.fills, scene.paths.choice, scene.stretch]
    return None


def unusual_scenes(index: pl.DataFrame, paths: Paths) -> dict[str, Scene]:
    """Those for which `how_it_is_read` has something to say, found without making a scene of each of 100,000 rows."""
    rows = index.filter(pl.col("error").is_null())
    if not paths.choice:
        has_extras = pl.any_horizontal(pl.col("band_files", "mask_files", "alpha_band", "fills").is_not_null())
        has_band_numbers = pl.col("bands_from") == BandsFrom.NUMBERS.value
        rows = rows.filter(has_extras | pl.col("stretch_skips_cloud") | pl.col("was_8_bit") | has_band_numbers)
    return {row["scene"]: _scene(row, paths) for row in rows.iter_rows(named=True)}


def _describe(files: SceneFiles, delivery: Delivery, clouds: CloudMasks) -> list[Row]:
    content = files.hashes[delivery]
    key = (str(files.paths.root), files.settings, content, *delivery.files)
    if key in _described:
        return _described[key]
    rows = []
    for part in scenes_in(delivery, files.paths):
        row = {"scene": part.name, "content_hash": content, "date": date_in_path(part.name)}
        try:
            rows.append(row | _row(describe_scene(files.paths, part, files.bands, f"{files.section}.bands", clouds)))
        except (UnreadableSceneError, UnreachableError) as error:
            rows.append(row | {"error": str(error)})
    if not any("error" in row for row in rows):
        _described[key] = rows
    return rows


def _check_index(files: SceneFiles, index: pl.DataFrame) -> None:
    if files.needs_dates and (undated := index.filter(pl.col("date").is_null())["scene"]).len():
        raise EarthtallyError(f"{undated[0]} has no date such as 2017-05-08 in its path ({files.paths.key}).")
    is_grey = (pl.col("bands").list.len() == 1) & (pl.col("bands_from") == BandsFrom.POSITION.value)
    stacked = index.filter(is_grey).filter(pl.len().over("date", "crs", "transform", "width_px", "height_px") >= 3)
    if stacked.height:
        raise EarthtallyError(
            f"{listed(stacked['scene'], 3)} show the same ground on one date, so they seem to be bands of one scene. "
            f"End their names in _red, _green and _blue, or list only one ({files.paths.key})."
        )
    in_colour = index.filter(pl.col("bands").list.len() == 3, pl.col("band_files").is_null())
    reordered = in_colour.filter(pl.col("bands") != [1, 2, 3])
    untagged = in_colour.filter(bands_from=BandsFrom.POSITION.value)
    if reordered.height and untagged.height:
        raise EarthtallyError(
            f"{untagged['scene'][0]} does not say which bands are red, green and blue, and {reordered['scene'][0]} has "
            f"them as {reordered['bands'][0].to_list()}. Set {files.section}.bands, or tag the file's colours."
        )


def _scene(row: Row, paths: Paths) -> Scene:
    return Scene(
        paths,
        row["scene"],
        Grid(row["crs"], Affine(*row["transform"]), row["width_px"], row["height_px"]),
        tuple(row["bands"]),
        BandsFrom(row["bands_from"]),
        row["date"],
        tuple(row["band_files"] or ()),
        tuple(row["mask_files"] or ()),
        row["alpha_band"],
        tuple(row["fills"] or ()),
        row["stretch"] and tuple(row["stretch"]),
        row["stretch_skips_cloud"],
        row["was_8_bit"],
    )


def _row(scene: Scene) -> Row:
    return {
        "crs": scene.grid.crs,
        "transform": list(scene.grid.transform[:6]),
        "width_px": scene.grid.width,
        "height_px": scene.grid.height,
        "pixel_m": max(scene.grid.pixel_size_m()),
        "bands": list(scene.bands),
        "bands_from": scene.bands_from.value,
        "band_files": list(scene.band_files) or None,
        "mask_files": list(scene.mask_files) or None,
        "alpha_band": scene.alpha_band,
        "fills": list(map(float, scene.fills)) or None,
        "stretch": scene.stretch and list(scene.stretch),
        "stretch_skips_cloud": scene.stretch_skips_cloud,
        "was_8_bit": scene.was_8_bit,
        "shorter_side_m": min(scene.grid.pixel_size_m()),
        "geometry": shapely.to_wkb(scene.grid.footprint()),
    }
