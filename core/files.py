"""Writing a file so that no reader ever sees part of it, and telling whether one has changed."""

import hashlib
import json
import os
import re
import signal
import sys
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
READER_PATIENCE_S = 10
HASH_DIGITS = 20


def replace_patiently(source: Path, target: Path) -> None:
    """Windows refuses to move or replace a file while anyone has it open, be it a query or a virus scanner."""
    deadline = time.monotonic() + (READER_PATIENCE_S if sys.platform == "win32" else 0)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.02)
    source.replace(target)


@contextmanager
def atomic_write(
    path: Path, keep_suffix: bool = False, replace: Callable[[Path, Path], object] = replace_patiently
) -> Iterator[Path]:
    """A path to write to, which replaces `path` only if the block ends well. No glob for its suffix matches it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = path.suffix if keep_suffix else ""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial{suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:  # Windows flushes only a file that is open for writing.
            os.fsync(file.fileno())
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def replace_when_unread(source: Path, target: Path) -> None:
    """Wait a little for a moment at which nobody has the target open.

    DuckDB opens a Parquet file once for its footer and again for its rows, and its query fails if the file is replaced
    in between. Linux grants a write lease only on a file that is not open, which tells us when that cannot happen.
    """
    if sys.platform == "linux":
        import fcntl

        deadline = time.monotonic() + READER_PATIENCE_S
        # There may be no file yet, or no leases on this file system.
        with suppress(OSError), target.open("rb") as old:
            fcntl.fcntl(old, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal of a new reader would end this process.
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.fcntl(old, fcntl.F_SETLEASE, fcntl.F_WRLCK)
                    source.replace(target)
                    return
                time.sleep(0.002)
    replace_patiently(source, target)


def read_note(path: Path) -> dict[str, Any]:
    """A small JSON file of our own. One that is missing or damaged says nothing, and is written again."""
    try:
        note = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return note if isinstance(note, dict) else {}


def write_note(path: Path, note: dict[str, Any]) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(note), encoding="utf-8")


def signature(stat: os.stat_result) -> str:
    """What changes whenever a file's bytes do."""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_DIGITS]


def is_sound_archive(path: Path) -> bool:
    """NumPy and PyTorch save zip archives, whose checksums show any damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
        return False
