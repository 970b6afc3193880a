"""Scoring one site on one date: a pure function from paths to rows, which runs here or on a Dask worker."""

import datetime
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from ..core.progress import track
from ..models.destruction.model_files import load_model
from ..models.destruction.networks import PatchNetwork
from ..models.destruction.pairs import PairReader
from ..models.destruction.patches import NO_FOLD, Lattice, Tile
from ..models.engines import Engine, Trial, choose_engine
from ..sources.mosaic import Mosaic
from .imagery import MIN_TRIAL_PIXELS

TRIAL_TILES = 200
TRIAL_FLAGS = 300
CALIBRATION_TILES = 4

_engines: dict[tuple[Path, str, str], Engine] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class SiteScorer:
    weights: Path
    cache: Path
    backend: str
    baseline_id: str
    """Changes whenever the baseline's pixels do."""
    lattice: Lattice
    patches: pl.DataFrame
    baseline: Mosaic
    trial_date: Mosaic

    def score(self, date: datetime.date, after: Mosaic) -> pl.DataFrame:
        engine = self._engine()
        rows = self.patches.select("patch_id", cnn_score=self._scores(engine, self._tiles(), after).round(7))
        return rows.with_columns(date=date, backend=pl.lit(engine.name if engine else "torch"))

    def _tiles(self) -> list[Tile]:
        settings = _network(self.weights).settings
        return list(self.lattice.tiles(self.patches, settings.input_px, settings.margin_px))

    def _scores(self, engine: Engine | None, tiles: list[Tile], after: Mosaic) -> np.ndarray:
        network, folds = _network(self.weights), self.patches["fold"].fill_null(NO_FOLD).to_numpy()
        reader = PairReader(network.settings, engine, self.baseline.read, self.cache / self.baseline_id)
        scores = np.full(len(folds), np.nan)
        for patches, pairs in track(reader.pairs(tiles, after.read), "Scoring tiles", len(tiles)):
            scores[patches] = network.score(pairs, folds[patches])
        return scores

    def _engine(self) -> Engine | None:
        """Loaded once per process."""
        if (backbone := _network(self.weights).backbone) is None:
            return None
        key = self.cache, self.backend, self.baseline_id
        with _loading:
            if key not in _engines:
                _engines[key] = choose_engine(backbone, self.cache, self.backend, self._trial(), backbone.IN_FLOAT)
            return _engines[key]

    def _trial(self) -> Trial | None:
        tiles = self._tiles()
        if self.patches.height * tiles[0].patch_px ** 2 < MIN_TRIAL_PIXELS:
            return None
        tiles = [tiles[index] for index in np.random.default_rng(0).permutation(len(tiles))]
        calibration, others, checked = tiles[:CALIBRATION_TILES], tiles[CALIBRATION_TILES:][:TRIAL_TILES], []

        def count(engine: Engine) -> np.ndarray:
            """The patches that score a half or more. The first engine goes on until it has seen enough of them."""
            if checked:
                return np.array([(self._scores(engine, checked, self.trial_date) >= 0.5).sum()])
            flags = 0
            while flags < TRIAL_FLAGS and (more := others[len(checked) :][:4]):
                flags += (self._scores(engine, more, self.trial_date) >= 0.5).sum()
                checked.extend(more)
            return np.array([flags])

        def images() -> list[np.ndarray]:
            return [mosaic.read(tile.grid).rgb for tile in calibration for mosaic in (self.baseline, self.trial_date)]

        return Trial(self.baseline_id, images, count)


@lru_cache(maxsize=2)
def _network(weights: Path) -> PatchNetwork:
    return PatchNetwork.from_state(load_model(weights, "network")["network"])
