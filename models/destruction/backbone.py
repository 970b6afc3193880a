"""The frozen network that turns each image into features, once."""

import torch
import torchvision
from torch import nn
from torch.nn import functional

from ..engines.choice import Network
from ..imagenet import standardise

STRIDE = 16
# The backbone's channels: the mean colour, three stages of ResNet-18, and a 4 × 4 miniature of the pixels.
COLOUR, *PARTS = CHANNELS = (3, 64, 128, 256, 48)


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
