"""From a user's file, packed or not, to its bytes and its text."""

import io
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl
import pyarrow as pa

from ..core.errors import EarthtallyError, PastLimitError
from ..core.text import decode

MAX_TABLE_BYTES = 2 * 2**30
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


@dataclass(frozen=True)
class Member:
    """A plain file, or one that was packed in another."""

    name: str
    open: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


def decode_all(cells: Sequence[bytes]) -> list[str]:
    """The cells of one column, which share an encoding."""
    return decode(b"\0".join(cell.replace(b"\0", b"") for cell in cells)).split("\0") if cells else []


def respelled(texts: Sequence[str]) -> list[str]:
    """Text that was read as Latin-1, which keeps every byte, as it was meant."""
    return list(texts) if all(map(str.isascii, texts)) else decode_all([text.encode("latin1") for text in texts])


def respelled_column(column: pl.Series) -> pl.Series:
    texts = column.filter(column.str.len_bytes() > column.str.len_chars()).unique().sort().to_list()
    return column.replace(texts, respelled(texts)) if texts else column


def members(path: Path) -> list[Member]:
    if path.suffix.lower() == ".zip":
        return [_unpacked(name, partial(_unzip, path, name)) for name in zip_names(path)]
    if path.suffix.lower() in COMPRESSIONS:
        return [_unpacked(path.stem, partial(_decompress, path))]
    return [Member(path.name, partial(path.open, "rb"))]


def zip_names(path: Path) -> list[str]:
    """Its files, less those that macOS adds."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    except zipfile.BadZipFile:
        raise EarthtallyError(f"{path.name} is not a whole zip file. Download it again.") from None
    return sorted(name for name in names if not PurePosixPath(name).name.startswith("."))


def refuse_if_huge(path: Path, size: int | None = None) -> None:
    if (path.stat().st_size if size is None else size) > MAX_TABLE_BYTES:
        raise PastLimitError(
            f"{path.name} is too large: the limit for a table is {MAX_TABLE_BYTES // 2**30} GiB, once unpacked. "
            "Keep only the rows and columns that the study uses."
        )


def _unpacked(name: str, unpack: Callable[[], bytes]) -> Member:
    """Into memory, once, and only if it is read."""
    unpack = cache(unpack)
    return Member(name, lambda: io.BytesIO(unpack()))


def _unzip(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        refuse_if_huge(path, archive.getinfo(name).file_size)
        try:
            return archive.read(name)
        except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
            raise EarthtallyError(f"{name} cannot be unpacked from {path.name}: {error}") from None


def _decompress(path: Path) -> bytes:
    with path.open("rb") as file, pa.CompressedInputStream(file, COMPRESSIONS[path.suffix.lower()]) as unpacked:
        raw = unpacked.read(MAX_TABLE_BYTES + 1)
    refuse_if_huge(path, len(raw))
    return raw
