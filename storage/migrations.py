"""From format 1 to format 2, which adds columns, checksums and the lake's study."""

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.files import atomic_write, replace_when_unread
from .folders import StampedFolder
from .schema import Table
from .stamps import write_stamped
from .tables import poverty
from .tables.destruction import PATCHES, SITE_EVENTS
from .tables.lake import PARTITIONS, SCENES

WIDENED = [SCENES, PATCHES, SITE_EVENTS, PARTITIONS]
WIDENED += [poverty.SURVEYED_CLUSTERS, poverty.CLUSTERS, poverty.BASELINE_PREDICTIONS, poverty.LOOCV_PREDICTIONS]
WIDENED += [poverty.POVERTY_SCORES, poverty.POVERTY_MAP, poverty.POVERTY_AREAS]


def add_new_columns(table: Table, folder: StampedFolder) -> None:
    """They are NULL until the partition is made again. Its stamp stays, so nothing downstream goes stale."""
    for key, stamp in folder.listing().intact.items():
        with folder.file(key).open("rb") as file:
            rows = pq.ParquetFile(file).read()
        if rows.column_names != table.stored_schema.names:
            columns = [
                rows[field.name] if field.name in rows.column_names else pa.nulls(len(rows), field.type)
                for field in table.schema
            ]
            with atomic_write(folder.file(key), replace=replace_when_unread) as draft:
                write_stamped(table.as_stored(pa.table(columns, schema=table.schema)), draft, stamp)
