"""The first stage: train the patch networks on all labelled sites, and score each site on each date."""

import datetime
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError
from ..core.progress import track
from ..models.destruction.labels import dates_with_both_classes, label_on
from ..sources.sections import Destruction, Site
from ..sources.study import Study
from ..storage.lake import digest
from ..storage.tables.destruction import PATCH_NETWORKS, PATCH_SCORES
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partition, Partitioning, Upstream, each, safe_name, settings, step
from .scenes import scenes, scenes_key
from .sites import (
    is_imaged,
    lattice_of,
    mosaic_on,
    patches,
    pixels_on,
    scenes_on,
    site_dates,
    site_patches,
    split_units,
)

if TYPE_CHECKING:
    from ..models.destruction.networks import Settings
    from ..models.engines.running import Engine
    from .patch_task import SiteScorer


def imaged_sites(study: Study) -> list[Site]:
    return [site for site in study.sites.values() if is_imaged(site)]


def training_sites(study: Study) -> list[Site]:
    """By name, so that their order in the file changes nothing."""
    labelled = [site for site in imaged_sites(study) if site.damage and not study.destruction.weights]
    return sorted(labelled, key=lambda site: site.name)


ONE_MODEL = Partitioning("", lambda study: [Partition({}, study.destruction)] if imaged_sites(study) else [])
TRAINING_PATCHES = Upstream(patches, lambda _, plan: [safe_name(site.name) for site in training_sites(plan.study)])


@per_plan
def training_dates(site: Site, plan: Plan) -> list[datetime.date]:
    """The model depends on no image after these, so a new one is scored without retraining."""
    return dates_with_both_classes(
        site_patches(site, plan), site_dates(site, plan)[1], plan.study.destruction.snap_days
    )


def training_labels(site: Site, date: datetime.date, plan: Plan) -> pl.DataFrame:
    """Columns index (into the site's patches), label and fold."""
    rows = site_patches(site, plan).with_row_index().filter(split="train")
    return rows.select("index", "fold", label=label_on(date, plan.study.destruction.snap_days)).drop_nulls()


def kept_model(model: Destruction, plan: Plan) -> dict[str, Any] | None:
    from ..models.destruction.model_files import load_model

    if not model.weights:
        return None
    parts = load_model(model.weights.one(), "network", "trained_on", "split", "smoother")
    trained = parts["network"]["settings"] | {"split": parts["split"]}
    for name in ("pixel_m", "patch_px", "split"):
        if trained[name] != getattr(model, name):
            raise EarthtallyError(
                f"destruction.weights was trained with {name} = {trained[name]!r}. Set the same here."
            )
    return parts


def _network_inputs(model: Destruction, plan: Plan) -> dict[str, Any]:
    if model.weights:
        return settings("weights", "pixel_m", "patch_px", "split")(model, plan)
    images = [
        (date, pixels_on(site, date, plan))
        for site in training_sites(plan.study)
        for date in [None, *training_dates(site, plan)]
    ]
    return {"labelled images": images, "architecture": model.architecture, "snap_days": model.snap_days}


@step(
    PATCH_NETWORKS,
    over=ONE_MODEL,
    deps=[TRAINING_PATCHES],
    after=[Upstream(scenes, lambda _, plan: map(scenes_key, training_sites(plan.study)))],
    inputs=_network_inputs,
    check=lambda model, plan: model.weights and kept_model(model, plan),
    is_costly=True,
)
def patch_networks(model: Destruction, plan: Plan) -> pl.DataFrame:
    from ..models.destruction.model_files import save_model

    with plan.lake.training_folder(digest(plan.status(patch_networks, "study").inputs)) as folder:
        parts = kept_model(model, plan) or _train(model, folder, plan)
        parts.pop("smoother", None)
        weights = plan.lake.keep_weights(save_model(parts, folder / "network.pt"))
    design = parts["network"]["settings"]
    return pl.DataFrame([{"weights": weights, "architecture": design["architecture"], "settings": json.dumps(design)}])


def _train(model: Destruction, folder: Path, plan: Plan) -> dict[str, Any]:
    from ..models.destruction.networks import Backbone, PatchNetwork, Settings
    from ..models.destruction.training import stage_examples, train_heads
    from ..models.engines.choice import choose_engine
    from ..models.imagenet import pretrained_resnet18

    design = Settings(model.architecture, model.pixel_m, model.patch_px)
    backbone = Backbone(pretrained_resnet18()) if design.has_backbone else None
    engine = choose_engine(backbone, folder / "engine", plan.study.compute.backend) if backbone else None
    examples = stage_examples(_examples(design, engine, folder, plan), folder / "pairs")
    design, heads = train_heads(design, examples)
    ground = pl.concat(site_patches(site, plan) for site in training_sites(plan.study)).filter(split="train")
    trained_on = dict(sorted(ground.select(split_units(plan), "fold").unique().rows()))
    return {"network": PatchNetwork(design, backbone, heads).state(), "trained_on": trained_on, "split": model.split}


def _examples(
    design: "Settings", engine: "Engine | None", folder: Path, plan: Plan
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    from ..models.destruction.pairs import PairReader
    from ..models.destruction.training import choose_examples

    days = [(site, date) for site in training_sites(plan.study) for date in training_dates(site, plan)]
    if not days:
        raise EarthtallyError(
            "No image after the baseline holds both destroyed and intact patches. One must lie between two "
            "assessments, or within destruction.snap_days of one."
        )
    rows = pl.concat(training_labels(site, date, plan).with_columns(day=day) for day, (site, date) in enumerate(days))
    rows = rows[choose_examples(rows["label"].to_numpy())]
    for (day,), own in track(rows.partition_by("day", as_dict=True).items(), "Training dates", len(days)):
        site, date = days[day]
        ground = site_patches(site, plan)
        labels, folds = np.full((2, ground.height), -1)
        labels[own["index"]], folds[own["index"]] = own["label"], own["fold"]
        tiles = []
        for tile in lattice_of(ground, plan).tiles(ground, design.input_px, design.margin_px):
            if (wanted := labels[tile.patches] >= 0).any():
                tiles.append(tile.only(wanted))
        reader = PairReader(design, engine, mosaic_on(site, None, plan).read, folder / safe_name(site.name))
        for seen, pairs in track(reader.pairs(tiles, mosaic_on(site, date, plan).read), "Training tiles", len(tiles)):
            yield pairs, labels[seen], folds[seen]


@dataclass(frozen=True)
class SiteDate:
    site: Site
    date: datetime.date


def _dates(site: Partition, plan: Plan) -> list[Partition]:
    later = site_dates(site.subject, plan)[1]
    return [Partition(site.names | {"date": date.isoformat()}, SiteDate(site.subject, date)) for date in later]


@per_plan
def _scorer(site: Site, plan: Plan) -> "SiteScorer":
    from .patch_task import SiteScorer

    weights, ground = plan.read(PATCH_NETWORKS)["weights"].item(), site_patches(site, plan)
    dates = training_dates(site, plan) or site_dates(site, plan)[1][:1]
    readable = [date for date in dates if not scenes_on(site, date, plan)["error"].count()]
    return SiteScorer(
        weights=plan.lake.root / weights,
        cache=plan.lake.model_cache(weights),
        backend=plan.study.compute.backend,
        baseline_id=digest([pixels_on(site, None, plan), ground["crs"][0]]),
        lattice=lattice_of(ground, plan),
        patches=ground.select("patch_id", "grid_column", "grid_row", "fold"),
        baseline=mosaic_on(site, None, plan),
        trial_date=mosaic_on(site, max(readable, default=None), plan),
    )


@step(
    PATCH_SCORES,
    over=Partitioning("site_dates", each("site", imaged_sites), _dates),
    deps=[patch_networks, patches],
    after=[Upstream(scenes, lambda day, _: [scenes_key(day.site)])],
    inputs=lambda day, plan: {
        "images": pixels_on(day.site, day.date, plan),
        "baseline": pixels_on(day.site, None, plan),
        "backend": plan.study.compute.backend,
    },
    is_costly=True,
    is_portable=True,
    never_mixes=patch_networks,
)
def patch_scores(day: SiteDate, plan: Plan) -> Callable[[], pl.DataFrame]:
    return partial(_scorer(day.site, plan).score, day.date, mosaic_on(day.site, day.date, plan))
