"""Scanning one cell in full, behind a screen, or by a sample: from paths to rows, here or on a Dask worker."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl
import shapely

from ...core.cells import cell_bounds
from ...core.grid import Grid, PixelSource
from . import sampling
from .boxes import SAME_OBJECT_IOU, bounds, overlap
from .cover import BLOCK_PX, BLOCK_TILES, TILE_PX, cost, cover, inside, window_on
from .glance import ORIGIN_PX, Screen, glance_over
from .observed import Observed
from .scanner import Scanner
from .scanning import on_the_map, scan, scan_apart
from .windows import HALO_PX, MARGIN_PX, Window, plan_windows

AUDIT_CHANCE = 0.02
"""That a block is scanned though the screen would skip it, to count what the screen misses."""
MOST_MISSED = 0.05
MOST_WORK = 0.9


class Coverage(StrEnum):
    FULL = "full"
    SCREENED = "screened"
    SAMPLED = "sampled"


@dataclass(frozen=True)
class EarlierSample:
    """Of the same pixels, by the same detector."""

    objects: pl.DataFrame
    blocks: list[int]


@dataclass(frozen=True)
class _Result:
    objects: pl.DataFrame
    ground: Observed
    scan: Coverage = Coverage.FULL
    share_skipped: float = 0
    share_missed: float = 0
    chance: float = 1
    blocks: list[int] | None = None


def scan_cell(
    cell: str, mosaic: PixelSource, scanner: Scanner, sample: float | None, earlier: EarlierSample | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cell's detections and its coverage."""
    work, screen = _CellScan(cell, mosaic, scanner), scanner.screen()
    if sample and sample < 1:
        result = work.sampled(sample, screen, earlier)
    else:
        result = (screen and work.screened(screen)) or work.in_full()
    outline = result.ground.outline
    coverage = {
        "area_m2": result.ground.area_m2,
        "scan": result.scan.value,
        "skipped_m2": result.ground.area_m2 * result.share_skipped,
        "share_missed": result.share_missed,
        "chance": result.chance,
        "blocks": result.blocks,
        "backend": work.engine.name,
        "weights": scanner.detector.weights,
        "geometry": None if shapely.is_empty(outline) else shapely.to_wkb(work.grid.shape_to_lonlat(outline)),
    }
    return result.objects, pl.DataFrame([coverage])


class _CellScan:
    def __init__(self, cell: str, mosaic: PixelSource, scanner: Scanner) -> None:
        self.cell, self.mosaic, self.detector, self.engine = cell, mosaic, scanner.detector, scanner.engine()
        # With whole strides in a cell, its neighbour's network sees the same lattice, and they agree on each object.
        self.grid = grid = Grid.over(cell_bounds(cell), self.detector.pixel_m, multiple=MARGIN_PX)
        halo = grid.window(-HALO_PX, -HALO_PX, grid.width + 2 * HALO_PX, grid.height + 2 * HALO_PX)
        self.extent = shapely.transform(mosaic.extent(halo), lambda points: points - HALO_PX)

    def in_full(self) -> _Result:
        found = scan(self.grid, plan_windows(self.extent), self.mosaic.read, self.engine)
        return _Result(self._rows(found.boxes), found.ground)

    def screened(self, screen: Screen) -> _Result | None:
        """None if the screen would save little here, or its audit shows that it misses too much."""
        if screen.threshold is None:
            return None
        glance = glance_over(self.grid, self.extent, self.mosaic, screen)
        rectangles = cover(glance.heat >= screen.threshold)
        if cost(rectangles) >= MOST_WORK * glance.is_observed.sum():
            return None
        windows = [window_on(tiles, ORIGIN_PX) for tiles in rectangles]
        kept = scan(self.grid, windows, self.mosaic.read, self.engine).boxes

        is_skipped = glance.is_observed & ~inside(rectangles, glance.heat.shape)
        chances = AUDIT_CHANCE * (self._blocks_in_cell(is_skipped) > 0)
        missed, block = self._in_blocks(sampling.draw(self.cell, chances), chances.shape)
        column, row = ((missed[:, :2].T - ORIGIN_PX) // TILE_PX).astype(int)
        is_new = is_skipped[row, column] & ~_are_among(missed, kept)
        missed, block = missed[is_new], block[is_new]

        found, audited = self._counts(kept), self._counts(missed)
        at_least = (audited - 1.5 * np.sqrt(audited)) / AUDIT_CHANCE
        if (at_least > MOST_MISSED * (found + at_least)).any():
            return None
        # The screen's own check counts as one object found in the audit, since a small cell's audit finds none.
        odds = (audited[0] + 1) / (AUDIT_CHANCE * found[0] + 1 / screen.share_missed)
        objects = pl.concat([self._rows(kept), self._rows(missed, block, chance=np.full(len(block), AUDIT_CHANCE))])
        skipped = (1 - AUDIT_CHANCE) * is_skipped.sum() / glance.is_observed.sum()
        return _Result(objects, glance.ground, Coverage.SCREENED, skipped, odds / (1 + odds), AUDIT_CHANCE)

    def sampled(self, share: float, screen: Screen | None, earlier: EarlierSample | None) -> _Result:
        glance = glance_over(self.grid, self.extent, self.mosaic, screen)
        observed = self._blocks_in_cell(glance.is_observed)
        chances = sampling.chances_of(sampling.by_block(glance.heat), observed > 0, share)
        drawn = sampling.draw(self.cell, chances)
        objects = self._rows(*self._in_blocks(np.setdiff1d(drawn, earlier.blocks if earlier else []), chances.shape))
        if earlier:
            kept = earlier.objects.filter(pl.col("block").is_in(drawn.tolist())).select(objects.columns)
            objects = pl.concat([kept, objects], how="vertical_relaxed")
        objects = objects.sort("block", maintain_order=True)
        chance = chances.ravel()[objects["block"].to_numpy()]
        skipped = 1 - observed.ravel()[drawn].sum() / max(observed.sum(), 1)
        objects = objects.with_columns(chance=chance, weight=1 / chance)
        return _Result(objects, glance.ground, Coverage.SAMPLED, skipped, chance=share, blocks=drawn.tolist())

    def _blocks_in_cell(self, tiles: np.ndarray) -> np.ndarray:
        """How many of the marked tiles each holds. The outer ring of blocks is the halo's."""
        return np.pad(sampling.by_block(tiles)[1:-1, 1:-1], 1)

    def _in_blocks(self, blocks: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The boxes centred in some blocks, and each one's block. What a block gives depends on no other."""
        windows: list[Window] = []
        for row, column in (BLOCK_TILES * np.column_stack(np.unravel_index(blocks.astype(int), shape))).tolist():
            windows.append(window_on((column, row, column + BLOCK_TILES, row + BLOCK_TILES), ORIGIN_PX))
        boxes = scan_apart(self.grid, windows, self.mosaic.read, self.engine)
        column, row = ((boxes[:, :2].T - ORIGIN_PX) // BLOCK_PX).astype(int)
        return boxes, row * shape[1] + column

    def _counts(self, boxes: np.ndarray) -> np.ndarray:
        """In all, then of each class."""
        counts = self.detector.counts(boxes)
        return np.r_[counts.sum(), counts]

    def _rows(
        self, boxes: np.ndarray, block: np.ndarray | None = None, chance: np.ndarray | None = None
    ) -> pl.DataFrame:
        objects = on_the_map(self.grid, boxes)
        return objects.with_columns(
            scene=pl.Series(self.mosaic.names, dtype=pl.String).gather(objects["scene"]),
            class_name=pl.Series(self.detector.class_names).gather(objects["class"]),
            parent_class=pl.Series(self.detector.parent_classes, dtype=pl.String).gather(objects["class"]),
            weight=1.0,
            chance=1.0 if chance is None else chance,
            block=pl.lit(None, pl.Int64) if block is None else pl.Series(block, dtype=pl.Int64),
        ).drop("class")


def _are_among(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    edges = bounds(many)
    return np.array([(overlap(box, edges) > SAME_OBJECT_IOU).any() for box in bounds(few)], bool)
