"""Writing a file so that no reader ever sees part of it."""

import os
import signal
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ASIDE_SUFFIX = ".partial"
READER_PATIENCE_S = 10


@contextmanager
def written_aside(
    path: Path, keep_suffix: bool = False, replace: Callable[[Path, Path], object] = os.replace
) -> Iterator[Path]:
    """A path to write to, which replaces `path` only if the block ends well. No glob for its suffix matches it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex}{ASIDE_SUFFIX}{path.suffix * keep_suffix}")
    try:
        yield aside
        with aside.open("rb") as file:
            os.fsync(file.fileno())
        replace(aside, path)
    finally:
        aside.unlink(missing_ok=True)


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
    source.replace(target)
