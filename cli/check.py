"""`earthtally check`."""

import shutil
import tempfile
import textwrap
from pathlib import Path

from ..assets.registry import open_plan
from ..core.errors import RunFailedError
from ..core.hardware import cores
from ..preflight.checklist import Checklist
from ..preflight.study import check_study
from ..reports.wording import counted
from ..storage.lake import Lake
from ..storage.marker import require_empty

MOST_COLUMNS = 120


def print_check(study: Path, lake: Path) -> None:
    """Where there is no lake yet, none is left behind."""
    if not (has_lake := Lake(lake).exists):
        require_empty(lake)
    with tempfile.TemporaryDirectory() as scratch:
        checklist = check_study(open_plan(study, lake if has_lake else Path(scratch)))
        _print_readings(checklist)
        if faults := checklist.faults:
            raise RunFailedError(faults, f"Mend {'this' if len(faults) == 1 else 'these'}, and check again.")
        print(_outlook(checklist))


def _print_readings(checklist: Checklist) -> None:
    width, section = min(shutil.get_terminal_size((MOST_COLUMNS, 0)).columns, MOST_COLUMNS), None
    for reading in checklist.readings:
        if reading.section != section:
            print(f"\n[{reading.section}]" if section else f"[{reading.section}]")
            section = reading.section
        print(f"  {reading.key}" + (": cannot be used, as the error below says" if reading.has_fault else ""))
        for line in [*reading.facts, *(f"Look again: {doubt}" for doubt in reading.doubts)]:
            text = checklist.plan.shareable(line)
            print(textwrap.fill(text, width, initial_indent=" " * 4, subsequent_indent=" " * 6, break_long_words=False))
    print(flush=True)


def _outlook(checklist: Checklist) -> str:
    if not checklist.plan.steps:
        return "The study has no sections yet, so there is nothing to check."
    doubts = sum(len(reading.doubts) for reading in checklist.readings)
    text = "Every input can be read." + (
        f" Look again at the {counted(doubts, 'thing')} marked above." if doubts else ""
    )
    if not (seconds := checklist.seconds()):
        return f"{text} Everything is fresh, so a run has nothing to do."
    longest, total = max(seconds, key=seconds.__getitem__), sum(seconds.values())
    mostly = f", most of it for {longest}" if seconds[longest] > total / 2 else ""
    machine = counted(cores(), "core") + (" and a GPU" if checklist.has_gpu else "")
    return f"{text}\nThe run should take about {_roughly(total)} on {machine}{mostly}. It may be half or twice that."


def _roughly(seconds: float) -> str:
    for unit, length, least in (("day", 86_400, 2), ("hour", 3600, 1.5), ("minute", 60, 0.9)):
        if seconds >= least * length:
            return counted(float(f"{seconds / length:.2g}"), unit)
    return counted(max(10, round(seconds, -1)), "second")
