"""The lake's model files, each named by its content, and the room that models work in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..core.files import atomic_write, file_hash, signature


@dataclass(frozen=True)
class ModelStore:
    lake: Path
    task: str = ""
    """Names the work at hand, so that an interrupted training finds its folder again."""

    def file(self, weights: str) -> Path:
        return self.lake / weights

    def keep(self, file: Path) -> str:
        """Copy a model file into the lake under its hash, and return that path."""
        weights = f"weights/{file_hash(file)}.pt"
        if not self.holds(weights):
            with atomic_write(self.file(weights)) as draft:
                shutil.copyfile(file, draft)
        return weights

    def holds(self, weights: str) -> bool:
        path = self.file(weights)
        return path.is_file() and _is_intact(path, signature(path.stat()))

    def cache(self, weights: str) -> Path:
        """Where exports and features that follow from a model file are kept."""
        return self.lake / "cache" / "models" / Path(weights).stem

    @property
    def features(self) -> Path:
        """Where features are kept that outlast any one model."""
        return self.lake / "cache" / "features"

    @contextmanager
    def training_folder(self) -> Iterator[Path]:
        """Room for staged pixels and checkpoints. It outlives an interruption, so that training resumes."""
        folder = self.lake / "cache" / "training" / self.task
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)

    @staticmethod
    def forget() -> None:
        """Have every file hashed again, to find damage that left its size and times alone."""
        _is_intact.cache_clear()


@lru_cache(maxsize=256)
def _is_intact(path: Path, _signature: str) -> bool:
    return file_hash(path) == path.stem
