"""The paper's three baselines, which work straight from pixels (its Table 4)."""

import copy
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import nn
from torchvision.models import ResNet

from ...core.progress import track
from ..devices import best_device
from ..imagenet import standardise
from .folds import Validation
from .held_out import HeldOut, hold_out
from .target import Target

BATCH = 32
NIGHTLIGHT_CLASSES = 3
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def nightlight_cnn(chips: np.ndarray, target: Target, validation: Validation) -> HeldOut:
    """Two convolutional layers on each cluster's 48 × 48 nightlight pixels."""

    def network() -> nn.Module:
        layers = [(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 8), (8, 16))]
        return nn.Sequential(*layers[0], *layers[1], nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 1))

    inputs = np.log1p(np.nan_to_num(chips).clip(0))[:, None]
    return _regress(network, inputs, target, validation, epochs=40, rate=1e-2)


def early_features(backbone: ResNet, tiles: Iterable[np.ndarray]) -> np.ndarray:
    """Tiles through all of ResNet-18 but its last stage. That part stays frozen, so it runs once."""
    device = best_device()
    early = nn.Sequential(*list(copy.deepcopy(backbone).children())[:-3]).eval().to(device)
    with torch.inference_mode():
        return np.stack(
            [early(standardise(torch.tensor(t, device=device)[None]))[0].half().cpu().numpy() for t in tiles]
        )


def rgb_cnn(backbone: ResNet, features: np.ndarray, target: Target, validation: Validation) -> HeldOut:
    """ResNet-18 on each cluster's central tile, with its last stage tuned on the target."""
    return _regress(lambda: _last_stage(backbone, 1), features, target, validation, epochs=8, rate=1e-3)


def transfer(
    backbone: ResNet,
    features: np.ndarray,
    lights: np.ndarray,
    owner: np.ndarray,
    target: Target,
    validation: Validation,
) -> HeldOut:
    """Jean et al. 2016: learn nightlight classes from daytime tiles, then ridge on each cluster's mean features.

    The network never sees the target, so one serves all folds.
    """
    lit = np.isfinite(lights)
    edges = np.quantile(lights[lit], np.arange(1, NIGHTLIGHT_CLASSES) / NIGHTLIGHT_CLASSES)
    if edges[0] == edges[1] and (brighter := lights[lit][lights[lit] > edges[0]]).size:
        edges[1] = np.median(brighter)  # Most of a rural country is dark: divide the rest.
    classes = torch.from_numpy(np.searchsorted(edges, lights[lit]))
    torch.manual_seed(0)
    network = _last_stage(backbone, NIGHTLIGHT_CLASSES)
    _train(network, features[lit], classes, nn.functional.cross_entropy, epochs=4, rate=1e-3)
    learnt = _apply(network[:-1], features)
    means = np.array([learnt[owner == cluster].mean(0) for cluster in range(len(target.observed))])
    return hold_out("ridge", means, target, validation)


def _last_stage(backbone: ResNet, outputs: int) -> nn.Sequential:
    return nn.Sequential(copy.deepcopy(backbone.layer4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, outputs))


def _regress(
    build: Callable[[], nn.Module], inputs: np.ndarray, target: Target, validation: Validation, epochs: int, rate: float
) -> HeldOut:
    y = target.fitted_scale
    held = HeldOut.blank(len(y))
    for fold in track(validation.folds, "Baseline folds", len(validation.folds)):
        torch.manual_seed(0)
        network, mean, spread = build(), y[fold.train].mean(), y[fold.train].std() or 1
        scaled = torch.tensor((y[fold.train, None] - mean) / spread, dtype=torch.float32)
        _train(network, inputs[fold.train], scaled, nn.functional.mse_loss, epochs, rate)
        held.record(fold, _apply(network, inputs)[:, 0] * spread + mean, target)
    return held


def _train(network: nn.Module, inputs: np.ndarray, answers: torch.Tensor, loss: Loss, epochs: int, rate: float) -> None:
    device = best_device()
    batches = -(-len(inputs) // BATCH)
    optimiser = torch.optim.AdamW(network.to(device).train().parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=epochs * batches)
    for _ in track(range(epochs), "Baseline epochs", epochs):
        for batch in torch.randperm(len(inputs)).tensor_split(batches):
            optimiser.zero_grad()
            loss(
                network(torch.from_numpy(inputs[batch.numpy()]).to(device).float()), answers[batch].to(device)
            ).backward()
            optimiser.step()
            schedule.step()


def _apply(network: nn.Module, inputs: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        outputs = [network.eval()(batch.to(best_device()).float()) for batch in torch.from_numpy(inputs).split(BATCH)]
    return torch.cat(outputs).cpu().numpy().astype(float)
