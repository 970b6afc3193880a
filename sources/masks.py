"""Cloud masks, as polygons or rasters, and which scenes each one covers."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT

from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.paths import Paths, date_in_path
from .products import part_of
from .raster_files import RASTER_SUFFIXES, grid_of, open_raster, reading
from .vectors import read_polygons

SCL_UNOBSERVED = (0, 1, 3, 8, 9, 10)  # No data, defective, cloud shadow, likely cloud, sure cloud and cirrus.
QA_PIXEL_UNOBSERVED = 0b11111  # Fill, cloud's edge, cirrus, cloud and cloud shadow.
SAMPLE_PX = 256


@dataclass(frozen=True)
class _Mask:
    raster: str | None
    stem: str | None
    date: datetime.date | None

    def applies_to(self, scene: str) -> bool:
        own_date = date_in_path(scene)
        return self.stem in (None, PurePosixPath(scene).stem) and (
            self.date == own_date or not (self.date and own_date)
        )


class CloudMasks:
    """A file named as a scene masks that scene; one with a date in its path, that date; any other, every scene."""

    def __init__(self, paths: Paths | None = None, scenes: Sequence[str] = ()) -> None:
        stems = {PurePosixPath(scene).stem for scene in scenes} if paths else set()
        shapes, self._masks = [], list[_Mask]()
        names = [name for name in paths.names() if not name.endswith(".aux.xml")] if paths else []
        for name in names:
            assert paths
            stem, is_raster = PurePosixPath(name).stem, name.lower().endswith(RASTER_SUFFIXES)
            own = [_footprint(paths, name)] if is_raster else list(read_polygons(paths.file(name), paths)[1])
            shapes += own
            self._masks += [
                _Mask(name if is_raster else None, stem if stem in stems else None, date_in_path(name))
            ] * len(own)
        self._tree = shapely.STRtree(shapes)

    def over(self, scenes: Sequence[str], within: shapely.Geometry) -> dict[str, shapely.Geometry]:
        """The polygons of cloud over each of the scenes that has any near some ground."""
        near = [index for index in self._near(within) if not self._masks[index].raster]
        found = {}
        for scene in scenes if near else []:
            if own := [self._tree.geometries[index] for index in near if self._masks[index].applies_to(scene)]:
                found[scene] = shapely.union_all(own)
        return found

    def rasters_over(self, scene: str, within: shapely.Geometry) -> list[str]:
        masks = (self._masks[index] for index in self._near(within))
        return [mask.raster for mask in masks if mask.raster and mask.applies_to(scene)]

    def _near(self, within: shapely.Geometry) -> list[int]:
        return sorted(self._tree.query(within, predicate="intersects").tolist())


def masked_by_raster(paths: Paths, name: str, grid: Grid) -> np.ndarray:
    """Sentinel-2's and Landsat's masks are known by their names. In any other, whatever is not 0 is cloud."""
    with reading(name), open_raster(paths.beside(name), name) as mask:
        with WarpedVRT(mask, crs=grid.crs, transform=grid.transform, width=grid.width, height=grid.height) as warped:
            values = warped.read(1)
        if part_of(name) == "scl":
            return np.isin(values, SCL_UNOBSERVED)
        if part_of(name) == "qa_pixel":
            return values.astype(np.int64) & QA_PIXEL_UNOBSERVED > 0
        return (values > 0) & (values != mask.nodata)


def inside(shape: shapely.Geometry, grid: Grid, outline: shapely.Geometry) -> np.ndarray:
    """Which of a grid's pixels lie in a shape. `outline` is the grid's footprint."""
    parts = shapely.get_parts(shapely.intersection(shape, outline))
    parts = parts[shapely.area(parts) > 0]
    if not len(parts):
        return np.zeros((grid.height, grid.width), bool)
    return np.asarray(rasterize(grid.shapes_to_pixels(parts), (grid.height, grid.width), dtype="uint8")) > 0


def _footprint(paths: Paths, name: str) -> shapely.Geometry:
    with reading(name), open_raster(paths, name) as mask:
        if part_of(name) not in ("scl", "qa_pixel"):
            sample = mask.read(1, out_shape=(min(mask.height, SAMPLE_PX), min(mask.width, SAMPLE_PX)), masked=True)
            if mask.count > 1 or len(set(np.unique(sample.compressed())) - {0}) > 1:
                raise EarthtallyError(
                    f"{name} has several bands or classes, and does not say which is cloud ({paths.key}). "
                    "Give a raster of 0 for clear and 1 for cloud, or end its name in _SCL or _QA_PIXEL if it is one."
                )
        return grid_of(mask, name).footprint()
