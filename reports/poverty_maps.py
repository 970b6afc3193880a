"""Figures of a poverty map and its areas. None of them places a survey cluster."""

import numpy as np
import polars as pl
import shapely
from matplotlib.figure import Figure

from ..core import ground
from .canvas import BLUE, GREY, RED, SCALE, draw_boxes, draw_outlines, list_height, panels
from .views import Views

POOREST = 30
MIN_DIRECT_CLUSTERS = 2
MIN_SHARE_MAPPED = 2 / 3


def area_map(views: Views, survey: str) -> Figure | None:
    areas, label = _leading_figure(views, survey)
    if (areas := areas.drop_nulls("geometry")).height < 2:
        return None
    outlines = np.asarray(shapely.from_wkb(areas["geometry"].to_numpy()))
    is_higher_poorer = areas["value"][0] > areas["value"][-1]
    figure, (left, right) = panels(2, height=3.8)
    draw_outlines(left, outlines, areas["value"].to_numpy(), label, cmap=f"{SCALE}_r" if is_higher_poorer else SCALE)
    draw_outlines(
        right, outlines, (areas["to"] - areas["from"]).to_numpy(), "Width of the 90% interval", cmap="Purples"
    )
    left.set_title("Darker is poorer")
    right.set_title("Darker is less sure")
    return figure


def ranked_areas(views: Views, survey: str) -> Figure | None:
    areas, label = _leading_figure(views, survey)
    if (areas := areas.head(POOREST)).is_empty():
        return None
    figure, (axes,) = panels(height=list_height(areas.height) + 0.7, width=6)
    row = np.arange(areas.height)
    for columns, shift, colour, name in (
        (("value", "from", "to"), -0.15, BLUE, "Estimate"),
        (("own", "own_from", "own_to"), 0.15, GREY, "The survey alone"),
    ):
        value, low, high = areas.select(columns).to_numpy().T
        axes.hlines(row + shift, low, high, colour, lw=1.2)
        axes.plot(value, row + shift, "o", ms=3.5, color=colour, label=name)
    axes.set_yticks(row, areas["area_name"])
    axes.set(xlabel=label, ylim=(areas.height - 0.4, -0.6))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _leading_figure(views: Views, survey: str) -> tuple[pl.DataFrame, str]:
    """The areas with their rate, or else their mean, beside the survey's own. Returns its label too."""
    areas = views.areas(survey)
    ours, own, unit, label = ("predicted", "low", "high"), "direct", 1, "Mean"
    if areas["poverty_rate"].count():
        ours = ("poverty_rate", "poverty_rate_low", "poverty_rate_high")
        own, unit, label = "direct_rate", 100, "People who are poor (%)"
    columns = {name: unit * pl.col(column) for name, column in zip(("value", "from", "to"), ours, strict=True)}
    for name, end in (("own", ""), ("own_from", "_low"), ("own_to", "_high")):
        columns[name] = pl.when(pl.col("n_clusters") >= MIN_DIRECT_CLUSTERS).then(unit * pl.col(own + end))
    return areas.with_columns(**columns), label


def box_map(views: Views, survey: str) -> Figure | None:
    """From the features alone, since the clusters' own pull on the map would show where they are.

    Only areas that are observed throughout are drawn. Imagery bought around clusters would light up just their boxes.
    """
    query = """
        SELECT * REPLACE (predicted_from_features AS predicted) FROM poverty_map WHERE survey = ?
        WINDOW area AS (PARTITION BY feature_set, area_name)
        QUALIFY predicted_from_features IS NOT NULL
            AND count(predicted_from_features) OVER area >= ? * count(*) OVER area
        ORDER BY feature_set, box_id
    """
    if (rows := views.query(query, survey, MIN_SHARE_MAPPED)).is_empty():
        return None
    sizes, headline = dict(rows["feature_set"].value_counts().rows()), views.headline(survey)["feature_set"]
    widest = [name for name, size in sizes.items() if size >= MIN_SHARE_MAPPED * max(sizes.values())]
    name = headline if headline in widest else min(widest)
    rows = rows.filter(feature_set=name)
    shapes = shapely.from_wkb(rows["geometry"].to_numpy())
    if not shapely.area(shapes).any():  # A table of points may be, or hold, the clusters themselves.
        return None
    figure, (axes,) = panels(height=3.8)
    draw_boxes(axes, shapely.bounds(shapes), rows["predicted"].to_numpy(), "Predicted", antialiased=False)
    odd = rows["is_extrapolated"].to_numpy()
    axes.scatter(ground.unbroken(rows["lon"].to_numpy())[odd], rows["lat"].filter(odd), 8, RED, marker="x", lw=0.7)
    axes.set_title(f"From {name} (× unlike any cluster)")
    return figure
