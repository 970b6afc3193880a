"""Windows drawn at random from a whole imagery, on which each way of scanning it faster is tried."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import shapely

from ...core import ground
from ...core.errors import UnreadableSceneError
from ...core.grid import Grid, PixelSource
from ...core.threads import map_ahead

WINDOW_PX = 512
MOST_WINDOWS = 2000


@dataclass(frozen=True)
class TrialGround:
    name: str
    mosaic: PixelSource
    grids: list[Grid]
    pixels: float
    """Of the whole imagery, which says what is worth preparing."""

    def images(self, windows: Iterable[int], coarser: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        """Those of the numbered windows that show any ground."""

        def read(window: int) -> tuple[int, np.ndarray] | None:
            with suppress(UnreadableSceneError):  # It fails its own cells, not the trial.
                pixels = self.mosaic.read(self.grids[window].coarser(coarser), is_glance=coarser > 1)
                return (window, pixels.rgb) if pixels.valid.any() else None

        return filter(None, map_ahead(read, windows))


def draw_windows(shapes: np.ndarray, pixel_m: float) -> tuple[np.ndarray, float]:
    """The bounds of distinct windows, drawn in proportion to area, and the number of pixels in all the shapes."""
    parts = shapely.get_parts(shapes)
    bounds = shapely.bounds(parts).reshape(-1, 4)
    areas = shapely.area(parts) * np.prod(ground.metres_per_degree(bounds[:, 1]), axis=0)
    if not areas.sum():
        return bounds[:0], 0
    random = np.random.default_rng(0)
    drawn = random.choice(len(parts), MOST_WINDOWS, p=areas / areas.sum())
    lon, lat = random.uniform(bounds[drawn, :2], bounds[drawn, 2:]).T
    side_m = WINDOW_PX * pixel_m
    high = side_m / float(ground.metres_per_degree(0)[1])
    lat = (np.floor(lat / high) + 0.5) * high
    wide = side_m / ground.metres_per_degree(lat)[0]
    centres = np.array(list(dict.fromkeys(zip((np.floor(lon / wide) + 0.5) * wide, lat, strict=True))))
    return ground.square_bounds(centres[:, 0], centres[:, 1], side_m), float(areas.sum() / pixel_m**2)
