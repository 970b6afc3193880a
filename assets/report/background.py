"""What the report says of the study itself: its inputs, their credits, and the settings that its answers rest on."""

import datetime
from contextlib import suppress
from pathlib import PurePosixPath

from ...core.errors import EarthtallyError
from ...core.paths import Paths
from ...core.remote import is_remote
from ...reports.background import Background, SiteSettings, Source
from ...reports.wording import capitalised, counted
from ...sources.credits import credits_for
from ...study.destruction import Site
from ...study.detection import Detector
from ...study.file import walk
from ...study.imagery import Stac
from ..common import StudyPlan
from ..destruction.sites import site_dates
from ..imagery.ground import area_of

MOST_NAMED = 3
IMAGE_KEYS = ("files", "images", "labels", "masks")


def background_of(plan: StudyPlan) -> Background:
    study, sources = plan.study, _sources(plan)
    found = [credit for source in sources for credit in source.credits]
    name = study.file.parent.name if study.file.stem == "earthtally" else study.file.stem
    return Background(
        title=capitalised(name.replace("_", " ")),
        sources=sources,
        credits=list(dict.fromkeys([*(study.report.credits or []), *found])),
        poverty_lines={name: survey.poverty_line for name, survey in study.surveys.items()},
        sites={name: _settings(site, plan) for name, site in study.sites.items()},
    )


def _sources(plan: StudyPlan) -> list[Source]:
    sources = []
    for key, name, value in walk(plan.study):
        if isinstance(value, Paths) and not key.startswith("sql."):
            # Images may have been bought around a survey's clusters, and named for where they are.
            is_private = bool(plan.study.surveys) and name in IMAGE_KEYS and not key.startswith("sites.")
            found, key = _found(value), key.removesuffix(".file")
            clues = [key.split(".")[-1], *map(_clue, [*value.patterns, *found[:MOST_NAMED]])]
            sources.append(Source(key, plan.shareable(_files_in_words(found, is_private)), credits_for(clues)))
        elif isinstance(value, Stac):
            sources.append(
                Source(key, f"{value.collection}, from a catalogue", credits_for([value.url, value.collection]))
            )
        elif isinstance(value, Detector) and value.format == "xview":
            sources.append(Source(f"{key}.format", "xView", credits_for(["xview"])))
    for survey in plan.study.surveys.values():
        for name in survey.columns:
            sources.append(Source(survey.key(f"columns.{name}"), "The survey's own columns", credits_for([name])))
    return sources


def _found(paths: Paths) -> list[str]:
    try:
        return paths.names()
    except (EarthtallyError, OSError):
        return []


def _files_in_words(names: list[str], is_private: bool) -> str:
    """Without their folders, which may hold a person's name."""
    if not names:
        return "Not found"
    if is_private or len(names) > MOST_NAMED:
        return counted(len(names), "file")
    return ", ".join(PurePosixPath(name).name for name in names)


def _clue(name: str) -> str:
    """A whole address tells whose a file is. Of a local path, only its end does."""
    return name if is_remote(name) else "/".join(PurePosixPath(name).parts[-2:])


def _settings(site: Site, plan: StudyPlan) -> SiteSettings:
    baseline, area, model = site.baseline, None, plan.study.destruction
    if site.is_imaged and (first := site_dates(site, plan).baseline) < datetime.date.max:
        baseline = first
    with suppress(EarthtallyError):  # The banner reports it.
        area = area_of(site, plan)
    return SiteSettings(baseline, list(site.counts_as_destroyed), area, model.pixel_m * model.patch_px)
