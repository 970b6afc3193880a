"""Figures of fairness."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from ..answers.fairness import verdicts
from ..views import Views
from ..wording import capitalised
from .canvas import BLUE, GREY, ORANGE, list_height, panels

MAX_ROWS = 48
MOST_COSTS = 6
COST_COLUMNS = ("share_missed", "missed_low", "missed_high", "share_missed_of_others")


def costs(views: Views, audit: str) -> Figure | None:
    tests = [test for test in verdicts(views, audit) if test.missed and test.missed_of_others][:MOST_COSTS]
    if not tests:
        return None
    figure, (axes,) = panels(height=0.9 + 0.85 * len(tests), width=5.4)
    for place, test in enumerate(tests):
        own, low, high, others = (100 * test.row[name] for name in COST_COLUMNS)
        label = f"{capitalised(test.group)}, by {test.map} ({test.row['outcome']})"
        axes.text(0, place - 0.22, textwrap.fill(label, 75, max_lines=2), va="bottom", fontsize=8.5)
        bars = axes.barh([place - 0.08, place + 0.14], [own, others], 0.2, color=[ORANGE, BLUE])
        axes.hlines(place - 0.08, low, high, "black", lw=1)
        axes.text(high + 1, place - 0.08, f"{own:.0f}%", va="center")
        axes.text(others + 1, place + 0.14, f"{others:.0f}%", va="center")
        if place == 0:
            figure.legend(bars, ["The group, with its range", "The others"], loc="outside lower left", ncols=2)
    axes.set(xlim=(0, 108), ylim=(len(tests) - 0.6, -0.6), yticks=[])
    axes.xaxis.set_major_formatter("{x:.0f}%")
    axes.spines["left"].set_visible(False)
    return figure


def gaps(views: Views, audit: str) -> Figure | None:
    rows = views.rows("fairness_gaps", audit=audit).drop_nulls("gap")
    if rows.is_empty():
        return None
    rows = (
        rows.sort(~pl.col("is_headline"), "bias_p_value", nulls_last=True)
        .head(MAX_ROWS)
        .sort("outcome", "group_name", "model")
        .reverse()
    )
    figure, both = panels(2, height=list_height(rows.height) + 0.4, width=5, sharey=True)
    places, comparable = np.arange(rows.height), rows["is_comparable"].to_numpy()
    kinds = ("", BLUE, "Places alike in truth"), ("calibration_", ORANGE, "Places predicted alike")
    for axes, (prefix, colour, title) in zip(both, kinds, strict=True):
        gap, low, high = (rows[prefix + name].to_numpy() for name in ("gap", "low", "high"))
        axes.hlines(places, low, high, colour)
        axes.scatter(
            gap, places, 22, [colour if filled else "white" for filled in comparable], edgecolors=colour, zorder=3
        )
        axes.axvline(0, color=GREY, lw=0.8)
        axes.set(title=title, xlabel="Gap and 95% interval", ylim=(-0.7, rows.height - 0.3))
    rows = rows.with_columns(pl.col("model").replace(views.audited_maps()))
    varying = [column for column in ("outcome", "group_name") if rows[column].n_unique() > 1]
    both[0].set_yticks(places, [" · ".join(row) for row in rows.select(*varying, "model").rows()], fontsize=8)
    return figure


def paired_errors(views: Views, audit: str) -> Figure | None:
    """For the leading test, the errors of the places in the group and of their matches."""
    query = """
        FROM matched_pairs SEMI JOIN (
            FROM fairness_gaps WHERE audit = ? ORDER BY is_headline DESC, bias_p_value, model, outcome LIMIT 1
        )
        USING (audit, model, outcome, group_name)
    """
    if (rows := views.query(query, audit)).is_empty():
        return None
    figure, (axes,) = panels(width=6)
    edges = np.histogram_bin_edges(rows.select("treated_residual", "control_residual").to_numpy(), 30).tolist()
    for column, colour, label in (("treated", ORANGE, "In the group"), ("control", BLUE, "Their matches")):
        axes.hist(rows[f"{column}_residual"], edges, weights=rows["weight"], color=colour, alpha=0.6, label=label)
    title = " · ".join(rows.select("outcome", "group_name", "model").row(0))
    axes.set(xlabel="Predicted minus observed", ylabel="Places", title=title)
    axes.legend()
    return figure


def balance(views: Views, audit: str) -> Figure | None:
    rows = views.rows("covariate_balance", audit=audit).drop_nulls("smd_after")
    if rows.is_empty():
        return None
    worst = pl.col("smd_before", "smd_after").sort_by(pl.col("smd_after").abs()).last()
    rows = rows.group_by("group_name", "covariate").agg(worst).sort("group_name", "covariate", descending=True)
    figure, (axes,) = panels(height=list_height(rows.height) + 0.6, width=6.5)
    places = np.arange(rows.height)
    axes.axvspan(-0.25, 0.25, color="#eeeeee")
    axes.scatter(rows["smd_before"], places, 26, ORANGE, marker="s", label="Before matching")
    axes.scatter(rows["smd_after"], places, 26, BLUE, label="After matching")
    axes.set_yticks(places, [" · ".join(row) for row in rows.select("group_name", "covariate").rows()])
    axes.set(
        xlabel="Standardised difference (balanced within the band)", title="Balance", ylim=(-0.7, rows.height - 0.3)
    )
    figure.legend(loc="outside lower center", ncols=2)
    return figure
