"""Figures of detection."""

import numpy as np
import polars as pl
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from ..background import SampleWindow
from ..views import Views
from .canvas import BLUE, ORANGE, PALETTE, list_height, panels

BINS = 20


def class_scores(views: Views, detector: str) -> Figure | None:
    rows = views.rows("detector_scores", detector=detector).drop_nulls("ap50").filter(pl.col("class_name") != "all")
    if rows.is_empty():
        return None
    rows, places = rows.sort("n_objects", "class_name"), np.arange(rows.height)
    figure, (axes,) = panels(height=list_height(rows.height) + 0.5, width=6)
    axes.barh(places + 0.2, rows["ap50"], 0.4, color=BLUE, label="Average precision (AP50)")
    axes.barh(places - 0.2, rows["recall_at_min_score"], 0.4, color=ORANGE, label="Share found at the threshold")
    axes.set_yticks(places, [f"{name} ({count})" for name, count in rows.select("class_name", "n_objects").rows()])
    axes.set(xlim=(0, 1), title=f"Scores by class on {rows['scored_on'][0]} ground (labelled objects)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def coverage(views: Views, imagery: str, detector: str) -> Figure | None:
    """Not a map: imagery is often bought around survey clusters, and even the cells that it touches give them away."""
    query = "SELECT area_m2 / 1e6 AS km2 FROM coverage WHERE imagery = ? AND detector = ? ORDER BY km2"
    if (km2 := views.query(query, imagery, detector)["km2"]).is_empty():
        return None
    figure, (axes,) = panels(height=2.6, width=6)
    axes.hist(km2, BINS, range=(0, km2[-1] or 1), color=BLUE, rwidth=0.9)
    axes.set(
        xlabel="km² observed in a cell", ylabel="Cells", title=f"{km2.sum():,.2f} km² observed in {len(km2):,} cells"
    )
    axes.locator_params(axis="y", integer=True)
    return figure


def sample_windows(windows: list[SampleWindow]) -> Figure | None:
    if not windows:
        return None
    figure, all_axes = panels(len(windows), height=3.4, width=3.1)
    names, handles = sorted({name for window in windows for name in window.classes}), {}
    colours = [PALETTE[index] for index in (6, 4, 3, 5, 2, 1, 0, 7)]
    for axes, window in zip(all_axes, windows, strict=True):
        axes.imshow(window.rgb)
        axes.set_axis_off()
        for index, name in enumerate(names):
            own = [outline - 0.5 for outline, kind in zip(window.outlines, window.classes, strict=True) if kind == name]
            handles[name] = PolyCollection(own, facecolors="none", edgecolors=colours[index % len(colours)], lw=1)
            axes.add_collection(handles[name], autolim=False)
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=5)
    return figure
