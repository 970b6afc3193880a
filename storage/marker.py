"""`lake.json`, which makes a folder a lake, and says which format it has and whose it is."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ..core.errors import EarthtallyError
from ..core.files import DRAFT_NAME, read_note, write_note
from .folders import NO_ROWS

FORMAT_VERSION = 2
MARKER = "lake.json"
# What a folder may hold and still count as empty. Dagster's settings may be put in place before the first run.
HARMLESS = {"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore", "dagster"}


@dataclass(frozen=True)
class Owner:
    """The study that a lake holds the results of."""

    file: str
    file_from_lake: str
    """The same path, relative to the lake, which holds when the two are moved together."""
    text: str
    """A digest of the study file."""
    inputs: list[str]
    """A digest of each path that the study names."""


@dataclass(frozen=True)
class Marker:
    format_version: int
    study: Owner | None = None

    def write(self, root: Path) -> None:
        write_note(root / MARKER, asdict(self))

    def owner_file(self, root: Path) -> Path | None:
        """Where the lake's study is now, if it can still be found."""
        places = [root / self.study.file_from_lake, Path(self.study.file)] if self.study else []
        return next((place.resolve() for place in places if place.is_file()), None)


def read_marker(root: Path) -> Marker | None:
    """None if the folder is not a lake. One that lost its marker is known by its tables, and migrated again."""
    note = read_note(root / MARKER)
    if not isinstance(version := note.get("format_version"), int):
        return Marker(1) if any(root.glob(f"tables/*/{NO_ROWS}.parquet")) else None
    if version > FORMAT_VERSION:
        raise EarthtallyError(
            f"The lake at {root} has format {version}, and this earthtally reads up to {FORMAT_VERSION}. "
            "Upgrade earthtally."
        )
    return Marker(version, Owner(**note["study"]) if note.get("study") else None)


def require_empty(root: Path) -> None:
    names = sorted(os.listdir(root)) if root.exists() else []  # noqa: PTH208
    others = [name for name in names if name not in HARMLESS and not DRAFT_NAME.fullmatch(name)]
    if others and read_marker(root) is None:  # Another process may have made the lake a moment ago.
        raise EarthtallyError(f'{root} holds "{others[0]}" and is not a lake. Give --lake a new or empty folder.')
