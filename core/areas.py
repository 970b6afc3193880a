"""Named areas, such as districts, and which of them a point lies in."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely


@dataclass(frozen=True)
class NamedAreas:
    """In the order of their names. An area is known by its place in these lists."""

    ids: list[str]
    names: list[str]
    outlines: np.ndarray
    """None for an area that is only a name."""

    @classmethod
    def of(cls, names: dict[str, str], outlines: Mapping[str, shapely.Geometry]) -> "NamedAreas":
        """Both are keyed by id. Two areas with one name are told apart by their ids."""
        uses = Counter(names.values())
        shown = {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}
        ids = sorted(names, key=shown.__getitem__)
        return cls(ids, [shown[key] for key in ids], np.array([outlines.get(key) for key in ids], object))

    def __len__(self) -> int:
        return len(self.ids)

    def holding(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point and an area, in order. A point is in each area that holds it, but on a border in one."""
        points = np.asarray(shapely.points(lon, lat))
        area, point = shapely.STRtree(points).query(self.outlines, predicate="intersects")
        order = np.lexsort((area, point))
        area, point = area[order], point[order]
        counts = np.diff(point, prepend=-1) > 0
        counts[~counts] = shapely.contains(self.outlines[area[~counts]], points[point[~counts]])
        return point[counts], area[counts]
