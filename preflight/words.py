"""Facts about files, as `check` says them."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np
import polars as pl
import pyproj

from ..core import ground
from ..core.errors import listed
from ..core.paths import Paths
from ..reports.wording import counted
from ..sources.table_files import GEOMETRY_LAT


def files(paths: Paths) -> str:
    names = paths.names()
    return PurePosixPath(names[0]).name if len(names) == 1 else counted(len(names), "file")


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def spread(values: pl.Series | np.ndarray) -> str:
    known = np.asarray(values, float)
    if not (known := known[np.isfinite(known)]).size:
        return "has no values"
    low, middle, high = map(figure, np.quantile(known, [0, 0.5, 1]))
    return f"runs from {low} to {high}, with a median of {middle}"


def tally(values: Iterable[object], most: int = 8) -> str:
    return listed((f"{count:,} {value}" for value, count in Counter(values).most_common()), most)


def extent(lon: np.ndarray, lat: np.ndarray) -> str:
    """In whole degrees, which place no survey cluster."""
    lon = ground.unbroken(lon)
    west, east = (_degrees(float(ground.wrap(each)), "EW") for each in (np.floor(lon.min()), np.ceil(lon.max())))
    return f"within {_degrees(np.floor(lat.min()), 'NS')} to {_degrees(np.ceil(lat.max()), 'NS')} and {west} to {east}"


def coordinates(lon: str, lat: str) -> str:
    return "by their shapes" if lat == GEOMETRY_LAT else f'by "{lat}" and "{lon}"'


def length(metres: float) -> str:
    return f"{metres / 1000:.3g} km" if metres >= 1000 else f"{metres:.3g} m"


def km2(square_metres: float) -> str:
    return f"{figure(square_metres / 1e6)} km²"


def crs_name(crs: str) -> str:
    return pyproj.CRS(crs).name


def _degrees(value: float, sides: str) -> str:
    return f"{abs(value):.0f}°{sides[int(value < 0)]}"
