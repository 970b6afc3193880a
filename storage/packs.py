"""Copies of the tables that have a file for each cell, packed into a file for each region. The views read these.

Opening 25,000 files takes far longer than scanning their rows. The cells' files stay the record: a pack is always
made again from them, whole, and replaces the old one in one step.
"""

import glob
import os
import time
from collections import Counter
from contextlib import ExitStack, suppress

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import Timeout

from ..core.errors import EarthtallyError, one_line
from ..core.files import replace_when_unread, written_aside
from ..core.progress import log
from .database import WORKING_MEMORY, open_database
from .lake import NO_ROWS, Lake, region_of
from .tables import PACKED
from .tables.detection import COVERAGE


def catch_up(lake: Lake) -> None:
    """Finish what a killed run left unpacked, or remake a deleted cache. A run at work does this itself."""
    while not _is_whole(lake) or (_behind(lake) and os.access(lake.root, os.W_OK)):
        try:
            with suppress(Timeout), lake.writing(wait=False):
                pack(lake)
        except (EarthtallyError, OSError) as error:
            if not _is_whole(lake):
                raise
            log.warning("The views detections and coverage lack the latest cells. %s", one_line(error))
        if _is_whole(lake):
            return
        time.sleep(0.1)


def pack(lake: Lake) -> None:
    """Pack every region in which a cell has changed. The caller holds the lake's writer lock."""
    is_whole, regions = _is_whole(lake), _behind(lake)
    if is_whole and not regions:
        return
    members: dict[str, list[str]] = {region: [] for region in regions}
    for key in sorted(lake.keys(PACKED[0])):
        if not is_whole or region_of(key) in regions:
            members.setdefault(region_of(key), []).append(key)
    for region, keys in members.items():
        if intact := [key for key in keys if lake.stamp(PACKED, key)]:
            _write(lake, region, intact)
        else:
            for table in reversed(PACKED):
                lake.pack(table, region).unlink(missing_ok=True)
        lake.unpacked_mark(region).unlink(missing_ok=True)
    if not is_whole:
        _write(lake, NO_ROWS, [NO_ROWS])


def _behind(lake: Lake) -> set[str]:
    """The regions marked as changed, and those that lost files behind our back, as to `rm`."""
    cells = Counter(map(region_of, set.intersection(*map(lake.keys, PACKED))))
    regions = lake.unpacked_regions()
    for path in lake.pack(COVERAGE, NO_ROWS).parent.glob("*.pack"):
        try:
            if pq.read_metadata(path).num_rows > cells[path.stem]:
                regions.add(path.stem)
        except (OSError, pa.ArrowInvalid):  # Damaged, or just removed by a run.
            regions.add(path.stem)
    return regions


def _is_whole(lake: Lake) -> bool:
    """The empty packs, which let the views answer on an empty lake, are written after all others."""
    return all(lake.pack(table, NO_ROWS).exists() for table in PACKED)


def _write(lake: Lake, region: str, keys: list[str]) -> None:
    """Coverage is renamed into place last, so that no ground shows as observed before its objects do."""
    with ExitStack() as renames, open_database(lake, memory_limit=WORKING_MEMORY) as database:
        for table in reversed(PACKED):
            aside = renames.enter_context(written_aside(lake.pack(table, region), replace=replace_when_unread))
            files = [glob.escape(str(lake.path(table, key))) for key in keys]
            try:
                database.read_parquet(files, hive_partitioning=False).write_parquet(str(aside), compression="zstd")
            except duckdb.Error as error:
                raise EarthtallyError(
                    f"tables/{table.name}/{region}* cannot be packed. If one of them is damaged, delete it and run "
                    f"again. ({one_line(error)})"
                ) from None
