"""Whose a lake is. Run on another study's lake, a study would set all its results aside, and `prune` delete them."""

import os
from contextlib import suppress

from ..core.errors import EarthtallyError
from ..core.paths import Paths
from ..storage.marker import Owner
from ..storage.stamps import digest
from ..study.file import walk
from .common import StudyPlan


class AnotherStudysLakeError(EarthtallyError):
    pass


def claim_lake(plan: StudyPlan) -> None:
    """Record the study as the lake's own, unless the lake holds the results of another."""
    lake, study = plan.lake, as_owner(plan)
    assert lake.marker
    if lake.marker.study == study:
        return
    former = lake.marker.owner_file(lake.root)
    if not _is_its_study(plan, study) and _sections_held(plan):
        whose = former if former not in (None, plan.study.file) else "another study"
        raise AnotherStudysLakeError(
            f"The lake at {lake.root} holds the results of {whose}. Give {plan.study.file.name} a lake of its own with "
            "--lake FOLDER. Or have it take this one over with `earthtally adopt`, which sets the rest aside."
        )
    is_only_a_copy = lake.marker.study and lake.marker.study.text == study.text and former != plan.study.file
    if not (former and is_only_a_copy):
        with suppress(OSError):  # A full disk must not stop a query.
            lake.belong_to(study)


def as_owner(plan: StudyPlan) -> Owner:
    file = from_lake = str(plan.study.file)
    with suppress(ValueError):  # On Windows, there is no relative path to another drive.
        from_lake = os.path.relpath(file, plan.lake.root).replace(os.sep, "/")
    patterns = {pattern for _, _, value in walk(plan.study) if isinstance(value, Paths) for pattern in value.patterns}
    return Owner(file, from_lake, digest(plan.study.file.read_bytes().hex()), sorted(map(digest, patterns)))


def _is_its_study(plan: StudyPlan, study: Owner) -> bool:
    assert plan.lake.marker
    owner, former = plan.lake.marker.study, plan.lake.marker.owner_file(plan.lake.root)
    if owner and owner.text == study.text:
        return True
    held, wanted = _sections_held(plan), _sections_wanted(plan)
    if owner is None:  # A lake of format 1, or one that lost its marker.
        return bool(held & wanted)
    if former == plan.study.file:  # Edited, unless nothing of it is left.
        return bool(held & wanted or set(owner.inputs) & set(study.inputs))
    return former is None and held <= wanted  # Moved or renamed.


def _sections_held(plan: StudyPlan) -> set[tuple[str, str]]:
    """Each kind of section, with each name under it that has results."""
    steps = [step for step in plan.all_steps if step.over.name and not step.over.split]
    return {(step.over.name, key) for step in steps for table in step.tables for key in plan.lake.keys(table)}


def _sections_wanted(plan: StudyPlan) -> set[tuple[str, str]]:
    return {(step.over.name, part.key) for step in plan.all_steps for part in step.over.sections(plan.study)}
