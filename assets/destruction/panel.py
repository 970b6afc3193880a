"""The second stage: the smoothing forest, and the panel that it gives."""

import datetime
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated

import polars as pl

from ...models.destruction.panel import smoothed_panel, training_site
from ...models.destruction.smoothing import Smoother, fit_smoother
from ...planner.inputs import From, Keys, Rows, Stored
from ...planner.steps import step
from ...storage.stored import StoredRows
from ...storage.tables import destruction as tables
from ...study.destruction import Destruction
from ..common import LakeModels, StudyPlan
from .patch_networks import TrainingPatches, training_dates, training_sites
from .patch_scores import patch_scores, scored_site
from .sites import EACH_SITE, ONE_MODEL, SITE_SCENES, Patches, SnapDays, is_imaged

Scores = Annotated[StoredRows, Stored(tables.PATCH_SCORES)]


def _training_scores(_: Destruction, plan: StudyPlan) -> Iterator[str]:
    """The labelled dates and those that they look back to. None later, or a new image would change the forest."""
    for site in training_sites(plan.study):
        last = max(training_dates(site, plan), default=datetime.date.min)
        days = plan.partitions(patch_scores, site=site.name)
        yield from (key for key, day in days.items() if day.subject.date <= last)


@step(tables.DESTRUCTION_MODELS, over=ONE_MODEL, version=2, is_costly=True)
def destruction_models(
    model: Annotated[Destruction, Keys("weights", "cutoff", "snap_days")],
    network: Annotated[pl.DataFrame, Rows(tables.PATCH_NETWORKS)],
    patches: TrainingPatches,
    scores: Annotated[StoredRows, Stored(tables.PATCH_SCORES, _training_scores)],
    models: LakeModels,
) -> pl.DataFrame:
    """The network and its smoother in one file, which another study can use."""
    from ...models.destruction.model_files import load_model, save_model

    if model.weights:
        weights = models.keep(model.weights.one())
    else:
        names = sorted(set(scores.names_in("site")))
        sites = [scored_site(patches.filter(site=name), scores.where(site=name)) for name in names]
        labelled = [training_site(site, model.snap_days) for site in sites]
        smoother = asdict(fit_smoother(labelled, "paper" if model.cutoff == "paper" else "f1")) if sites else None
        parts = load_model(models.file(network["weights"].item()), "network", "trained_on", "split")
        with models.training_folder() as folder:
            weights = models.keep(save_model(parts | {"smoother": smoother}, folder / "model.pt"))
    file = models.file(weights)
    smoother = load_model(file, "smoother")["smoother"]
    cutoff = smoother and (smoother["cutoff"] if isinstance(model.cutoff, str) else model.cutoff)
    return pl.DataFrame([{"model_id": file.stem, "weights": weights, "cutoff": cutoff}])


@dataclass(frozen=True)
class SecondStage:
    model_id: str
    smoother: Smoother | None


def _second_stage(model: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_MODELS)], models: LakeModels) -> SecondStage:
    from ...models.destruction.model_files import load_model

    kept = load_model(models.file(model["weights"].item()), "smoother")["smoother"]
    return SecondStage(model["model_id"].item(), kept and Smoother(**kept | {"cutoff": model["cutoff"].item()}))


Model = Annotated[SecondStage, From(_second_stage)]


@step(
    tables.DESTRUCTION_PANEL,
    over=EACH_SITE,
    after=[SITE_SCENES],
    version=2,
    when=is_imaged,
    never_mixes=tables.DESTRUCTION_MODELS,
)
def destruction_panel(model: Model, patches: Patches, scores: Scores, snap_days: SnapDays) -> pl.DataFrame:
    """Each patch on each date, with its score smoothed over its neighbours in space and time."""
    panel = smoothed_panel(scored_site(patches, scores), model.smoother, snap_days)
    return panel.with_columns(model_id=pl.lit(model.model_id)) if panel.height else panel


def _with_blocks(panel: Annotated[pl.DataFrame, Rows(tables.DESTRUCTION_PANEL)], patches: Patches) -> pl.DataFrame:
    return panel.join(patches.select("patch_id", "block_id"), on="patch_id", maintain_order="left")


PanelWithBlocks = Annotated[pl.DataFrame, From(_with_blocks)]
