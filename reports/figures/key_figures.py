"""The figure that each asset shows in the Dagster UI."""

from collections.abc import Callable
from typing import Any

import duckdb

from ...storage.lake import Lake
from ..pictures import picture
from ..views import Views
from . import destruction, detection, fairness, poverty, poverty_maps
from .canvas import chart

FIGURES: dict[str, Callable[..., Any]] = {
    "detector_scores": detection.class_scores,
    "detections": detection.coverage,
    "cluster_features": poverty.features_and_target,
    "loocv_predictions": poverty.observed_and_predicted,
    "shap_values": poverty.shap_summary,
    "ablations": poverty.importance_and_ablation,
    "shap_interactions": poverty.dependence,
    "threshold_sweep": poverty.threshold_sweep,
    "poverty_map": poverty_maps.box_map,
    "poverty_areas": poverty_maps.ranked_areas,
    "matched_pairs": fairness.paired_errors,
    "fairness_gaps": fairness.gaps,
    "covariate_balance": fairness.balance,
    "destruction_panel": destruction.latest_scores,
    "precision_recall": destruction.precision_recall,
    "destruction_timeline": destruction.timeline,
    "event_study": destruction.event_study,
}


def key_figure(table: str, names: dict[str, str], lake: Lake) -> str | None:
    """Markdown for a partition with these key columns, or None if the table has no figure."""
    if table not in FIGURES:
        return None
    try:
        drawn = chart(FIGURES[table], Views(lake), *(name for column, name in names.items() if column != "cell"))
    except duckdb.InvalidInputException:  # It reads a damaged table that the run has not reached yet.
        return None
    return drawn and f"![{table}]({picture(drawn.rgba, 'png')})"
