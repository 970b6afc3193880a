"""Rasters whose values are classes, such as land cover. A mean of their codes would be nonsense."""

import re
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from rasterio.enums import ColorInterp

from ..core.errors import EarthtallyError
from ..core.paths import Paths
from .raster_files import Raster, open_raster, reading

WORLDCOVER = {
    10: "Tree cover",
    20: "Shrubland",
    30: "Grassland",
    40: "Cropland",
    50: "Built-up",
    60: "Bare/sparse vegetation",
    70: "Snow and ice",
    80: "Permanent water bodies",
    90: "Herbaceous wetland",
    95: "Mangroves",
    100: "Moss and lichen",
}
OF_LAND_COVER = re.compile(
    r"world_?cover|land[ _-]?(cover|use)|lulc|lccs|mcd12|corine|nlcd|globcover|smod", re.IGNORECASE
)
OF_SHARES = re.compile(r"fraction|percent|share|probab", re.IGNORECASE)
MAX_CLASSES = 60
MAX_PALETTE_CLASSES = 24
SAMPLES_ACROSS = 8
SAMPLE_PX = 384


def classes_of(paths: Paths, names: Sequence[str]) -> dict[str, int] | None:
    """Each class's name and code, if the study, a legend, the files' names or the values show that they are classes."""
    if paths.categorical is False:
        return None
    label = f"{paths.key.rpartition('.')[2]} {names[0].rpartition('/')[2]}"
    is_said = paths.categorical or bool(OF_LAND_COVER.search(label) and not OF_SHARES.search(label))
    codes: set[float] = set()
    for name in names:
        with reading(name), open_raster(paths, name) as raster:
            legend = re.findall(r"^\s*(\d+)\s+(\S.*)$", raster.tags().get("legend", ""), re.MULTILINE)
            if legend:
                return _named({int(code): words for code, words in legend})
            has_palette = ColorInterp.palette in raster.colorinterp
            if not (is_said or raster.dtypes[0] == "uint8"):
                return None
            most = MAX_CLASSES if is_said else MAX_PALETTE_CLASSES if has_palette else len(WORLDCOVER) + 1
            codes = _codes(raster, codes, most)
        if len(codes) > most:
            if paths.categorical:
                raise EarthtallyError(f"{name} has over {MAX_CLASSES} values, too many for classes ({paths.key}).")
            return None
    codes -= set(paths.missing_in() or ())
    if codes - {0} <= set(WORLDCOVER) and len(codes - {0}) > (0 if is_said else 2):
        return _named(WORLDCOVER)
    if (is_said or has_palette) and all(code == int(code) for code in codes):  # pyright: ignore
        return {f"class_{code:.0f}": int(code) for code in sorted(codes)}
    return None


def _named(legend: dict[int, str]) -> dict[str, int]:
    return {re.sub(r"\W+", "_", words.strip().lower()): code for code, words in legend.items()}


def _codes(raster: Raster, known: set[float], most: int) -> set[float]:
    """From the file's own pixels, since overviews may blend them. A class too rare to be met gets no feature."""
    found = set(known)
    for top, left in product(*(range(0, size, max(SAMPLE_PX, size // SAMPLES_ACROSS)) for size in raster.shape)):
        values = raster.read(1, window=((top, top + SAMPLE_PX), (left, left + SAMPLE_PX)), masked=True).compressed()
        found.update(np.unique(values[np.isfinite(values)]).tolist())
        if len(found) > most:
            break
    return found


def class_shares(codes: np.ma.MaskedArray, wanted: Sequence[int], fills: Sequence[float], step: int) -> np.ndarray:
    """Classes × rows × columns: each class's share of each square of `step` pixels. NaN where most has no class."""

    def share(is_so: np.ndarray) -> np.ndarray:
        if step == 1 or not is_so.any():
            return is_so[::step, ::step].astype(float)
        running = cv2.integral(is_so.view(np.uint8))[::step, ::step]
        return np.diff(np.diff(running, axis=0), axis=1) / step**2

    has_class = ~np.ma.getmaskarray(codes) & (codes.data == codes.data)
    for fill in [*fills, *([] if 0 in wanted else [0])]:
        has_class &= codes.data != fill
    seen = share(has_class)
    return np.stack([share(has_class & (codes.data == code)) for code in wanted]) / np.where(seen >= 0.5, seen, np.nan)
