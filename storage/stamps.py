"""What each Parquet file of the lake says of itself: what made it, and a checksum of its own bytes.

DuckDB checks nothing as it reads, so a partly zeroed file can give wrong numbers without an error.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
    made_by: str | None = None
    """The version of earthtally. Format 1 did not record that either."""

    def footer(self) -> dict[str, str]:
        """The metadata to write a file with, before `fill_in_checksum`."""
        return {STAMP_KEY: json.dumps(asdict(self)), CHECKSUM_KEY: BLANK_CHECKSUM}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def digest_of_rows(tables: Sequence[pa.Table]) -> str:
    """From the values alone, so that no release of any library changes it. Polars' own hashes make no such promise."""
    hashed = hashlib.sha256()
    for column in (column for table in tables for column in table.columns):
        for part in _bytes_of(column):
            hashed.update(part)
    return hashed.hexdigest()[:20]


def _bytes_of(column: Any) -> Iterator[Any]:
    yield np.packbits(column.is_valid().to_numpy()).tobytes() + len(column).to_bytes(8, "little")
    values = column.drop_null()
    if pa.types.is_list(column.type):
        yield pc.call_function("list_value_length", [values]).to_numpy().tobytes()
        yield from _bytes_of(pc.call_function("list_flatten", [values]))
    elif column.type in (pa.string(), pa.binary()):
        yield pc.call_function("binary_length", [values]).to_numpy().tobytes()
        for chunk in (chunk for chunk in values.chunks if len(chunk)):
            _, offsets, letters = chunk.buffers()
            start, end = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
            yield letters[start:end] if letters else b""
    else:
        yield values.to_numpy().tobytes()


def write_stamped(rows: pa.Table, path: Path, stamp: Stamp) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
        writer.write_table(rows, row_group_size=ROWS_PER_GROUP)
        writer.add_key_value_metadata(stamp.footer())
    fill_in_checksum(path)


def write_stamped_batches(batches: Iterable[pa.Table], schema: pa.Schema, path: Path, stamp: Stamp) -> None:
    """The stamp's `content` is worked out on the way."""
    texts: Any = [field.name for field in schema if field.type == pa.string()]
    digests = []
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=texts) as writer:
        for rows in _in_groups(batches, schema):
            writer.write_table(rows)
            digests.append(digest_of_rows([rows]))
        writer.add_key_value_metadata(replace(stamp, content=digest(digests)).footer())
    fill_in_checksum(path)


def _in_groups(batches: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Of one size, so that the same rows give the same digest however they came."""
    waiting = schema.empty_table()
    for batch in batches:
        waiting = pa.concat_tables([waiting, batch])
        while len(waiting) >= ROWS_PER_GROUP:
            yield waiting.slice(0, ROWS_PER_GROUP)
            waiting = waiting.slice(ROWS_PER_GROUP)
    yield waiting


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
