"""Bringing a later image onto its baseline: in place, by a few pixels, and in brightness and contrast."""

import cv2
import numpy as np

from ...core.grid import Pixels

MAX_SHIFT_PX = 12
MIN_PEAK = 0.05
MIN_SHARED_PX = 32**2


def thumbnail(pixels: Pixels) -> np.ndarray:
    """RGB at half size, black where unobserved. It is all of the baseline that `line_up` needs."""
    half = cv2.resize(pixels.rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.maximum(half, 1) * pixels.valid[::2, ::2, None][: half.shape[0], : half.shape[1]]


def line_up(after: Pixels, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The later image and its mask, judged on the ground that both observed."""
    later = thumbnail(after)
    shared = ((baseline[..., 0] > 0) & (later[..., 0] > 0)).view(np.uint8)
    if np.count_nonzero(shared) < MIN_SHARED_PX:
        return after.rgb, after.valid
    (wanted_mean, wanted_spread), (mean, spread) = (cv2.meanStdDev(image, mask=shared) for image in (baseline, later))
    levels = (np.arange(256) - mean) * wanted_spread.clip(1) / spread.clip(1) + wanted_mean
    table, valid = levels.T.round().clip(0, 255).astype(np.uint8), after.valid.view(np.uint8)
    rgb = cv2.copyTo(cv2.LUT(after.rgb, np.ascontiguousarray(table)[None]), valid, after.rgb.copy())

    x, y = _shift(baseline, later, shared)
    back, options = np.array([[1, 0, -x], [0, 1, -y]]), {"flags": cv2.INTER_NEAREST, "borderMode": cv2.BORDER_REPLICATE}
    rgb, valid = (
        cv2.warpAffine(image, back, valid.shape[::-1], **options) if x or y else image for image in (rgb, valid)
    )
    return rgb, valid.view(bool)


def _shift(before: np.ndarray, after: np.ndarray, shared: np.ndarray) -> tuple[float, float]:
    """By phase correlation, in whole pixels of the full size. None unless it is clear and small."""
    # Fading out towards unobserved ground keeps its edge, which does not move, from setting the answer.
    fade = cv2.blur(cv2.erode(shared, np.ones((9, 9), np.uint8), borderValue=(0,)).astype(np.float32), (9, 9))
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (before, after)]
    first, second = ((grey - np.float32(cv2.mean(grey, shared)[0])) * fade for grey in greys)
    shift, peak = cv2.phaseCorrelate(first, second)
    x, y = np.round(2 * np.array(shift))
    return (x, y) if peak >= MIN_PEAK and max(abs(x), abs(y)) <= MAX_SHIFT_PX else (0.0, 0.0)
