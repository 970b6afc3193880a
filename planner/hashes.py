"""Content hashes of the user's files. A file is read again only when its size or times change."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from ..core.errors import EarthtallyError
from ..core.files import file_hash, read_note, signature, write_note
from ..core.paths import Paths
from ..core.progress import track
from ..core.remote import is_remote
from ..core.remote.servers import Servers
from ..core.sidecars import Parts
from ..storage.stamps import digest
from .states import NotYetError, Waiting

TICK_BUDGET_BYTES = 500e6
TICK_BUDGET_S = 15
LONG_READ_BYTES = 200e6


class FileHashes:
    def __init__(
        self,
        root: Path,
        servers: Servers,
        cache: Path,
        before_long_read: Callable[[], None],
        settle_seconds: float | None = None,
    ) -> None:
        """With `settle_seconds`, as in a sensor tick, a file still changing is waited for and little is read."""
        self._root = str(root)
        self._servers = servers
        self._cache = cache
        self._before_long_read = before_long_read
        self._settle_seconds = settle_seconds
        self._parts = Parts(root, servers.name)
        self._known: dict[str, list[str]] = read_note(cache)
        self._is_dirty = False
        self._seen: dict[str, str] = {}
        self._hashes: dict[str, str] = {}
        self._bytes_read = 0
        self._seconds_reading = 0.0
        self._matches: dict[tuple[str, ...], list[str]] = {}
        self._asked: list[str] = []

    @contextmanager
    def watching(self) -> Iterator[list[str]]:
        """Gives a list that ends up holding the names of the files that were asked about."""
        start, names = len(self._asked), []
        yield names
        names += self._asked[start:]

    def digests(self, settings: Mapping[str, object]) -> dict[str, str]:
        return {
            name: _digest_of_text(value) if isinstance(value, str) else digest(self._plain(value))
            for name, value in settings.items()
        }

    def _plain(self, value: object) -> object:
        """A setting as JSON. Files count by their content alone, so that moving them changes nothing."""
        if isinstance(value, tuple):  # Taken as it is, which spares a walk through the names of 100,000 scenes.
            return value
        if isinstance(value, Paths):
            if value.patterns not in self._matches:
                self._matches[value.patterns] = value.names()
            return self.of_all(self._matches[value.patterns]) + value.options()
        if isinstance(value, BaseModel) or is_dataclass(value):
            # Keys left unset are left out, so that a release which adds a key makes nothing stale.
            return {name: self._plain(inner) for name, inner in vars(value).items() if inner is not None}
        if isinstance(value, dict):
            return [[name, self._plain(inner)] for name, inner in value.items()]
        return [self._plain(inner) for inner in value] if isinstance(value, list) else value

    def of(self, name: str) -> str:
        """The hash of a file with its sidecars."""
        self._asked.append(name)
        if name not in self._hashes:
            parts = [self._hash(part) for part in self._parts.of(name)]
            self._hashes[name] = parts[0] if len(parts) == 1 else digest(parts)
        return self._hashes[name]

    def of_all(self, names: list[str]) -> list[str]:
        return [self.of(name) for name in track(names, "Checking files", len(names))]

    def changed(self, names: list[str]) -> str | None:
        """One of the files, if any, that is no longer as it was when it was hashed."""
        parts = (part for name in names for part in self._parts.of(name))
        return next((part for part in parts if self._has_changed(part)), None)

    def _has_changed(self, name: str) -> bool:
        if is_remote(name):
            return self._servers.has_changed(name)
        stat = self._stat(name)
        return stat is None or signature(stat) != self._seen[name]

    def save(self) -> None:
        if self._is_dirty:
            with suppress(OSError):  # On a full or read-only disk, the files are read again next time.
                write_note(self._cache, self._known)
            self._is_dirty = False

    def _stat(self, name: str) -> os.stat_result | None:
        try:
            return os.stat(os.path.join(self._root, name))  # noqa: PTH116, PTH118 (twice as fast over 100,000 files)
        except FileNotFoundError:
            return None

    def _hash(self, name: str) -> str:
        if is_remote(name):
            return digest([name, self._servers.signature(name)])  # Two files may well share a size and a time.
        stat = self._stat(name)
        if stat is None:
            raise EarthtallyError(f"{name} is a broken link, or was removed a moment ago.")
        seen = self._seen[name] = signature(stat)
        known = self._known.get(name)
        if known and known[0] == seen:
            return known[1]
        if self._settle_seconds is not None:
            # On Windows `st_ctime` is the time of creation. A time of change in the future says nothing.
            changed = max(stat.st_ctime, stat.st_mtime if stat.st_mtime <= time.time() else 0)
            if time.time() - changed < self._settle_seconds:
                raise NotYetError(Waiting.SETTLING, f"waits for {name} to stop changing")
            if self._bytes_read + stat.st_size > TICK_BUDGET_BYTES or self._seconds_reading > TICK_BUDGET_S:
                return f"unread {seen}"  # Looks stale, so a run is started, and the run reads it.
        elif self._bytes_read + stat.st_size > LONG_READ_BYTES:
            self._before_long_read()
        start = time.monotonic()
        self._known[name] = [seen, file_hash(Path(self._root, name))]
        self._bytes_read += stat.st_size
        self._seconds_reading += time.monotonic() - start
        self._is_dirty = True
        return self._known[name][1]


_digest_of_text = lru_cache(digest)
