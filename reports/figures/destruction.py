"""Figures of destruction."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from ..answers.destruction import Count
from ..views import Views
from .canvas import BLUE, GREY, ORANGE, SCALE, panels

MAP_CELLS = 400


def precision_recall(views: Views, site: str = "all") -> Figure | None:
    if (rows := views.rows("precision_recall", site=site)).is_empty():
        return None
    figure, (axes,) = panels()
    for stage, colour, label in (("cnn", ORANGE, "Network"), ("smoothed", BLUE, "Smoothed")):
        own, scores = rows.filter(stage=stage), views.rows("destruction_scores", site=site, stage=stage)
        axes.plot(own["recall"], own["precision"], color=colour, label=f"{label} (AP {scores['ap'][0]:.2f})")
    chance = views.rows("destruction_scores", site=site)["share_destroyed"][0]
    axes.axhline(chance, color=GREY, ls=":", label="Chance")
    axes.set(xlim=(0, 1), ylim=(0, 1.03), xlabel="Recall", ylabel="Precision", title="On test patches")
    axes.legend()
    return figure


def timeline(views: Views, site: str) -> Figure | None:
    """Nothing for a single date, whose count says it all."""
    rows = views.rows("destruction_timeline", site=site).to_dicts()
    counts = {row["date"]: count for row in rows if (count := Count.of(row))}
    if len(counts) < 2:
        return None
    dates = np.array(list(counts), "datetime64[D]")
    estimate, low, high = np.array([(count.estimate, count.low, count.high) for count in counts.values()], float).T
    is_known = np.array([bool(count.is_known) for count in counts.values()])
    figure, (axes,) = panels(width=5.4)
    axes.plot(dates, estimate, color=BLUE)
    if not is_known.all():
        axes.fill_between(dates, low, high, color=BLUE, alpha=0.2, lw=0, label="Likely range")
        axes.plot(dates[~is_known], estimate[~is_known], "o", ms=4, color=BLUE, mfc="white", label="Estimated")
    if is_known.any():
        axes.plot(dates[is_known], estimate[is_known], "o", ms=5, color=BLUE, label="Counted")
    axes.set_title("Buildings destroyed" if [*counts.values()][-1].things == "building" else "Patches destroyed")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.legend(loc="upper left")
    return figure


def event_study(views: Views, site: str) -> Figure | None:
    if (rows := views.rows("event_study", site=site).drop_nulls("estimate")).is_empty():
        return None
    figure, (axes,) = panels()
    for outcome, colour, label, shift in (("cnn_score", ORANGE, "Network", -0.1), ("score", BLUE, "Smoothed", 0.1)):
        own = rows.filter(outcome=outcome)
        axes.vlines(own["event_time"] + shift, own["low"], own["high"], colour)
        axes.scatter(own["event_time"] + shift, own["estimate"], 16, colour, label=label)
    axes.axhline(0, color=GREY, lw=0.8)
    axes.set(xlabel="Images since the event", title="Change in score around an event")
    axes.legend()
    return figure


def latest_scores(views: Views, site: str) -> Figure | None:
    """Where a pixel holds several patches, it shows their mean."""
    query = """
        WITH ground AS (
            SELECT patch_id, grid_column - min(grid_column) OVER () AS x, grid_row - min(grid_row) OVER () AS y
            FROM patches WHERE site = $1
        ), scaled AS (SELECT *, max(greatest(x, y)) OVER () // $2 + 1 AS step FROM ground)
        SELECT date, x // step AS x, y // step AS y, avg(score) AS score
        FROM destruction_panel JOIN scaled USING (patch_id)
        WHERE site = $1 AND date = (SELECT max(date) FROM destruction_panel WHERE site = $1) GROUP BY ALL
    """
    if (rows := views.query(query, site, MAP_CELLS)).is_empty():
        return None
    image = np.zeros((*(rows.select("y", "x").to_numpy().max(0) + 1), 4), np.uint8)
    colours = mpl.colormaps[SCALE].with_extremes(bad="#cccccc")(rows["score"].to_numpy(), bytes=True)
    image[rows["y"].to_numpy(), rows["x"].to_numpy()] = colours
    figure, (axes,) = panels(height=3.8)
    axes.imshow(image, interpolation="nearest")
    axes.set_axis_off()
    axes.set_title(f"Scores on {rows['date'][0]}: lighter is likelier destroyed")
    return figure
