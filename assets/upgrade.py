"""What a lake of format 1 must train again: only the models whose inputs were misread. The rest are kept."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..core.errors import EarthtallyError
from ..models.poverty.target import Target
from ..planner.steps import Step, Subject
from ..sources.labels import read_labels
from ..sources.scene_index import how_it_is_read
from ..sources.scenes import is_averaged_unevenly
from ..storage.stamps import digest
from ..study.detection import Detector
from ..study.poverty import Survey
from .common import StudyPlan
from .detection.detectors import detectors
from .poverty.baselines import baseline_predictions, fingerprint_clusters, usable_clusters
from .poverty.cluster_features import cluster_features

OLDER_CODE = {"code": "0"}


def upgrade_stamps(plan: StudyPlan) -> None:
    _outdate(detectors, _labels_were_misread, plan)
    _outdate(baseline_predictions, _target_was_misread, plan)
    _record_clusters(plan)


def _outdate(step: Step[Subject], was_misread: Callable[[Subject, StudyPlan], bool], plan: StudyPlan) -> None:
    for key, partition in plan.partitions(step).items():
        stamp = plan.stamp(step, key)
        with suppress(EarthtallyError):  # Files that cannot be read now fail the step anyway.
            if stamp and stamp.key is None and was_misread(partition.subject, plan):
                plan.lake.restamp(step.tables, key, OLDER_CODE)


def _labels_were_misread(detector: Detector, _: StudyPlan) -> bool:
    if not detector.train:
        return False
    labels = read_labels(detector, detector.train)
    shorter, longer = np.sort([labelled.grid.pixel_size_m() for labelled in labels.scenes]).T
    is_uneven = is_averaged_unevenly(shorter, longer, detector.pixel_m).any()
    return bool(labels.is_reinterpreted or is_uneven or any(how_it_is_read(each.scene) for each in labels.scenes))


def _target_was_misread(survey: Survey, plan: StudyPlan) -> bool:
    return bool(survey.baselines) and Target(usable_clusters(survey, plan)["target"].to_numpy()).is_floored


def _record_clusters(plan: StudyPlan) -> None:
    """Format 1 tied the baselines to the clusters' features too, which they never read."""
    for key, partition in plan.partitions(baseline_predictions).items():
        stamp, features = plan.lake.stamp(baseline_predictions.tables, key), plan.stamp(cluster_features, key)
        if stamp and features and stamp.inputs.get(cluster_features.name) == digest([features.content]):
            clusters = plan.hashes.digests(fingerprint_clusters(usable_clusters(partition.subject, plan)))
            plan.lake.restamp(baseline_predictions.tables, key, {**clusters, cluster_features.name: None})
