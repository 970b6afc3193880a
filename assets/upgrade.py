"""What a lake of format 1 must train again: only the models whose inputs were misread. The rest are kept."""

from contextlib import suppress

from ..core.errors import EarthtallyError
from ..models.poverty.target import Target
from ..sources.labels import read_labels
from ..sources.sections import Detector, Survey
from ..storage.tables.poverty import CLUSTERS
from .detectors import detectors
from .mechanism.plan import Plan
from .poverty_baselines import baseline_predictions
from .scenes import how_it_is_read


def outdate_misread_training(plan: Plan) -> None:
    for step, was_misread in ((detectors, _labels_were_misread), (baseline_predictions, _target_was_misread)):
        for key, partition in plan.partitions(step).items():
            stamp = plan.stamp(step, key)
            with suppress(EarthtallyError):  # Files that cannot be read now fail the step anyway.
                if stamp and stamp.key is None and was_misread(partition.subject, plan):
                    plan.lake.outdate(step.tables, key)


def _labels_were_misread(detector: Detector, _: Plan) -> bool:
    if not detector.train:
        return False
    labels = read_labels(detector, detector.train)
    return labels.is_reinterpreted or any(how_it_is_read(labelled.scene) for labelled in labels.scenes)


def _target_was_misread(survey: Survey, plan: Plan) -> bool:
    clusters = plan.read(CLUSTERS, survey=survey.name)
    return (
        bool(survey.baselines)
        and Target(clusters.filter(clusters["excluded"].is_null())["target"].to_numpy()).is_floored
    )
