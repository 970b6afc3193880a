"""Figures of poverty. None of them places a survey cluster."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from ..views import Views
from ..wording import features_in_words
from .canvas import BLUE, GREY, ORANGE, SCALE, list_height, panels

LEADING = 10
MIN_GROUP = 5
MAX_GROUPS = 12


def features_and_target(views: Views, survey: str) -> Figure | None:
    """The features that go most with the target, one by one."""
    query = """
        WITH ranked AS (
            SELECT feature_set || ' · ' || feature AS name,
                rank() OVER (each ORDER BY value) AS by_value, rank() OVER (each ORDER BY target) AS by_target
            FROM cluster_features JOIN clusters USING (survey, cluster_id)
            WHERE survey = ? AND excluded IS NULL AND value IS NOT NULL AND feature_set <> 'combined'
            WINDOW each AS (PARTITION BY feature_set, feature)
        )
        SELECT name, corr(by_value, by_target) AS correlation FROM ranked
        GROUP BY name HAVING isfinite(correlation) ORDER BY abs(correlation) DESC, name LIMIT ?
    """
    if (rows := views.query(query, survey, LEADING).reverse()).is_empty():
        return None
    figure, (axes,) = panels(height=list_height(rows.height) + 0.4, width=6)
    axes.barh(rows["name"], rows["correlation"], color=[BLUE if value > 0 else ORANGE for value in rows["correlation"]])
    axes.set(xlabel="Rank correlation with the target", xlim=(-1, 1), title="The leading features")
    return figure


def observed_and_predicted(views: Views, survey: str) -> Figure | None:
    chosen = views.headline(survey)
    if (rows := views.rows("loocv_predictions", **chosen)).is_empty():
        return None
    observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
    figure, (axes,) = panels(height=3.8)
    axes.scatter(observed, predicted, 12, BLUE, alpha=0.6, lw=0)
    axes.plot(*[[observed.min(), observed.max()]] * 2, color=GREY, lw=1)
    if observed.min() > 0:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(_PlainLog(minor_thresholds=(2, 0.5)))
    axes.set(xlabel="Observed", ylabel="Predicted, held out", title="Each cluster, by the headline model")
    return figure


def shap_summary(views: Views, survey: str) -> Figure | None:
    """SHAP's own beeswarm draws through pyplot's global state, and its dependence plot would show single clusters."""
    names, rows = _leading(views, survey), _explained(views, survey)
    if not names:
        return None
    figure, (axes,) = panels(height=max(2.6, list_height(len(names)) + 0.4), width=6)
    for place, name in enumerate(reversed(names)):
        own = rows.filter(feature=name)
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, own.height)
        axes.scatter(own["shap"], place + jitter, 7, _ranks(own["value"]), cmap=SCALE, vmin=0, vmax=1, lw=0)
    figure.colorbar(axes.collections[0], ticks=[0, 1], label="The feature's value").set_ticklabels(["low", "high"])
    axes.axvline(0, color=GREY, lw=0.8)
    axes.set_yticks(range(len(names)), names[::-1])
    axes.set(xlabel="Effect on the prediction (SHAP)", title="What moves each cluster's prediction")
    return figure


def dependence(views: Views, survey: str) -> Figure | None:
    """Each leading feature's effect against its value, apart for the halves of the feature it interacts with most.

    Clusters are drawn in groups, since one cluster's values in a public raster, or its coordinates, would place it.
    """
    names, rows = _leading(views, survey)[:3], _explained(views, survey)
    if not names:
        return None
    pairs = views.headline_set("shap_interactions", survey).filter(pl.col("feature") != pl.col("other_feature"))
    pairs = pairs.group_by("feature", "other_feature").agg(pl.col("interaction").abs().mean()).sort("interaction")
    figure, all_axes = panels(len(names), height=3.1, width=3.2 if len(names) > 1 else 4.6)
    for axes, name in zip(all_axes, names, strict=True):
        own, partner = rows.filter(feature=name), pairs.filter(feature=name)["other_feature"].last()
        is_high = _ranks(rows.filter(feature=partner)["value"]) >= 0.5 if partner else np.zeros(own.height, bool)
        for half, colour, label in ((~is_high, BLUE, "lower"), (is_high, ORANGE, "higher")):
            if (groups := _in_groups(own.filter(half))).height:
                axes.plot(groups["value"], groups["shap"], "o-", ms=4, color=colour, label=label)
        axes.set(xlabel=name, ylabel="SHAP")
        if partner and axes.lines:
            axes.set_title(f"By {partner}", fontsize=8)
            axes.legend(fontsize=8)
    return figure


def _in_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """The mean value and effect of groups of clusters with like values."""
    rows = rows.drop_nulls("value").sort("value")
    groups = min(MAX_GROUPS, rows.height // MIN_GROUP)
    rows = rows.with_columns(group=pl.int_range(pl.len()) * groups // pl.len()).head(rows.height if groups else 0)
    return rows.group_by("group", maintain_order=True).agg(pl.mean("value", "shap"))


def importance_and_ablation(views: Views, survey: str) -> Figure | None:
    rows = views.headline_set("feature_importance", survey).join(views.headline_set("ablations", survey), on="feature")
    if rows.is_empty():
        return None
    rows = rows.sort("rank").head(LEADING).reverse()
    figure, (left, right) = panels(2, height=list_height(rows.height), sharey=True)
    left.barh(rows["feature"], rows["importance"], color=BLUE)
    right.barh(rows["feature"], rows["pearson_r2_drop"].fill_null(np.nan), color=ORANGE)
    left.set_title("Importance: mean size of the effect")
    right.set_title("Ablation: r² lost when set to zero")
    return figure


def threshold_sweep(views: Views, survey: str) -> Figure | None:
    if (rows := views.rows("threshold_sweep", survey=survey)).is_empty():
        return None
    figure, (left, right) = panels(2)
    for (name,), own in rows.group_by("feature_set", maintain_order=True):
        label = features_in_words(str(name))
        left.plot(*own.select("min_score", "pearson_r2").unique(maintain_order=True).to_numpy().T, "o-", label=label)
    by_class = rows.partition_by("feature_set", "feature")
    for own in sorted(by_class, key=lambda own: -own["mean_count"].sum())[:6]:
        right.plot(own["min_score"], own["mean_count"], "o-", label=own["feature"][0])
    for axes, title in ((left, "Held-out r²"), (right, "Mean count per cluster")):
        axes.set(xlabel="Detection threshold", title=title)
        axes.set_ylim(bottom=0)
        axes.legend(axes.lines, [line.get_label() for line in axes.lines])
    return figure


class _PlainLog(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _leading(views: Views, survey: str) -> list[str]:
    return views.headline_set("feature_importance", survey).sort("rank")["feature"].head(LEADING).to_list()


def _explained(views: Views, survey: str) -> pl.DataFrame:
    shap, values = (views.headline_set(view, survey) for view in ("shap_values", "cluster_features"))
    return shap.join(values, on=["cluster_id", "feature"], maintain_order="left")


def _ranks(values: pl.Series) -> np.ndarray:
    return ((values.rank("min") - 1) / max(1, len(values) - 1)).fill_null(0.5).to_numpy()
