"""Progress as log lines, so that the terminal and Dagster's log show the same thing."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("earthtally")
log.setLevel(logging.INFO)

REPORT_EVERY_S = 15


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield the items, and now and then log how many are done and the time left."""
    start = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - reported >= REPORT_EVERY_S and done < total:
            reported = now
            log.info("%s: %d of %d, %s left", label, done, total, duration((now - start) / done * (total - done)))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
