"""Training the patch networks, on all labelled sites at once."""

import datetime
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError
from ..core.progress import track
from ..models.destruction.labels import dates_with_both_classes, label_on, ruined_spots
from ..sources.sections import Destruction, Site
from ..sources.study import Study
from ..storage.stamps import digest
from ..storage.tables.destruction import DAMAGE_LABELS, PATCH_NETWORKS
from .damage_labels import damage_labels
from .mechanism.plan import Plan, per_plan
from .mechanism.steps import Partition, Partitioning, Upstream, safe_name, settings, step
from .patches import lattice_of, patches, site_patches, split_units
from .scenes import scenes, scenes_key
from .sites import imaged_sites, mosaic_on, pixels_on, site_dates

if TYPE_CHECKING:
    from ..models.destruction.networks import Settings
    from ..models.engines.running import Engine


def training_sites(study: Study) -> list[Site]:
    """By name, so that their order in the file changes nothing."""
    labelled = [site for site in imaged_sites(study) if site.damage and not study.destruction.weights]
    return sorted(labelled, key=lambda site: site.name)


ONE_MODEL = Partitioning("", lambda study: [Partition({}, study.destruction)] if imaged_sites(study) else [])


def _training_keys(_: Destruction, plan: Plan) -> list[str]:
    return [safe_name(site.name) for site in training_sites(plan.study)]


TRAINING_PATCHES = Upstream(patches, _training_keys)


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
    deps=[TRAINING_PATCHES, Upstream(damage_labels, _training_keys)],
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
    from ..models.destruction.backbone import Backbone
    from ..models.destruction.networks import PatchNetwork, Settings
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
        lattice, points = lattice_of(ground, plan), plan.read(DAMAGE_LABELS, site=site.name)
        points = points.hstack(lattice.locate(points["lon"].to_numpy(), points["lat"].to_numpy(), design.spots))
        ruins = ruined_spots(ground, points, date, plan.study.destruction.snap_days, design.spots)
        folds = np.full(ground.height, -1)
        folds[own["index"]] = own["fold"]
        tiles = []
        for tile in lattice.tiles(ground, design.input_px, design.margin_px):
            if (wanted := folds[tile.patches] >= 0).any():
                tiles.append(tile.only(wanted))
        reader = PairReader(design, engine, mosaic_on(site, None, plan).read, folder / safe_name(site.name))
        for seen, pairs in track(reader.pairs(tiles, mosaic_on(site, date, plan).read), "Training tiles", len(tiles)):
            yield pairs, ruins[seen], folds[seen]
