"""Training a detector with Ultralytics' networks and loss, in a loop that is seeded and resumes.

Ultralytics' own trainer wants chips on disk, writes caches beside the labels and fetches a font and a second model.
"""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import ModelEMA

from ...core.files import atomic_write, is_sound_archive
from ...core.hardware import cores
from ...core.progress import log, track
from ...core.threads import map_ahead
from ..devices import best_device
from .architectures import build
from .crops import Crops, Sample

BATCH = 8
LEARNING_RATE = 2e-3
TINY_LEARNING_RATE = 1e-2
BACKBONE_RATE = 0.5
MIN_STEPS_PER_EPOCH = 4
PIXEL_BUDGET = 450e6
CHECKPOINT_EVERY_S = 30


def epochs_for(pixels: float) -> int:
    """A small set is seen 80 times, and a large one 10."""
    return int(np.clip(PIXEL_BUDGET / pixels, 10, 80))


def train(
    samples: list[Sample], classes: list[str], architecture: str, epochs: int | None, checkpoint: Path, seed: int = 0
) -> DetectionModel:
    torch.manual_seed(seed)
    device = best_device()
    crops = Crops(samples)
    epochs = epochs or epochs_for(crops.areas.sum())
    steps = epochs * max(MIN_STEPS_PER_EPOCH, round(crops.areas.sum() / (BATCH * crops.side**2)))

    model: Any = build(architecture, classes)
    model = model.to(device, memory_format=torch.channels_last).train()
    optimiser = _optimiser(model, TINY_LEARNING_RATE if architecture == "tiny" else LEARNING_RATE)
    average: Any = ModelEMA(model, decay=0.99, tau=max(1, steps // 10))
    parts = {"model": model, "optimiser": optimiser, "average": average.ema}
    if is_sound_archive(checkpoint):
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        average.updates = state["step"]
        log.info("Training resumes at step %d of %d", average.updates, steps)

    remaining = range(average.updates, steps)
    batches = map_ahead(lambda step: crops.batch(step, BATCH, seed), remaining, max(1, cores() // 4))
    saved = time.monotonic()
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step, (rgb, labels) in zip(track(remaining, "Training steps", len(remaining)), batches, strict=True):
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * _schedule(step / steps)
            rows = torch.from_numpy(labels).to(device)
            images = torch.from_numpy(rgb).to(device).permute(0, 3, 1, 2) / 255
            loss, _ = model({"img": images, "batch_idx": rows[:, 0], "cls": rows[:, 1:2], "bboxes": rows[:, 2:]})
            optimiser.zero_grad()
            loss.sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
            optimiser.step()
            average.update(model)
            if time.monotonic() - saved > CHECKPOINT_EVERY_S:
                with atomic_write(checkpoint) as aside, aside.open("wb") as file:
                    torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, file)
                saved = time.monotonic()
    return average.ema


def _optimiser(model: DetectionModel, rate: float) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[torch.Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups.setdefault((name.startswith("model.0.m."), parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        {"params": members, "peak": rate * (BACKBONE_RATE if pretrained else 1), "weight_decay": 0.05 * decays}
        for (pretrained, decays), members in groups.items()
    )


def _schedule(progress: float) -> float:
    return min(1, 0.02 + progress / 0.05) * (0.02 + 0.49 * (1 + math.cos(math.pi * progress)))
