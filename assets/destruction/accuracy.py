"""How well the panel does on test ground."""

from typing import Annotated

import polars as pl

from ...models.destruction.panel import tested_rows
from ...models.destruction.scores import score_sites
from ...planner.inputs import Stored, Value
from ...planner.steps import step
from ...storage.stored import StoredRows
from ...storage.tables import destruction as tables
from .panel import Model, Scores
from .patch_scores import scored_site
from .sites import ONE_MODEL, PATCH_COLUMNS


@step(tables.DESTRUCTION_SCORES, tables.PRECISION_RECALL, over=ONE_MODEL, version=2)
def destruction_scores(
    sites: Annotated[list[str], Value("sites", lambda _, plan: [site.name for site in plan.study.imaged_sites])],
    panels: Annotated[StoredRows, Stored(tables.DESTRUCTION_PANEL)],
    patches: Annotated[StoredRows, Stored(tables.PATCHES)],
    scores: Scores,
    model: Model,
) -> list[pl.DataFrame]:
    if model.smoother is None:
        return [pl.DataFrame()] * 2
    tested = {}
    for name in sites:
        site = scored_site(patches.where(site=name).read(PATCH_COLUMNS), scores.where(site=name))
        tested[name] = tested_rows(site, panels.where(site=name).read(), model.smoother)
    return score_sites(tested)
