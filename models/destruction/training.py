"""Training the heads on labelled pairs, which stay on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ...core.errors import EarthtallyError
from ...core.progress import log, track
from ..devices import best_device
from .heads import Head
from .networks import Settings, logits, new_head
from .patches import FOLDS

MAX_PAIRS_PER_CLASS = 20_000
BATCH = 64
DESTROYED_PER_BATCH = 16
UNCHANGED_PER_BATCH = 4
PASSES = 12
STEPS = (150, 400)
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
    """Examples × rows × columns: which spots of each patch hold a destroyed building."""
    folds: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        return self.ruins.max((1, 2))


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
        tried = [[_train(settings, examples, fold, length) for fold in range(FOLDS)] for length in (steps, 3 * steps)]
        return settings, max(tried, key=lambda heads: _validate(heads, examples))
    family = [replace(settings, head=head) for head in CNN_SEARCH]
    settings = max(family, key=lambda each: _validate([_train(each, examples, 0, steps // 2)], examples))
    return settings, [_train(settings, examples, fold, steps) for fold in range(FOLDS)]


def _train(settings: Settings, examples: Examples, left_out: int, steps: int) -> Head:
    torch.manual_seed(left_out)
    random, device = np.random.default_rng(left_out), best_device()
    head = new_head(settings).to(device)
    intact, destroyed = (np.flatnonzero((examples.labels == label) & (examples.folds != left_out)) for label in (0, 1))
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for _ in track(range(steps), f"Training head {left_out + 1}", steps):
            rows = np.r_[
                random.choice(destroyed, DESTROYED_PER_BATCH), random.choice(intact, BATCH - DESTROYED_PER_BATCH)
            ]
            pairs = np.asarray(examples.pairs[rows])
            # A place beside itself is not destroyed, however much it looks like the places that later were.
            pairs[BATCH - UNCHANGED_PER_BATCH :] = pairs[:UNCHANGED_PER_BATCH, :1]
            turns = int(random.integers(4))
            batch = torch.from_numpy(pairs).to(device).rot90(turns, (2, 3))
            ruins = torch.from_numpy(examples.ruins[rows]).to(device).rot90(turns, (1, 2)).float()
            if random.random() < 0.5:
                batch, ruins = batch.flip(2), ruins.flip(1)
            optimiser.zero_grad()
            head.loss(batch, ruins).backward()
            optimiser.step()
            schedule.step()
    return head.eval()


def _validate(heads: list[Head], examples: Examples) -> float:
    from sklearn.metrics import average_precision_score

    labels, scores = [], []
    for fold, head in enumerate(heads):
        rows = np.flatnonzero(examples.folds == fold)
        for start in range(0, len(rows), 1024):
            labels.append(examples.labels[rows[start : start + 1024]])
            scores.append(logits(head, np.asarray(examples.pairs[rows[start : start + 1024]])))
    if not any(part.any() for part in labels):
        return 0
    precision = float(average_precision_score(np.concatenate(labels), np.concatenate(scores)))
    log.info("A candidate reaches an average precision of %.3f on validation blocks", precision)
    return precision
