"""What in the lake is unused, damaged or not ours. Only files with the names that we give are ever listed as unused."""

import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

from ..core.files import DRAFT_NAME, HASH_DIGITS
from ..core.progress import log
from .folders import KEY_PATTERN, StampedFolder
from .lake import Lake
from .model_store import ModelStore
from .schema import Table
from .tables import PACKED, TABLES

HASH = f"[0-9a-f]{{{HASH_DIGITS}}}"


def unused_files(lake: Lake, orphans: Mapping[Table, list[str]]) -> list[Path]:
    """Results that left the study or were set aside, weights that no other result names, their caches, and debris."""

    def named(pattern: str, name: str) -> list[Path]:
        return [path for path in lake.root.glob(pattern) if re.fullmatch(name, path.name)]

    found = [path for table, keys in orphans.items() for key in keys if (path := lake.path(table, key)).exists()]
    found += named("aside/*/*", rf"{KEY_PATTERN}\.{HASH}\.kept") + named("cache/training/*", HASH)
    found += named("cache/features/*", HASH)
    for folder in ("tables/*", "aside/*", "weights", "cache/packs/*"):
        found += named(f"{folder}/.*", DRAFT_NAME.pattern)

    naming = {
        table: lake.keys(table) - set(orphans.get(table, ())) for table in TABLES if "weights" in table.schema.names
    }
    if not any(lake.folder(table).is_damaged(key) for table, keys in naming.items() for key in keys):
        names = (name for table, keys in naming.items() for name in lake.read(table, keys, ["weights"])["weights"])
        used = {Path(name).stem for name in names}
        models = named("weights/*", rf"{HASH}\.pt") + named("cache/models/*", HASH)
        found += [path for path in models if path.stem not in used]
    return sorted(found)


def strays(lake: Lake) -> list[str]:
    """Files among the results that earthtally did not write. The views ignore them."""
    return [lake.name_of(folder.path / name) for folder in _folders(lake) for name in folder.listing().strays]


def verify(lake: Lake) -> tuple[int, list[str]]:
    """Read every file through. Gives the number of partitions' files, and a line for each fault."""
    for folder in _folders(lake):
        folder.forget()
    ModelStore.forget()
    files = [(table, key) for table in TABLES for key in sorted(lake.keys(table))]
    return len(files), [fault for table, key in files if (fault := lake.fault([table], key))]


def make_way(path: Path) -> None:
    """Rename a user's own file that stands where one of ours belongs."""
    names = (path.with_stem(f"{path.stem}-yours-{number}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    log.warning("%s was not written by earthtally, and is kept as %s", path.name, kept.name)


def _folders(lake: Lake) -> Iterator[StampedFolder]:
    yield from map(lake.folder, TABLES)
    yield from (lake.pack_folder(table.name) for table in PACKED)
