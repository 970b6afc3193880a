"""Copies of the tables that have a file for each cell, packed into a file for each region. The views read these.

Opening 25,000 files takes far longer than scanning their rows. The cells' files stay the record, and each pack lists
the cells that it holds, so whether it is current is worked out and never assumed. A manifest names the packs, and the
views check it on every query: one that is lost is an error, and not a smaller count.
"""

import glob
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa
from filelock import Timeout

from ..core.errors import EarthtallyError, one_line
from ..core.files import atomic_write, replace_when_unread
from .database import WORKING_MEMORY, open_database
from .folders import KEY_PATTERN, NO_ROWS
from .lake import Lake, write_no_rows
from .stamps import Stamp, fill_in_checksum, write_stamped
from .tables import PACKED

REGION_PATTERN = rf"{KEY_PATTERN}\.[0-3]{{8}}"
MANIFEST = "manifest"
MANIFEST_SCHEMA = pa.schema([("region", pa.string()), ("fault", pa.string())])


@dataclass
class Region:
    """A square of 16 × 16 cells. Cells are given by key, with the digest of their rows."""

    whole: dict[str, str] = field(default_factory=dict)
    broken: set[str] = field(default_factory=set)
    """Cells of which a file is damaged, deleted or half replaced."""
    packed: dict[str, str] | None = None
    """None unless both packs are intact, and hold the same cells."""

    @property
    def rescued(self) -> dict[str, str]:
        """The broken cells whose last rows the packs still hold. Those stay in view until they are made again."""
        return {key: content for key, content in (self.packed or {}).items() if key in self.broken}

    @property
    def wanted(self) -> dict[str, str]:
        return self.whole | self.rescued


def regions_of(lake: Lake) -> dict[str, Region]:
    regions: dict[str, Region] = defaultdict(Region)
    objects, ground = (lake.folder(table).listing() for table in PACKED)
    for key in objects.keys | ground.keys:
        region, stamp = regions[key[:-4]], objects.intact.get(key)  # A cell's key ends in its quadkey.
        if stamp and stamp == ground.intact.get(key):
            region.whole[key] = stamp.content
        else:
            region.broken.add(key)
    objects, ground = (lake.pack_folder(table.name).listing() for table in PACKED)
    for name in objects.keys | ground.keys:
        stamp = objects.intact.get(name)
        regions[name].packed = stamp.inputs if stamp and stamp == ground.intact.get(name) else None
    return dict(regions)


def lost_rows(lake: Lake, keys: set[str]) -> str | None:
    """Why the views cannot do without some broken cells. They can if those were being written for the first time."""
    for key in sorted(keys):
        if fault := lake.fault(PACKED, key) or _half_written(lake, key):
            return f"{fault}. Make it again with `earthtally run`."
    return None


def _half_written(lake: Lake, key: str) -> str | None:
    objects, coverage = (lake.path(table, key) for table in PACKED)
    if not objects.exists():
        return f"{lake.name_of(objects)} is missing"
    if coverage.exists():
        return f"{lake.name_of(coverage)} is damaged, as a run was killed while replacing it"
    return None


def manifest_file(lake: Lake) -> Path:
    return lake.pack_folder(MANIFEST).file(MANIFEST)


def catch_up(lake: Lake) -> bool:
    """Mend the packs after a kill or damage, and say whether they can be read. A run at work mends them itself."""
    try:
        if not _is_current(lake, regions_of(lake)):
            with lake.writing(wait=False):
                pack(lake)
    except Timeout:
        return _is_readable(lake)
    except (EarthtallyError, OSError):  # The disk is full or read-only.
        return False
    return True


def pack(lake: Lake) -> None:
    """Pack every region whose packs are not what its cells hold. The caller holds the lake's writer lock."""
    regions = regions_of(lake)
    for table in PACKED:
        write_no_rows(table.schema.remove_metadata(), lake.pack_folder(table.name))
    for name, region in regions.items():
        if region.wanted and region.wanted != region.packed:
            _write(lake, name, region)
    manifest = _manifest(lake, regions)
    if lake.pack_folder(MANIFEST).stamp(MANIFEST) != manifest:
        rows = pa.table([list(manifest.inputs), list(manifest.inputs.values())], schema=MANIFEST_SCHEMA)
        with atomic_write(manifest_file(lake), replace=replace_when_unread) as draft:
            write_stamped(rows, draft, manifest)
    for name in [name for name, region in regions.items() if not region.wanted]:
        for table in reversed(PACKED):
            lake.pack_folder(table.name).file(name).unlink(missing_ok=True)


def _manifest(lake: Lake, regions: dict[str, Region]) -> Stamp:
    """Each region that has rows, with the reason why some are lacking, or nothing."""
    faults = {name: lost_rows(lake, region.broken - region.rescued.keys()) or "" for name, region in regions.items()}
    return Stamp({name: fault for name, fault in faults.items() if fault or regions[name].wanted}, "", MANIFEST)


def _is_current(lake: Lake, regions: dict[str, Region]) -> bool:
    for name, region in regions.items():
        if region.wanted and region.wanted != region.packed:
            return False
        if not region.wanted and any(lake.pack_folder(table.name).file(name).exists() for table in PACKED):
            return False
    return lake.pack_folder(MANIFEST).stamp(MANIFEST) == _manifest(lake, regions) and _is_readable(lake)


def _is_readable(lake: Lake) -> bool:
    if (manifest := lake.pack_folder(MANIFEST).stamp(MANIFEST)) is None:
        return False
    names = [NO_ROWS, *(name for name, fault in manifest.inputs.items() if not fault)]
    return all(lake.pack_folder(table.name).stamp(name) for table in PACKED for name in names)


def _write(lake: Lake, name: str, region: Region) -> None:
    """Coverage is renamed into place last, so that no ground shows as observed before its objects do."""
    footer = Stamp(dict(sorted(region.wanted.items())), "", name).footer()
    with ExitStack() as renames, open_database(lake, memory_limit=WORKING_MEMORY) as database:
        for table in reversed(PACKED):
            old = lake.pack_folder(table.name).file(name)
            draft = renames.enter_context(atomic_write(old, replace=replace_when_unread))
            files = [glob.escape(str(lake.path(table, key))) for key in [NO_ROWS, *sorted(region.whole)]]
            rows, values = "FROM read_parquet($files, hive_partitioning = false)", {"files": files, "footer": footer}
            if region.rescued:
                rows += " UNION ALL FROM read_parquet($old, hive_partitioning = false) WHERE cell IN $cells"
                values |= {"old": glob.escape(str(old)), "cells": [key.rpartition(".")[2] for key in region.rescued]}
            try:
                options = "FORMAT parquet, COMPRESSION zstd, KV_METADATA $footer"
                database.execute(f"COPY ({rows}) TO $draft ({options})", values | {"draft": str(draft)})
            except duckdb.Error as error:
                raise EarthtallyError(f"{lake.name_of(old)} cannot be written. ({one_line(error)})") from None
            fill_in_checksum(draft)
