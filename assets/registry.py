"""Every asset, in the order of work, under the group that the Dagster UI shows it in."""

import time
from pathlib import Path
from typing import Any

from ..core.errors import EarthtallyError
from ..core.hardware import want_device
from ..core.privacy import without_places
from ..planner.plan import Plan, Rules
from ..planner.steps import Step
from ..storage.lake import Lake
from ..study.file import load_study
from .common import StudyPlan
from .destruction.accuracy import destruction_scores
from .destruction.counts import destruction_timeline, site_buildings
from .destruction.events import event_study, site_events
from .destruction.panel import destruction_models, destruction_panel
from .destruction.patch_networks import patch_networks
from .destruction.patch_scores import patch_scores
from .destruction.patches import damage_labels, patches, verdicts
from .destruction.reviews import review_sample
from .detection.detections import detections
from .detection.detectors import detector_scores, detectors
from .fairness.audits import audit_predictions, audit_scores, matched_pairs
from .imagery.scenes import scenes
from .limits import refuse_past_limits
from .own_views import keep_own_views
from .ownership import as_owner, claim_lake
from .poverty.baselines import baseline_predictions
from .poverty.cluster_features import cluster_features, cluster_surroundings
from .poverty.maps import poverty_map
from .poverty.objects import mapped_objects, object_sets
from .poverty.predictions import loocv_predictions, poverty_scores, shap_interactions, threshold_sweep
from .poverty.surveys import survey_columns, surveyed_clusters
from .report.files import announce_broken_study, announce_states
from .report.page import report_after
from .upgrade import upgrade_stamps

ASK_SERVERS_EVERY_S = 900

GROUPS: dict[str, list[Step[Any]]] = {
    "imagery": [scenes],
    "detection": [detectors, detector_scores, detections],
    "poverty": [
        surveyed_clusters,
        survey_columns,
        mapped_objects,
        object_sets,
        cluster_features,
        cluster_surroundings,
        baseline_predictions,
        loocv_predictions,
        poverty_scores,
        shap_interactions,
        threshold_sweep,
        poverty_map,
    ],
    "fairness": [audit_predictions, audit_scores, matched_pairs],
    "destruction": [
        damage_labels,
        verdicts,
        patches,
        patch_networks,
        patch_scores,
        destruction_models,
        destruction_panel,
        destruction_scores,
        site_buildings,
        destruction_timeline,
        review_sample,
        site_events,
        event_study,
    ],
}
REPORT_STEP = report_after([step for steps in GROUPS.values() for step in steps])
GROUPS["findings"] = [REPORT_STEP]
STEPS = [step for steps in GROUPS.values() for step in steps]

# For the lineage: the steps that read the files under each key of the study. The first pattern that matches counts.
READERS: dict[str, list[Step[Any]]] = {
    "imagery.*.area": [detections],
    "imagery.*": [scenes],
    "detectors.*.test.*": [detector_scores],
    "detectors.*": [detectors],
    "surveys.*.map.*": [poverty_map],
    "surveys.*.objects.*": [mapped_objects],
    "surveys.*.rasters.*": [cluster_features, cluster_surroundings, poverty_map],
    "surveys.*.table": [surveyed_clusters, survey_columns],
    "surveys.*": [surveyed_clusters],
    "audits.*.rasters.*": [audit_predictions],
    "audits.*": [audit_predictions, matched_pairs],
    "sites.*.images": [scenes],
    "sites.*.stac": [scenes],
    "sites.*.masks": [scenes],
    "sites.*.damage.file": [damage_labels],
    "sites.*.reviews": [verdicts],
    "sites.*.buildings": [site_buildings],
    "sites.*.population": [destruction_timeline],
    "sites.*.districts.file": [destruction_timeline],
    "sites.*.events.file": [site_events],
    "sites.*": [patches],
    "destruction.weights": [patch_networks],
}


def open_plan(
    study_file: Path, lake: Path, is_tick: bool = False, adopt: bool = False, asked_since: float | None = None
) -> StudyPlan:
    """With `adopt`, the study takes the lake over even if it holds the results of another.

    What servers have answered since `asked_since` is not asked again.
    """
    try:
        study = load_study(study_file)
    except EarthtallyError:
        announce_broken_study(study_file, lake)
        raise
    opened = Lake(lake).create()
    study.servers.notes = opened.cache / "servers"
    study.servers.since = asked_since or time.time() - (ASK_SERVERS_EVERY_S if is_tick else 0)
    want_device(study.compute.device)
    rules = Rules(
        root=study.root,
        servers=study.servers,
        refuse_past_limits=refuse_past_limits,
        shareable=without_places if study.surveys else str,
        announce=announce_states,
        scheduler=study.compute.dask,
        settle_seconds=study.schedule.settle_seconds if is_tick else None,
    )
    plan = Plan(STEPS, study, opened, rules)
    is_unclaimed = plan.lake.marker and plan.lake.marker.study is None
    if adopt:
        plan.lake.belong_to(as_owner(plan))
    claim_lake(plan)
    if is_unclaimed and plan.lake.is_writable:
        upgrade_stamps(plan)
    keep_own_views(study, plan.lake)
    return plan.again()
