"""From format 1 to format 2, which adds columns, checksums and the lake's study."""

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.files import atomic_write, replace_when_unread
from .folders import StampedFolder
from .schema import Table
from .stamps import write_stamped
from .tables import detection, poverty
from .tables.destruction import PATCHES, SITE_EVENTS
from .tables.lake import PARTITIONS, SCENES

WIDENED = [SCENES, PATCHES, SITE_EVENTS, PARTITIONS]
WIDENED += [detection.DETECTOR_SCORES, detection.DETECTIONS, detection.COVERAGE]
WIDENED += [poverty.SURVEYED_CLUSTERS, poverty.CLUSTERS, poverty.BASELINE_PREDICTIONS, poverty.LOOCV_PREDICTIONS]
WIDENED += [poverty.POVERTY_SCORES, poverty.POVERTY_MAP, poverty.POVERTY_AREAS]
# Format 1 scanned all ground.
KNOWN = {
    detection.DETECTIONS: {"weight": 1.0, "chance": 1.0},
    detection.COVERAGE: {"scan": "full", "skipped_m2": 0.0, "share_missed": 0.0, "chance": 1.0},
}


def add_new_columns(table: Table, folder: StampedFolder) -> None:
    """Those not KNOWN are NULL until the partition is made again. Its stamp stays, so nothing goes stale."""
    known = KNOWN.get(table, {})
    for key, stamp in folder.listing().intact.items():
        with folder.file(key).open("rb") as file:
            rows = pq.ParquetFile(file).read()
        if rows.column_names != table.stored_schema.names:
            columns = [
                rows[field.name]
                if field.name in rows.column_names
                else pa.repeat(pa.scalar(known.get(field.name), field.type), len(rows))
                for field in table.schema
            ]
            with atomic_write(folder.file(key), replace=replace_when_unread) as draft:
                write_stamped(table.as_stored(pa.table(columns, schema=table.schema)), draft, stamp)
