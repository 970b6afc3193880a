"""Writing a file so that no reader ever sees part of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ASIDE_SUFFIX = ".partial"


@contextmanager
def written_aside(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """A path to write to, which replaces `path` only if the block ends well. No glob for its suffix matches it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex}{ASIDE_SUFFIX}{path.suffix * keep_suffix}")
    try:
        yield aside
        with aside.open("rb") as file:
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
