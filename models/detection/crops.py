"""Random training crops. Each batch depends on its step number alone, so a resumed run sees the same ones."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from ...core.grid import UNOBSERVED_GREY

OUTLINE_POINTS = 16
ON_AN_OBJECT = 0.7
MIN_VISIBLE = 0.3


@dataclass(frozen=True)
class Sample:
    """A labelled image at the detector's resolution. Its pixels may be a memory map."""

    rgb: np.ndarray
    outlines: np.ndarray
    """Objects × points × (x, y)."""
    classes: np.ndarray


def outlines_of(shapes: np.ndarray) -> np.ndarray:
    """Each shape's outermost point in 16 directions, which is enough to box it tightly at any rotation."""
    angles = np.arange(OUTLINE_POINTS) * 2 * np.pi / OUTLINE_POINTS + 1e-6
    directions = np.stack([np.cos(angles), np.sin(angles)])
    corners = map(shapely.get_coordinates, shapes)
    return np.reshape([points[(points @ directions).argmax(0)] for points in corners], (-1, OUTLINE_POINTS, 2))


class Crops:
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        outlines = np.concatenate([sample.outlines for sample in samples])
        sides = np.ptp(outlines, axis=1)
        longest = np.percentile(sides.max(1), 98)
        self.side = 128 if longest < 24 else 256 if longest < 160 else 384
        # An upright box says nothing of the object's shape, so turning it by less than a right angle would inflate it.
        self.can_turn = np.median(shapely.area(shapely.polygons(outlines)) / sides.prod(1).clip(1e-9)) < 0.97

        self.areas = np.array([sample.rgb.shape[0] * sample.rgb.shape[1] for sample in samples])
        self._owner = np.repeat(np.arange(len(samples)), [len(sample.classes) for sample in samples])
        self._centres = outlines.mean(1)
        classes = np.concatenate([sample.classes for sample in samples])
        # Rare classes and small scenes are seen more often than their share.
        chance = (np.bincount(classes)[classes] * np.bincount(self._owner)[self._owner]) ** -0.5
        self._cumulative = np.cumsum(chance) / chance.sum()

    def batch(self, step: int, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The crops, and a row per object: crop, class, then centre and size as fractions of the crop."""
        random = np.random.default_rng([seed, step])
        crops, labels = zip(*(self._crop(random) for _ in range(size)), strict=True)
        rows = [np.column_stack([np.full(len(label), index), label]) for index, label in enumerate(labels)]
        return np.stack(crops), np.concatenate(rows).astype(np.float32)

    def _crop(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if random.random() < ON_AN_OBJECT:
            chosen = min(np.searchsorted(self._cumulative, random.random()), len(self._owner) - 1)
            sample = self.samples[self._owner[chosen]]
            centre = self._centres[chosen] + random.uniform(-0.45, 0.45, 2) * self.side
        else:
            sample = self.samples[random.choice(len(self.samples), p=self.areas / self.areas.sum())]
            centre = random.random(2) * sample.rgb.shape[1::-1]
        size = np.array(sample.rgb.shape[1::-1])
        inset = np.minimum(0.4 * self.side, size / 2)
        centre = centre.clip(inset, size - inset)

        angle = random.uniform(0, 2 * np.pi) if self.can_turn else random.integers(4) * np.pi / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * [random.choice([-1, 1]), 1] * np.exp(random.uniform(-0.3, 0.3))
        left, top = np.maximum(0, centre - self.side).astype(int)
        near = np.ascontiguousarray(sample.rgb[top : top + 2 * self.side, left : left + 2 * self.side])
        shift = self.side / 2 - 0.5 + linear @ ([left, top] - centre + 0.5)
        matrix = np.column_stack([linear, shift])
        rgb = cv2.warpAffine(_recolour(near, random), matrix, (self.side, self.side), borderValue=[UNOBSERVED_GREY] * 3)

        points = (sample.outlines - centre) @ linear.T / self.side + 0.5
        whole = np.hstack([points.min(1), points.max(1)])
        seen = whole.clip(0, 1)
        sides = seen[:, 2:] - seen[:, :2]
        kept = (sides.prod(1) > MIN_VISIBLE * (whole[:, 2:] - whole[:, :2]).prod(1)) & (sides * self.side > 2).all(1)
        return rgb, np.column_stack([sample.classes, seen[:, :2] + sides / 2, sides])[kept]


def _recolour(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Other sensors, stretches and sharpness, and now and then a panchromatic image."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(random.uniform(-0.3, 0.3))
    levels = (levels - 0.5) * np.exp(random.uniform(-0.3, 0.35)) + 0.5 + random.uniform(-0.1, 0.1)
    table = (levels * random.uniform(0.92, 1.08, 3) * 255).clip(0, 255).astype(np.uint8)
    saturation = 0 if random.random() < 0.05 else random.uniform(0.6, 1.4)
    rgb = cv2.transform(cv2.LUT(rgb, table[None]), saturation * np.eye(3) + (1 - saturation) / 3)
    if random.random() < 0.5:
        sharpness = random.uniform(0.3, 1.8)
        rgb = cv2.addWeighted(rgb, sharpness, cv2.GaussianBlur(rgb, (3, 3), 0), 1 - sharpness, 0)
    return rgb
