"""The index of image files, which tells the planner what ground and dates each file touches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import polars as pl

from ...core.errors import EarthtallyError
from ...core.paths import Paths
from ...planner.inputs import Selected, Selection, Unchecked
from ...planner.states import NotYetError, State, Waiting
from ...planner.steps import Partition, Partitioning, WarningCheck, step
from ...sources.products import deliveries
from ...sources.scene_index import LastIndex, SceneFiles, how_it_is_read, index_scenes, readable_again, unusual_scenes
from ...sources.scenes import Scene, is_averaged_unevenly
from ...sources.stac import ItemFiles
from ...storage.stamps import digest
from ...storage.tables.lake import SCENES
from ...study.destruction import Site
from ...study.file import Study
from ...study.imagery import Imagery
from ..common import StudyPlan, per_plan

Source = Imagery | Site
SETTINGS = "bands and masks"


def _partition(source: Source) -> Partition[Source]:
    return Partition({"kind": "imagery" if isinstance(source, Imagery) else "sites", "name": source.name}, source)


def _sources(study: Study) -> list[Partition[Source]]:
    return [_partition(source) for source in (*study.imagery.values(), *study.imaged_sites)]


def scenes_key(source: Source) -> str:
    return _partition(source).key


@per_plan
def files_of(source: Source, _: StudyPlan) -> Paths:
    if source.stac:
        assert source.area
        return ItemFiles.search(source.stac, source.area)
    paths = source.files if isinstance(source, Imagery) else source.images
    assert paths
    return paths


@per_plan
def _scene_files(source: Source, plan: StudyPlan) -> SceneFiles:
    paths, hashes = files_of(source, plan), {}
    found = deliveries(paths.root, paths.names())
    each_file = iter(plan.hashes.of_all([name for delivery in found for name in delivery.files]))
    for delivery in found:
        own = [next(each_file) for _ in delivery.files]
        hashes[delivery] = own[0] if len(own) == 1 else digest(own)
    masks = source.masks.names() if source.masks else []
    options = [paths.options(), source.masks and source.masks.options()]
    settings = digest([source.bands, options, masks, plan.hashes.of_all(masks)])
    return SceneFiles(source.key(), paths, hashes, source.bands, source.masks, settings, isinstance(source, Site))


def _select_files(source: Source, plan: StudyPlan) -> Selection[SceneFiles]:
    files = _scene_files(source, plan)
    listing = tuple((delivery.files, content) for delivery, content in files.hashes.items())
    return Selection({"files": listing, SETTINGS: files.settings}, lambda: files)


@per_plan
def _stored_index(source: Source, plan: StudyPlan) -> pl.DataFrame:
    key = scenes_key(source)
    return plan.lake.read(SCENES, [key] if plan.stamp(scenes, key) else [])


def _last_index(source: Source, plan: StudyPlan) -> LastIndex:
    stamp = plan.stamp(scenes, scenes_key(source))
    made_from = stamp.inputs if stamp else {}
    has_same_code = made_from.get("code") == str(scenes.version)
    has_same_settings = made_from.get(SETTINGS) == digest(_scene_files(source, plan).settings)
    return LastIndex(_stored_index(source, plan), has_same_code and has_same_settings)


def _recheck(source: Source, plan: StudyPlan) -> str | None:
    name = readable_again(_scene_files(source, plan), _stored_index(source, plan))
    return f"{name} can be read now" if name else None


@per_plan
def scene_index(source: Source, plan: StudyPlan) -> pl.DataFrame:
    """For planning: the source's scenes as they are now, whether or not the table is up to date."""
    key = scenes_key(source)
    if plan.status(scenes, key).state is State.FRESH:
        return _stored_index(source, plan)
    _scene_files(source, plan)  # A fault in listing the files says more than that they wait.
    if plan.is_tick:
        raise NotYetError(Waiting.UPSTREAM, f"waits for scenes [{key}]")
    index = plan.preview(scenes, key)
    assert isinstance(index, pl.DataFrame)
    return index


@per_plan
def last_scene_index(source: Source, plan: StudyPlan) -> pl.DataFrame:
    """For listing partitions: while the files cannot be indexed, those known so far still stand."""
    try:
        return scene_index(source, plan)
    except (EarthtallyError, OSError):
        return _stored_index(source, plan)


@step(
    SCENES,
    over=Partitioning[Source]("sources", _sources),
    version=3,
    check=scene_index,
    recheck=_recheck,
    warnings=[WarningCheck("all_readable", SCENES, pl.col("error").is_not_null(), "files are corrupt or truncated")],
)
def scenes(
    files: Annotated[SceneFiles, Selected(_select_files)],
    last: Annotated[LastIndex, Unchecked(_last_index)],  # Spares opening the files that have not changed.
) -> pl.DataFrame:
    return index_scenes(files, last)


@dataclass(frozen=True)
class SceneFingerprint:
    """What the pixels of some scenes depend on."""

    files: tuple[tuple[str, str], ...]
    """Each with its hash."""
    readings: tuple[object, ...]


def fingerprint_scenes(source: Source, names: Sequence[str], pixel_m: float, plan: StudyPlan) -> SceneFingerprint:
    uneven = plan.once(("uneven", id(source), pixel_m), lambda: _averaged_unevenly(scene_index(source, plan), pixel_m))
    unusual, unreadable = _exceptions(source, plan)
    files, readings = [], []
    for name in names:
        if scene := unusual.get(name):
            files += [*(scene.band_files or [name]), *scene.mask_files]
            readings.append(how_it_is_read(scene))
        else:
            files.append(name)
        if name in uneven:
            readings.append("oblong")
        if name in unreadable:  # So that work which failed on it is tried again once it can be read.
            readings.append("unreadable")
    return SceneFingerprint(tuple((name, plan.hashes.of(name)) for name in files), tuple(readings))


def _averaged_unevenly(index: pl.DataFrame, pixel_m: float) -> set[str]:
    rows = index.drop_nulls("shorter_side_m")
    return set(
        rows["scene"].filter(
            is_averaged_unevenly(rows["shorter_side_m"].to_numpy(), rows["pixel_m"].to_numpy(), pixel_m)
        )
    )


@per_plan
def _exceptions(source: Source, plan: StudyPlan) -> tuple[dict[str, Scene], set[str]]:
    index = scene_index(source, plan)
    return unusual_scenes(index, files_of(source, plan)), set(index.filter(pl.col("error").is_not_null())["scene"])
