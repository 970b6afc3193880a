"""Scoring one site on one date: a pure function from paths to rows, which runs here or on a Dask worker."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from ...core.progress import track
from ..devices import one_core_each
from ..engines import MIN_TRIAL_PIXELS
from ..engines.choice import Trial, Verdict, agrees, shared_engine
from ..engines.running import Engine
from .baseline import Image
from .model_files import load_model
from .networks import PatchNetwork
from .pairs import PairReader
from .patches import NO_FOLD, Lattice, Tile
from .spots import packed

TRIAL_TILES = 200
TRIAL_FLAGS = 300
CALIBRATION_TILES = 4
TILES_PER_PIECE = 4


@dataclass(frozen=True)
class SiteScorer:
    weights: Path
    cache: Path
    features: Path
    backend: str
    patches: pl.DataFrame
    baseline: Image
    trial_date: Image

    def score(self, date: datetime.date, after: Image, is_labelled: bool) -> pl.DataFrame:
        """A labelled date is scored at full precision, from the features that training left."""
        tiles, odds = (
            self.tiles(),
            np.full((self.patches.height, 1 + _network(self.weights).settings.spots ** 2), np.nan),
        )
        engine = self.engine(None if is_labelled else tiles)
        for patches, found in track(self.logits(engine, tiles, after, is_labelled), "Scoring tiles", len(tiles)):
            odds[patches] = found
        return self.patches.select(
            "patch_id",
            cnn_score=(1 / (1 + np.exp(-odds[:, 0].clip(-30, 30)))).round(7),
            date=date,
            backend=pl.lit(engine.name if engine else "torch"),
            spot_scores=packed(odds[:, 1:]),
        )

    def tiles(self) -> list[Tile]:
        settings = _network(self.weights).settings
        lattice = Lattice.of(self.patches, settings.pixel_m * settings.patch_px)
        return list(lattice.tiles(self.patches, settings.input_px, settings.margin_px))

    def logits(
        self, engine: Engine | None, tiles: list[Tile], after: Image, keep: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tile, the indices of the patches seen and their rows of log odds."""
        network, folds = _network(self.weights), self.patches["fold"].fill_null(NO_FOLD).to_numpy()
        pairs = PairReader(network.settings, engine, self.baseline, self.features).pairs(tiles, after, keep)
        return one_core_each(lambda seen: (seen[0], network.logits(seen[1], folds[seen[0]])), pairs)

    def engine(self, tiles: list[Tile] | None) -> Engine | None:
        """The fastest that passes a trial on some of the tiles. Without them, full precision."""
        network = _network(self.weights)
        backbone, trial = network.backbone, self._trial(tiles) if tiles and network.heads else None
        return backbone and shared_engine(lambda: backbone, self.cache, self.backend, trial)

    def _trial(self, tiles: list[Tile]) -> Trial | None:
        if self.patches.height * tiles[0].patch_px ** 2 < MIN_TRIAL_PIXELS:
            return None
        tiles = [tiles[index] for index in np.random.default_rng(0).permutation(len(tiles))]
        calibration, others = tiles[:CALIBRATION_TILES], tiles[CALIBRATION_TILES:][:TRIAL_TILES]

        def counts(engine: Engine) -> Iterator[np.ndarray]:
            """The patches that score a half or more. Few tiles at a time, since their baselines are encoded first."""
            for start in range(0, len(others), TILES_PER_PIECE):
                found = self.logits(engine, others[start : start + TILES_PER_PIECE], self.trial_date)
                yield np.array([sum((odds[:, 0] >= 0).sum() for _, odds in found)])

        @cache
        def expected(reference: Engine) -> list[np.ndarray]:
            """As many pieces as it takes to count enough."""
            pieces = []
            for piece in counts(reference):
                pieces.append(piece)
                if np.sum(pieces) >= TRIAL_FLAGS:
                    break
            return pieces

        def judge(engine: Engine, reference: Engine) -> Verdict:
            theirs = np.array([np.sum(expected(reference))], int)
            ours = np.array([np.sum(list(islice(counts(engine), len(expected(reference)))))], int)
            return Verdict(agrees(ours, theirs), ours.tolist(), theirs.tolist())

        def images() -> list[np.ndarray]:
            return [image.read(tile.grid).rgb for tile in calibration for image in (self.baseline, self.trial_date)]

        return Trial(self.baseline.content, images, judge)


@lru_cache(maxsize=2)
def _network(weights: Path) -> PatchNetwork:
    return PatchNetwork.from_state(load_model(weights, "network")["network"])
