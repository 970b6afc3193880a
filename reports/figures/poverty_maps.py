"""Figures of a poverty map and its areas. None of them places a survey cluster."""

import numpy as np
import shapely
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from ...core import ground
from ..maps.poverty import measures_of
from ..views import Views
from ..wording import features_in_words
from .canvas import BLUE, RED, SCALE, list_height, panels

POOREST = 30
MIN_SHARE_MAPPED = 2 / 3


def ranked_areas(views: Views, survey: str) -> Figure | None:
    if (areas := views.areas(survey).head(POOREST)).is_empty():
        return None
    measure, rows = measures_of(views, survey)[0], np.arange(areas.height)
    value, low, high = measure.factor * areas.select(measure.columns).to_numpy().T
    figure, (axes,) = panels(height=list_height(areas.height) + 0.4, width=6)
    axes.hlines(rows, low, high, BLUE)
    axes.plot(value, rows, "o", ms=4, color=BLUE)
    axes.set_yticks(rows, areas["area_name"])
    axes.set(xlabel=f"{measure.title}, with its 90% interval", ylim=(areas.height - 0.4, -0.6))
    axes.xaxis.set_major_formatter(lambda tick, _: measure.units(tick))
    return figure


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
    bounds, lon, lat = shapely.bounds(shapes), rows["lon"].to_numpy(), rows["lat"].to_numpy()
    bounds = bounds + np.outer(ground.unbroken(lon) - lon, [1, 0, 1, 0])
    corners = list(bounds[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    boxes = axes.add_collection(PolyCollection(corners, array=rows["predicted"], cmap=SCALE, antialiased=False))
    figure.colorbar(boxes, label="Predicted", shrink=0.8)
    is_odd = rows["is_extrapolated"].to_numpy()
    axes.scatter(ground.unbroken(lon)[is_odd], lat[is_odd], 8, RED, marker="x", lw=0.7)
    axes.autoscale()
    axes.set_aspect(1 / np.cos(np.radians(lat.mean())), adjustable="datalim")
    axes.set(xlabel="Longitude", ylabel="Latitude", title=f"From {features_in_words(name)}\n× is unlike any cluster")
    axes.locator_params(nbins=4)
    return figure
