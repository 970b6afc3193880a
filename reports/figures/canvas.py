"""The look of every figure. The colours are Okabe and Ito's and cividis, which colour-blind readers can tell apart."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

BLUE, ORANGE, GREEN, RED, SKY, PINK, YELLOW, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#777777"
)  # fmt: skip
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY, PINK, YELLOW, "#000000"]
SCALE = "cividis"
CHART_DPI, SHOWN_DPI = 165, 110
TALLEST_INCHES = 60
STYLE: Any = {
    "text.parse_math": False,  # Users' names are text, whatever dollar signs they hold.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler('color', {PALETTE})",
    "legend.frameon": False,
    "date.converter": "concise",
}


class Chart(NamedTuple):
    rgba: np.ndarray
    width: int
    """On a page, where it has more pixels than it is wide, to be sharp in print."""


def panels(count: int = 1, height: float = 3.2, width: float = 4.6, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def list_height(rows: int) -> float:
    return min(max(1.8, 0.9 + 0.24 * rows), TALLEST_INCHES)


def outline_patch(outline: shapely.Geometry, **style: Any) -> PathPatch:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(outline)))
    return PathPatch(Path.make_compound_path(*(Path(ring.coords, closed=True) for ring in rings)), **style)


def chart(draw: Callable[..., Figure | None], *arguments: Any) -> Chart | None:
    """None if there is nothing to draw."""
    with _our_style():
        if (figure := draw(*arguments)) is None:
            return None
        figure.set_dpi(CHART_DPI)
        pixels = _pixels_of(figure)
    return Chart(pixels, round(figure.get_figwidth() * SHOWN_DPI))


def rasterised(draw: Callable[..., Figure], *arguments: Any) -> np.ndarray:
    """RGB, at the figure's own size."""
    with _our_style():
        return _pixels_of(draw(*arguments))[..., :3]


@contextmanager
def _our_style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def _pixels_of(figure: Figure) -> np.ndarray:
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())
