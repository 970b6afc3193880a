"""The networks that compare a patch with its baseline.

An optional frozen backbone turns each image into features, once. Three small heads then compare before with after,
each trained without one fold of the training ground, so that every patch can be scored by a head that never saw it.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from ..devices import best_device
from .backbone import STRIDE, Backbone
from .heads import Head, PaperCnn, PlainChange, SiameseHead
from .patches import FOLDS, NO_FOLD, Tile, cut

SCORING_BATCH = 64
SHARP_M = 2
COARSE_SPOTS = 4


@dataclass(frozen=True)
class Settings:
    architecture: str
    pixel_m: float
    patch_px: int
    head: dict[str, Any] = field(default_factory=dict)
    least_spots: int = 2

    @classmethod
    def for_training(cls, architecture: str, pixel_m: float, patch_px: int) -> "Settings":
        """Coarse pixels are enlarged further, so that a spot is little larger than a building."""
        return cls(architecture, pixel_m, patch_px, least_spots=2 if pixel_m <= SHARP_M else COARSE_SPOTS)

    @property
    def has_backbone(self) -> bool:
        return self.architecture == "resnet18"

    @property
    def input_px(self) -> int:
        """A patch's side as the network sees it. Tiny patches are enlarged."""
        return (
            STRIDE * max(self.least_spots, round(self.patch_px / STRIDE))
            if self.has_backbone
            else max(16, self.patch_px)
        )

    @property
    def spots(self) -> int:
        """How many places across a patch a head tells apart."""
        return self.input_px // STRIDE if self.has_backbone else 1

    @property
    def margin_px(self) -> int:
        return 2 * STRIDE

    def crops(self, encoded: np.ndarray, tile: Tile) -> np.ndarray:
        """What a head sees of each patch: its pixels, or its features with one ring of context."""
        if self.has_backbone:
            return cut(encoded, tile.corners // STRIDE - 1, self.spots + 2)
        return cut(encoded, tile.corners, self.input_px)


def new_head(settings: Settings) -> Head:
    return SiameseHead() if settings.has_backbone else PaperCnn(settings.input_px, **settings.head)


def logits(head: Head, pairs: np.ndarray) -> np.ndarray:
    """A row for each pair: the patch's log odds, then its spots'."""
    device = best_device()
    with torch.inference_mode():
        found = [head(batch.to(device)) for batch in torch.from_numpy(pairs).split(SCORING_BATCH)]
        return torch.cat([torch.column_stack([odds.patches, odds.spots.flatten(1)]) for odds in found]).cpu().numpy()


@dataclass(frozen=True)
class PatchNetwork:
    settings: Settings
    backbone: Backbone | None
    heads: list[Head]
    """None while there are no labels."""

    def logits(self, pairs: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """A training patch is scored by the head that left out its fold, and any other by all three."""
        if not self.heads:
            return logits(PlainChange(), pairs)
        total = np.zeros((len(pairs), 1 + self.settings.spots**2))
        for fold, head in enumerate(self.heads):
            if (own := (folds == fold) | (folds == NO_FOLD)).any():
                total[own] += logits(head, pairs if own.all() else pairs[own])
        return total / np.where(folds == NO_FOLD, FOLDS, 1)[:, None]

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
