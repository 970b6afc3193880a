"""The query behind each table's view. It reads the lake's own intact files, or fails and says why."""

import glob
from pathlib import Path

import pyarrow.parquet as pq

from ..sql import identifier, literal
from .folders import KEY_PATTERN, NO_ROWS, SYNC_CONFLICT, StampedFolder
from .lake import Lake
from .marker import FORMAT_VERSION
from .packs import REGION_PATTERN, lost_rows, manifest_file, regions_of
from .schema import PLAIN_GEOMETRY, Table
from .tables.detection import DETECTOR_SCORES

# DuckDB judges a table's size by its first file, which is empty, and would hold a join's larger side in memory.
TYPICAL_ROWS = 10**5
TYPICAL_PACKED_ROWS = 10**8


def from_files(lake: Lake, table: Table) -> str:
    folder = lake.folder(table)
    if not (lake.is_writable or folder.path.exists()):  # A read-only lake of an older format never had this table.
        columns = ", ".join(f"CAST(NULL AS {c.sql_type}) AS {identifier(c.name)}" for c in table.columns)
        return f"SELECT {columns} WHERE false"
    for key in sorted(folder.listing().damaged):
        return _failure(table, f"{lake.name_of(folder.file(key))} is damaged. Make it again with `earthtally run`.")
    return _from_folder(_columns(lake, table), folder, KEY_PATTERN, TYPICAL_ROWS)


def from_packs(lake: Lake, table: Table) -> str:
    folder = lake.pack_folder(table.name)
    lost = (
        f"{literal(lake.name_of(folder.path) + '/')} || region || '.pack is missing. Any earthtally command mends it.'"
    )
    faults = f"""
        SELECT coalesce(nullif(fault, ''), {lost}) AS fault
        FROM read_parquet({_pattern(manifest_file(lake))}, hive_partitioning = false)
        WHERE fault <> '' OR region NOT IN (SELECT parse_filename(file, true, 'both_slash') FROM glob({_all(folder)}))
    """
    rows = _from_folder(_columns(lake, table), folder, REGION_PATTERN, TYPICAL_PACKED_ROWS)
    return f"{rows} AND {no_faults(faults)}"


def from_cells(lake: Lake, table: Table) -> str:
    """For when the packs cannot be mended, as in a read-only lake. It is slower, and does not see new cells."""
    regions = regions_of(lake).values()
    if fault := lost_rows(lake, {key for region in regions for key in region.broken}):
        return _failure(table, fault)
    keys = [NO_ROWS, *sorted(key for region in regions for key in region.whole)]
    files = ", ".join(_pattern(lake.path(table, key)) for key in keys)
    return f"SELECT {_columns(lake, table)} FROM read_parquet([{files}], hive_partitioning = false) WHERE true"


def with_chosen_threshold(lake: Lake, detectors: str) -> str:
    """A detector's own file has the threshold from its training, so that choosing another trains and scans nothing."""
    chosen = f"SELECT DISTINCT detector, weights, min_score FROM ({from_files(lake, DETECTOR_SCORES)})"
    return f"""
        SELECT trained.* REPLACE (coalesce(chosen.min_score, trained.min_score) AS min_score)
        FROM ({detectors}) AS trained LEFT JOIN ({chosen}) AS chosen USING (detector, weights) WHERE true
    """


def no_faults(faults: str) -> str:
    """A condition that raises the first `fault` that a query gives."""
    return f"(SELECT CASE WHEN count(*) = 0 THEN true ELSE error(min(fault)) END FROM ({faults}))"


def _from_folder(columns: str, folder: StampedFolder, key: str, rows: int) -> str:
    """A glob sees new results as they land. DuckDB never opens the files that a filter on their names rules out."""
    files = f"[{_pattern(folder.file(NO_ROWS))}, {_all(folder)}]"
    name = "parse_filename(filename, false, 'both_slash')"
    is_ours = [f"regexp_full_match({name}, '({NO_ROWS}|{key}){folder.suffix}')", f"{name} NOT LIKE '%{SYNC_CONFLICT}%'"]
    is_ours += [f"{name} <> {literal(stray)}" for stray in folder.listing().strays]
    source = f"read_parquet({files}, hive_partitioning = false, filename = true, explicit_cardinality = {rows})"
    return f"SELECT {columns} FROM {source} WHERE {' AND '.join(is_ours)}"


def _failure(table: Table, fault: str) -> str:
    raised = f"CASE WHEN random() < 2 THEN error({literal(fault)}) END"  # Not a constant, so it is raised when queried.
    columns = ", ".join(f"CAST({raised} AS {c.sql_type}) AS {identifier(c.name)}" for c in table.columns)
    return f"SELECT {columns} WHERE CAST({raised} AS BOOLEAN)"


def _columns(lake: Lake, table: Table) -> str:
    """A read-only lake of an older format cannot be migrated, so its views stand in for the newer columns."""
    stored = table.stored_schema.names
    if lake.marker and lake.marker.format_version < FORMAT_VERSION:
        with lake.path(table, NO_ROWS).open("rb") as file:
            stored = pq.read_schema(file).names
    values = {c.name: identifier(c.name) if c.name in stored else f"CAST(NULL AS {c.sql_type})" for c in table.columns}
    if PLAIN_GEOMETRY in stored:
        values["geometry"] = PLAIN_GEOMETRY
    return ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())


def _pattern(file: Path) -> str:
    return literal(glob.escape(str(file)))


def _all(folder: StampedFolder) -> str:
    return literal(f"{glob.escape(str(folder.path))}/*{folder.suffix}")
