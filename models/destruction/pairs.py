"""Before and after, tile by tile: lined up, encoded, and cut into one pair for each patch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from ...core.files import atomic_write, is_sound_archive
from ...core.threads import map_ahead
from ..engines.running import Engine
from .alignment import line_up, thumbnail
from .baseline import Image
from .networks import Settings
from .patches import Tile

T = TypeVar("T")


@dataclass(frozen=True)
class PairReader:
    settings: Settings
    engine: Engine | None
    """Runs the backbone, if there is one."""
    baseline: Image
    cache: Path
    """Keeps features, which no training changes: the baseline's for all dates, and a labelled date's for scoring."""

    def pairs(self, tiles: Sequence[Tile], after: Image, keep: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tile, the indices of the patches seen on this date, and their pairs."""
        self._keep_baselines([tile for tile in tiles if not is_sound_archive(self._file(tile))])
        is_kept = [keep and is_sound_archive(self._file(tile, after)) for tile in tiles]

        def load(tile: Tile) -> tuple[tuple[Tile, np.ndarray, np.ndarray], np.ndarray]:
            with np.load(self._file(tile)) as kept:
                rgb, valid = line_up(after.read(tile.grid), kept["thumbnail"], self.settings.pixel_m)
                return (tile, kept["encoded"], valid), rgb

        def load_kept(tile: Tile) -> tuple[tuple[Tile, np.ndarray, np.ndarray], np.ndarray]:
            with np.load(self._file(tile)) as before, np.load(self._file(tile, after)) as later:
                valid = np.unpackbits(later["valid"], 1, tile.grid.width).view(bool)
                return (tile, before["encoded"], valid), later["encoded"]

        def encode(tiles: Iterable[Tile]) -> Iterator[tuple[tuple[Tile, np.ndarray, np.ndarray], np.ndarray]]:
            images = ((about, rgb) for about, rgb in map_ahead(load, tiles) if about[2].any())
            for (tile, before, valid), encoded in self._encode(images):
                if keep and self.engine:
                    _save(self._file(tile, after), valid=np.packbits(valid, 1), encoded=encoded)
                yield (tile, before, valid), encoded

        # In the tiles' order, whichever of them were kept.
        for were_kept, run in groupby(zip(tiles, is_kept, strict=True), itemgetter(1)):
            own = [tile for tile, _ in run]
            for (tile, before, valid), later in map_ahead(load_kept, own) if were_kept else encode(own):
                if len((tile := tile.only(tile.seen(valid))).patches):
                    yield tile.patches, np.stack([self.settings.crops(each, tile) for each in (before, later)], axis=1)

    def _keep_baselines(self, tiles: list[Tile]) -> None:
        read = map_ahead(lambda tile: (tile, self.baseline.read(tile.grid)), tiles)
        for (tile, pixels), encoded in self._encode(((tile, pixels), pixels.rgb) for tile, pixels in read):
            _save(self._file(tile), thumbnail=thumbnail(pixels), encoded=encoded)

    def _encode(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        if self.engine is None:
            return iter(images)
        return ((tag, torch.from_numpy(features).half().numpy()) for tag, features in self.engine.run(images))

    def _file(self, tile: Tile, after: Image | None = None) -> Path:
        grid, engine = tile.grid, self.engine.name if self.engine else "pixels"
        folder = self.cache / self.baseline.content / engine / (after.content if after else "baseline")
        place = f"{grid.crs[5:]}_{grid.transform.a:.4f}_{grid.transform.c:.2f}_{grid.transform.f:.2f}"
        return folder / f"{place}_{grid.width}_{grid.height}.npz"


def _save(path: Path, **arrays: Any) -> None:
    with atomic_write(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
