"""A study's files on servers: their full addresses, what was last said of them, and their copies on this machine."""

import glob
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import parse_qs, urlsplit

from ..errors import EarthtallyError, UnreachableError, without_secrets
from ..files import read_note, write_note
from ..progress import log, warn_once
from . import BUCKETS, WEB, RemoteFile, buckets
from .transfers import FileInParts, OpenFrom, download

SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
IN_GDALS_FORM = re.compile(r"/vsi(s3|gs|az)(?:_streaming)?/")


class Asset(Protocol):
    """A file that a catalogue lists, and vouches for."""

    @property
    def version(self) -> str: ...

    def address(self) -> str: ...


@dataclass(eq=False)
class Servers:
    """Nothing here makes a connection until it is asked about a file."""

    notes: Path | None = None
    """The folder that keeps each server's last answer, which stands while the server is out of reach."""
    since: float = field(default_factory=time.time)
    """An answer from this time on is not asked for again."""
    assets: dict[str, Asset] = field(default_factory=dict)
    _addresses: dict[str, str] = field(default_factory=dict, repr=False)
    _answers: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    _silent_hosts: set[str] = field(default_factory=set)

    def name(self, url: str) -> str:
        """Addresses that differ only in their queries get names that differ."""
        url = _as_url(url)
        name = plain = without_secrets(url) if url.startswith(WEB) else url
        number = 1
        while self._addresses.setdefault(name, url) != url:
            number += 1
            name = re.sub(r"(://[^/]*)", rf"\1~{number}", plain, count=1)
        return name

    def address(self, name: str) -> str:
        return self.assets[name].address() if name in self.assets else self._addresses.get(name) or _as_url(name)

    def ask(self, subject: str, ask: Callable[[], Any], key: str = "") -> Any:
        """What a server says now, as JSON, or else what it said last. `key` tells questions on one subject apart."""
        key = _short_hash(subject + key)
        note = self._answers.get(key) or (read_note(self.notes / key) if self.notes else {})
        if note.get("at", 0) < self.since:
            note = {"answer": note["answer"]} if "answer" in note else {}
            try:
                note["answer"] = self._on_host(subject, ask)
            except OSError as error:
                note["fault"] = without_secrets(str(error))
            self._keep(key, note)
        self._answers[key] = note
        if "answer" not in note:
            raise UnreachableError(subject, note["fault"])
        if "fault" in note:
            warn_once(f"{UnreachableError(subject, note['fault'])} It is taken to be as it was.")
        return note["answer"]

    def _on_host(self, subject: str, ask: Callable[[], Any]) -> Any:
        """A host that is silent is not waited for again, for each of its thousand files."""
        host = urlsplit(subject).netloc
        if host in self._silent_hosts:
            raise ConnectionError("its server does not answer")
        try:
            return ask()
        except ConnectionError:
            self._silent_hosts.add(host)
            raise

    def _keep(self, key: str, note: dict[str, Any]) -> None:
        """An answer that held signed addresses is kept without their signatures, so it serves only in an outage."""
        note["at"] = time.time()
        plain = json.loads(without_secrets(json.dumps(note)))
        if self.notes:
            with suppress(OSError):  # On a full or read-only disk, the server is asked again next time.
                write_note(self.notes / key, plain if plain == note else plain | {"at": 0})

    def matches(self, name: str) -> list[str]:
        """Only buckets can be listed."""
        if not (name.startswith(BUCKETS) and glob.has_magic(name)):
            return [name]
        found = self.ask(name, lambda: {each: asdict(file) for each, file in buckets.matches(name).items()})
        self._answers |= {_short_hash(each): {"answer": file, "at": time.time()} for each, file in found.items()}
        return list(found)

    def describe(self, name: str) -> RemoteFile:
        return RemoteFile(**self.ask(name, lambda: asdict(self._describe_now(name))))

    def _describe_now(self, name: str) -> RemoteFile:
        return _service(address := self.address(name)).describe(address)

    def signature(self, name: str) -> str:
        """What changes whenever the bytes of the file, or of the rest of its shapefile, do."""
        if name in self.assets:
            return self.assets[name].version
        files = map(self.describe, [name, *self._parts(name)])
        return " ".join(f"{file.size} {file.version}" for file in files)

    def has_changed(self, name: str) -> bool:
        """Since it was described. A server that has fallen silent has changed nothing that was read from it."""
        try:
            return name not in self.assets and self._on_host(name, lambda: self._describe_now(name)) != self.describe(
                name
            )
        except OSError:
            return False

    def _parts(self, name: str) -> list[str]:
        if not name.lower().endswith(".shp"):
            return []
        parts = [name[:-4] + (ending.upper() if name[-3:].isupper() else ending) for ending in SHAPEFILE_PARTS]
        path, mark, query = self.address(name).partition("?")
        for part in parts:
            self._addresses[part] = path[:-4] + part[-4:] + mark + query
        return self.ask(name, lambda: [part for part in parts if self._exists(part)], "parts")

    def _exists(self, name: str) -> bool:
        try:
            return bool(self._describe_now(name))
        except FileNotFoundError:
            return False

    def copy_of(self, name: str) -> Path:
        """Downloads the file, unless this version of it is here."""
        from filelock import FileLock

        versions = downloads_folder() / _short_hash(name)
        folder, parts = versions / _short_hash(self.signature(name)), [*self._parts(name), name]
        files = [folder / _safe_file_name(self.describe(part).file_name) for part in parts]
        if not files[-1].exists():
            downloads_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(versions / "lock"):
                for part, file in zip(parts, files, strict=True):
                    if not file.exists():
                        self._download(part, file)
                for older in (each for each in versions.iterdir() if each.is_dir() and each != folder):
                    shutil.rmtree(older, ignore_errors=True)
        return files[-1]

    def _download(self, name: str, file: Path) -> None:
        log.info("Downloading %s", name)
        draft = file.with_name(f".{file.name}.partial")
        try:
            download(self._opener(name), self.describe(name), draft)
        except OSError as error:
            raise error if error.errno else UnreachableError(name, error) from None
        if self.has_changed(name):
            draft.unlink()
            raise EarthtallyError(f"{name} changed while it was being downloaded. Run again.")
        draft.replace(file)

    def in_parts(self, name: str) -> FileInParts | None:
        """None if its server sends only whole files."""
        file = self.describe(name)
        return FileInParts(self._opener(name), file.size) if file.has_ranges and file.size else None

    def for_gdal(self, name: str) -> str:
        return _service(address := self.address(name)).for_gdal(address)

    def _opener(self, name: str) -> OpenFrom:
        return lambda start, end: _service(address := self.address(name)).open_from(address, start, end)


def downloads_folder() -> Path:
    """Outside the lake, which holds no household's row, and shared by all of a user's studies."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "earthtally")


def _service(address: str) -> Any:
    if address.startswith(BUCKETS):
        return buckets
    if address.startswith(WEB):
        from . import web

        return web
    raise EarthtallyError(f"There is no way to tell whether {address} has changed. Name it by an https:// address.")


def _as_url(name: str) -> str:
    """A VRT names its sources in GDAL's own forms."""
    if name.startswith("/vsicurl?"):
        return parse_qs(name.partition("?")[2]).get("url", [name])[0]
    return IN_GDALS_FORM.sub(r"\1://", re.sub(r"^/vsicurl\w*/", "", name), count=1) if name.startswith("/vsi") else name


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _safe_file_name(name: str) -> str:
    """A server chooses it."""
    return re.sub(r"[^\w.()+= -]", "_", name).lstrip(".")[-120:] or "download"
