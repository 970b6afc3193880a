"""The pictures of a site that its map lies on, as many and as fine as a page has room for."""

import datetime
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ...core.grid import Pixels
from ...core.threads import map_ahead
from ...models.destruction.patches import Lattice
from ...reports.background import CloseUp, Piece, SitePictures
from ...study.destruction import Site
from ..common import StudyPlan
from ..destruction.sites import image_on

if TYPE_CHECKING:
    from ...reports.views import Views

PIXELS = 16e6
"""For all dates of all sites."""
FINEST_SHARE = 0.3
"""The most of a site's pixels that one date may take. The first and the last are always shown."""
MOST_READ = 1.5e9
"""Of a site's own pixels. A large site shows fewer dates, so that its report stays quick."""
CLOSE_UPS = 6
CLOSE_UP_PX = 240
LEAST_AROUND_PX = 32
COMPACT = 0.4
GAINS = 0.6, 1.8
SAMPLE_EVERY = 17


def site_pictures(site: Site, views: "Views", plan: StudyPlan) -> SitePictures:
    from ...reports.maps.site import evenly

    model = plan.study.destruction
    patches = views.query("SELECT crs, grid_column, grid_row FROM patches WHERE site = ?", site.name)
    query = "SELECT date FROM destruction_panel WHERE site = ? GROUP BY date HAVING count(score) > 0 ORDER BY date"
    dates = views.query(query, site.name)["date"].to_list()
    if patches.is_empty() or not dates:
        return SitePictures()
    lattice, pixels = Lattice.of(patches, model.pixel_m * model.patch_px), PIXELS / len(plan.study.imaged_sites)
    shown = _ground_shown(patches)
    patch_px = int(np.clip(np.sqrt(FINEST_SHARE * pixels / shown.height), 1, model.patch_px))
    room = min(pixels / patch_px**2, MOST_READ / model.patch_px**2) / shown.height
    grids = [tile.grid for tile in lattice.tiles(shown, patch_px)]

    def seen_on(date: datetime.date | None) -> list[Pixels]:
        mosaic = image_on(site, date, plan).mosaic()
        return list(map_ahead(lambda grid: mosaic.read(grid, is_glance=True), grids))

    before = seen_on(None)
    later = {date: seen_on(date) for date in evenly(dates, int(room) - 1)}
    gains = {date: _gain(own, before) for date, own in later.items()}
    return SitePictures(
        _pieces(before, np.ones(3)),
        {date: _pieces(own, gains[date]) for date, own in later.items()},
        _close_ups(site, lattice, gains, views, plan),
    )


def _ground_shown(patches: pl.DataFrame) -> pl.DataFrame:
    """The whole rectangle around a site that fills much of it. Of a scattered site, only the patches."""
    columns, rows = (
        patches.select(pl.int_range(pl.min(axis), pl.max(axis) + 1).alias(axis)) for axis in ("grid_column", "grid_row")
    )
    return columns.join(rows, how="cross") if patches.height >= COMPACT * columns.height * rows.height else patches


def _gain(later: list[Pixels], before: list[Pixels]) -> np.ndarray:
    """For each band, what levels a later image with the baseline, so that a winter's dusk does not look like ash."""
    pairs = [
        np.hstack([now.rgb[is_shared], then.rgb[is_shared]])[::SAMPLE_EVERY]
        for now, then in zip(later, before, strict=True)
        if (is_shared := now.valid & then.valid).any()
    ]
    if not pairs:
        return np.ones(3)
    now, then = np.split(np.median(np.concatenate(pairs), axis=0).clip(1), 2)
    return (then / now).clip(*GAINS)


def _levelled(rgb: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return (rgb * gain.astype(np.float32)).clip(0, 255).astype(np.uint8)


def _pieces(tiles: list[Pixels], gain: np.ndarray) -> list[Piece]:
    pieces = []
    for tile in (each for each in tiles if each.valid.any()):
        grid, rgba = tile.grid, np.dstack([_levelled(tile.rgb, gain), tile.valid * np.uint8(255)])
        (west, north), (east, south) = grid.transform @ (0, 0), grid.transform @ (grid.width, grid.height)
        pieces.append(Piece(west, south, east, north, rgba))
    return pieces


def _close_ups(
    site: Site, lattice: Lattice, gains: dict[datetime.date, np.ndarray], views: "Views", plan: StudyPlan
) -> list[CloseUp]:
    """The clearest ruin of each of several blocks, with the ground around it."""
    query = """
        SELECT panel.lon, panel.lat, date, grid_column, grid_row
        FROM destruction_panel AS panel JOIN patches USING (site, patch_id)
        WHERE site = ? AND is_destroyed AND label IS DISTINCT FROM 0
        QUALIFY row_number() OVER (PARTITION BY block_id ORDER BY date DESC, cnn_score DESC, patch_id) = 1
        ORDER BY date DESC, cnn_score DESC, patch_id LIMIT ?
    """
    whole, cut_off = [], []
    around = max(1, LEAST_AROUND_PX // plan.study.destruction.patch_px)
    side = 2 * around + 1
    for lon, lat, date, column, row in views.query(query, site.name, 2 * CLOSE_UPS).rows():
        grid = lattice.grid(column - around, row - around, side, side, CLOSE_UP_PX // side)
        before, after = (image_on(site, each, plan).mosaic().read(grid) for each in (None, date))
        close_up = CloseUp(lon, lat, date, before.rgb, _levelled(after.rgb, gains.get(date, np.ones(3))))
        (whole if (before.valid & after.valid).all() else cut_off).append(close_up)
    return [*whole, *cut_off][:CLOSE_UPS]
