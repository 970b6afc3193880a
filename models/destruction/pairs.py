"""Before and after, tile by tile: lined up, encoded, and cut into one pair for each patch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from ...core.files import atomic_write, is_sound_archive
from ...core.grid import Grid, Pixels
from ...core.threads import map_ahead
from ..engines.running import Engine
from .alignment import line_up, thumbnail
from .networks import Settings
from .patches import Tile

T = TypeVar("T")
Read = Callable[[Grid], Pixels]


@dataclass(frozen=True)
class PairReader:
    settings: Settings
    engine: Engine | None
    """Runs the backbone, if there is one."""
    read_baseline: Read
    cache: Path
    """Keeps the baseline's features, so that they are computed once for all dates."""

    def pairs(self, tiles: Sequence[Tile], read: Read) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tile, the indices of the patches seen on this date, and their pairs."""
        self._keep_baselines([tile for tile in tiles if not is_sound_archive(self._file(tile))])

        def load(tile: Tile) -> tuple[tuple[Tile, np.ndarray, np.ndarray], np.ndarray]:
            with np.load(self._file(tile)) as kept:
                rgb, valid = line_up(read(tile.grid), kept["thumbnail"])
                return (tile, kept["encoded"], tile.seen(valid)), rgb

        images = ((about, rgb) for about, rgb in map_ahead(load, tiles) if about[2].any())
        for (tile, before, seen), after in self._encode(images):
            tile = tile.only(seen)
            yield tile.patches, np.stack([self.settings.crops(encoded, tile) for encoded in (before, after)], axis=1)

    def _keep_baselines(self, tiles: list[Tile]) -> None:
        read = map_ahead(lambda tile: (tile, self.read_baseline(tile.grid)), tiles)
        for (tile, pixels), encoded in self._encode(((tile, pixels), pixels.rgb) for tile, pixels in read):
            with atomic_write(self._file(tile)) as aside, aside.open("wb") as file:
                np.savez(file, thumbnail=thumbnail(pixels), encoded=encoded)

    def _encode(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        if self.engine is None:
            return iter(images)
        return ((tag, torch.from_numpy(features).half().numpy()) for tag, features in self.engine.run(images))

    def _file(self, tile: Tile) -> Path:
        grid, engine = tile.grid, self.engine.name if self.engine else "pixels"
        return self.cache / engine / f"{grid.transform.c:.2f}_{grid.transform.f:.2f}_{grid.width}_{grid.height}.npz"
