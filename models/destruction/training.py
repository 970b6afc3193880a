"""Training the heads on labelled pairs, which stay on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...core.errors import EarthtallyError
from ...core.progress import log, track
from ..devices import best_device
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
    labels: np.ndarray
    folds: np.ndarray


def choose_examples(labels: np.ndarray) -> np.ndarray:
    """All of each class, or a seeded sample where there are very many."""
    random = np.random.default_rng(0)
    chosen = [random.permutation(np.flatnonzero(labels == label))[:MAX_PAIRS_PER_CLASS] for label in (0, 1)]
    return np.sort(np.concatenate(chosen))


def stage_examples(batches: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], file: Path) -> Examples:
    """Write batches of pairs, labels and folds to disk as they come."""
    labels, folds, last = [np.zeros(0, int)], [np.zeros(0, int)], None
    with file.open("wb") as out:
        for last, own_labels, own_folds in batches:
            out.write(last.tobytes())
            labels.append(own_labels)
            folds.append(own_folds)
    labels, folds = np.concatenate(labels), np.concatenate(folds)
    if last is None or any(len(np.unique(labels[folds != fold])) < 2 for fold in range(FOLDS)):
        raise EarthtallyError(
            f"Only {labels.sum()} destroyed patches are imaged on training ground, in too few blocks to learn from. "
            'Add a site with more, or set destruction.split = "patches".'
        )
    return Examples(np.memmap(file, last.dtype, "r", shape=(len(labels), *last.shape[1:])), labels, folds)


def train_heads(settings: Settings, examples: Examples) -> tuple[Settings, list[nn.Module]]:
    """What is searched is judged on the training folds that a head left out. Test ground plays no part."""
    steps = int(np.clip(PASSES * examples.labels.sum() / DESTROYED_PER_BATCH, *STEPS))
    if settings.has_backbone:
        # Sharp imagery repays long training, while on coarse imagery it learns the labels' noise.
        tried = [[_train(settings, examples, fold, length) for fold in range(FOLDS)] for length in (steps, 3 * steps)]
        return settings, max(tried, key=lambda heads: _validate(heads, examples))
    family = [replace(settings, head=head) for head in CNN_SEARCH]
    settings = max(family, key=lambda each: _validate([_train(each, examples, 0, steps // 2)], examples))
    return settings, [_train(settings, examples, fold, steps) for fold in range(FOLDS)]


def _train(settings: Settings, examples: Examples, left_out: int, steps: int) -> nn.Module:
    torch.manual_seed(left_out)
    random, device = np.random.default_rng(left_out), best_device()
    head = new_head(settings).to(device)
    intact, destroyed = (np.flatnonzero((examples.labels == label) & (examples.folds != left_out)) for label in (0, 1))
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    answers = (torch.arange(BATCH, device=device) < DESTROYED_PER_BATCH).float()
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for _ in track(range(steps), f"Training head {left_out + 1}", steps):
            rows = np.r_[
                random.choice(destroyed, DESTROYED_PER_BATCH), random.choice(intact, BATCH - DESTROYED_PER_BATCH)
            ]
            pairs = np.asarray(examples.pairs[rows])
            # A place beside itself is not destroyed, however much it looks like the places that later were.
            pairs[BATCH - UNCHANGED_PER_BATCH :] = pairs[:UNCHANGED_PER_BATCH, :1]
            batch = torch.from_numpy(pairs).to(device).rot90(int(random.integers(4)), (2, 3))
            batch = batch.flip(2) if random.random() < 0.5 else batch
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(head(batch), answers).backward()
            optimiser.step()
            schedule.step()
    return head.eval()


def _validate(heads: list[nn.Module], examples: Examples) -> float:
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
