"""A site's images, assessments and whatever else it counts with."""

import numpy as np
import polars as pl
import shapely

from ..assets.destruction.panel import destruction_panel
from ..assets.destruction.patch_networks import patch_networks
from ..assets.destruction.patch_scores import patch_scores
from ..assets.destruction.patches import assessment_settings, damage_labels, verdicts
from ..assets.destruction.sites import site_dates
from ..core import ground
from ..core.errors import EarthtallyError, listed
from ..planner.steps import safe_name
from ..reports.wording import counted
from ..sources.areas import read_named_areas
from ..sources.events import read_events
from ..study.destruction import Site
from . import speeds, words
from .checklist import Checklist, Reading
from .ground import describe_areas, describe_objects, describe_people, describe_scenes


def check_site(site: Site, checklist: Checklist) -> None:
    covered = None
    if site.is_imaged:
        with checklist.reading(site, "stac" if site.stac else "images") as reading:
            covered = describe_scenes(reading, site, checklist.plan.study.destruction.pixel_m, checklist.plan)
            _describe_dates(reading, site, covered, checklist)
    if site.damage:
        with checklist.reading(site, "damage") as reading:
            assessed = _describe_damage(reading, site, covered, checklist)
            covered = assessed if covered is None else covered
    if site.reviews:
        with checklist.reading(site, "reviews") as reading:
            rows = checklist.plan.preview(verdicts, safe_name(site.name))
            assert isinstance(rows, pl.DataFrame)
            reading.facts.append(f"{counted(rows.height, 'verdict')}: {words.tally(rows['verdict'])}.")
    if site.buildings:
        with checklist.reading(site, "buildings") as reading:
            describe_objects(reading, site.buildings)
    if site.districts:
        with checklist.reading(site, "districts") as reading:
            describe_areas(reading, areas := read_named_areas(site.districts))
            if covered is not None and not shapely.intersects(areas.outlines, covered).any():
                reading.doubts.append("None of them touches the site.")
    if site.population and covered is not None:
        with checklist.reading(site, "population") as reading:
            describe_people(reading, site.population, np.array([covered]), "on the site")
    if site.events:
        with checklist.reading(site, "events") as reading:
            events = read_events(site.events)
            dates = f"from {events['date'].min()} to {events['date_end'].max()}"
            reading.facts.append(
                f"{counted(events.height, 'event')} {dates}, with {events['deaths'].sum():,.0f} deaths."
            )
            if reasons := words.tally(events["excluded"].drop_nulls()):
                reading.facts.append(f"Left out of the event study: {reasons}.")


def _describe_dates(reading: Reading, site: Site, covered: shapely.Geometry, checklist: Checklist) -> None:
    dates, model = site_dates(site, checklist.plan), checklist.plan.study.destruction
    later = listed(map(str, dates.later), 4) if len(dates.later) <= 4 else f"{dates.later[0]} to {dates.later[-1]}"
    reading.facts.append(
        f"The baseline is {dates.baseline}, with {counted(len(dates.later), 'later date')}: {later or 'none'}."
    )
    if not dates.later:
        reading.doubts.append("With no later image, nothing can be scored yet.")
    patch_m = model.pixel_m * model.patch_px
    patches = ground.area_m2(covered) / patch_m**2
    reading.facts.append(f"That is up to {patches:,.0f} patches of {words.length(patch_m)}.")
    if not (site.damage or site.reviews):
        reading.facts.append("With no damage or reviews, the run gives a page to judge patches on, and no count yet.")

    scoring = patches * (1 + len(dates.later)) / speeds.PATCHES_PER_S[model.architecture]
    checklist.expect(patch_scores, scoring, is_network=True, site=site.name)
    checklist.expect(destruction_panel, patches * len(dates.later) / speeds.PANEL_ROWS_PER_S, site=site.name)
    if (site.damage or site.reviews) and not model.weights:
        checklist.expect(patch_networks, speeds.PATCH_TRAINING_S[model.architecture], is_network=True)


def _describe_damage(
    reading: Reading, site: Site, imaged: shapely.Geometry | None, checklist: Checklist
) -> shapely.Geometry:
    """Gives the ground that was assessed."""
    points = checklist.plan.preview(damage_labels, safe_name(site.name))
    assert isinstance(points, pl.DataFrame)
    assessed = assessment_settings(site, checklist.plan).read(points)
    for each in assessed.rounds:
        own = points.filter(pl.col("date").is_between(each.first, each.last))
        days = each.first if each.first == each.last else f"{each.first} to {each.last}"
        reading.facts.append(f"{days}: {words.tally(own['damage'])}, over {words.km2(ground.area_m2(each.ground))}.")
    ruins, classes = assessed.ruins, listed(site.counts_as_destroyed)
    older = f", of which {ruins['is_old'].sum():,} fell before the baseline" if assessed.baseline else ""
    reading.facts.append(f"Counting the class {classes}, there are {counted(ruins.height, 'ruin')}{older}.")
    if imaged is not None:
        inside = shapely.intersects_xy(imaged, points.select("lon", "lat").to_numpy()).mean()
        reading.facts.append(f"{inside:.0%} of the points lie on the imaged ground.")
        if not inside:
            raise EarthtallyError(f"No point of {site.key('damage')} lies on imaged ground. Are lat and lon swapped?")
    return shapely.union_all([each.ground for each in assessed.rounds])
