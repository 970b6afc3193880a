"""Finding cloud, its shadow and smoke in plain RGB, by comparing two dates.

All three are veils: over a wide area they change the ground's brightness and take away its detail. Ash and rubble have
as much detail as what stood there, and a white roof is white on both dates.
"""

from dataclasses import dataclass

import cv2
import numpy as np

LEAST_SHRINK = 4
WINDOW_PX = 9
NOISE = 1.0
LIKE_THE_OTHER = 0.5
LEAST_SHARE_ALIKE = 0.03
WHITE = 170
NARROWEST_CLOUD_M = 40
NARROWEST_LONE_SHADOW_M = 110
WIDER_THAN_A_ROOF_M = 130


@dataclass(frozen=True)
class _View:
    """One date."""

    dimmest: np.ndarray
    """The darkest of the three colours, which a white veil lifts most."""
    grey: np.ndarray
    fine: np.ndarray
    detail: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray, valid: np.ndarray) -> "_View":
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine = (grey - _mean(grey, valid, 3)) * valid
        dimmest = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]).astype(np.float32)
        return cls(
            _mean(dimmest, valid, 5), _mean(grey, valid, 5), fine, _mean(np.abs(fine), valid, WINDOW_PX) + NOISE / 4
        )

    def beside(self, other: "_View") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share of the other's detail that it keeps, how far it has gone towards white, and its share of light."""
        kept = (self.detail + NOISE / 2) / (other.detail + NOISE / 2)
        return kept, (self.dimmest - other.dimmest) / (255 - other.dimmest).clip(100), self.grey / other.grey.clip(1)


def shrink_for(grid_m: float, pixel_m: float) -> int:
    """How much smaller the images are made for this work: an even factor, and never finer than their own pixels."""
    return max(LEAST_SHRINK, 2 * round(pixel_m / grid_m / 2))


def veils(first: np.ndarray, second: np.ndarray, valid: np.ndarray, pixel_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each of two small images of the same ground is veiled. `valid` is where both have pixels."""
    views = _View.of(first, valid), _View.of(second, valid)
    products = (
        _mean(one.fine * other.fine, valid, WINDOW_PX + 4) for one, other in (views, views[:1] * 2, views[1:] * 2)
    )
    shared, own, theirs = products
    likeness = shared / np.sqrt((own.clip(0) + NOISE / 4) * (theirs.clip(0) + NOISE / 4))
    gain, grey_offset, dim_offset = _levels(*views, valid & (likeness > LIKE_THE_OTHER), valid)
    levelled = _View(
        views[1].dimmest * gain + dim_offset, views[1].grey * gain + grey_offset, views[1].fine, views[1].detail * gain
    )
    pairs = (views[0], levelled), (levelled, views[0])
    clouds = [
        _clouds(view, other, valid, pixel_m) | (_wide_and_white(raw, valid, pixel_m) & (likeness < LIKE_THE_OTHER))
        for (view, other), raw in zip(pairs, views, strict=True)
    ]
    # Beside a cloud on the other date, anything looks dark.
    first, second = (
        _with_their_edges(
            own | _shadows(view, other, valid & ~theirs, bool(own.any()), pixel_m), view, other, valid & ~theirs
        )
        for (view, other), own, theirs in zip(pairs, clouds, clouds[::-1], strict=True)
    )
    return grown(first, 5), grown(second, 5)


def enlarged(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), shape[1::-1], interpolation=cv2.INTER_NEAREST).view(bool)


def _levels(first: _View, second: _View, is_alike: np.ndarray, valid: np.ndarray) -> tuple[float, float, float]:
    """What brings the second to the first's contrast and brightness, judged where they show the same things."""
    if is_alike.sum() < max(1, LEAST_SHARE_ALIKE * valid.sum()):
        return 1, 0, 0
    some = tuple(axis[:: 1 + len(axis) // 4000] for axis in np.nonzero(is_alike))
    gain = float(np.median(first.detail[some] / second.detail[some]).clip(1 / 3, 3))
    grey, dimmest = (
        np.median(a[some] - gain * b[some]) for a, b in ((first.grey, second.grey), (first.dimmest, second.dimmest))
    )
    return gain, float(grey), float(dimmest)


def _clouds(view: _View, other: _View, valid: np.ndarray, pixel_m: float) -> np.ndarray:
    kept, lift, _ = view.beside(other)
    is_pale = (view.dimmest > 0.8 * view.grey) & (view.dimmest > 100)
    is_cloud = is_pale & (((lift > 0.2) & (kept < 0.6)) | ((lift > 0.45) & (kept < 1)))
    return _wider_than(NARROWEST_CLOUD_M / pixel_m, is_cloud & valid)


def _shadows(view: _View, other: _View, valid: np.ndarray, has_cloud: bool, pixel_m: float) -> np.ndarray:
    """And dark smoke. Trees are dark and smooth too, so a shadow must be wide, or have a cloud in sight."""
    kept, _, dimming = view.beside(other)
    narrowest_m = NARROWEST_CLOUD_M if has_cloud else NARROWEST_LONE_SHADOW_M
    return _wider_than(narrowest_m / pixel_m, (dimming < 0.7) & (kept < 0.7) & valid)


def _with_their_edges(cores: np.ndarray, view: _View, other: _View, valid: np.ndarray) -> np.ndarray:
    """Adds the doubtful places that join the sure ones."""
    if not cores.any():
        return cores
    kept, lift, dimming = view.beside(other)
    is_doubtful = ((lift > 0.08) & (kept < 0.85)) | (lift > 0.25) | ((dimming < 0.82) & (kept < 0.85))
    near = cv2.morphologyEx((is_doubtful & valid).view(np.uint8), cv2.MORPH_OPEN, _disc(5))
    count, numbered = cv2.connectedComponents(np.maximum(near, cores.view(np.uint8)))
    piece = np.asarray(numbered, int)
    is_joined = np.bincount(piece[cores], minlength=count) > 0
    joined = (is_joined[piece] & grown(cores, 8 * WINDOW_PX + 1, cv2.MORPH_RECT)).view(np.uint8)
    return cv2.morphologyEx(joined, cv2.MORPH_CLOSE, _disc(WINDOW_PX)).view(bool)


def _wide_and_white(view: _View, valid: np.ndarray, pixel_m: float) -> np.ndarray:
    """For ground that is under cloud on both dates."""
    return _wider_than(WIDER_THAN_A_ROOF_M / pixel_m, (view.dimmest > WHITE) & (view.detail < 2 * NOISE) & valid)


def _wider_than(side_px: float, mask: np.ndarray) -> np.ndarray:
    """The parts that fill nearly all of a square so wide."""
    side = max(WINDOW_PX - 2, round(side_px)) | 1
    is_middle = cv2.blur(mask.astype(np.float32), (side, side)) > 0.85
    return grown(is_middle, side, cv2.MORPH_RECT) & mask if is_middle.any() else is_middle


def _mean(values: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """Over the valid pixels of a square around each."""
    if valid.all():
        return cv2.blur(values, (side, side))
    weights = valid.astype(np.float32)
    return cv2.blur(values * weights, (side, side)) / cv2.blur(weights, (side, side)).clip(1e-3)


def _disc(side: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def grown(mask: np.ndarray, side: int, shape: int = cv2.MORPH_ELLIPSE) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(shape, (side, side))).view(bool)
