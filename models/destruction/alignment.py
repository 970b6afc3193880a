"""Bringing a later image onto its baseline: in place, in brightness and contrast, and with its clouds left out."""

from typing import Any

import cv2
import numpy as np

from ...core.grid import Pixels
from .clouds import LEAST_SHRINK, enlarged, shrink_for, veils

MAX_SHIFT_PX = 12
MIN_PEAK = 0.05
MIN_SHARED_PX = 32**2


def thumbnail(pixels: Pixels) -> np.ndarray:
    """RGB at half size, black where unobserved. It is all of the baseline that `line_up` needs."""
    half = cv2.resize(pixels.rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.maximum(half, 1) * pixels.valid[::2, ::2, None][: half.shape[0], : half.shape[1]]


def small(image: np.ndarray, factor: int) -> np.ndarray:
    """An image, or a mask, at the size at which clouds are looked for."""
    is_mask = image.dtype == bool
    size = [max(1, side // factor) for side in image.shape[1::-1]]
    shrunk = cv2.resize(image.view(np.uint8) * np.uint8(255) if is_mask else image, size, interpolation=cv2.INTER_AREA)
    return shrunk == 255 if is_mask else shrunk


def line_up(after: Pixels, baseline: np.ndarray, pixel_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The later image, and where both it and the baseline show the ground clearly."""
    later = thumbnail(after)
    shared = (baseline[..., 0] > 0) & (later[..., 0] > 0)
    if np.count_nonzero(shared) < MIN_SHARED_PX:
        return after.rgb, after.valid
    shrink = shrink_for(grid_m := after.grid.transform.a, pixel_m)
    x, y = _shift(baseline, later, shared.view(np.uint8), MAX_SHIFT_PX * shrink / LEAST_SHRINK)
    if x or y:
        back = np.array([[1, 0, -x], [0, 1, -y]])
        options: Any = {"flags": cv2.INTER_NEAREST, "borderMode": cv2.BORDER_REPLICATE}
        images = after.rgb, after.valid.view(np.uint8)
        rgb, valid = (cv2.warpAffine(image, back, after.valid.shape[::-1], **options) for image in images)
        after = Pixels(after.grid, rgb, valid.view(np.int8) - 1)
        later = thumbnail(after)
        shared = (baseline[..., 0] > 0) & (later[..., 0] > 0)

    first, second, both = (small(each, shrink // 2) for each in (baseline, later, shared))
    is_veiled = np.logical_or(*veils(first, second, both, shrink * grid_m))
    matched = matched_to(after.rgb, later, baseline, shared & ~enlarged(is_veiled, shared.shape))
    rgb, is_veiled = (
        cv2.copyTo(matched, after.valid.view(np.uint8), after.rgb.copy()),
        enlarged(is_veiled, matched.shape),
    )
    if is_veiled.any():  # The network looks past a patch's edge, and should see no change there.
        cv2.copyTo(cv2.resize(baseline, is_veiled.shape[::-1]), is_veiled.view(np.uint8), rgb)
    return rgb, after.valid & ~is_veiled


def matched_to(rgb: np.ndarray, sample: np.ndarray, wanted: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """With the change of brightness and contrast that makes a sample of it like the wanted image, on shared ground."""
    if np.count_nonzero(shared) < MIN_SHARED_PX:
        return rgb
    (wanted_mean, wanted_spread), (mean, spread) = (
        cv2.meanStdDev(each, mask=shared.view(np.uint8)) for each in (wanted, sample)
    )
    levels = (np.arange(256) - mean) * wanted_spread.clip(1) / spread.clip(1) + wanted_mean
    return cv2.LUT(rgb, np.ascontiguousarray(levels.T.round().clip(0, 255).astype(np.uint8))[None])


def _shift(before: np.ndarray, after: np.ndarray, shared: np.ndarray, most_px: float) -> tuple[float, float]:
    """By phase correlation, in whole pixels of the full size. None unless it is clear and small."""
    # Fading out towards unobserved ground keeps its edge, which does not move, from setting the answer.
    fade = cv2.blur(cv2.erode(shared, np.ones((9, 9), np.uint8), borderValue=(0,)).astype(np.float32), (9, 9))
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (before, after)]
    first, second = ((grey - np.float32(cv2.mean(grey, shared)[0])) * fade for grey in greys)
    shift, peak = cv2.phaseCorrelate(first, second)
    x, y = np.round(2 * np.array(shift))
    return (x, y) if peak >= MIN_PEAK and max(abs(x), abs(y)) <= most_px else (0.0, 0.0)
