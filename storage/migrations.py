"""From format 1 to format 2, which adds columns, checksums and the lake's study."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.files import atomic_write, replace_when_unread
from .folders import StampedFolder
from .schema import Table
from .stamps import Stamp, read_stamp, write_stamped
from .tables import detection, fairness, poverty
from .tables.destruction import DESTRUCTION_TIMELINE, PATCH_SCORES, PATCHES, SITE_EVENTS
from .tables.lake import PARTITIONS, SCENES

WIDENED = [SCENES, PATCHES, PATCH_SCORES, DESTRUCTION_TIMELINE, SITE_EVENTS, PARTITIONS]
WIDENED += [detection.DETECTOR_SCORES, detection.DETECTIONS, detection.COVERAGE]
WIDENED += [poverty.SURVEYED_CLUSTERS, poverty.CLUSTERS, poverty.BASELINE_PREDICTIONS, poverty.LOOCV_PREDICTIONS]
WIDENED += [poverty.POVERTY_SCORES, poverty.POVERTY_MAP, poverty.POVERTY_AREAS, poverty.CLUSTER_FEATURES]
WIDENED += [fairness.AUDIT_PREDICTIONS, fairness.FAIRNESS_GAPS]
# Format 1 scanned all ground, and ranked nothing.
KNOWN = {
    fairness.AUDIT_PREDICTIONS: {"is_ranked": False},
    detection.DETECTIONS: {"weight": 1.0, "chance": 1.0},
    detection.COVERAGE: {"scan": "full", "skipped_m2": 0.0, "share_missed": 0.0, "chance": 1.0},
}


def add_new_columns(table: Table, folder: StampedFolder, aside: Path) -> None:
    """Those not KNOWN are NULL until the partition is made again. Its stamp stays, so nothing goes stale."""
    for key, stamp in folder.listing().intact.items():
        _widen(table, folder.file(key), stamp)
    for path in sorted(aside.glob("*.kept")):  # They may come back.
        with path.open("rb") as file:
            stamp = read_stamp(file)
        if stamp:
            _widen(table, path, stamp)


def _widen(table: Table, path: Path, stamp: Stamp) -> None:
    with path.open("rb") as file:
        rows = pq.ParquetFile(file).read()
    if rows.column_names == table.stored_schema.names:
        return
    known = KNOWN.get(table, {})
    for field in table.schema:
        if field.name not in rows.column_names:
            rows = rows.append_column(field, pa.repeat(pa.scalar(known.get(field.name), field.type), len(rows)))
    with atomic_write(path, replace=replace_when_unread) as draft:
        write_stamped(table.as_stored(rows.select(table.schema.names)), draft, stamp)
