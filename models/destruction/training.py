"""Training the heads on labelled pairs, which stay on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from ...core.errors import EarthtallyError
from ...core.progress import log, track
from ..devices import best_device, one_core_each
from .heads import Head
from .networks import SHARP_M, Settings, logits, new_head
from .patches import FOLDS

MAX_PAIRS_PER_CLASS = 20_000
BATCH = 64
DESTROYED_PER_BATCH = 16
UNCHANGED_PER_BATCH = 4
PASSES = 12
STEPS = (150, 400)
LONGER_WHEN_SHARP = 2
SETTLING_BATCHES = 8
RATE = 2e-3
DECAY = 0.1
# The bounded search for the paper's network, over the settings that the paper varies.
CNN_SEARCH = [
    {"blocks": 3, "kernel": 3, "pool": 2, "dropout": 0.05, "units": 64, "squash": False},
    {"blocks": 2, "kernel": 5, "pool": 4, "dropout": 0.1, "units": 64, "squash": False},
    {"blocks": 4, "kernel": 3, "pool": 2, "dropout": 0.0, "units": 32, "squash": True},
    {"blocks": 3, "kernel": 3, "pool": 4, "dropout": 0.05, "units": 128, "squash": False},
]


@dataclass(frozen=True)
class Examples:
    pairs: np.ndarray
    """A memory map."""
    ruins: np.ndarray
    """Examples × rows × columns: which spots of each patch hold a destroyed building, as `ruined_spots` has it."""
    folds: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        return self.ruins.max((1, 2)) > 0


def choose_examples(labels: np.ndarray) -> np.ndarray:
    """All of each class, or a seeded sample where there are very many."""
    random = np.random.default_rng(0)
    chosen = [random.permutation(np.flatnonzero(labels == label))[:MAX_PAIRS_PER_CLASS] for label in (0, 1)]
    return np.sort(np.concatenate(chosen))


def stage_examples(batches: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], file: Path) -> Examples:
    """Write batches of pairs, ruins and folds to disk as they come."""
    ruins, folds, last = [], [], None
    with file.open("wb") as out:
        for last, own_ruins, own_folds in batches:
            out.write(last.tobytes())
            ruins.append(own_ruins)
            folds.append(own_folds)
    if last is None:
        raise EarthtallyError("No labelled training patch is observed on a date that holds both classes.")
    pairs = np.memmap(file, last.dtype, "r").reshape(-1, *last.shape[1:])
    examples = Examples(pairs, np.concatenate(ruins), np.concatenate(folds))
    if any(len(np.unique(examples.labels[examples.folds != fold])) < 2 for fold in range(FOLDS)):
        raise EarthtallyError(
            f"Only {examples.labels.sum()} destroyed patches are imaged on training ground, in too few blocks to learn "
            'from. Add a site with more, or set destruction.split = "patches".'
        )
    return examples


def train_heads(settings: Settings, examples: Examples) -> tuple[Settings, list[Head]]:
    """What is searched is judged on the training folds that a head left out. Test ground plays no part."""
    steps = int(np.clip(PASSES * examples.labels.sum() / DESTROYED_PER_BATCH, *STEPS))
    if settings.has_backbone:
        # Sharp imagery repays long training, while on coarse imagery it learns the labels' noise.
        steps *= LONGER_WHEN_SHARP if settings.pixel_m <= SHARP_M else 1
        heads = [_new_head(settings, examples, fold) for fold in range(FOLDS)]
        measures = _measures(heads[0], examples)
        trained = one_core_each(lambda fold: _train(heads[fold], examples, measures, fold, steps), range(FOLDS), FOLDS)
        return settings, list(trained)

    def trained_cnn(settings: Settings, fold: int, steps: int) -> Head:
        head = _new_head(settings, examples, fold)
        return _train(head, examples, torch.zeros(len(examples.folds), 0), fold, steps)

    family = [replace(settings, head=head) for head in CNN_SEARCH]
    settings = max(family, key=lambda each: _validate(trained_cnn(each, 0, steps // 2), examples))
    return settings, [trained_cnn(settings, fold, steps) for fold in range(FOLDS)]


def _new_head(settings: Settings, examples: Examples, seed: int) -> Head:
    torch.manual_seed(seed)
    head, random = new_head(settings), np.random.default_rng(0)
    sample = np.concatenate(
        [_batch(examples.labels, np.ones(len(examples.folds), bool), random) for _ in range(SETTLING_BATCHES)]
    )
    head.settle(torch.from_numpy(np.asarray(examples.pairs[sample])))
    return head.to(best_device())


def _measures(head: Head, examples: Examples) -> torch.Tensor:
    def of_some(start: int) -> torch.Tensor:
        return head.measures(torch.from_numpy(np.array(examples.pairs[start : start + BATCH])).to(best_device()))

    return torch.cat(list(one_core_each(of_some, range(0, len(examples.folds), BATCH))))


def _batch(labels: np.ndarray, is_allowed: np.ndarray, random: np.random.Generator) -> np.ndarray:
    intact, destroyed = (np.flatnonzero((labels == label) & is_allowed) for label in (0, 1))
    return np.r_[random.choice(destroyed, DESTROYED_PER_BATCH), random.choice(intact, BATCH - DESTROYED_PER_BATCH)]


def _train(head: Head, examples: Examples, measures: torch.Tensor, left_out: int, steps: int) -> Head:
    random, dropping, device = np.random.default_rng(left_out), torch.Generator().manual_seed(left_out), best_device()
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    torch.backends.cudnn.deterministic = True
    for _ in track(range(steps), f"Training head {left_out + 1}", steps):
        rows = _batch(examples.labels, examples.folds != left_out, random)
        pairs, measured = torch.from_numpy(np.asarray(examples.pairs[rows])).to(device), measures[rows]
        # A place beside itself is not destroyed, however much it looks like the places that later were.
        pairs[-UNCHANGED_PER_BATCH:] = pairs[:UNCHANGED_PER_BATCH, :1]
        measured[-UNCHANGED_PER_BATCH:] = head.measures(pairs[-UNCHANGED_PER_BATCH:])
        turn = partial(_turned, int(random.integers(4)), random.random() < 0.5)
        optimiser.zero_grad()
        head.loss(pairs, measured, torch.from_numpy(examples.ruins[rows]).to(device).float(), turn, dropping).backward()
        optimiser.step()
        schedule.step()
    return head.eval()


def _turned(quarters: int, is_mirrored: bool, images: torch.Tensor) -> torch.Tensor:
    turned = images.rot90(quarters, (-2, -1))
    return turned.flip(-2) if is_mirrored else turned


def _validate(head: Head, examples: Examples) -> float:
    """On the first fold, which the head left out."""
    from sklearn.metrics import average_precision_score

    rows = np.flatnonzero(examples.folds == 0)
    if not examples.labels[rows].any():
        return 0
    parts = (rows[start : start + 1024] for start in range(0, len(rows), 1024))
    scores = np.concatenate([logits(head, np.asarray(examples.pairs[part]))[:, 0] for part in parts])
    precision = float(average_precision_score(examples.labels[rows], scores))
    log.info("A candidate reaches an average precision of %.3f on validation blocks", precision)
    return precision
