"""Which of an image's bands are red, green and blue, and which says where it is transparent."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from ..core.errors import EarthtallyError
from .products import COLOURS, band_key
from .raster_files import Raster

SAMPLE_PX = 512
OPAQUE = (1, 255, 65535)
MIN_SHARE_CLEAR_CUT = 0.95


class BandsFrom(StrEnum):
    STUDY = "study"
    TAGS = "tags"
    NUMBERS = "band numbers"
    POSITION = "position"


def choose_bands(raster: Raster, name: str, asked: Sequence[int] | None, key: str) -> tuple[tuple[int, ...], BandsFrom]:
    if asked:
        if len(asked) not in (1, 3) or max(asked) > raster.count:
            raise EarthtallyError(
                f"{key} is {list(asked)}, but should name one or three of the {raster.count} in {name}."
            )
        return tuple(asked), BandsFrom.STUDY
    described = [band_key(text or "") for text in raster.descriptions]
    ways: list[tuple[list[str], Sequence[str], BandsFrom]] = [(described, COLOURS, BandsFrom.TAGS)]
    # Sentinel-2's and Landsat 8's numbers. With a B1 and no higher number, they may be Landsat 7's, or plain counting.
    if "b1" not in described or {"b8a", "b10", "b11"} & set(described):
        ways.append((described, ("b4", "b3", "b2"), BandsFrom.NUMBERS))
    ways.append(([use.name for use in raster.colorinterp], COLOURS, BandsFrom.TAGS))
    for labels, colours, origin in ways:
        if set(colours) <= set(labels):
            return tuple(labels.index(colour) + 1 for colour in colours), origin
    if ColorInterp.palette in raster.colorinterp:
        raise EarthtallyError(f"{name} holds palette indices. Expand it first, with gdal_translate -expand rgb.")
    plain = tuple(band for band, use in enumerate(raster.colorinterp, 1) if use != ColorInterp.alpha)
    if len(plain) in (2, 4) and _looks_like_alpha(_sample(raster, plain[-1])):
        plain = plain[:-1]
    if len(plain) not in (1, 3):
        raise EarthtallyError(
            f"{name} has {raster.count} bands and does not say which are red, green and blue. "
            f"Set {key}, as in bands = [3, 2, 1]."
        )
    return plain, BandsFrom.POSITION


def overlooked_alpha(raster: Raster, colours: Sequence[int]) -> int | None:
    """A band of transparency that GDAL's mask leaves out: one with no tag, or one that a nodata value overrides."""
    if raster.count in colours or MaskFlags.alpha in raster.mask_flag_enums[colours[0] - 1]:
        return None
    sample = _sample(raster, raster.count)
    is_alpha = raster.colorinterp[-1] == ColorInterp.alpha or _looks_like_alpha(sample)
    return raster.count if is_alpha and not sample.all() else None


def _looks_like_alpha(sample: np.ndarray) -> bool:
    return bool(sample.max() in OPAQUE and np.isin(sample, [0, sample.max()]).mean() >= MIN_SHARE_CLEAR_CUT)


def _sample(raster: Raster, band: int) -> np.ndarray:
    return raster.read(band, out_shape=(min(raster.height, SAMPLE_PX), min(raster.width, SAMPLE_PX)))
