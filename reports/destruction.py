"""Figures of destruction."""

import datetime
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .canvas import BLUE, GREY, ORANGE, SCALE, panels
from .views import Views

MAP_CELLS = 400
MAX_FRAMES = 120


@dataclass(frozen=True)
class PatchCrop:
    patch_id: str
    date: datetime.date
    score: float
    before: np.ndarray
    after: np.ndarray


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
    if (rows := views.rows("destruction_timeline", site=site).drop_nulls("n_observed")).is_empty():
        return None
    dates, estimate, low, high = (rows[name].to_numpy() for name in ("date", "estimated_destroyed", "low", "high"))
    figure, (axes,) = panels()
    axes.vlines(dates, low, high, BLUE, alpha=0.4, lw=3)
    axes.plot(dates, estimate, "o-", ms=3, color=BLUE, label="Estimated, with 90% interval")
    axes.plot(dates, rows["n_flagged"].to_numpy(), "s--", ms=3, color=ORANGE, label="Flagged, on clear ground")
    if len(dates) == 1:
        axes.set_xticks(dates, [str(dates[0])])
    axes.set_title("Patches destroyed since the baseline")
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=2)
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


def latest_map(views: Views, site: str) -> Figure | None:
    if not (frames := score_maps(views, site, 1)):
        return None
    figure, (axes,) = panels(height=3.8)
    axes.imshow(frames[0][1], interpolation="nearest")
    axes.set_axis_off()
    axes.set_title(f"Scores on {frames[0][0]}: lighter is likelier destroyed")
    return figure


def score_maps(views: Views, site: str, count: int = MAX_FRAMES) -> list[tuple[datetime.date, np.ndarray]]:
    """An RGBA image for each of the last dates. Where a pixel holds several patches, it shows their mean."""
    query = """
        WITH ground AS (
            SELECT patch_id, grid_column - min(grid_column) OVER () AS x, grid_row - min(grid_row) OVER () AS y
            FROM patches WHERE site = $1
        ), scaled AS (SELECT *, max(greatest(x, y)) OVER () // $2 + 1 AS step FROM ground)
        SELECT date, x // step AS x, y // step AS y, avg(score) AS score
        FROM destruction_panel JOIN scaled USING (patch_id) WHERE site = $1 GROUP BY ALL
    """
    rows, frames = views.query(query, site, MAP_CELLS), []
    for (date,), own in sorted(rows.partition_by("date", as_dict=True).items())[-count:]:
        image = np.zeros((*(rows.select("y", "x").to_numpy().max(0) + 1), 4), np.uint8)
        colours = mpl.colormaps[SCALE].with_extremes(bad="#cccccc")(own["score"].to_numpy(), bytes=True)
        image[own["y"].to_numpy(), own["x"].to_numpy()] = colours
        frames.append((date, image))
    return frames
