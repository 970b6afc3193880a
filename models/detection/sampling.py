"""Drawing blocks of a cell with known chances. Each block's luck is fixed, so a larger share keeps a smaller's."""

import numpy as np

from .cover import BLOCK_TILES

EVEN_SHARE = 0.2
"""The part of a sample that is spread evenly, so that no object that the screen overlooks weighs too much."""


def by_block(tiles: np.ndarray) -> np.ndarray:
    """Sums."""
    return tiles.reshape(len(tiles) // BLOCK_TILES, BLOCK_TILES, -1, BLOCK_TILES).sum((1, 3))


def chances_of(heat: np.ndarray, is_observed: np.ndarray, share: float) -> np.ndarray:
    """For blocks: in step with the root of each one's expected squared count, which makes a total's variance least."""
    if not is_observed.any():
        return np.zeros(heat.shape)
    size = np.sqrt(heat**2 + heat, dtype=float) * is_observed
    size = is_observed * EVEN_SHARE + (1 - EVEN_SHARE) * size / max(size[is_observed].mean(), 1e-30)
    # The largest may be certain, and the rest share what they leave.
    largest = np.sort(size[is_observed])[::-1]
    scales = (share * len(largest) - np.arange(len(largest))) / np.cumsum(largest[::-1])[::-1]
    return (size * scales[np.argmax(scales * largest <= 1)]).clip(max=1)


def draw(cell: str, chances: np.ndarray) -> np.ndarray:
    """The numbers of the blocks, counted along the rows."""
    return np.flatnonzero(np.random.default_rng(int(cell, 4)).random(chances.shape) < chances)
