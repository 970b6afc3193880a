"""Timing and memory, for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import rasterio

from earthtally.assets.common import StudyPlan
from earthtally.assets.registry import open_plan
from earthtally.core.grid import Grid
from earthtally.sources.raster_files import grid_of

T = TypeVar("T")
EARTHTALLY = Path(sys.executable).with_name("earthtally")


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The best time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*command: object, cwd: Path | None = None) -> tuple[float, float]:
    """The seconds and the peak memory, in GB, of a new process."""
    start = time.perf_counter()
    child = subprocess.Popen([str(part) for part in command], cwd=cwd, stdout=subprocess.DEVNULL)
    peak = 0
    # The kernel's own count for a child starts from its parent's size, so the child's high-water mark is read instead.
    while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), peak)
        time.sleep(0.05)
    if child.wait():
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


def grid_in(scene: Path) -> Grid:
    with rasterio.open(scene) as raster:
        return grid_of(raster, scene.name)


def study(folder: Path, text: str) -> StudyPlan:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "earthtally.toml").write_text(text)
    return open_plan(folder / "earthtally.toml", folder / "lake")
