"""Progress as log lines, so that the terminal and Dagster's log show the same thing."""

import logging
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("earthtally")
log.setLevel(logging.INFO)

REPORT_EVERY_S = 15


def track(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    """Yield the items, and now and then log how many are done and the time left."""
    start = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == 1:
            start = now  # The first item also pays for loading models, so it says little about the rest.
        if now - reported >= REPORT_EVERY_S and total is None:
            reported = now
            log.info("%s: %d", label, done)
        elif now - reported >= REPORT_EVERY_S and total and done < total:
            reported = now
            left = f", {duration((now - start) / (done - 1) * (total - done))} left" if done > 1 else ""
            log.info("%s: %d of %d%s", label, done, total, left)


@cache
def warn_once(message: str) -> None:
    """For what a reader notices, since a run may read a file more than once."""
    log.warning("%s", message)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
