"""The lake's copy of the analyst's own views."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..core.files import read_note, write_note
from .lake import Lake


@dataclass(frozen=True)
class OwnView:
    file: str
    """As the study spells it."""
    text: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.file).stem


def read_own_views(lake: Lake) -> list[OwnView]:
    return [OwnView(file, text) for file, text in read_note(lake.root / "views.json").items()]


def write_own_views(lake: Lake, views: list[OwnView]) -> None:
    if views != read_own_views(lake):
        with suppress(OSError):  # A full or read-only disk must not stop a query.
            write_note(lake.root / "views.json", {view.file: view.text for view in views})
