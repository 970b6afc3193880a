"""The small networks that learn to tell, from before and after, whether a patch holds a ruin."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..imagenet import standardise
from .backbone import CHANNELS, COLOUR, PARTS
from .labels import SOMEWHERE

MEASURES = 2 * COLOUR + 2 * len(PARTS)
DROPOUT = 0.5


Turn = Callable[[torch.Tensor], torch.Tensor]
"""Rotates or mirrors the last two dimensions."""


class Odds(NamedTuple):
    """Log odds of a ruin."""

    patches: torch.Tensor
    spots: torch.Tensor
    """Patches × rows × columns."""


class Head(nn.Module):
    """Takes patches × (before, after) × rows × columns × channels, and gives their `Odds`."""

    def settle(self, pairs: torch.Tensor) -> None:
        """Takes in a sample, before training."""

    def measures(self, pairs: torch.Tensor) -> torch.Tensor:
        """What it works out of each pair with no learning, and so needs to only once."""
        return torch.zeros(len(pairs), 0)

    def loss(
        self, pairs: torch.Tensor, measures: torch.Tensor, ruins: torch.Tensor, turn: Turn, random: torch.Generator
    ) -> torch.Tensor:
        """`ruins` is as `ruined_spots` gives it."""
        turned = turn(pairs.movedim(4, 2)).movedim(2, 4)
        return functional.binary_cross_entropy_with_logits(self(turned).patches, ruins.amax((1, 2)).clip(max=1))


class SiameseHead(Head):
    """Two readers look for a ruin at each spot of the patch. One spot is enough to make the patch destroyed.

    The first learns only whether a patch holds a ruin. The second learns at which spots, and so which side of a
    patch's edge a ruin is on. They err differently, and their mean ranks better than either.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.BatchNorm2d(sum(CHANNELS), affine=False)  # It only holds each channel's mean and variance.
        self.readers: Any = nn.ModuleList([_Reader(), _Reader()])

    def settle(self, pairs: torch.Tensor) -> None:
        self.scale.running_var, self.scale.running_mean = torch.var_mean(pairs.flatten(0, 3).float(), 0)

    def measures(self, pairs: torch.Tensor) -> torch.Tensor:
        return _change(*self._standard(pairs).unbind(1))

    def forward(self, pairs: torch.Tensor) -> Odds:
        features, readings = self._standard(pairs), []
        measures = _change(*features.unbind(1))
        for reader in self.readers:
            evidence = reader.evidence(features, measures)
            readings += [reader.spots(evidence), reader.spots(evidence.flip(2, 3)).flip(1, 2)]
        return Odds(torch.stack(readings).flatten(2).logsumexp(2).mean(0), (readings[2] + readings[3]) / 2)

    def loss(
        self, pairs: torch.Tensor, measures: torch.Tensor, ruins: torch.Tensor, turn: Turn, random: torch.Generator
    ) -> torch.Tensor:
        features, readings, mismatch = self._standard(pairs), [], functional.binary_cross_entropy_with_logits
        for reader in self.readers:
            is_kept = torch.rand(len(pairs), 2, 1, 1, sum(CHANNELS), generator=random).to(pairs.device) >= DROPOUT
            readings.append(reader.spots(turn(reader.evidence(features * (is_kept / (1 - DROPOUT)), measures))))
        odds, most = torch.stack(readings).flatten(2).logsumexp(2), ruins.amax((1, 2))
        of_patches = mismatch(odds, most.clip(max=1).expand_as(odds), reduction="sum")
        of_spots = mismatch(
            readings[1], turn(ruins).clip(max=1), (most != SOMEWHERE).float()[:, None, None], reduction="sum"
        )
        return (of_patches + of_spots) / len(pairs)

    def _standard(self, pairs: torch.Tensor) -> torch.Tensor:
        scale: Any = self.scale
        return pairs.to(torch.float32, copy=True).sub_(scale.running_mean).mul_((scale.running_var + scale.eps).rsqrt())


class _Reader(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Identity(), nn.Conv2d(sum(CHANNELS), width, 1))  # As model files name it.
        self.scale_measures = nn.BatchNorm2d(MEASURES)
        self.compare = nn.Sequential(nn.Conv2d(3 * width + MEASURES, width, 3), nn.ReLU(), nn.Conv2d(width, 1, 1))

    def evidence(self, features: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
        """Patches × channels × rows × columns."""
        embed: Any = self.embed[1]
        before, after = functional.linear(features, embed.weight.flatten(1), embed.bias).relu().unbind(1)
        scaled = 3 * self.scale_measures(measures.movedim(3, 1)).movedim(1, 3)
        return torch.cat([before, after, (after - before).abs(), scaled], 3).movedim(3, 1)

    def spots(self, evidence: torch.Tensor) -> torch.Tensor:
        """Log odds, whose odds add up to the patch's."""
        spots = self.compare(evidence)[:, 0]
        return spots - np.log(spots.shape[1] * spots.shape[2])


class PlainChange(Head):
    """For when there are no labels: how unlike its baseline each spot is. Its odds are good only for ranking."""

    def forward(self, pairs: torch.Tensor) -> Odds:
        before, after = pairs.float().unbind(1)
        if pairs.shape[-1] == sum(CHANNELS):
            deep = slice(sum(CHANNELS[:2]), sum(CHANNELS[:4]))
            unlike = 1 - functional.cosine_similarity(before[:, 1:-1, 1:-1, deep], after[:, 1:-1, 1:-1, deep], 3)
        else:
            flat = [each.flatten(1) - each.flatten(1).mean(1, keepdim=True) for each in (before, after)]
            unlike = (flat[0] - flat[1]).abs().mean(1)[:, None, None] / 64
        spots = 12 * unlike - 8
        return Odds(spots.flatten(1).logsumexp(1) - np.log(spots[0].numel()), spots)


def _change(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """How alike the two are in each part of the backbone. These need no learning, so they hold with few labels."""
    (colour, *olds), (new_colour, *news) = before.split(list(CHANNELS), 3), after.split(list(CHANNELS), 3)
    olds[-1], news[-1] = (pixels - pixels.mean(3, keepdim=True) for pixels in (olds[-1], news[-1]))
    measures = [colour, new_colour - colour]
    for old, new in zip(olds, news, strict=True):
        lengths = old.norm(dim=3, keepdim=True) * new.norm(dim=3, keepdim=True)
        measures += [(old * new).sum(3, keepdim=True) / (lengths + 1e-6), (old - new).abs().mean(3, keepdim=True)]
    return torch.cat(measures, 3)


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

    def forward(self, pairs: torch.Tensor) -> Odds:
        odds = self.layers(torch.cat([standardise(pairs[:, 0]), standardise(pairs[:, 1])], 1))
        return Odds(odds[:, 0], odds[:, :, None])
