"""What each Parquet file of the lake says of itself: what made it, and a checksum of its own bytes.

DuckDB checks nothing as it reads, so a partly zeroed file can give wrong numbers without an error.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

STAMP_KEY = "earthtally"
CHECKSUM_KEY = "earthtally.sha256"
BLANK_CHECKSUM = "?" * 64
ROWS_PER_GROUP = 122_880
CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Stamp:
    inputs: dict[str, str]
    """A digest of each thing that the partition was made from."""
    content: str
    """A digest of the rows. Downstream work depends on this, so a rerun with the same result stops there."""
    key: str | None = None
    """The partition's key, which tells its file from a copy under another name. Format 1 did not record it."""

    def footer(self) -> dict[str, str]:
        """The metadata to write a file with, before `fill_in_checksum`."""
        return {STAMP_KEY: json.dumps(asdict(self)), CHECKSUM_KEY: BLANK_CHECKSUM}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def write_stamped(rows: pa.Table, path: Path, stamp: Stamp) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
        writer.write_table(rows, row_group_size=ROWS_PER_GROUP)
        writer.add_key_value_metadata(stamp.footer())
    fill_in_checksum(path)


def fill_in_checksum(path: Path) -> None:
    """The checksum is that of the whole file while its own place in the footer is still blank."""
    with path.open("r+b") as file:
        checksum, place = _checksum(file, BLANK_CHECKSUM)
        file.seek(place)
        file.write(checksum.encode())


def read_stamp(file: BinaryIO) -> Stamp | None:
    """Reads the whole file, and gives None if it is damaged."""
    try:
        parquet = pq.ParquetFile(file)
        footer = parquet.metadata.metadata or {}
        if recorded := footer.get(CHECKSUM_KEY.encode(), b"").decode():
            is_intact = _checksum(file, recorded)[0] == recorded
        else:  # Format 1 has no checksums, so the test is that every row can be decoded.
            is_intact = sum(batch.num_rows for batch in parquet.iter_batches()) == parquet.metadata.num_rows
        return Stamp(**json.loads(footer[STAMP_KEY.encode()])) if is_intact else None
    except OSError as error:
        if error.errno:  # The disk failed to answer, which says nothing of the file. Arrow's own have no number.
            raise
        return None
    except (pa.ArrowException, KeyError, TypeError, ValueError):
        return None


def _checksum(file: BinaryIO, written: str) -> tuple[str, int]:
    """The file's hash with the written checksum blanked, and where in the file that stands."""
    file.seek(-8, os.SEEK_END)
    footer_start = file.tell() - int.from_bytes(file.read(4), "little")
    file.seek(0)
    hashed = hashlib.sha256()
    for start in range(0, footer_start, CHUNK_BYTES):
        hashed.update(file.read(min(CHUNK_BYTES, footer_start - start)))
    footer = file.read()
    hashed.update(footer.replace(written.encode(), BLANK_CHECKSUM.encode()))
    return hashed.hexdigest(), footer_start + footer.rindex(written.encode())
