"""Districts in order of one figure: the list beside a map, and the map's colours."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from ..wording import Units

CLASSES = 6
OUTLYING = 0.05
SHADES = "YlOrBr"  # It darkens steadily, so it reads in grey and to the colour-blind.
NO_ESTIMATE = "#b4bec9"


@dataclass(frozen=True)
class Entry:
    district: int
    """Its place among the map's districts."""
    value: float
    low: float
    high: float
    text: str
    span: str
    facts: list[tuple[str, str]]
    """What a click on it shows."""


@dataclass(frozen=True)
class Shading:
    edges: np.ndarray
    colours: list[str]
    labels: list[str]

    @classmethod
    def of(cls, values: np.ndarray, units: Units, darker_is_higher: bool) -> "Shading":
        """Equal classes with round edges. The two at the ends are open, so that an outlier does not pale the rest."""
        values, unit = values.round(units.decimals), 10.0**-units.decimals
        usual = np.quantile(values, [OUTLYING, 1 - OUTLYING]) / unit
        edges = np.asarray(MaxNLocator(CLASSES, steps=[1, 2, 2.5, 5, 10], integer=True).tick_values(*usual))
        edges = np.unique(edges[1:-1].round()) * unit
        edges = edges[(edges > values.min() + unit / 2) & (edges < values.max() + unit / 2)]
        if not len(edges) and values.max() > values.min():
            edges = np.array([values.max()])

        shades = np.linspace(0.15, 0.92, len(edges) + 1)
        colours = [to_hex(mpl.colormaps[SHADES](shade)) for shade in (shades if darker_is_higher else shades[::-1])]
        labels = [units(values[0])]
        if len(edges):
            between = [units.span(low, high) for low, high in pairwise(edges)]
            labels = [f"Under {units(edges[0])}", *between, f"{units(edges[-1])} or more"]
        return cls(edges - unit / 2, colours, labels)

    def colour_of(self, value: float) -> str:
        return self.colours[int(np.searchsorted(self.edges, value, "right"))]


@dataclass(frozen=True)
class Ranking:
    title: str
    entries: list[Entry]
    """The worst off first."""
    shading: Shading | None = None
    legend: list[tuple[str, str]] = field(default_factory=list)
    """Colours, each with its meaning."""
    axis: tuple[float, float] | None = None
    """The values at the two ends of the list's bars. By default, those that the entries reach."""

    @property
    def reach(self) -> tuple[float, float]:
        low, high = self.axis or (min(each.low for each in self.entries), max(each.high for each in self.entries))
        return low, high if high > low else low + 1

    def for_page(self) -> dict[str, Any]:
        rows = []
        for entry in self.entries:
            bar = np.interp([entry.low, entry.value, entry.high], self.reach, (0, 100)).round(1).tolist()
            colour = self.shading and self.shading.colour_of(entry.value)
            rows.append([entry.district, entry.text, entry.span, bar, colour, entry.facts])
        return {"title": self.title, "rows": rows, "legend": self.legend}
