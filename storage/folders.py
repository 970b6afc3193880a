"""A folder of stamped files: which are intact, which damaged, and which not ours at all."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.files import read_note, signature, write_note
from .stamps import Stamp, read_stamp

NO_ROWS = "_no_rows"  # An empty file in every folder, so that its view answers before anything is written.
KEY_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
SYNC_CONFLICT = ".sync-conflict-"


@dataclass(frozen=True)
class Listing:
    intact: dict[str, Stamp] = field(default_factory=dict)
    damaged: set[str] = field(default_factory=set)
    strays: list[str] = field(default_factory=list)
    """The names of files that something else left here, such as a sync client's copies."""

    @property
    def keys(self) -> set[str]:
        return self.intact.keys() | self.damaged


class StampedFolder:
    """Each file is read through once, and again only when its size or times change."""

    def __init__(self, path: Path, suffix: str, memory: Path) -> None:
        self.path = path
        self.suffix = suffix
        self._memory = memory
        self._known: dict[str, Any] | None = None
        self._is_dirty = False

    def file(self, key: str) -> Path:
        return self.path / f"{key}{self.suffix}"

    def stamp(self, key: str) -> Stamp | None:
        """None if the file is absent or damaged."""
        with suppress(FileNotFoundError):
            return self._inspect(key, f"{self.path}{os.sep}{key}{self.suffix}")

    def is_damaged(self, key: str) -> bool:
        return self.stamp(key) is None and self.file(key).exists()

    def listing(self) -> Listing:
        found, is_key = Listing(), re.compile(KEY_PATTERN).fullmatch
        for name in os.listdir(self.path) if self.path.is_dir() else []:  # noqa: PTH208 (far faster than iterdir)
            key = name.removesuffix(self.suffix)
            if key in (name, NO_ROWS):
                continue
            if not is_key(key) or SYNC_CONFLICT in key:
                found.strays.append(name)
            elif stamp := self.stamp(key):
                found.intact[key] = stamp
            elif self.is_damaged(key):
                found.damaged.add(key)
        for key in _copies(found.intact):
            found.strays.append(self.file(key).name)
            del found.intact[key]
        found.strays.sort()
        self.remember()
        return found

    def remember(self) -> None:
        if self._is_dirty and self._known is not None:
            with suppress(OSError):  # On a full or read-only disk, the files are read again next time.
                write_note(self._memory, self._known)
            self._is_dirty = False

    def forget(self) -> None:
        """Have every file read through again, to find damage that left its size and times alone."""
        self._known = {}

    def _inspect(self, key: str, path: str) -> Stamp | None:
        if self._known is None:
            self._known = read_note(self._memory)
        known = self._known.get(key)
        if not known or known[0] != signature(os.stat(path)):  # noqa: PTH116 (twice as fast over 50,000 files)
            with Path(path).open("rb") as file:
                seen, stamp = signature(os.fstat(file.fileno())), read_stamp(file)
            known = self._known[key] = [seen, stamp and [stamp.inputs, stamp.content, stamp.key, stamp.made_by]]
            self._is_dirty = True
        return known[1] and Stamp(*known[1])


def _copies(stamps: dict[str, Stamp]) -> list[str]:
    """Files under another key than their own. Where none is recorded, a twin with a longer name is the copy."""
    copies = [key for key, stamp in stamps.items() if stamp.key not in (None, key)]
    first_with: dict[str, str] = {}
    for key in sorted(key for key, stamp in stamps.items() if stamp.key is None and len(stamp.inputs) > 1):
        original = first_with.setdefault(stamps[key].content, key)
        if key != original and key.startswith(original):
            copies.append(key)
    return copies
