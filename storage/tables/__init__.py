"""Every table of the lake, declared once."""

from ..schema import Table
from . import destruction, detection, fairness, lake, objects, poverty

SUBJECTS: dict[str, list[Table]] = {
    module.__name__.rpartition(".")[2]: [value for value in vars(module).values() if isinstance(value, Table)]
    for module in (detection, objects, poverty, fairness, destruction, lake)
}
TABLES = [table for tables in SUBJECTS.values() for table in tables]
PACKED = [detection.DETECTIONS, detection.COVERAGE]  # They have a file for each cell, so their views read packs.
WITH_WEIGHTS = [detection.DETECTORS, destruction.PATCH_NETWORKS, destruction.DESTRUCTION_MODELS]
