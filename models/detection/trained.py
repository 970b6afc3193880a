"""What is known of a detector once it has weights. Nothing here imports PyTorch."""

from dataclasses import dataclass

PAPER_MIN_SCORE = 0.6


@dataclass(frozen=True)
class TrainedDetector:
    """A row of `detectors`."""

    detector: str
    weights: str
    pixel_m: float
    min_score: float
    class_names: list[str]
    parent_classes: list[str | None]
    architecture: str | None = None
    skipped: str | None = None


@dataclass(frozen=True)
class Recipe:
    architecture: str
    epochs: int | None
