"""The screen: a very small network on coarse pixels, which the detector teaches to say where objects may be."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...core.grid import UNOBSERVED_GREY
from ...core.progress import track
from .boxes import SCORE, X, Y
from .cover import TILE_PX
from .glance import COARSER

STRIDE = 2
"""Of the screen's output, in its own coarse pixels, after each of two layers."""
SPOT_PX = COARSER * STRIDE**2
WIDTHS = (16, 32, 32, 32)
STEPS, BATCH, CROP_SPOTS = 3000, 32, 12
RATE = 1e-2
ON_AN_OBJECT = 0.6


class ScreenNetwork(nn.Module):
    """Coarse RGB bytes in; for each tile, a chance that an object lies there."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for depth, (before, after) in enumerate(zip((3, *WIDTHS), WIDTHS, strict=False)):
            convolution = nn.Conv2d(before, after, 3, STRIDE if depth < 2 else 1, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
        last = nn.Conv2d(WIDTHS[-1], 1, 1)
        nn.init.constant_(last.get_parameter("bias"), -4)
        self.layers = nn.Sequential(*layers, last)

    def logits(self, rgb: torch.Tensor) -> torch.Tensor:
        """For each spot."""
        return self.layers((rgb.permute(0, 3, 1, 2).float() - UNOBSERVED_GREY) / 64)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(self.logits(rgb), TILE_PX // SPOT_PX).sigmoid()


@dataclass(frozen=True)
class Examples:
    coarse: np.ndarray
    """Windows × rows × columns × RGB."""
    interest: np.ndarray
    """Windows × rows × columns of spots."""


def interest_of(anchors: np.ndarray, side_px: int, min_score: float) -> np.ndarray:
    """The detector's best score at each spot, as a share of the threshold.

    Scores far under it count too. In the countryside they teach far more than the few objects do.
    """
    fine = 2 * side_px // SPOT_PX
    column, row = (anchors[[X, Y]] * (2 / SPOT_PX)).astype(int).clip(0, fine - 1)
    best = np.zeros((fine, fine), np.float32)
    np.maximum.at(best, (row, column), anchors[SCORE])
    best = cv2.dilate(best, np.ones((3, 3), np.uint8)).reshape(fine // 2, 2, fine // 2, 2).max((1, 3))
    return (best / min_score).clip(max=1)


def train_screen(examples: Examples) -> ScreenNetwork:
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), ScreenNetwork()
    network.to(memory_format=torch.channels_last)  # pyright: ignore
    interest = examples.interest.astype(float) + 1e-9
    chances = np.cumsum(ON_AN_OBJECT * interest / interest.sum() + (1 - ON_AN_OBJECT) / interest.size)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for step in track(range(STEPS), "Teaching the screen", STEPS):
        spots = np.unravel_index(np.searchsorted(chances, random.random(BATCH) * chances[-1]), interest.shape)
        rgb, wanted = (torch.from_numpy(_turned(each, step)) for each in _crops(examples, spots, random))
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(network.logits(rgb)[:, 0], wanted).backward()
        optimiser.step()
        schedule.step()
    return network.eval().requires_grad_(False)


def _crops(examples: Examples, spots: tuple[np.ndarray, ...], random: np.random.Generator) -> list[np.ndarray]:
    window, *place = spots
    corners = np.array(place) - random.integers(1, CROP_SPOTS - 1, (2, len(window)))
    top, left = corners.clip(0, examples.interest.shape[1] - CROP_SPOTS)
    found = []
    for values, scale in ((examples.coarse, STRIDE**2), (examples.interest, 1)):
        steps = np.arange(CROP_SPOTS * scale)
        rows, columns = top[:, None] * scale + steps, left[:, None] * scale + steps
        found.append(values[window[:, None, None], rows[:, :, None], columns[:, None, :]])
    return found


def _turned(crops: np.ndarray, step: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(crops[:, ::-1] if step % 8 >= 4 else crops, step, (1, 2)))
