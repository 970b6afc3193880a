"""Training the patch network, on all labelled sites at once."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import EarthtallyError
from ...core.progress import track
from ..engines.choice import choose_engine
from ..engines.running import Engine
from ..imagenet import pretrained_resnet18
from .backbone import Backbone
from .baseline import Image
from .labels import ruined_spots, training_labels
from .networks import PatchNetwork, Settings
from .pairs import PairReader
from .patches import NO_FOLD, Lattice
from .site_patches import split_units
from .training import choose_examples, stage_examples, train_heads


@dataclass(frozen=True)
class LabelledSite:
    patches: pl.DataFrame
    ruins: pl.DataFrame
    """The new ones."""
    baseline: Image
    images: dict[datetime.date, Image]
    """On each date that has both destroyed and intact patches."""


def train_network(
    sites: Sequence[LabelledSite],
    settings: Settings,
    split: str,
    snap_days: int,
    backend: str,
    folder: Path,
    cache: Path,
) -> dict[str, Any]:
    """The parts of a model file, all but its smoother. With no labelled site, it has no heads."""
    backbone = Backbone(pretrained_resnet18()) if settings.has_backbone else None
    if not sites:
        return {"network": PatchNetwork(settings, backbone, []).state(), "trained_on": {}, "split": split}
    engine = choose_engine(backbone, folder / "engine", backend) if backbone else None
    examples = stage_examples(_examples(sites, settings, snap_days, engine, cache), folder / "pairs")
    settings, heads = train_heads(settings, examples)
    ground = pl.concat(site.patches for site in sites).filter(split="train")
    trained_on = dict(sorted(ground.select(split_units(split), "fold").unique().rows()))
    return {"network": PatchNetwork(settings, backbone, heads).state(), "trained_on": trained_on, "split": split}


def _examples(
    sites: Sequence[LabelledSite], settings: Settings, snap_days: int, engine: Engine | None, cache: Path
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    days = [(site, date) for site in sites for date in site.images]
    if not days:
        raise EarthtallyError(
            "No image after the baseline holds both destroyed and intact patches. One must lie between two "
            "assessments, or within destruction.snap_days of one."
        )
    labels = pl.concat(
        training_labels(site.patches, date, snap_days).with_columns(day=day) for day, (site, date) in enumerate(days)
    )
    chosen = labels[choose_examples(labels["label"].to_numpy())]
    for (day,), own in track(chosen.partition_by("day", as_dict=True).items(), "Training dates", len(days)):
        site, date = days[day]
        lattice = Lattice.of(site.patches, settings.pixel_m * settings.patch_px)
        spots = lattice.locate(site.ruins["lon"].to_numpy(), site.ruins["lat"].to_numpy(), settings.spots)
        ruins = ruined_spots(site.patches, site.ruins.hstack(spots), date, snap_days, settings.spots)
        folds = np.full(site.patches.height, NO_FOLD)
        folds[own["index"]] = own["fold"]
        tiles = []
        for tile in lattice.tiles(site.patches, settings.input_px, settings.margin_px):
            if (wanted := folds[tile.patches] != NO_FOLD).any():
                tiles.append(tile.only(wanted))
        reader = PairReader(settings, engine, site.baseline, cache)
        for seen, pairs in track(reader.pairs(tiles, site.images[date], keep=True), "Training tiles", len(tiles)):
            yield pairs, ruins[seen], folds[seen]
