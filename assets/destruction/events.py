"""Reported events beside the panel."""

import datetime
from typing import Annotated

import polars as pl

from ...models.destruction.event_study import event_study as estimate
from ...models.destruction.site_events import place_events
from ...planner.inputs import Keys, Parsed, Rows, Value
from ...planner.steps import step
from ...sources.events import read_events
from ...storage.tables.destruction import EVENT_STUDY, SITE_EVENTS
from ...study.destruction import Destruction, Events, Site
from .panel import PanelWithBlocks
from .sites import EACH_SITE, Patches, is_imaged, site_dates, the_model


def _has_events(site: Site) -> bool:
    return is_imaged(site) and site.events is not None


def _events(section: Annotated[Events, Value("events")]) -> pl.DataFrame:
    return read_events(section)


@step(SITE_EVENTS, over=EACH_SITE, version=2, when=_has_events)
def site_events(
    events: Annotated[pl.DataFrame, Parsed(_events)],
    patches: Patches,
    model: Annotated[Destruction, Keys("pixel_m", "patch_px", of=the_model)],
    baseline: Annotated[datetime.date, Value("baseline", lambda site, plan: site_dates(site, plan).baseline)],
) -> pl.DataFrame:
    return place_events(events, patches, model.pixel_m * model.patch_px, baseline)


@step(EVENT_STUDY, over=EACH_SITE, when=_has_events)
def event_study(panel: PanelWithBlocks, events: Annotated[pl.DataFrame, Rows(SITE_EVENTS)]) -> pl.DataFrame:
    return estimate(panel, events)
