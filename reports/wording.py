"""Numbers, dates and models' names as a reader would say them."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

MODELS = {
    "spatial": "spatial model",
    "gbdt": "boosted-tree model",
    "ridge": "ridge regression",
    "lasso": "lasso regression",
    "linear": "linear regression",
    "nightlight_cnn": "nightlight network",
    "rgb_cnn": "image network",
    "transfer": "transfer network",
}
NIGHTLIGHT_MODELS = {
    "linear_nightlights": "the linear model of nightlights",
    "linear_nightlights_coords": "the linear model of nightlights and location",
    "forest_nightlights": "the forest model of nightlights",
    "forest_nightlights_coords": "the forest model of nightlights and location",
}
LEVELS = {"parent": "broad", "child": "fine"}
WEIGHTINGS = {
    "counts": "counted",
    "confidence": "weighted by confidence",
    "size": "weighted by size",
    "confidence_size": "weighted by confidence and size",
}
DETECTED_SET = re.compile(rf"(.+)\.({'|'.join(LEVELS)})\.({'|'.join(WEIGHTINGS)})")
MONTHS = "January February March April May June July August September October November December"
SIGNIFICANT_DIGITS = 3


@dataclass(frozen=True)
class Units:
    """How one kind of figure is written."""

    decimals: int = 0
    sign: str = ""

    @classmethod
    def within(cls, doubt: float) -> "Units":
        """As finely as an interval of this width warrants."""
        return cls(max(0, 1 - math.floor(math.log10(doubt))) if doubt > 0 else 2)

    def __call__(self, value: float) -> str:
        return f"{value:z,.{self.decimals}f}{self.sign}".replace("-", "−")

    def span(self, low: float, high: float) -> str:
        return f"{self(low)} to {self(high)}"


WHOLE, PERCENT = Units(), Units(sign="%")


def rounded(count: float) -> str:
    """An estimate, without the digits that mean nothing."""
    return WHOLE(float(f"{count:.{SIGNIFICANT_DIGITS}g}"))


def rounded_span(low: float, high: float) -> str:
    """Rounded outwards, so that it holds no less often."""
    low_step, high_step = (10 ** max(0, len(str(round(end))) - SIGNIFICANT_DIGITS) for end in (low, high))
    return WHOLE.span(math.floor(round(low) / low_step) * low_step, math.ceil(round(high) / high_step) * high_step)


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{WHOLE(count)} {noun if round(count) == 1 else plural or noun + 's'}"


def joined(parts: Sequence[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def day(date: datetime.date) -> str:
    """In English, whatever the machine's locale."""
    return f"{date.day} {MONTHS.split()[date.month - 1]} {date.year}"


def place(lon: float, lat: float) -> str:
    return f"{abs(lat):.4f}°{'N' if lat >= 0 else 'S'}, {abs(lon):.4f}°{'E' if lon >= 0 else 'W'}"


def features_in_words(feature_set: str) -> str:
    if found := DETECTED_SET.fullmatch(feature_set):
        detector, level, weighting = found.groups()
        return f"{detector} ({LEVELS[level]} classes, {WEIGHTINGS[weighting]})"
    return "all sources together" if feature_set == "combined" else feature_set


def model_in_words(feature_set: str, model: str) -> str:
    return f"{MODELS[model]} on {features_in_words(feature_set)}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
