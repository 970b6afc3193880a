"""The files that a study names: globs, and the sidecars that belong to each file."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic_core import core_schema

from ..core.errors import EarthtallyError

APPENDED_SIDECARS = (".aux.xml", ".msk", ".ovr")
SIBLING_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tif": (".tfw", ".wld"),
    ".tiff": (".tfw", ".wld"),
    ".jpg": (".jgw", ".wld"),
    ".png": (".pgw", ".wld"),
    ".jp2": (".j2w", ".wld"),
}


@dataclass
class Paths:
    """A path, a glob or a list of them, relative to the study file."""

    patterns: tuple[str, ...]
    root: Path = Path()
    key: str = ""
    """Where the study file says so, for messages."""

    def names(self, hidden: bool = False) -> list[str]:
        """The matches as the study spells them, so that they survive a move of the study."""
        found: set[str] = set()
        for pattern in self.patterns:
            spelled = Path(pattern).expanduser()
            if (self.root / spelled).exists():
                found.add(spelled.as_posix())
                continue
            wild = str(Path(*map(_any_case, spelled.parts)))
            matches = glob.glob(wild, root_dir=self.root, recursive=True, include_hidden=hidden)  # noqa: PTH207
            if not matches:
                raise EarthtallyError(f'No file matches "{pattern}" ({self.key}), looking from {self.root}.')
            found.update(match.replace(os.sep, "/") for match in matches)
        return sorted(found)

    def all(self) -> list[Path]:
        return [self.root / name for name in self.names()]

    def one(self) -> Path:
        first, *others = self.all()
        if others:
            raise EarthtallyError(f"{self.key} takes one file, but matches {first.name}, {others[0].name} and so on.")
        return first

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls._parse)

    @classmethod
    def _parse(cls, value: Any) -> "Paths":
        patterns = value if isinstance(value, list) else [value]
        if not patterns or not all(isinstance(pattern, str) and pattern for pattern in patterns):
            raise ValueError("should be a path, a glob or a list of them")
        return cls(tuple(patterns))


class Parts:
    """Finds every file whose bytes decide what a path holds. Each folder is listed once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[str, dict[str, os.DirEntry[str]]] = {}

    def of(self, name: str) -> list[str]:
        """The file and its sidecars, a VRT's sources, or the contents of a folder such as a geodatabase."""
        folder, slash, file = name.rpartition("/")
        folder += slash
        if folder not in self._folders:
            place = self._root / folder
            self._folders[folder] = {entry.name: entry for entry in os.scandir(place)} if place.is_dir() else {}
        entries = self._folders[folder]
        if file not in entries:
            return [name] if (self._root / name).is_file() else []
        if entries[file].is_dir():
            inside = sorted(path.name for path in (self._root / name).iterdir() if path.suffix != ".lock")
            return [part for child in inside for part in self.of(f"{name}/{child}")]

        stem, dot, ending = file.rpartition(".")
        siblings = SIBLING_SIDECARS.get(dot + ending.lower(), ())
        sidecars = [file + end for end in APPENDED_SIDECARS] + [stem + e for s in siblings for e in (s, s.upper())]
        parts = [name, *(folder + sidecar for sidecar in sidecars if sidecar in entries)]
        if ending.lower() == "vrt":
            parts += [part for source in self._vrt_sources(name) if source != name for part in self.of(source)]
        return parts

    def _vrt_sources(self, name: str) -> list[str]:
        try:
            tags = list(ElementTree.parse(self._root / name).iter())
        except ElementTree.ParseError:
            return []  # Indexing reports the broken file by name.
        sources = {tag.text for tag in tags if tag.tag in ("SourceFilename", "SourceDataset") and tag.text}
        return sorted(Path(os.path.normpath(Path(name).parent / source)).as_posix() for source in sources)


def _any_case(part: str) -> str:
    """`*.tif` also matches `A.TIF`: a scene left out for its letter case would be a silent gap."""
    if "[" in part or not glob.has_magic(part):
        return part
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", part)
