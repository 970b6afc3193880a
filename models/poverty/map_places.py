"""The places that a map predicts: where people live in each of its boxes, or the points of a table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from ...core.areas import NamedAreas
from .box_features import Boxes
from .covariance import NO_AREA, Locations
from .map_boxes import MAX_MAP_BOXES, MapBoxes

CELLS_ACROSS = 3

People = Callable[[np.ndarray], pl.DataFrame]
"""Given shapes, the people in each, and the lon and lat of their centre."""


@dataclass(frozen=True)
class MapLayout:
    areas: NamedAreas
    boxes: pl.DataFrame
    """Columns box_id, lon, lat, area_name, population and geometry."""
    places: pl.DataFrame
    """Columns box and area (indices), lon, lat and weight. Every box has at least one."""
    has_people: bool
    is_of_points: bool = False

    @property
    def locations(self) -> Locations:
        return Locations.at(*(self.places[column].to_numpy() for column in ("lon", "lat", "area")))

    @property
    def weighted_by(self) -> str:
        if self.has_people:
            return "population"
        return "points" if self.is_of_points else "area"

    def windows(self, box_km: float) -> Boxes:
        """A box centred on each place, as a cluster's is on its settlement."""
        return Boxes.around(self.places.select("lon", "lat", cluster_id=pl.int_range(pl.len()).cast(pl.String)), box_km)


def lay_out_boxes(boxes: MapBoxes, areas: NamedAreas, people: People | None) -> MapLayout:
    lon, lat = (boxes.bounds[:, :2] + boxes.bounds[:, 2:]).T / 2
    largest = boxes.shares.sort("box", "share", "area").unique("box", keep="last", maintain_order=True)["area"]
    described = pl.DataFrame({"box_id": boxes.ids, "lon": lon, "lat": lat}).with_columns(
        area_name=pl.Series(areas.names)[largest],
        population=people(boxes.shapes)["people"] if people else None,
        geometry=pl.Series(shapely.to_wkb(boxes.shapes).tolist()),
    )
    places = _settlements(boxes, areas, people) if people else boxes.shares.select("box", "area", weight="share")
    box = places["box"].to_numpy()
    centres = {"lon": pl.Series(lon[box]), "lat": pl.Series(lat[box])}
    places = places.with_columns(**{axis: pl.coalesce(pl.col(f"^{axis}$"), centres[axis]) for axis in centres})
    return MapLayout(areas, described, places, has_people=people is not None)


def _settlements(boxes: MapBoxes, areas: NamedAreas, people: People) -> pl.DataFrame:
    """The centre of the people in each ninth of a box, apart for each area, so that no town weighs on its neighbour."""
    across = CELLS_ACROSS if len(boxes.ids) * CELLS_ACROSS**2 <= MAX_MAP_BOXES else 1
    pieces = boxes.shares.with_row_index("piece").join(pl.DataFrame({"cell": range(across**2)}), how="cross")
    pieces = pieces.sort("piece", "cell")
    bounds = boxes.bounds[pieces["box"].to_numpy()]
    side = (bounds[:, 2:] - bounds[:, :2]) / across
    corner = bounds[:, :2] + side * np.column_stack(np.divmod(pieces["cell"].to_numpy(), across))
    cells = np.hstack([corner, corner + side])

    shapes = np.asarray(shapely.box(*cells.T))
    for piece, box, area in boxes.shares.with_row_index().filter(pl.col("share") < 1).drop("share").rows():
        part = shapely.clip_by_rect(areas.outlines[area], *boxes.bounds[box])
        for cell in range(piece * across**2, (piece + 1) * across**2):
            shapes[cell] = shapely.clip_by_rect(part, *cells[cell])

    counted = people(shapes)
    # The centre of a pixel that is larger than the cell may lie outside it.
    lon, lat = np.clip(counted.select("lon", "lat").to_numpy(), cells[:, :2], cells[:, 2:]).T
    pieces = pieces.with_columns(weight=counted["people"], lon=lon, lat=lat).fill_nan(None)
    is_first = pl.col("weight").fill_null(-1).rank("ordinal", descending=True).over("piece") == 1
    return pieces.filter((pl.col("weight") > 0) | is_first).select("box", "area", "weight", "lon", "lat")


def lay_out_points(points: pl.DataFrame, areas: NamedAreas) -> MapLayout:
    """`points` has the columns box_id, lon, lat, population and area. Each stands as a box of its own."""
    geometry = shapely.to_wkb(np.asarray(shapely.points(points.select("lon", "lat").to_numpy())))
    described = points.select("box_id", "lon", "lat", "population").with_columns(
        area_name=pl.Series(areas.names).gather(points["area"]), geometry=pl.Series(geometry.tolist())
    )
    places = points.select(
        "lon",
        "lat",
        box=pl.int_range(pl.len()),
        area=pl.col("area").fill_null(NO_AREA),
        weight=pl.col("population").fill_null(1),
    )
    return MapLayout(areas, described, places, has_people=points["population"].count() > 0, is_of_points=True)
