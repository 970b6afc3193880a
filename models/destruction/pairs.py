"""Before and after, tile by tile: lined up, encoded, and cut into one pair for each patch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...core.files import written_aside
from ...core.grid import Grid, Pixels
from ...core.threads import map_ahead
from ..engines import Engine
from .networks import Settings
from .patches import Tile

Read = Callable[[Grid], Pixels]
MAX_SHIFT_PX = 12
MIN_PEAK = 0.05
ALIGN = True
NORMALISE = False


@dataclass(frozen=True)
class Baseline:
    grey: np.ndarray
    """At half size, to line later images up with. 0 where unobserved."""
    encoded: np.ndarray
    tone: np.ndarray


@dataclass(frozen=True)
class PairReader:
    settings: Settings
    engine: Engine | None
    """Runs the backbone, if there is one."""
    read_baseline: Read
    cache: Path
    """Keeps the baseline's features, so that they are computed once for all dates."""

    def pairs(self, tiles: Iterable[Tile], read: Read) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tile, the indices of the patches seen on this date, and their pairs."""
        tiles = list(tiles)
        self._keep_baselines(tiles)

        def load(tile: Tile) -> tuple[tuple[Tile, np.ndarray, np.ndarray], np.ndarray]:
            with np.load(self._file(tile)) as kept:
                baseline = Baseline(**kept)
            rgb, valid = line_up(read(tile.grid), baseline)
            return (tile, baseline.encoded, tile.seen(valid)), rgb

        images = (image for image in map_ahead(load, tiles) if image[0][2].any())
        for (tile, before, seen), after in self._encode(images):
            crops = [self.settings.crops(encoded, tile)[seen] for encoded in (before, after)]
            yield tile.patches[seen], np.stack(crops, axis=1)

    def _keep_baselines(self, tiles: list[Tile]) -> None:
        missing = [tile for tile in tiles if not self._file(tile).exists()]
        read = map_ahead(lambda tile: (tile, self.read_baseline(tile.grid)), missing)
        for (tile, pixels), encoded in self._encode(((tile, pixels), pixels.rgb) for tile, pixels in read):
            with written_aside(self._file(tile)) as aside, aside.open("wb") as file:
                np.savez(file, grey=_grey(pixels), encoded=encoded, tone=_tone(pixels))

    def _encode(self, images: Iterable) -> Iterator:
        if self.engine is None:
            return iter(images)
        return (
            (tag, cv2.convertFp16(features) if False else half(features)) for tag, features in self.engine.run(images)
        )

    def _file(self, tile: Tile) -> Path:
        grid, engine = tile.grid, self.engine.name if self.engine else "pixels"
        return self.cache / engine / f"{grid.transform.c:.2f}_{grid.transform.f:.2f}_{grid.width}_{grid.height}.npz"


def half(x):
    import torch

    return torch.from_numpy(x).half().numpy()


def line_up(after: Pixels, baseline: Baseline) -> tuple[np.ndarray, np.ndarray]:
    """The later image, shifted by the few pixels that bring it onto the baseline, and its mask."""
    rgb, valid = after.rgb, after.valid
    if NORMALISE and valid.any():
        (m0, s0), (m1, s1) = baseline.tone, _tone(after)
        rgb = np.where(
            valid[..., None],
            cv2.LUT(rgb, ((np.arange(256)[:, None] - m1) / s1 * s0 + m0).clip(0, 255).astype(np.uint8)[None]),
            rgb,
        )
    greys = baseline.grey, _grey(after)
    shared = (greys[0] > 0) & (greys[1] > 0)
    if not ALIGN or shared.sum() < 32**2:
        return rgb, valid
    # Fading out towards unobserved ground keeps its edge, which does not move, from setting the answer.
    fade = cv2.blur(cv2.erode(shared.astype(np.float32), np.ones((9, 9)), borderValue=(0,)), (9, 9))
    first, second = ((grey - np.float32(grey[shared].mean())) * fade for grey in greys)
    shift, peak = cv2.phaseCorrelate(first, second)
    x, y = np.round(2 * np.array(shift))
    if peak < MIN_PEAK or not 0 < max(abs(x), abs(y)) <= MAX_SHIFT_PX:
        return rgb, valid
    back, size = np.array([[1, 0, -x], [0, 1, -y]]), valid.shape[::-1]
    moved = [
        cv2.warpAffine(image, back, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        for image in (rgb, valid.view(np.uint8))
    ]
    return moved[0], moved[1].view(bool)


def _tone(pixels: Pixels) -> np.ndarray:
    mean, spread = cv2.meanStdDev(pixels.rgb, mask=pixels.valid.view(np.uint8))
    return np.array([mean[:, 0], spread[:, 0].clip(1)])


def _grey(pixels: Pixels) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(pixels.rgb, cv2.COLOR_RGB2GRAY), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.maximum(grey, 1) * pixels.valid[::2, ::2][: grey.shape[0], : grey.shape[1]]
