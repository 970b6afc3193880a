"""A site as it was before, put together from the clear parts of every date up to the baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.grid import Grid, Pixels, PixelSource
from .alignment import matched_to, small
from .clouds import enlarged, grown, shrink_for, veils

CONFIRMED_ENOUGH = 0.995
SPARE_PX = 41
"""With another date to turn to, ground well beyond a cloud is given up too, since its thinnest edge escapes notice."""


@dataclass(frozen=True)
class Image:
    """A site on one date, or before."""

    read: Callable[[Grid], Pixels]
    content: str
    """Changes whenever the pixels do."""


@dataclass(frozen=True)
class ComposedBaseline:
    dates: Sequence[PixelSource]
    """Newest first. Each pixel comes from the first that shows it clearly."""
    pixel_m: float

    def read(self, grid: Grid) -> Pixels:
        composed, *older = self.dates
        pixels = composed.read(grid)
        rgb, source = pixels.rgb, pixels.source.copy()
        is_confirmed = np.zeros(source.shape, bool)
        for date in older:
            if is_confirmed.mean() >= CONFIRMED_ENOUGH:
                break
            other = date.read(grid)
            if not other.valid.any():
                continue
            shared, is_wanted, theirs = (source >= 0) & other.valid, (source < 0) & other.valid, other.rgb
            if shared.any():
                shrink = shrink_for(grid_m := grid.transform.a, self.pixel_m)
                found = veils(small(rgb, shrink), small(theirs, shrink), small(shared, shrink), shrink * grid_m)
                is_veiled, is_theirs_veiled = (
                    enlarged(each, shared.shape) for each in (grown(found[0], SPARE_PX), found[1])
                )
                is_clear = shared & ~is_veiled & ~is_theirs_veiled
                is_wanted |= shared & is_veiled & ~is_theirs_veiled
                is_confirmed |= is_clear
                theirs = matched_to(theirs, theirs, rgb, is_clear)
            rgb = np.where(is_wanted[..., None], theirs, rgb)
            source[is_wanted] = other.source[is_wanted]
        return Pixels(grid, rgb, source)
