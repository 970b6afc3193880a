"""The small networks that learn to tell, from before and after, whether a patch holds a ruin."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..imagenet import standardise
from .backbone import CHANNELS, COLOUR, PARTS

MEASURES = 2 * COLOUR + 2 * len(PARTS)


class Head(nn.Module):
    """Takes patches × (before, after) × rows × columns × channels, and gives each patch's log odds."""

    def loss(self, pairs: torch.Tensor, ruins: torch.Tensor) -> torch.Tensor:
        """`ruins` is 1 at each spot of each patch that holds a destroyed building."""
        return functional.binary_cross_entropy_with_logits(self(pairs), ruins.amax((1, 2)))


class SiameseHead(Head):
    """Two readers look for a ruin at each spot of the patch. One spot is enough to make the patch destroyed.

    The first learns only whether a patch holds a ruin. The second learns at which spots, and so which side of a
    patch's edge a ruin is on. They err differently, and their mean ranks better than either.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.BatchNorm2d(sum(CHANNELS), affine=False)
        self.readers = nn.ModuleList([_Reader(), _Reader()])

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        return self._spots(pairs).flatten(2).logsumexp(2).mean(0)

    def loss(self, pairs: torch.Tensor, ruins: torch.Tensor) -> torch.Tensor:
        spots = self._spots(pairs)
        odds, mismatch = spots.flatten(2).logsumexp(2), functional.binary_cross_entropy_with_logits
        of_patches = mismatch(odds, ruins.amax((1, 2)).expand_as(odds), reduction="sum")
        return (of_patches + mismatch(spots[1], ruins, reduction="sum")) / len(pairs)

    def _spots(self, pairs: torch.Tensor) -> torch.Tensor:
        """Readings × patches × rows × columns of log odds, whose odds add up to the patch's."""
        features = self.scale(pairs.flatten(0, 1).permute(0, 3, 1, 2).float())
        measures = _change(features[0::2], features[1::2])
        spots = torch.cat([reader(features, measures) for reader in self.readers])
        return spots - np.log(spots.shape[2] * spots.shape[3])


class _Reader(nn.Module):
    def __init__(self, width: int = 48, dropout: float = 0.5) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout2d(dropout), nn.Conv2d(sum(CHANNELS), width, 1), nn.ReLU())
        self.scale_measures = nn.BatchNorm2d(MEASURES)
        self.compare = nn.Sequential(nn.Conv2d(3 * width + MEASURES, width, 3), nn.ReLU(), nn.Conv2d(width, 1, 1))

    def forward(self, features: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
        both = self.embed(features)
        before, after = both[0::2], both[1::2]
        evidence = torch.cat([before, after, (after - before).abs(), 3 * self.scale_measures(measures)], 1)
        views = [evidence] if self.training else [evidence, evidence.flip(2, 3)]
        return torch.stack([self.compare(view)[:, 0] for view in views])


def _change(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """How alike the two are in each part of the backbone. These need no learning, so they hold with few labels."""
    (colour, *olds), (new_colour, *news) = before.split(list(CHANNELS), 1), after.split(list(CHANNELS), 1)
    olds[-1], news[-1] = (pixels - pixels.mean(1, keepdim=True) for pixels in (olds[-1], news[-1]))
    measures = [colour, new_colour - colour]
    for old, new in zip(olds, news, strict=True):
        lengths = old.norm(dim=1, keepdim=True) * new.norm(dim=1, keepdim=True)
        measures += [(old * new).sum(1, keepdim=True) / (lengths + 1e-6), (old - new).abs().mean(1, keepdim=True)]
    return torch.cat(measures, 1)


class PaperCnn(Head):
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
