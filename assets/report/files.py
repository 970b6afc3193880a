"""The report's files in the lake. A file that is not ours is never replaced, and a page never hides that it is old."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from ...core.errors import EarthtallyError
from ...core.files import atomic_write
from ...planner.steps import safe_name
from ...reports.notice import banner, banner_for, with_banner
from ...storage.lake import Lake
from ...storage.upkeep import make_way

MAPS = "maps"
PAGE_MARKS = (b'<meta name="generator" content="earthtally">', b'<p class="limit">Made by earthtally.', b"\0" * 64)


def save_page(lake: Lake, html: str, notice: str) -> None:
    with lake.lock("report"):
        if lake.report.exists() and not _is_our_page(lake.report.read_bytes()):
            make_way(lake.report)
        with atomic_write(lake.report) as draft:
            draft.write_bytes(with_banner(html.encode(), notice))


def save_slides(lake: Lake, slides: dict[tuple[str, str], np.ndarray]) -> list[str]:
    """Those of surveys and sites that have left the report go."""
    from PIL import Image
    from PIL.PngImagePlugin import PngInfo

    files = {lake.root / MAPS / f"{subject}-{safe_name(name)}.png": rgb for (subject, name), rgb in slides.items()}
    for file in set((lake.root / MAPS).glob("*.png")) - files.keys():
        if _is_our_slide(file):
            file.unlink()
    for file, rgb in files.items():
        if file.exists() and not _is_our_slide(file):
            make_way(file)
        (signed := PngInfo()).add_text("Software", _signature(file))
        with atomic_write(file) as draft:
            Image.fromarray(rgb).save(draft, "png", pnginfo=signed, compress_level=3)
    return [lake.name_of(file) for file in files]


def announce_states(lake: Lake, states: pl.DataFrame) -> None:
    _announce(lake, banner_for(states))


def announce_broken_study(file: Path, root: Path) -> None:
    """If it is the lake's own study, nothing in the lake can be vouched for."""
    with suppress(EarthtallyError):
        lake = Lake(root)
        if lake.marker and lake.marker.owner_file(lake.root) == file.resolve():
            _announce(lake, banner("Its study file cannot be read, so the last run failed."))


def _announce(lake: Lake, notice: str) -> None:
    if not (lake.is_writable and lake.report.is_file()):
        return
    with suppress(OSError), lake.lock("report"):  # A full disk must not stop a query.
        page = lake.report.read_bytes()
        if _is_our_page(page) and (marked := with_banner(page, notice)) != page:
            with atomic_write(lake.report) as draft:
                draft.write_bytes(marked)


def _is_our_page(page: bytes) -> bool:
    """Or what a crash left of one."""
    return not page.strip() or any(mark in page for mark in PAGE_MARKS)


def _is_our_slide(file: Path) -> bool:
    return _signature(file).encode() in file.read_bytes()[:200]


def _signature(file: Path) -> str:
    """With the file's own name, so that a copy under another is the user's."""
    return f"earthtally ({file.name})"
