"""How well the panel does on test ground, and the timeline that this lets us estimate."""

from typing import Annotated

import polars as pl

from ...models.destruction.panel import tested_rows
from ...models.destruction.scores import score_sites
from ...models.destruction.timeline import timeline
from ...planner.inputs import Name, Rows, Stored, Value
from ...planner.steps import step
from ...storage.stored import StoredRows
from ...storage.tables import destruction as tables
from .panel import Model, PanelWithBlocks, Scores
from .patch_scores import scored_site
from .sites import EACH_SITE, ONE_MODEL, PATCH_COLUMNS, is_imaged


@step(tables.DESTRUCTION_SCORES, tables.PRECISION_RECALL, over=ONE_MODEL)
def destruction_scores(
    sites: Annotated[list[str], Value("sites", lambda _, plan: [site.name for site in plan.study.imaged_sites])],
    panels: Annotated[StoredRows, Stored(tables.DESTRUCTION_PANEL)],
    patches: Annotated[StoredRows, Stored(tables.PATCHES)],
    scores: Scores,
    model: Model,
) -> list[pl.DataFrame]:
    tested = {}
    for name in sites:
        site = scored_site(patches.where(site=name).read(PATCH_COLUMNS), scores.where(site=name))
        tested[name] = tested_rows(site, panels.where(site=name).read(), model.smoother)
    return score_sites(tested)


@step(tables.DESTRUCTION_TIMELINE, over=EACH_SITE, when=is_imaged)
def destruction_timeline(
    site: Annotated[str, Name("site")],
    panel: PanelWithBlocks,
    scores: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_SCORES)],
) -> pl.DataFrame:
    """How many patches are destroyed on each date, allowing for misses and false alarms."""
    own = scores.filter(site=site, stage="smoothed")
    rates = {name: pl.lit(own[name].first(), pl.Float64) for name in ("precision", "recall")}
    return timeline(panel).with_columns(**rates)
