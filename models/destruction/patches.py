"""The grid of patches, its tiles for reading, and its split into training and test ground."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import shapely
from affine import Affine

from ...core import ground
from ...core.grid import Grid, Pixels
from ...core.progress import track
from ...core.threads import map_ahead

BLOCK_PATCHES = 8
TILE_PX = 1024
MIN_SEEN = 0.75
FOLDS = 3
NO_FOLD = -1
# Units are dealt out in this order, most destroyed first: 70% train, in three folds, and 30% test.
DEAL = [0, NO_FOLD, 1, 2, NO_FOLD, 0, 1, 2, NO_FOLD, 0, 1, NO_FOLD, 2, 0, NO_FOLD, 1, 2, 0, NO_FOLD, 1]
DEAL += [2, NO_FOLD, 0, 1, NO_FOLD, 2, 0, 1, NO_FOLD, 2]


@dataclass(frozen=True)
class Tile:
    """Neighbouring patches that are read together."""

    grid: Grid
    patches: np.ndarray
    """Their indices in the site's table."""
    corners: np.ndarray
    """The row and column of each one's first pixel."""
    patch_px: int

    def only(self, wanted: np.ndarray) -> "Tile":
        return replace(self, patches=self.patches[wanted], corners=self.corners[wanted])

    def seen(self, valid: np.ndarray) -> np.ndarray:
        if valid.all():
            return np.ones(len(self.patches), bool)
        return cut(valid[..., None], self.corners, self.patch_px).mean((1, 2, 3)) >= MIN_SEEN


@dataclass(frozen=True)
class Lattice:
    """Patches are fixed on a UTM zone, so that they do not depend on any image."""

    crs: str
    patch_m: float

    @classmethod
    def of(cls, patches: pl.DataFrame, patch_m: float) -> "Lattice":
        return cls(patches["crs"][0], patch_m)

    @classmethod
    def over(cls, outlines: np.ndarray, patch_m: float) -> "Lattice":
        lon, lat = shapely.get_coordinates(shapely.centroid(shapely.get_parts(outlines))).T
        return cls(ground.utm_zone(float(np.median(ground.unbroken(lon))), float(np.median(lat))), patch_m)

    def grid(self, column: int, row: int, columns: int, rows: int, patch_px: int = 1) -> Grid:
        size = self.patch_m / patch_px
        transform = Affine(size, 0, column * self.patch_m, 0, -size, -row * self.patch_m)
        return Grid(self.crs, transform, int(columns * patch_px), int(rows * patch_px))

    def locate(self, lon: np.ndarray, lat: np.ndarray, spots: int = 1) -> pl.DataFrame:
        """With `spots`, on a lattice that many times finer."""
        east, north = ground.transformer(ground.WGS84, self.crs).transform(lon, lat)
        where = {"grid_column": east / self.patch_m, "grid_row": -north / self.patch_m}
        return pl.DataFrame(where).select((pl.all() * spots).floor().cast(pl.Int64, strict=False))

    def index_of(self, places: pl.DataFrame, patches: pl.DataFrame) -> np.ndarray:
        """The patch that each place (lon, lat) lies in, or -1."""
        return self.index_at(self.locate(places["lon"].to_numpy(), places["lat"].to_numpy()), patches)

    @staticmethod
    def index_at(spots: pl.DataFrame, patches: pl.DataFrame) -> np.ndarray:
        """The same for a grid_column and grid_row."""
        numbered = patches.select(*spots.columns, patch=pl.int_range(pl.len()))
        return (
            spots.join(numbered, on=spots.columns, how="left", maintain_order="left")["patch"].fill_null(-1).to_numpy()
        )

    def within(self, outlines: np.ndarray) -> pl.DataFrame:
        """The columns and rows of all patches in the bounds of some outlines."""
        spots = []
        for bounds in shapely.bounds(shapely.get_parts(outlines)):
            edge = self.locate(*shapely.get_coordinates(shapely.segmentize(shapely.box(*bounds), 0.05)).T)
            ranges = [pl.int_range(edge[c].min(), edge[c].max() + 1, eager=True).to_frame(c) for c in edge.columns]  # pyright: ignore
            spots.append(ranges[0].join(ranges[1], how="cross"))
        return pl.concat(spots).unique().sort("grid_row", "grid_column")

    def tiles(self, patches: pl.DataFrame, patch_px: int, margin_px: int = 0) -> Iterator[Tile]:
        side = max(1, TILE_PX // patch_px)
        rows = patches.select("grid_row", "grid_column").with_row_index()
        for _, own in sorted(rows.group_by(y=pl.col("grid_row") // side, x=pl.col("grid_column") // side)):
            spots = own.select("grid_row", "grid_column").to_numpy()
            (top, left), (height, width) = spots.min(0), np.ptp(spots, axis=0) + 1
            grid = self.grid(left, top, width, height, patch_px)
            grid = grid.window(-margin_px, -margin_px, grid.width + 2 * margin_px, grid.height + 2 * margin_px)
            yield Tile(grid, own["index"].to_numpy(), (spots - [top, left]) * patch_px + margin_px, patch_px)

    def describe(self, patches: pl.DataFrame) -> pl.DataFrame:
        column, row = (patches[name].to_numpy()[:, None] for name in ("grid_column", "grid_row"))
        middle = self.grid(int(column[0, 0]), int(row[0, 0]), 1, 1)
        x, y = column - column[0] + [0, 0, 1, 1, 0.5], row - row[0] + [0, 1, 1, 0, 0.5]
        lon, lat = middle.to_lonlat(x, y)
        lon = lon + (ground.wrap(lon[:, 4:]) - lon[:, 4:])
        outlines = shapely.to_wkb(shapely.polygons(np.stack([lon, lat], axis=-1)[:, :4]))
        return patches.with_columns(
            patch_id=pl.format("{}_{}", "grid_column", "grid_row"),
            block_id=pl.format("{}_{}", pl.col("grid_column") // BLOCK_PATCHES, pl.col("grid_row") // BLOCK_PATCHES),
            crs=pl.lit(self.crs),
            lon=lon[:, 4],
            lat=lat[:, 4],
            geometry=pl.Series(np.asarray(outlines).tolist()),
        )


def imaged_patches(
    lattice: Lattice, outlines: np.ndarray, read: Callable[[Grid], Pixels], patch_px: int
) -> pl.DataFrame:
    """The columns and rows of the patches that an image observes, within some outlines."""
    candidates = lattice.within(outlines)
    tiles = list(lattice.tiles(candidates, patch_px))
    seen = map_ahead(lambda tile: tile.patches[tile.seen(read(tile.grid).valid)], tiles)
    return candidates[np.sort(np.concatenate(list(track(seen, "Baseline tiles", len(tiles)))))]


def deal_folds(units: pl.DataFrame, deal: Sequence[int] = DEAL) -> dict[str, int]:
    """A fold, or NO_FOLD for test, for each unit, from the columns unit and is_destroyed.

    Dealing in order of destruction gives both sides their share of it, however rare it is.
    """
    counts = units.group_by("unit").agg(pl.sum("is_destroyed")).rows()
    ordered = sorted(counts, key=lambda row: (-row[1], zlib.crc32(row[0].encode()), row[0]))
    return {unit: deal[place % len(deal)] for place, (unit, _) in enumerate(ordered)}


def cut(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """Squares of a rows × columns × channels image."""
    steps = np.arange(side)
    return image[corners[:, 0, None, None] + steps[:, None], corners[:, 1, None, None] + steps]
