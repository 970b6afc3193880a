"""The networks that compare a patch with its baseline.

An optional frozen backbone turns each image into features, once. Three small heads then compare before with after,
each trained without one fold of the training ground, so that every patch can be scored by a head that never saw it.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
import torchvision
from torch import nn
from torch.nn import functional

from ..devices import best_device
from ..engines.choice import Network
from ..imagenet import standardise
from .patches import FOLDS, NO_FOLD, Tile, cut

STRIDE = 16
# The backbone's channels: the mean colour, three stages of ResNet-18, and a 4 × 4 miniature of the pixels.
COLOUR, *PARTS = CHANNELS = (3, 64, 128, 256, 48)
SCORING_BATCH = 64


@dataclass(frozen=True)
class Settings:
    architecture: str
    pixel_m: float
    patch_px: int
    head: dict[str, Any] = field(default_factory=dict)

    @property
    def has_backbone(self) -> bool:
        return self.architecture == "resnet18"

    @property
    def input_px(self) -> int:
        """A patch's side as the network sees it. Tiny patches are enlarged."""
        return STRIDE * max(2, round(self.patch_px / STRIDE)) if self.has_backbone else max(16, self.patch_px)

    @property
    def margin_px(self) -> int:
        return 2 * STRIDE

    def crops(self, encoded: np.ndarray, tile: Tile) -> np.ndarray:
        """What a head sees of each patch: its pixels, or its features with one ring of context."""
        if self.has_backbone:
            return cut(encoded, tile.corners // STRIDE - 1, self.input_px // STRIDE + 2)
        return cut(encoded, tile.corners, self.input_px)


class Backbone(Network):
    """Learnt features and plain pixels, all at a stride of 16. Rows × columns × channels in and out."""

    def __init__(self, resnet: torchvision.models.ResNet | None = None) -> None:
        super().__init__()
        parts = list((resnet or torchvision.models.resnet18()).children())
        self.stages = nn.ModuleList([nn.Sequential(*parts[:5]), parts[5], parts[6]])
        self.eval().requires_grad_(False)

    def layers_to_keep_in_float(self) -> list[str]:
        return ["^aten::.*"]  # The pooling and joining of the outputs, whose scales differ.

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        x = standardise(rgb)
        miniature = functional.avg_pool2d(x, STRIDE // 4)
        pooled = [functional.avg_pool2d(miniature, 4)]
        for stage, size in zip(self.stages, (4, 2, 1), strict=True):
            x = stage(x)
            pooled.append(functional.avg_pool2d(x, size) if size > 1 else x)
        return torch.cat([*pooled, functional.pixel_unshuffle(miniature, 4)], 1).permute(0, 2, 3, 1)


class SiameseHead(nn.Module):
    """Looks for a ruin at each spot of the patch. One is enough to make the patch destroyed."""

    def __init__(self, width: int = 48, dropout: float = 0.5) -> None:
        super().__init__()
        measures = 2 * COLOUR + 2 * len(PARTS)
        self.scale = nn.BatchNorm2d(sum(CHANNELS), affine=False)
        self.embed = nn.Sequential(nn.Dropout2d(dropout), nn.Conv2d(sum(CHANNELS), width, 1), nn.ReLU())
        self.scale_measures = nn.BatchNorm2d(measures)
        self.compare = nn.Sequential(nn.Conv2d(3 * width + measures, width, 3), nn.ReLU(), nn.Conv2d(width, 1, 1))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        features = self.scale(pairs.flatten(0, 1).permute(0, 3, 1, 2).float())
        both = self.embed(features)
        before, after = both[0::2], both[1::2]
        measures = 3 * self.scale_measures(_change(features[0::2], features[1::2]))
        evidence = torch.cat([before, after, (after - before).abs(), measures], 1)
        views = [evidence] if self.training else [evidence, evidence.flip(2, 3)]
        spots = torch.stack([self.compare(view).flatten(1) for view in views])
        return spots.logsumexp(2).mean(0) - np.log(spots.shape[2])


def _change(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """How alike the two are in each part of the backbone. These need no learning, so they hold with few labels."""
    (colour, *olds), (new_colour, *news) = before.split(list(CHANNELS), 1), after.split(list(CHANNELS), 1)
    olds[-1], news[-1] = (pixels - pixels.mean(1, keepdim=True) for pixels in (olds[-1], news[-1]))
    measures = [colour, new_colour - colour]
    for old, new in zip(olds, news, strict=True):
        lengths = old.norm(dim=1, keepdim=True) * new.norm(dim=1, keepdim=True)
        measures += [(old * new).sum(1, keepdim=True) / (lengths + 1e-6), (old - new).abs().mean(1, keepdim=True)]
    return torch.cat(measures, 1)


class PaperCnn(nn.Module):
    """Blocks of convolution, ReLU, pooling and dropout on the two images stacked, then two dense layers."""

    def __init__(
        self, side: int, blocks: int, kernel: int, pool: int, dropout: float, units: int, squash: bool
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 6
        for width in (16, 32, 48, 64)[:blocks]:
            stride = min(pool, side)
            layers += [nn.Conv2d(channels, width, kernel, padding="same"), nn.ReLU(), nn.MaxPool2d(stride)]
            layers.append(nn.Dropout(dropout))
            channels, side = width, side // stride
        activation = nn.Sigmoid if squash else nn.ReLU
        layers += [nn.Flatten(), nn.Linear(channels * side**2, units), activation(), nn.BatchNorm1d(units)]
        self.layers = nn.Sequential(*layers, nn.Linear(units, units), activation(), nn.Linear(units, 1))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([standardise(pairs[:, 0]), standardise(pairs[:, 1])], 1))[:, 0]


def new_head(settings: Settings) -> nn.Module:
    return SiameseHead(**settings.head) if settings.has_backbone else PaperCnn(settings.input_px, **settings.head)


def logits(head: nn.Module, pairs: np.ndarray) -> np.ndarray:
    """`pairs` is patches × (before, after) × rows × columns × channels."""
    device = best_device()
    with torch.inference_mode():
        found = [head(batch.to(device)) for batch in torch.from_numpy(pairs).split(SCORING_BATCH)]
    return torch.cat(found).cpu().numpy()


@dataclass(frozen=True)
class PatchNetwork:
    settings: Settings
    backbone: Backbone | None
    heads: list[nn.Module]

    def score(self, pairs: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """A training patch is scored by the head that left out its fold, and any other by all three."""
        total = np.zeros(len(pairs))
        for fold, head in enumerate(self.heads):
            if (own := (folds == fold) | (folds == NO_FOLD)).any():
                total[own] += logits(head, pairs if own.all() else pairs[own])
        return 1 / (1 + np.exp(-(total / np.where(folds == NO_FOLD, FOLDS, 1)).clip(-30, 30)))

    def state(self) -> dict[str, Any]:
        def tensors(module: nn.Module) -> dict[str, torch.Tensor]:
            return {name: tensor.cpu() for name, tensor in module.state_dict().items()}

        backbone = tensors(self.backbone) if self.backbone else None
        return {"settings": asdict(self.settings), "backbone": backbone, "heads": [*map(tensors, self.heads)]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "PatchNetwork":
        settings, backbone = Settings(**state["settings"]), None
        if settings.has_backbone:
            backbone = Backbone()
            backbone.load_state_dict(state["backbone"])
        heads = [new_head(settings).eval().to(best_device()) for _ in state["heads"]]
        for head, tensors in zip(heads, state["heads"], strict=True):
            head.load_state_dict(tensors)
        return cls(settings, backbone, heads)
