"""The other files that belong to a file."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from .remote import is_remote

APPENDED_SIDECARS = (".aux.xml", ".msk", ".ovr")
SIBLING_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tif": (".tfw", ".wld"),
    ".tiff": (".tfw", ".wld"),
    ".jpg": (".jgw", ".wld"),
    ".png": (".pgw", ".wld"),
    ".jp2": (".j2w", ".wld"),
}
IN_ARCHIVE = re.compile(r"/vsi(?:zip|tar|gzip|7z)/\{?(.+?\.(?:zip|tar|tgz|gz|7z))\}?(?:/.*)?", re.IGNORECASE)


class Parts:
    """Finds every file whose bytes decide what a path holds. Each folder is listed once."""

    def __init__(self, root: Path, name_of_url: Callable[[str], str] = str) -> None:
        self._name_of_url = name_of_url
        self._root = root
        self._folders: dict[str, dict[str, os.DirEntry[str]]] = {}

    def of(self, name: str) -> list[str]:
        """The file and its sidecars, a VRT's sources, or the contents of a folder such as a geodatabase."""
        if is_remote(name):
            return [name]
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
        places = sorted(_place_of(source, Path(name).parent) for source in sources)
        return [self._name_of_url(place) if is_remote(place) else place for place in places]


def _place_of(source: str, folder: Path) -> str:
    """The file that holds a VRT's source: the source itself, or the archive that it lies in."""
    if inside := IN_ARCHIVE.fullmatch(source):
        return _place_of(inside[1], folder)
    return source if is_remote(source) else Path(os.path.normpath(folder / source)).as_posix()
