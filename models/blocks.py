"""Spatial blocks: compact groups of places of about equal size, whatever the order of the rows."""

import numpy as np

from ..core.ground import unbroken


def spatial_blocks(lon: np.ndarray, lat: np.ndarray, count: int) -> np.ndarray:
    """Halve the places across their longer extent until there are `count` blocks. Places at one spot stay together."""
    points = np.column_stack([unbroken(lon) * np.cos(np.radians(np.median(lat))), lat])
    blocks = np.zeros(len(points), int)

    def divide(members: np.ndarray, first: int, parts: int) -> None:
        blocks[members] = first
        if parts > 1 and len(members) > 1:
            along = points[members, np.ptp(points[members], axis=0).argmax()]
            edge = np.quantile(along, parts // 2 / parts)
            is_before = along <= edge if edge < along.max() else along < edge
            divide(members[is_before], first, parts // 2)
            divide(members[~is_before], first + parts // 2, parts - parts // 2)

    divide(np.arange(len(points)), 0, count)
    return np.unique(blocks, return_inverse=True)[1]
