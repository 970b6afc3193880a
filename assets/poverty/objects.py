"""Mapped objects: each file read once into the lake, and gathered into each survey's sets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated

import numpy as np
import polars as pl
import shapely

from ...core.errors import EarthtallyError, listed
from ...core.paths import Paths
from ...models.coverage import covered_ground
from ...models.poverty.settlement import SQUARE_M, MappedObjects, leading_classes
from ...planner.inputs import From, Keys, Rows, Selected, Selection, Stored, Value
from ...planner.steps import Partition, Partitioning, safe_name, step
from ...sources.object_formats import Bounds
from ...sources.objects import LOWEST_CONFIDENCE, bounds_around, read_objects
from ...storage.stamps import digest
from ...storage.stored import StoredRows
from ...storage.tables.objects import MAPPED_OBJECTS, OBJECT_SETS, REPEATED_OBJECTS
from ...study.file import Study
from ...study.poverty import ObjectFiles, Survey
from ..common import StudyPlan, per_plan
from .surveys import EACH_SURVEY

PLACES_ACROSS = 250


@dataclass(frozen=True)
class ObjectFile:
    section: ObjectFiles
    name: str

    @property
    def partition(self) -> Partition["ObjectFile"]:
        """Surveys that name a file alike share it, whatever they call their sets."""
        how = digest([self.name, self.section.file.choice, self.section.area and self.section.area.patterns])
        stem = safe_name(PurePosixPath(self.name).name.partition(".")[0])[:24]
        return Partition({"of": "objects", "source": f"{stem}-{how[:10]}"}, self)


@per_plan
def _files_of(section: ObjectFiles, _: StudyPlan) -> list[Partition[ObjectFile]]:
    return [ObjectFile(section, name).partition for name in section.file.names()]


def _sections(study: Study) -> list[ObjectFiles]:
    return [section for survey in study.surveys.values() for section in survey.objects.values()]


def _every_file(sections: Partition[list[ObjectFiles]], plan: StudyPlan) -> Iterator[Partition[ObjectFile]]:
    for section in sections.subject:
        with suppress(EarthtallyError):  # The check reports it.
            yield from _files_of(section, plan)


EACH_FILE = Partitioning[ObjectFile](
    "object_files",
    lambda study: [Partition({"of": "objects"}, _sections(study))] if _sections(study) else [],
    _every_file,
    check=lambda sections, plan: [_files_of(section, plan) for section in sections],
)


@per_plan
def _bounds(section: ObjectFiles, _: StudyPlan) -> Bounds | None:
    return bounds_around(section.area)


def _one_file(file: ObjectFile, plan: StudyPlan) -> Selection[Paths]:
    return Selection({"file": plan.hashes.of(file.name)}, lambda: file.section.file.only(file.name))


@step(MAPPED_OBJECTS, over=EACH_FILE, check=lambda _, plan: plan.check_limits())
def mapped_objects(
    file: Annotated[Paths, Selected(_one_file)],
    within: Annotated[Bounds | None, Value("area", lambda file, plan: _bounds(file.section, plan))],
) -> Iterator[pl.DataFrame]:
    """The file's buildings, pieces of line and amenities, each as a located row."""
    return read_objects(file, file.names()[0], within)


def _file_keys(survey: Survey, plan: StudyPlan) -> set[str]:
    return {part.key for section in survey.objects.values() for part in _files_of(section, plan)}


def _names(survey: Survey, plan: StudyPlan) -> dict[str, dict[str, str]]:
    """Each set's files, by their sources."""
    return {
        name: {part.names["source"]: part.subject.name for part in _files_of(section, plan)}
        for name, section in survey.objects.items()
    }


Objects = Annotated[StoredRows, Stored(MAPPED_OBJECTS, _file_keys)]


@step(OBJECT_SETS, REPEATED_OBJECTS, over=EACH_SURVEY, when=lambda survey: survey.objects)
def object_sets(
    survey: Annotated[Survey, Keys("min_score")],
    files: Annotated[dict[str, dict[str, str]], Value("objects", _names)],
    objects: Objects,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What each set's files hold, the ground that each covers, and the objects that two of them have."""
    described, repeats = [], [REPEATED_OBJECTS.empty().drop("survey")]
    for name, sources in files.items():
        own = objects.among("source", sources)
        tallies = own.transform("object_tallies", {})
        if tallies.is_empty():
            raise EarthtallyError(
                f"No object was found in {listed(sources.values(), 3)} ({survey.key('objects')}.{name})."
            )
        buildings = tallies.filter(kind="building")
        of_set = {
            "feature_set": name,
            "min_score": survey.min_score or LOWEST_CONFIDENCE,
            "tallied": leading_classes(tallies.group_by("kind", "class_name").agg(pl.sum("n"))),
            "measured": [column for column in ("area_m2", "bearing", "score") if buildings[column].sum()],
        }
        for source, file in sources.items():
            of_file = tallies.filter(source=source)
            covered = _covered(own.where(source=source), of_file) if of_file.height else None
            described.append(
                of_set | {"source": source, "file": file, "n_rows": of_file["n"].sum(), "geometry": covered}
            )
        if len(sources) > 1:
            repeats.append(own.transform("repeated_objects", {}).with_columns(feature_set=pl.lit(name)))
    return pl.DataFrame(described, infer_schema_length=None), pl.concat(repeats, how="diagonal")


def _covered(objects: StoredRows, tallies: pl.DataFrame) -> bytes:
    extent = tallies.select(pl.max_horizontal(pl.max("width"), pl.max("north") - pl.min("south"), 1e-3)).item()
    places = objects.transform("thinned_objects", {}, step=extent / PLACES_ACROSS)
    return shapely.to_wkb(covered_ground(places["lon"].to_numpy(), places["lat"].to_numpy()))


def _mapped(
    sets: Annotated[pl.DataFrame, Rows(OBJECT_SETS)],
    repeats: Annotated[pl.DataFrame, Rows(REPEATED_OBJECTS)],
    objects: Objects,
    box_km: Annotated[float, Value("box_km")],
) -> list[MappedObjects]:
    found = []
    for (name,), files in sets.group_by("feature_set", maintain_order=True):
        of_set = files.row(0, named=True)
        sum_in_boxes = partial(
            objects.among("source", files["source"].to_list()).in_boxes,
            "settlement_in_boxes",
            frames={"repeats": repeats.filter(feature_set=name)},
            min_score=of_set["min_score"],
            across=int(np.ceil(box_km * 1000 / SQUARE_M)),
        )
        covered = np.array([shapely.union_all(shapely.from_wkb(files["geometry"].to_numpy()))])
        found.append(MappedObjects(name, of_set["tallied"], set(of_set["measured"]), covered, sum_in_boxes))
    return found


Mapped = Annotated[list[MappedObjects], From(_mapped)]
