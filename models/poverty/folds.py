"""Which clusters may train the model that predicts another: none whose box overlaps its own."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import shapely

from ...core import ground
from ...core.errors import EarthtallyError
from ..blocks import spatial_blocks
from .covariance import Locations

MAX_LEAVE_ONE_OUT = 1000
BLOCKS = 25
MIN_TRAIN = 5


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Batch:
    train: np.ndarray
    """The clusters that all its folds may train on."""
    folds: list[Fold]


@dataclass(frozen=True)
class Validation:
    name: str
    folds: list[Fold]
    locations: Locations
    box_km: float

    def batches(self) -> list[Batch]:
        """Neighbouring folds, which can share a fit that is too slow to repeat for each."""
        first = self.locations[np.array([fold.test[0] for fold in self.folds])]
        blocks = spatial_blocks(first.lon, first.lat, BLOCKS) if len(first) > BLOCKS else np.arange(len(first))
        found = []
        for block in range(blocks.max() + 1):
            folds = [self.folds[index] for index in np.flatnonzero(blocks == block)]
            common = reduce(np.intersect1d, (fold.train for fold in folds))
            found += [Batch(common, folds)] if len(common) >= MIN_TRAIN else [Batch(f.train, [f]) for f in folds]
        return found


def buffered_folds(
    lon: np.ndarray, lat: np.ndarray, box_km: float, blocks: int | None = None, groups: np.ndarray | None = None
) -> Validation:
    """Leave out one of the numbered `groups`; or one spatial block, with `blocks` or many clusters; or one cluster."""
    name = "held_out_groups"
    if groups is None and (blocks or len(lon) > MAX_LEAVE_ONE_OUT):
        name, groups = "spatial_blocks", spatial_blocks(lon, lat, blocks or BLOCKS)
    elif groups is None:
        name, groups = "leave_one_out", np.arange(len(lon))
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
        if name == "held_out_groups":
            raise EarthtallyError(
                f"With one value of hold_out left out, and all boxes that overlap it, {fewest} clusters remain to "
                "train on. Hold out a column whose values lie in different places."
            )
        raise EarthtallyError(
            f"Boxes of {box_km:g} km overlap so much that a fold has {fewest} clusters to train on. Lower box_km."
        )
    return Validation(name, folds, Locations.at(lon, lat), box_km)
