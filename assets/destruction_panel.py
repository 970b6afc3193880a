"""The second stage: the smoothing forest, and the panel that it gives."""

import datetime
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import polars as pl

from ..core.progress import track
from ..models.destruction.labels import label_on
from ..models.destruction.scores import labelled_rows
from ..models.destruction.smoothing import REACH_DATES, Lesson, Neighbourhood, Smoother, fit_smoother
from ..sources.sections import Destruction, Site
from ..storage.stamps import digest
from ..storage.tables import destruction as tables
from .mechanism.plan import Plan
from .mechanism.steps import Upstream, step
from .patch_networks import (
    ONE_MODEL,
    TRAINING_PATCHES,
    kept_model,
    patch_networks,
    training_dates,
    training_labels,
    training_sites,
)
from .patch_scores import patch_scores
from .patches import patches, site_patches
from .sites import EACH_SITE, SITE_SCENES, is_imaged, site_dates


def _dates_in_training(site: Site, plan: Plan) -> list[datetime.date]:
    """The labelled dates and those that they look back to. None later, or a new image would change the forest."""
    last = max(training_dates(site, plan), default=datetime.date.min)
    return [date for date in site_dates(site, plan)[1] if date <= last]


def _score_keys(site: Site, dates: list[datetime.date], plan: Plan) -> list[str]:
    return [key for key, part in plan.partitions(patch_scores, site=site.name).items() if part.subject.date in dates]


def _training_scores(_: Destruction, plan: Plan) -> Iterator[str]:
    for site in training_sites(plan.study):
        yield from _score_keys(site, _dates_in_training(site, plan), plan)


def neighbourhood(site: Site, dates: list[datetime.date], plan: Plan) -> Neighbourhood:
    """Each date's scores are in the order of the site's patches, since both tables are sorted by patch_id."""
    ground = site_patches(site, plan)
    scores = plan.lake.read(tables.PATCH_SCORES, _score_keys(site, dates, plan), ["cnn_score"]).to_numpy()
    scores = scores.astype(np.float32).reshape(len(dates), ground.height)
    return Neighbourhood(scores, ground["grid_column"].to_numpy(), ground["grid_row"].to_numpy())


def load_smoother(plan: Plan) -> tuple[str, Smoother]:
    from ..models.destruction.model_files import load_model

    model_id, weights, _ = plan.read(tables.DESTRUCTION_MODELS).row(0)
    return model_id, Smoother(**load_model(plan.lake.root / weights, "smoother")["smoother"])


@step(
    tables.DESTRUCTION_MODELS,
    over=ONE_MODEL,
    deps=[patch_networks, TRAINING_PATCHES, Upstream(patch_scores, _training_scores)],
    inputs=lambda model, _: {"weights": model.weights, "snap_days": model.snap_days},
    is_costly=True,
)
def destruction_models(model: Destruction, plan: Plan) -> pl.DataFrame:
    from ..models.destruction.model_files import load_model, save_model

    if (parts := kept_model(model, plan)) and model.weights:
        weights = plan.lake.keep_weights(model.weights.one())
    else:
        lessons = []
        for site in training_sites(plan.study):
            dates = _dates_in_training(site, plan)
            scores = neighbourhood(site, dates, plan)
            for date in training_dates(site, plan):
                known = training_labels(site, date, plan).select("index", "label", "fold").to_numpy().T
                lessons.append(Lesson(scores, dates.index(date), *known))
        network = plan.lake.root / plan.read(tables.PATCH_NETWORKS)["weights"].item()
        parts = load_model(network, "network", "trained_on", "split") | {"smoother": asdict(fit_smoother(lessons))}
        with plan.lake.training_folder(digest(plan.status(destruction_models, "study").inputs)) as folder:
            weights = plan.lake.keep_weights(save_model(parts, folder / "model.pt"))
    model_id = (plan.lake.root / weights).stem
    return pl.DataFrame([{"model_id": model_id, "weights": weights, "cutoff": parts["smoother"]["cutoff"]}])


@step(
    tables.DESTRUCTION_PANEL,
    over=EACH_SITE,
    deps=[destruction_models, patches, patch_scores],
    after=[SITE_SCENES],
    inputs=lambda _, plan: {"snap_days": plan.study.destruction.snap_days},
    when=is_imaged,
    never_mixes=destruction_models,
)
def destruction_panel(site: Site, plan: Plan) -> pl.DataFrame:
    (model_id, smoother), dates = load_smoother(plan), site_dates(site, plan)[1]
    if not dates:
        return pl.DataFrame()
    scores, ground = neighbourhood(site, dates, plan), site_patches(site, plan)
    panel = pl.concat(
        ground.select(
            "site",
            "patch_id",
            "lon",
            "lat",
            "split",
            "was_destroyed_at_baseline",
            date=pl.lit(date),
            label=label_on(date, plan.study.destruction.snap_days),
            cnn_score=scores.scores[index].astype(float).round(7),
            score=smoother.score(scores.features(index)),
            is_provisional=index >= len(dates) - REACH_DATES,
        ).fill_nan(None)
        for index, date in track(enumerate(dates), f"Smoothing {site.name}", len(dates))
    )
    return panel.with_columns(
        is_destroyed=pl.when(~pl.col("was_destroyed_at_baseline")).then(pl.col("score") >= smoother.cutoff),
        is_validated=labelled_rows(panel).filter("holds_both")["label"].n_unique() == 2,
        model_id=pl.lit(model_id),
    )


def panel_with_blocks(site: Site, plan: Plan) -> pl.DataFrame:
    blocks = site_patches(site, plan).select("patch_id", "block_id")
    return plan.read(tables.DESTRUCTION_PANEL, site=site.name).join(blocks, on="patch_id", maintain_order="left")
