"""Reading part of one file as RGB bytes and a mask of what was observed."""

import cv2
import numpy as np
import rasterio
from rasterio.enums import MaskFlags, Resampling

from .scenes import Scene

Span = tuple[int, int]

# Blank margins are often not flagged. Pure black or white counts as blank where it fills a square of this side, which
# may hang over the file's edge. White needs the larger square, since sunlit roofs saturate.
BLACK_PX = 24
WHITE_PX = 96
PROBE_PX = 8


def read_rgb(
    raster: rasterio.DatasetReader, scene: Scene, rows: Span, columns: Span, step: int = 1
) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows × columns × RGB, averaged over `step` pixels, and the mask (None where all is observed)."""
    bands, stretch = scene.indexes, scene.stretch
    values = _read(raster, bands, rows, columns, step)
    masks = [_flagged_valid(raster, bands, values, rows, columns)]
    masks += [_is_not_fill(values, fill, stretch) for fill in scene.fills]
    if scene.alpha_band:
        masks.append(raster.read(scene.alpha_band, window=(rows, columns), out_shape=values.shape[1:]) > 0)
    for level, side in ((0, BLACK_PX), ({"uint8": 255, "uint16": 65535}.get(values.dtype.name), WHITE_PX)):
        if level is not None and _may_be_blank(values, level, side):
            masks.append(~_blank(raster, bands, rows, columns, step, level, side, values.shape[1:]))
    valid = np.all(masks, axis=0) if (masks := [mask for mask in masks if mask is not None]) else None
    if stretch:
        black, white = np.reshape(stretch, (2, -1, 1, 1)).astype(np.float32)
        with np.errstate(over="ignore"):  # A fill may be the largest number that there is.
            scaled = (values.astype(np.float32) - black) * (255 / np.maximum(white - black, 1e-12))
        values = np.nan_to_num(scaled + 0.5).clip(0, 255).astype(np.uint8)
    rgb = cv2.merge(list(values) * (3 // len(bands)))
    return rgb, None if valid is None or valid.all() else valid


def _read(raster: rasterio.DatasetReader, bands: tuple[int, ...], rows: Span, columns: Span, step: int) -> np.ndarray:
    shape = (len(bands), *(-((start - stop) // step) for start, stop in (rows, columns)))
    return raster.read(bands, window=(rows, columns), out_shape=shape, resampling=Resampling.average)


def _flagged_valid(
    raster: rasterio.DatasetReader, bands: tuple[int, ...], values: np.ndarray, rows: Span, columns: Span
) -> np.ndarray | None:
    flags = raster.mask_flag_enums[bands[0] - 1]
    valid = None
    if MaskFlags.nodata in flags:
        valid = (values != raster.nodatavals[bands[0] - 1]).any(0)
    elif MaskFlags.all_valid not in flags:
        valid = raster.read_masks(bands[0], window=(rows, columns), out_shape=values.shape[1:]) > 0
    if values.dtype.kind == "f":
        finite = np.all(np.isfinite(values), axis=0)
        valid = finite if valid is None else valid & finite
    return valid


def _is_not_fill(values: np.ndarray, fill: float, stretch: tuple[float, ...] | None) -> np.ndarray:
    """Averaging blends a fill with its neighbours, so one that lies far out claims half of the way to the data."""
    black, white = (min(stretch), max(stretch)) if stretch else (-np.inf, np.inf)
    if fill < 2 * black - white:
        return np.min(values, axis=0) > (fill + black) / 2
    if fill > 2 * white - black:
        return np.max(values, axis=0) < (fill + white) / 2
    return np.any(values != fill, axis=0)


def _may_be_blank(values: np.ndarray, level: int, side: int) -> bool:
    """A quick test on a few pixels, which spares most windows the exact one."""
    down, across = (np.r_[0:size:PROBE_PX, size - 1] for size in values.shape[1:])
    pure = (values[:, down][:, :, across] == level).all(0)
    if not pure.any():
        return False
    reach = side // PROBE_PX - 1
    return bool(_fills_square(pure, reach, [(reach - 1, reach - 1)] * 2).any())


def _blank(
    raster: rasterio.DatasetReader,
    bands: tuple[int, ...],
    rows: Span,
    columns: Span,
    step: int,
    level: int,
    side: int,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Judged with a border of context, so that the answer does not depend on where the window falls."""
    spans, offsets, overhang = [], [], []
    for (start, stop), size in zip((rows, columns), raster.shape, strict=True):
        before = min(side, start // step)
        end = min(size, stop + side * step)
        spans.append((start - before * step, end))
        offsets.append(before)
        overhang.append(((side - 1) * (start // step == before), (side - 1) * (end == size)))
    pure = (_read(raster, bands, spans[0], spans[1], step) == level).all(0)
    return _fills_square(pure, side, overhang)[offsets[0] :, offsets[1] :][: shape[0], : shape[1]]


def _fills_square(pure: np.ndarray, side: int, overhang: list[Span]) -> np.ndarray:
    """The pixels that lie in a wholly pure square, where the overhang counts as pure."""
    padded = np.pad(pure, overhang, constant_values=True).view(np.uint8)
    square = np.ones((side, side), np.uint8)
    corners = cv2.erode(padded, square, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    filled = cv2.dilate(corners, square, anchor=(side - 1, side - 1))
    return filled[overhang[0][0] :, overhang[1][0] :][: pure.shape[0], : pure.shape[1]] > 0
