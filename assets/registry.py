"""Every asset, in the order of work, under the group that the Dagster UI shows it in."""

from pathlib import Path

from ..sources.study import load_study
from ..storage.lake import Lake
from .cluster_features import cluster_features
from .damage_labels import damage_labels
from .destruction_panel import destruction_models, destruction_panel
from .destruction_scores import destruction_scores, destruction_timeline
from .detections import detections
from .detectors import detector_scores, detectors
from .events import event_study, site_events
from .fairness import audit_predictions, audit_scores, matched_pairs
from .limits import refuse_past_limits
from .mechanism.plan import Plan
from .mechanism.steps import Step
from .ownership import as_owner, claim_lake
from .patch_networks import patch_networks
from .patch_scores import patch_scores
from .patches import patches
from .poverty import loocv_predictions, poverty_scores, shap_interactions, threshold_sweep
from .poverty_baselines import baseline_predictions
from .poverty_map import poverty_map
from .report import report_after
from .scenes import scenes
from .surveys import surveyed_clusters
from .upgrade import outdate_misread_training

GROUPS: dict[str, list[Step]] = {
    "imagery": [scenes],
    "detection_ayush": [detectors, detector_scores, detections],
    "poverty_ayush": [
        surveyed_clusters,
        cluster_features,
        baseline_predictions,
        loocv_predictions,
        poverty_scores,
        shap_interactions,
        threshold_sweep,
        poverty_map,
    ],
    "fairness_kondmann": [audit_predictions, audit_scores, matched_pairs],
    "destruction_mueller": [
        damage_labels,
        patches,
        patch_networks,
        patch_scores,
        destruction_models,
        destruction_panel,
        destruction_scores,
        destruction_timeline,
        site_events,
        event_study,
    ],
}
GROUPS["findings"] = [report_after([step for steps in GROUPS.values() for step in steps])]
STEPS = [step for steps in GROUPS.values() for step in steps]


def open_plan(study_file: Path, lake: Path, is_tick: bool = False, adopt: bool = False) -> Plan:
    """With `adopt`, the study takes the lake over even if it holds the results of another."""
    plan = Plan(STEPS, load_study(study_file), Lake(lake).create(), refuse_past_limits, is_tick)
    is_unclaimed = plan.lake.marker and plan.lake.marker.study is None
    if adopt:
        plan.lake.belong_to(as_owner(plan))
    claim_lake(plan)
    if is_unclaimed and plan.lake.is_writable:
        outdate_misread_training(plan)
    return plan.again()
