"""Numbers that stand for "no value", such as -99 in a survey or an untagged -9999 in a raster.

A number is taken for one only if it looks like a code, and also lies far outside all the other values.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NEGATIVE_CODE = r"-(\d|9+\d(\.9+)?|77+|88+)"
END_OF_A_TYPE = r"-(3276[78]|214748364[78])|32767|6553\.?5|2147483647|4294967295"
SURVEY_CODE = re.compile(rf"{NEGATIVE_CODE}|{END_OF_A_TYPE}|9+[6-9](\.9+)?|777+|888+")
# GHSL's fill is -200, and those of MODIS are -3000 and -28672.
RASTER_CODE = re.compile(rf"{NEGATIVE_CODE}|{END_OF_A_TYPE}|-(128|28672|\d+00)|999+(\.9+)?|10{{7,}}")
LARGEST_DATUM = 1e19  # Beyond it lie the largest float and NetCDF's default fills.
MOST_CODES = 16
FAR = 3
SUSPICIOUS = 1.5


@dataclass(frozen=True)
class Codes:
    sure: list[float]
    doubtful: list[float]


def codes_in_column(values: np.ndarray) -> Codes:
    """`values` holds no NaN."""
    distinct = np.unique(values)
    below, data, above = _split(distinct, SURVEY_CODE)
    if not len(data):
        return Codes([code for code in [*below, *above] if abs(code) >= 999], [])
    found = Codes([], [])
    is_whole = bool((data == data.round()).all())

    for code in (code for code in below if _is_far_below(code, data)):
        if code > -10 and is_whole and (len(data) == 1 or (data[0] == 0 and data[-1] <= 10 and -1 in below)):
            continue  # A short scale, such as -2 to 2.
        is_part_of_a_run = is_whole and code > -10 and any(-7 < other < -1 for other in below)
        (found.doubtful if is_part_of_a_run else found.sure).append(code)

    # Counts of objects have long tails, in which a real value can be several times the next.
    positive = values[(values > 0) & (values <= data[-1])]
    top = np.abs(data).max()
    tail = top / np.quantile(positive, 0.9) if len(positive) else 1
    for code in above:
        stands_out = (values == code).sum() > 1 or not is_whole
        is_far = code >= max(FAR, tail) * top
        if is_far and (code >= 777 or stands_out) and len(data) > 1:
            found.sure.append(code)
        elif len(data) > 1 and (is_far or (stands_out and code >= SUSPICIOUS * top)):
            found.doubtful.append(code)
    return found


def extremes(pixels: np.ndarray) -> np.ndarray:
    """The few values that `fills_among` needs of a window, so that a raster's windows can be judged together."""
    seen = pixels[np.isfinite(pixels)]
    if not seen.size:
        return seen
    ends = np.array([seen.min(), seen.max()])
    if not any(_is_code(end, RASTER_CODE) or end == 255 for end in ends):
        return ends
    distinct = np.unique(seen)
    return np.r_[distinct[:MOST_CODES], distinct[-MOST_CODES:]]


def fills_among(values: np.ndarray, is_byte: bool = False) -> list[float]:
    pattern = re.compile(f"{RASTER_CODE.pattern}|255") if is_byte else RASTER_CODE
    below, data, above = _split(np.unique(values), pattern)
    # With one other value at most, a small code is a class of its own, as in a mask of 0 and 255.
    least = 0 if len(data) > 1 else 256
    is_a_run = sum(code > -10 for code in below) > 1  # As of degrees below zero.
    fills = [code for code in below if (not len(data) or _is_far_below(code, data)) and not (is_a_run and code > -10)]
    fills += [code for code in above if not len(data) or code >= 2 * np.abs(data).max()]
    return [code for code in fills if abs(code) >= least or code <= -99]


def blanked(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    for code in codes:
        values = np.where((values == code) | (values == _in_single_precision(code)), np.nan, values)
    return values


def is_code(value: float) -> bool:
    return _is_code(value, SURVEY_CODE)


def _in_single_precision(code: float) -> float:
    """A code with decimals is stored inexactly. A whole one must not be confused with its neighbours."""
    return code if float(code).is_integer() and abs(code) < LARGEST_DATUM else float(np.float32(code))


def _is_far_below(code: float, data: np.ndarray) -> bool:
    return bool(code < (FAR if code <= -10 else 10) * min(data[0], 0))


def _split(distinct: np.ndarray, pattern: re.Pattern[str]) -> tuple[list[float], np.ndarray, list[float]]:
    """Sorted values as the negative codes at their low end, the data, and the codes at their high end."""
    start, stop = 0, len(distinct)
    while start < stop and distinct[start] < 0 and _is_code(distinct[start], pattern):
        start += 1
    while start < stop and distinct[stop - 1] > 0 and _is_code(distinct[stop - 1], pattern):
        stop -= 1
    return distinct[:start].tolist(), distinct[start:stop], distinct[stop:].tolist()


def _is_code(value: float, pattern: re.Pattern[str]) -> bool:
    """Seven digits undo single precision, in which -999.9 is -999.900024."""
    value = float(value)
    return abs(value) >= LARGEST_DATUM or bool(
        pattern.fullmatch(f"{value:.0f}" if value.is_integer() else f"{value:.7g}")
    )
