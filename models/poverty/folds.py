"""Which clusters may train the model that predicts another: none whose box overlaps its own."""

from dataclasses import dataclass

import numpy as np
import shapely

from ...core import ground
from ...core.errors import EarthtallyError
from ..blocks import spatial_blocks

MAX_LEAVE_ONE_OUT = 1000
BLOCKS = 25
MIN_TRAIN = 5


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Validation:
    name: str
    folds: list[Fold]


def buffered_folds(lon: np.ndarray, lat: np.ndarray, box_km: float, blocks: int | None = None) -> Validation:
    """Leave one out or, with `blocks` or too many clusters, one spatial block."""
    blocks = blocks or (BLOCKS if len(lon) > MAX_LEAVE_ONE_OUT else None)
    groups = spatial_blocks(lon, lat, blocks) if blocks else np.arange(len(lon))
    boxes = ground.boxes(ground.square_bounds(lon, lat, box_km * 1000))
    tree = shapely.STRtree(boxes)
    # Clusters that overlap the same others have the same training set, so they share one fit.
    tested: dict[bytes, list[int]] = {}
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        near = np.unique(tree.query(boxes[members], predicate="intersects")[1]).astype(np.int64)
        tested.setdefault(near.tobytes(), []).extend(members)
    everyone = np.arange(len(lon))
    folds = [Fold(np.delete(everyone, np.frombuffer(near, np.int64)), np.array(test)) for near, test in tested.items()]
    if (fewest := min(len(fold.train) for fold in folds)) < MIN_TRAIN:
        raise EarthtallyError(
            f"Boxes of {box_km:g} km overlap so much that a fold has {fewest} clusters to train on. Lower box_km."
        )
    return Validation("spatial_blocks" if blocks else "leave_one_out", folds)
