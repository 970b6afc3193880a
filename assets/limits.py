"""The limits on a study's inputs, checked before any long hashing, so that a refusal comes in seconds."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from ..core.errors import EarthtallyError, PastLimitError
from ..core.paths import Paths, date_in_path
from ..models.destruction.site_patches import refuse_too_many_patches
from ..sources.archives import refuse_if_huge
from ..sources.objects import refuse_a_planet
from ..sources.raster_files import grid_of, open_raster
from ..sources.vectors import read_area
from ..study.destruction import Site
from ..study.file import Study
from .common import StudyPlan
from .imagery.scenes import files_of
from .poverty.surveys import map_boxes


def refuse_past_limits(plan: StudyPlan) -> None:
    """Any other fault is left to the step that reads the file."""
    study = plan.study
    checks = [
        lambda paths=paths: [refuse_if_huge(Path(name), paths.size(name)) for name in paths.names()]
        for paths in _read_whole(study)
    ]
    unbounded = [each.file for survey in study.surveys.values() for each in survey.objects.values() if not each.area]
    checks += [lambda paths=paths: refuse_a_planet(paths) for paths in unbounded]
    checks += [lambda survey=survey: map_boxes(survey, plan) for survey in study.surveys.values() if survey.map]
    checks += [lambda site=site: _check_site(site, plan) for site in study.imaged_sites]
    for check in checks:
        try:
            check()
        except PastLimitError:
            raise
        except (EarthtallyError, OSError):
            continue


def _read_whole(study: Study) -> list[Paths]:
    """The tables and label files."""
    found: list[Paths | None] = [audit.table for audit in study.audits.values()]
    for survey in study.surveys.values():
        found += [survey.table, survey.locations and survey.locations.file]
        found.append(survey.map and survey.map.points and survey.map.points.file)
    for detector in study.detectors.values():
        found += [labelled.labels for labelled in (detector.train, detector.test) if labelled]
    for site in study.sites.values():
        found += [site.events and site.events.file, *(release.file for release in site.damage or [])]
    return [paths for paths in found if paths]


def _check_site(site: Site, plan: StudyPlan) -> None:
    """From the headers of the baseline's files alone."""
    images, model = files_of(site, plan), plan.study.destruction
    dates = {name: date for name in images.names() if (date := date_in_path(name))}
    baseline, outlines = site.baseline or min(dates.values(), default=None), []
    for name in [name for name, date in dates.items() if baseline and date <= baseline]:
        with suppress(EarthtallyError), open_raster(images, name) as raster:
            outlines.append(grid_of(raster, name).footprint())
    area = read_area(site.area)
    within = np.array(outlines) if area is None else shapely.intersection(outlines, area)
    refuse_too_many_patches(within, model.pixel_m * model.patch_px, site.key())
