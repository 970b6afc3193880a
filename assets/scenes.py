"""The index of image files, which tells the planner what ground and dates each file touches."""

import datetime
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import shapely
from affine import Affine

from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.progress import track
from ..core.threads import map_ahead
from ..sources.scenes import Scene, UnreadableSceneError, date_in_path, describe_scene
from ..sources.sections import Imagery, Site
from ..sources.study import Study
from ..storage.lake import digest
from ..storage.tables.lake import SCENES
from .mechanism.hashes import NotYetError
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Caution, Partition, Partitioning, step

Source = Imagery | Site


def _partition(source: Source) -> Partition:
    return Partition({"kind": "imagery" if isinstance(source, Imagery) else "sites", "name": source.name}, source)


def _sources(study: Study) -> list[Partition]:
    return [*map(_partition, study.imagery.values()), *(_partition(s) for s in study.sites.values() if s.images)]


def scenes_key(source: Source) -> str:
    return _partition(source).key


@per_plan
def _listing(source: Source, plan: Plan) -> dict[str, str]:
    paths: Any = source.files if isinstance(source, Imagery) else source.images
    names = paths.names()
    return dict(zip(names, plan.hashes.of_all(names), strict=True))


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

    reusable = stamp and stamp.inputs.get("bands") == (source.bands and digest(source.bands))
    reusable = reusable and stamp and stamp.inputs["code"] == str(scenes.version)
    current = pl.DataFrame({"scene": list(listing), "content_hash": list(listing.values())})
    kept = stored.join(current, on=current.columns, how="semi") if reusable else stored.clear()
    names = current.join(kept, on="scene", how="anti", maintain_order="left")["scene"]
    bands = tuple(source.bands or ())
    rows = map_ahead(lambda name: _describe(plan.study.root, name, listing[name], bands, source.key("bands")), names)
    new = pl.DataFrame(list(track(rows, "Indexing scenes", len(names))), schema=SCENES.empty().schema)
    # A file that can no longer be opened keeps its last footprint, so that the right cells fail.
    new = new.join(stored.select("scene", last="geometry"), on="scene", how="left")
    new = new.with_columns(source=pl.lit(source.key()), geometry=pl.coalesce("geometry", "last")).drop("last")
    index = pl.concat([kept, new]).sort("scene")
    if isinstance(source, Site) and (undated := index.filter(pl.col("date").is_null())["scene"]).len():
        raise EarthtallyError(f"{undated[0]} has no date such as 2017-05-08 in its path ({source.key('images')}).")
    return index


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
    inputs=lambda source, plan: {"files": tuple(_listing(source, plan).items()), "bands": source.bands},
    check=scene_index,
    cautions=[Caution("all_readable", SCENES, pl.col("error").is_not_null(), "files are corrupt or truncated")],
)
def scenes(source: Source, plan: Plan) -> pl.DataFrame:
    return scene_index(source, plan)


def open_scenes(rows: pl.DataFrame, root: Path, nearest: datetime.date | None = None) -> list[Scene]:
    """Rows of the index as scenes, in the order in which they win where they overlap."""
    if (broken := rows["error"].drop_nulls()).len():
        raise EarthtallyError(broken[0])
    found = [
        Scene(
            root / row["scene"],
            row["scene"],
            Grid(row["crs"], Affine(*row["transform"]), row["width_px"], row["height_px"]),
            tuple(row["bands"]),
            row["stretch"] and tuple(row["stretch"]),
            row["date"],
        )
        for row in rows.sort(pl.col("pixel_m").round_sig_figs(2), "scene").iter_rows(named=True)
    ]
    return sorted(found, key=lambda scene: abs((scene.date or datetime.date.min) - (nearest or datetime.date.max)))


def scene_hashes(names: Sequence[str], plan: Plan) -> tuple[tuple[str, str], ...]:
    """What a partition that reads these scenes depends on."""
    return tuple((name, plan.hashes.of(name)) for name in names)


@lru_cache(maxsize=200_000)  # `run` indexes once to find faults early, and again to write the table.
def _describe(root: Path, name: str, content_hash: str, bands: tuple[int, ...], bands_key: str) -> dict[str, Any]:
    row = {"scene": name, "content_hash": content_hash, "date": date_in_path(name)}
    try:
        scene = describe_scene(root / name, name, list(bands), bands_key)
    except UnreadableSceneError as error:
        return row | {"error": str(error)}
    return row | {
        "crs": scene.grid.crs,
        "transform": list(scene.grid.transform[:6]),
        "width_px": scene.grid.width,
        "height_px": scene.grid.height,
        "pixel_m": max(scene.grid.pixel_size_m()),
        "bands": list(scene.bands),
        "stretch": scene.stretch and list(scene.stretch),
        "geometry": shapely.to_wkb(scene.grid.footprint()),
    }
