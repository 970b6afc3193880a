"""What this process may compute on. Nothing here imports PyTorch."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")

_wanted = {"device": "auto"}


def want_device(device: str) -> None:
    _wanted["device"] = device


def wanted_device() -> str:
    return _wanted["device"]


def cores() -> int:
    """In a container, these are fewer than the machine's: it is tied to some, or given a quota of their time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _quota(CGROUPS) or allowed)


@cache
def _quota(cgroups: Path) -> int | None:
    """joblib knows this too, but importing it would slow every command."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroups / file).read_text() for file in files).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None
