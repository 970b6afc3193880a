"""Cloud masks, and which scenes each one covers."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import shapely

from .paths import Paths
from .scenes import date_in_path
from .vectors import read_polygons


class CloudMasks:
    """A file named as a scene masks that scene; one with a date in its path, that date; any other, every scene."""

    def __init__(self, paths: Paths | None, scenes: Sequence[str]) -> None:
        stems = {PurePosixPath(scene).stem for scene in scenes} if paths else set()
        shapes, self._applies_to = [], []
        for name in paths.names() if paths else []:
            assert paths
            stem = PurePosixPath(name).stem
            polygons = read_polygons(paths.root / name, paths.key)[1]
            shapes += list(polygons)
            self._applies_to += [(stem if stem in stems else None, date_in_path(name))] * len(polygons)
        self._tree = shapely.STRtree(shapes)

    def over(self, scenes: Sequence[str], within: shapely.Geometry) -> dict[str, shapely.Geometry]:
        """The cloud over each of the scenes that has any near some ground."""
        near = sorted(self._tree.query(within, predicate="intersects").tolist())
        found = {}
        for scene in scenes if near else []:
            own_stem, own_date = PurePosixPath(scene).stem, date_in_path(scene)
            own = [
                self._tree.geometries[index]
                for index, (stem, date) in ((index, self._applies_to[index]) for index in near)
                if stem in (None, own_stem) and (date == own_date or not (date and own_date))
            ]
            if own:
                found[scene] = shapely.union_all(own)
        return found
