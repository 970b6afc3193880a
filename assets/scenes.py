"""The index of image files, which tells the planner what ground and dates each file touches."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import shapely
from affine import Affine

from ..core.errors import EarthtallyError, listed
from ..core.grid import Grid
from ..core.progress import track
from ..core.threads import map_ahead
from ..sources.bands import BandsFrom
from ..sources.masks import CloudMasks
from ..sources.paths import Paths, date_in_path
from ..sources.products import Delivery, deliveries
from ..sources.raster_files import UnreadableSceneError, scenes_in
from ..sources.scenes import Scene, describe_scene
from ..sources.sections import Imagery, Site
from ..sources.study import Study
from ..storage.stamps import digest
from ..storage.tables.lake import SCENES
from .mechanism.hashes import NotYetError
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Caution, Partition, Partitioning, step

Source = Imagery | Site

# `run` indexes once to find faults early, and again to write the table.
_described: dict[tuple[str, ...], list[dict[str, Any]]] = {}


def _partition(source: Source) -> Partition:
    return Partition({"kind": "imagery" if isinstance(source, Imagery) else "sites", "name": source.name}, source)


def _sources(study: Study) -> list[Partition]:
    return [*map(_partition, study.imagery.values()), *(_partition(s) for s in study.sites.values() if s.images)]


def scenes_key(source: Source) -> str:
    return _partition(source).key


def files_of(source: Source) -> Paths:
    paths = source.files if isinstance(source, Imagery) else source.images
    assert paths
    return paths


@per_plan
def _listing(source: Source, plan: Plan) -> dict[Delivery, str]:
    """What may be one scene each, with the hash of its files."""
    found = deliveries(plan.study.root, files_of(source).names())
    hashes = iter(plan.hashes.of_all([name for delivery in found for name in delivery.files]))
    of_each = {delivery: [next(hashes) for _ in delivery.files] for delivery in found}
    return {delivery: own[0] if len(own) == 1 else digest(own) for delivery, own in of_each.items()}


@per_plan
def _settings(source: Source, plan: Plan) -> str:
    """All but a scene's own files that its row depends on."""
    masks = source.masks.names() if source.masks else []
    options = [files_of(source).options(), source.masks and source.masks.options()]
    return digest([source.bands, options, masks, plan.hashes.of_all(masks)])


@per_plan
def scene_index(source: Source, plan: Plan) -> pl.DataFrame:
    """The source's scenes as they are now. Only files whose content is new are opened."""
    key = scenes_key(source)
    stamp = plan.stamp(scenes, key)
    stored = plan.lake.read(SCENES, [key] if stamp else [])
    if plan.status(scenes, key).state == "fresh":
        return stored
    listing = _listing(source, plan)
    if plan.is_tick:
        raise NotYetError(f"waits for scenes [{key}]")

    read_alike = {"code": str(scenes.version), "bands and masks": digest(_settings(source, plan))}
    is_reusable = stamp is not None and read_alike.items() <= stamp.inputs.items()
    current = [(name, content) for delivery, content in listing.items() for name in delivery.images]
    current = pl.DataFrame(current, {"scene": pl.String, "content_hash": pl.String}, orient="row")
    kept = stored.join(current, on=current.columns, how="semi") if is_reusable else stored.clear()
    done = set(kept["scene"])
    due = [delivery for delivery in listing if delivery.name not in done]
    clouds = CloudMasks(source.masks if due else None, current["scene"].to_list())
    described = map_ahead(lambda delivery: _describe(source, delivery, clouds, plan), due)
    rows = [row for own in track(described, "Indexing scenes", len(due)) for row in own]
    # A file that can no longer be opened keeps its last footprint, so that the right cells fail.
    new = pl.DataFrame(rows, SCENES.empty().schema).join(
        stored.select("scene", last="geometry"), on="scene", how="left"
    )
    new = new.with_columns(source=pl.lit(source.key()), geometry=pl.coalesce("geometry", "last")).drop("last")
    index = pl.concat([kept, new]).sort("scene")
    _check_index(source, index)
    return index


def _check_index(source: Source, index: pl.DataFrame) -> None:
    if isinstance(source, Site) and (undated := index.filter(pl.col("date").is_null())["scene"]).len():
        raise EarthtallyError(f"{undated[0]} has no date such as 2017-05-08 in its path ({source.key('images')}).")
    is_grey = (pl.col("bands").list.len() == 1) & (pl.col("bands_from") == BandsFrom.POSITION.value)
    stacked = index.filter(is_grey).filter(pl.len().over("date", "crs", "transform", "width_px", "height_px") >= 3)
    if stacked.height:
        raise EarthtallyError(
            f"{listed(stacked['scene'], 3)} show the same ground on one date, so they seem to be bands of one scene. "
            f"End their names in _red, _green and _blue, or list only one ({files_of(source).key})."
        )
    in_colour = index.filter(pl.col("bands").list.len() == 3, pl.col("band_files").is_null())
    reordered = in_colour.filter(pl.col("bands") != [1, 2, 3])
    untagged = in_colour.filter(bands_from=BandsFrom.POSITION.value)
    if reordered.height and untagged.height:
        raise EarthtallyError(
            f"{untagged['scene'][0]} does not say which bands are red, green and blue, and {reordered['scene'][0]} has "
            f"them as {reordered['bands'][0].to_list()}. Set {source.key('bands')}, or tag the file's colours."
        )


@per_plan
def last_scene_index(source: Source, plan: Plan) -> pl.DataFrame:
    """For listing partitions: while the files cannot be indexed, those known so far still stand."""
    try:
        return scene_index(source, plan)
    except (EarthtallyError, OSError):
        key = scenes_key(source)
        return plan.lake.read(SCENES, [key] if plan.stamp(scenes, key) else [])


@step(
    SCENES,
    over=Partitioning("sources", _sources),
    inputs=lambda source, plan: {
        "files": tuple((delivery.files, content) for delivery, content in _listing(source, plan).items()),
        "bands and masks": _settings(source, plan),
    },
    version=2,
    check=scene_index,
    cautions=[Caution("all_readable", SCENES, pl.col("error").is_not_null(), "files are corrupt or truncated")],
)
def scenes(source: Source, plan: Plan) -> pl.DataFrame:
    return scene_index(source, plan)


def open_scenes(rows: pl.DataFrame, source: Source) -> list[Scene]:
    """Rows of the index as scenes, in the order in which they win where they overlap."""
    if (broken := rows["error"].drop_nulls()).len():
        raise EarthtallyError(broken[0])
    nearest = (source.date if isinstance(source, Imagery) else None) or datetime.date.max
    finest_first = rows.sort(pl.col("pixel_m").round_sig_figs(2), "scene").iter_rows(named=True)
    found = [_scene(row, files_of(source)) for row in finest_first]
    return sorted(found, key=lambda scene: abs((scene.date or datetime.date.min) - nearest))


def how_it_is_read(scene: Scene) -> list[object] | None:
    """All that decides a scene's pixels, where that is more than its one file declares. None for any other."""
    found = scene.band_files, scene.mask_files, scene.alpha_band, scene.fills, scene.paths.choice
    if any(found) or scene.stretch_skips_cloud or scene.bands_from == BandsFrom.NUMBERS:
        return [scene.bands, scene.alpha_band, scene.fills, scene.paths.choice, scene.stretch]
    return None


@dataclass(frozen=True)
class SceneInputs:
    """What a partition that reads some scenes depends on."""

    files: tuple[tuple[str, str], ...]
    """Each with its hash."""
    readings: tuple[list[object], ...] | None


def scene_inputs(source: Source, names: Sequence[str], plan: Plan) -> SceneInputs:
    unusual, files, readings = _unusual_scenes(source, plan), [], []
    for name in names:
        if scene := unusual.get(name):
            files += [*(scene.band_files or [name]), *scene.mask_files]
            readings.append(how_it_is_read(scene))
        else:
            files.append(name)
    return SceneInputs(tuple((name, plan.hashes.of(name)) for name in files), tuple(readings) or None)


@per_plan
def _unusual_scenes(source: Source, plan: Plan) -> dict[str, Scene]:
    rows = scene_index(source, plan).filter(pl.col("error").is_null())
    if not files_of(source).choice:  # Spares making a scene of each of 100,000 plain rows.
        has_extras = pl.any_horizontal(pl.col("band_files", "mask_files", "alpha_band", "fills").is_not_null())
        rows = rows.filter(
            has_extras | pl.col("stretch_skips_cloud") | (pl.col("bands_from") == BandsFrom.NUMBERS.value)
        )
    return {row["scene"]: _scene(row, files_of(source)) for row in rows.iter_rows(named=True)}


def _scene(row: dict[str, Any], paths: Paths) -> Scene:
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
    )


def _describe(source: Source, delivery: Delivery, clouds: CloudMasks, plan: Plan) -> list[dict[str, Any]]:
    paths, content = files_of(source), _listing(source, plan)[delivery]
    key = (str(paths.root), _settings(source, plan), content, *delivery.files)
    if key in _described:
        return _described[key]
    rows = []
    for part in scenes_in(delivery, paths):
        row = {"scene": part.name, "content_hash": content, "date": date_in_path(part.name)}
        try:
            rows.append(row | _row(describe_scene(paths, part, source.bands, source.key("bands"), clouds)))
        except UnreadableSceneError as error:
            rows.append(row | {"error": str(error)})
    _described[key] = rows
    return rows


def _row(scene: Scene) -> dict[str, Any]:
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
        "geometry": shapely.to_wkb(scene.grid.footprint()),
    }
