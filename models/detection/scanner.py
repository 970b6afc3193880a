"""A detector, with whatever makes it quicker on one imagery: a faster back end and a screen."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..engines import MIN_TRIAL_PIXELS
from .glance import Screen
from .trained import TrainedDetector
from .trial_ground import TrialGround

if TYPE_CHECKING:
    from ..engines.choice import Trial
    from ..engines.running import Engine

MIN_SCREEN_PIXELS = 64e6


@dataclass(frozen=True)
class Scanner:
    detector: TrainedDetector
    file: Path
    cache: Path
    backend: str
    ground: TrialGround
    is_full: bool
    """Whether no screen may be used."""

    def engine(self) -> "Engine":
        from ..engines.choice import shared_engine
        from .checkpoints import RawDetector

        return shared_engine(lambda: RawDetector(self.file), self.cache, self.backend, self._trial())

    def screen(self) -> Screen | None:
        if self.ground.pixels < MIN_SCREEN_PIXELS or self.is_full:
            return None
        from .screen_trial import shared_screen

        return shared_screen(self.ground, self.engine(), self.detector.min_score, self.cache)

    def _trial(self) -> "Trial | None":
        from ..engines.choice import Trial
        from .parity import Levelled, ParityTrial

        if self.ground.pixels < MIN_TRIAL_PIXELS:
            return None
        parity = ParityTrial(self.ground, self.detector)
        return Trial(
            self.ground.name,
            parity.calibration,
            parity.judge,
            adjust=lambda engine, verdict: Levelled(engine, np.array(verdict.shifts)),
        )
