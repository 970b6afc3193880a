"""The look of every figure. The colours are Okabe and Ito's and cividis, which colour-blind readers can tell apart."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import shapely
from matplotlib.collections import Collection, PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ..core import ground
from .pictures import data_uri

BLUE, ORANGE, GREEN, RED, SKY, PINK, YELLOW, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#777777"
)  # fmt: skip
PALETTE = [BLUE, ORANGE, GREEN, RED, SKY, PINK, YELLOW, "#000000"]
SCALE = "cividis"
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
    "figure.constrained_layout.use": True,
}


def panels(count: int = 1, height: float = 3.2, width: float = 4.6, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(width * count, height))
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def list_height(rows: int) -> float:
    return max(1.8, 0.9 + 0.24 * rows)


def draw_boxes(axes: Any, bounds: np.ndarray, values: np.ndarray, label: str, **options: Any) -> None:
    """Boxes on a map, coloured by value."""
    centres = (bounds[:, 0] + bounds[:, 2]) / 2
    bounds = bounds + np.outer(ground.unbroken(centres) - centres, [1, 0, 1, 0])
    boxes = PolyCollection(list(bounds[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]), array=values, cmap=SCALE, **options)
    _as_map(axes, boxes, bounds[:, 1].mean(), label)


def draw_outlines(axes: Any, outlines: np.ndarray, values: np.ndarray, label: str, **options: Any) -> None:
    """Areas on a map, coloured by value."""
    outlines = shapely.orient_polygons(ground.unbroken_shapes(outlines))
    paths = [
        Path.make_compound_path(*(Path(ring.coords) for ring in shapely.get_rings(shapely.get_parts(outline))))
        for outline in outlines
    ]
    areas = PatchCollection(map(PathPatch, paths), array=values, edgecolor="white", linewidth=0.4, **options)
    _as_map(axes, areas, shapely.get_coordinates(outlines)[:, 1].mean(), label)


def _as_map(axes: Any, shapes: Collection, lat: float, label: str) -> None:
    axes.add_collection(shapes)
    axes.autoscale()
    axes.set_aspect(1 / np.cos(np.radians(lat)), adjustable="datalim")
    axes.set(xlabel="Longitude", ylabel="Latitude")
    axes.locator_params(nbins=4)
    axes.figure.colorbar(shapes, ax=axes, label=label, shrink=0.8)


def render(draw: Callable[..., Figure | None], *arguments: Any) -> str | None:
    """A figure as a data URI, or None if there is nothing to draw."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if (figure := draw(*arguments)) is None:
            return None
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return data_uri(buffer, "png")
