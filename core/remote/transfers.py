"""Getting a file's bytes, whole or in parts, from a server that may break off."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from ..progress import REPORT_EVERY_S, log
from . import RETRIES, RemoteFile, Stream

CHUNK_BYTES = 2**23

OpenFrom = Callable[[int, int | None], Stream]


def _chunks(open_from: OpenFrom, start: int, end: int | None, can_resume: bool) -> Iterator[bytes]:
    """Goes on from where a connection broke, for as long as each one brings something."""
    while end is None or start < end:
        began = start
        with closing(open_from(start, end if can_resume else None)) as stream:
            try:
                while chunk := stream.read(CHUNK_BYTES if end is None else min(CHUNK_BYTES, end - start)):
                    start += len(chunk)
                    yield chunk
            except OSError:
                if start == began or not can_resume:
                    raise
        if end is None:
            return
        if start < end and (start == began or not can_resume):
            raise OSError("its server keeps breaking off")


def download(open_from: OpenFrom, file: RemoteFile, draft: Path) -> None:
    """Adds to what an earlier try left in the draft."""
    can_resume, reported = file.has_ranges and file.size is not None, time.monotonic()
    for tries_left in reversed(range(RETRIES)):
        try:
            with draft.open("ab" if can_resume else "wb") as kept:
                for chunk in _chunks(open_from, kept.tell(), file.size, can_resume):
                    kept.write(chunk)
                    if time.monotonic() - reported > REPORT_EVERY_S:
                        whole = f" of {file.size / 1e6:,.0f}" if file.size else ""
                        log.info("Downloading %s: %s%s MB", file.file_name, f"{kept.tell() / 1e6:,.0f}", whole)
                        reported = time.monotonic()
            return
        except OSError as error:
            if not tries_left or error.errno:  # Only this machine's faults, such as a full disk, have a number.
                raise


class FileInParts(io.RawIOBase):
    """A remote file that fetches only what is read."""

    def __init__(self, open_from: OpenFrom, size: int) -> None:
        self._open_from, self._size, self._place = open_from, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._place, io.SEEK_END: self._size}[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._size, self._place + size)
        found = b"".join(_chunks(self._open_from, self._place, end, can_resume=True))
        self._place += len(found)
        return found
