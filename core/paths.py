"""The files that a study names: paths and globs, with how to read them."""

import datetime
import glob
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import core_schema

from .errors import EarthtallyError, listed, suggest
from .remote import is_remote
from .remote.servers import Servers

EDITORS_FILE = re.compile(r"(^|[/\\])(~\$[^/\\]*|Thumbs\.db|desktop\.ini)$")  # Left by Excel and by Windows.
DATE_IN_PATH = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?:\d{6})?(?!\d)")
CHOICE_KEYS = ("layer", "sheet", "variable")
FLAG_KEYS = ("nodata_is_zero", "categorical")
OPTION_KEYS = (*CHOICE_KEYS, "missing", *FLAG_KEYS)


@dataclass
class Paths:
    """A path, a glob, a URL or a list of them, relative to the study file, with the study's options for them."""

    patterns: tuple[str, ...]
    root: Path = Path()
    key: str = ""
    """Where the study file says so, for messages."""
    choice: str | None = None
    """The layer, sheet or variable to read."""
    missing: list[float] | dict[str, list[float]] | None = None
    """The values that mean no value: everywhere, or by column."""
    nodata_is_zero: bool | None = None
    categorical: bool | None = None
    servers: Servers = field(default_factory=Servers, compare=False, repr=False)

    def place(self, root: Path, key: str, servers: Servers) -> None:
        """From here on, only `servers` knows the whole of a URL."""
        self.root, self.key, self.servers = root, key, servers
        self.patterns = tuple(servers.name(pattern) if is_remote(pattern) else pattern for pattern in self.patterns)

    def names(self, hidden: bool = False) -> list[str]:
        """The matches as the study spells them, so that they survive a move of the study."""
        found: set[str] = set()
        for pattern in self.patterns:
            if is_remote(pattern):
                found.update(self.servers.matches(pattern))
                continue
            spelled = Path(pattern).expanduser()
            if (self.root / spelled).exists():
                found.add(spelled.as_posix())
                continue
            wild = str(Path(*map(_any_case, spelled.parts)))
            matches = glob.glob(wild, root_dir=self.root, recursive=True, include_hidden=hidden)  # noqa: PTH207
            if all(map(EDITORS_FILE.search, matches)):
                raise EarthtallyError(f'No file matches "{pattern}" ({self.key}), looking from {self.root}.')
            found.update(match.replace(os.sep, "/") for match in matches if not EDITORS_FILE.search(match))
        return sorted(found)

    def file(self, name: str) -> Path:
        """One on a server is downloaded."""
        return self.servers.copy_of(name) if is_remote(name) else self.root / name

    def size(self, name: str) -> int:
        return (self.servers.describe(name).size or 0) if is_remote(name) else (self.root / name).stat().st_size

    def only(self, name: str) -> "Paths":
        """One of the files, with the same options."""
        return replace(self, patterns=(name,))

    def beside(self, name: str) -> "Paths":
        """Another file of the same study, with no options."""
        return Paths((name,), self.root, self.key, servers=self.servers)

    def all(self) -> list[Path]:
        return [self.file(name) for name in self.names()]

    def one(self) -> Path:
        first, *others = self.all()
        if others:
            raise EarthtallyError(f"{self.key} takes one file, but matches {first.name}, {others[0].name} and so on.")
        return first

    def options(self) -> list[object]:
        """What belongs in a fingerprint beside the files' contents."""
        options: list[object] = [self.choice, self.missing, self.nodata_is_zero]
        if self.categorical is not None:
            options.append(self.categorical)
        return options if any(option is not None for option in options) else []

    def missing_in(self, column: str = "") -> list[float] | None:
        """None where the study does not say."""
        if isinstance(self.missing, dict):
            return next((codes for name, codes in self.missing.items() if name.casefold() == column.casefold()), None)
        return self.missing

    def example(self, option: str) -> str:
        """The study's key as it would read with an option added."""
        files = json.dumps(self.patterns[0] if len(self.patterns) == 1 else self.patterns, ensure_ascii=False)
        return f"{self.key.removesuffix('.file')} = {{ file = {files}, {option} }}"

    def choose(self, path: Path, word: str, parts: Sequence[str], fitting: Sequence[str]) -> str:
        """The layer, sheet or variable that the study names, or else the only one that fits."""
        if self.choice:
            spellings = {part: (part, PurePosixPath(part).name, PurePosixPath(part).stem) for part in parts}
            fitting = [part for part in parts if self.choice.casefold() in map(str.casefold, spellings[part])]
            if not fitting:
                raise EarthtallyError(
                    f'{path.name} has no {word} "{self.choice}" ({self.key}). {suggest(self.choice, parts)}'
                )
        if len(fitting) > 1:
            example = self.example(f'{word} = "NAME"')
            raise EarthtallyError(
                f"{path.name} holds several {word}s that could be meant: {listed(fitting, 50)}. "
                f"Choose one with {example}."
            )
        return fitting[0]

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls._parse)

    @classmethod
    def _parse(cls, value: Any) -> "Paths":
        options = value if isinstance(value, dict) else {"file": value}
        for key in options.keys() - {"file", *OPTION_KEYS}:
            raise ValueError(f'has the unknown key "{key}". {suggest(key, ["file", *OPTION_KEYS]).rstrip(".")}')
        patterns = files if isinstance(files := options.get("file"), list) else [files]
        if not patterns or not all(isinstance(pattern, str) and pattern for pattern in patterns):
            raise ValueError("should be a path, a glob, a URL or a list of them")
        choice = next((str(options[key]) for key in CHOICE_KEYS if key in options), None)
        missing, flags = options.get("missing"), {key: options.get(key) for key in FLAG_KEYS}
        for codes in missing.values() if isinstance(missing, dict) else [missing or []]:
            if not (isinstance(codes, list) and all(isinstance(code, int | float) for code in codes)):
                raise ValueError('needs a list of numbers for "missing", as in [-99], or one for each column')
        for key, flag in flags.items():
            if not isinstance(flag, bool | None):
                raise ValueError(f'needs true or false for "{key}"')
        return cls(
            tuple(map(str, patterns)),
            choice=choice,
            missing=missing,
            nodata_is_zero=flags["nodata_is_zero"],
            categorical=flags["categorical"],
        )


def date_in_path(name: str) -> datetime.date | None:
    """The first date in the file's name, or else in its nearest folder that has one."""
    for text in [*reversed(name.split("/")), name]:
        for year, _, month, day in DATE_IN_PATH.findall(text):
            try:
                return datetime.date(int(year), int(month), int(day))
            except ValueError:
                continue
    return None


def _any_case(part: str) -> str:
    """`*.tif` also matches `A.TIF`: a scene left out for its letter case would be a silent gap."""
    if "[" in part or not glob.has_magic(part):
        return part
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", part)
