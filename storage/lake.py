"""The lake's folder: one Parquet file per table partition, each stamped with what made it."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ..core.errors import EarthtallyError
from ..core.files import ASIDE_SUFFIX, replace_when_unread, written_aside
from ..core.progress import log
from .schema import Table
from .tables import PACKED, TABLES

FORMAT_VERSION = 1
STAMP_KEY = b"earthtally"
NO_ROWS = "_no_rows"  # An empty file in every table's folder, so that its view answers before anything is written.


@dataclass(frozen=True)
class Stamp:
    inputs: dict[str, str]
    """A digest of each thing that the partition was made from."""
    content: str
    """A digest of the rows. Downstream work depends on this, so a rerun with the same result stops there."""


@dataclass(frozen=True)
class Attempts:
    fingerprint: str
    count: int
    error: str | None
    """None while the last attempt runs, or if it was killed."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def region_of(key: str) -> str:
    """A cell's key ends in its quadkey. Without the last four digits it names a square of 16 × 16 cells."""
    return key[:-4]


class Lake:
    def __init__(self, root: Path | str) -> None:
        """Refuses a lake of a newer format, and writes nothing."""
        self.root = Path(root).resolve()
        self.cache = self.root / "cache"
        self.dagster_home = self.root / "dagster"
        self.catalog = self.root / "lake.duckdb"
        self.report = self.root / "report.html"
        self._marker = self.root / "lake.json"
        if self.exists and (version := json.loads(self._marker.read_text())["format_version"]) > FORMAT_VERSION:
            raise EarthtallyError(
                f"The lake at {self.root} has format {version}, and this earthtally reads up to {FORMAT_VERSION}. "
                "Upgrade earthtally."
            )

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    def create(self) -> "Lake":
        """Add whatever the folder lacks."""
        try:
            if not self.exists:
                # `prune` deletes inside these, so they must not be a user's own.
                taken = [name for name in ("tables", "weights", "cache", "aside") if (self.root / name).exists()]
                if taken and not self.exists:
                    raise EarthtallyError(f'{self.root} holds "{taken[0]}" but is not a lake. Pass another --lake.')
                with written_aside(self._marker) as aside:
                    aside.write_text(json.dumps({"format_version": FORMAT_VERSION}))
            self.cache.mkdir(exist_ok=True)
            for table in TABLES:
                if not self.path(table, NO_ROWS).exists():
                    with written_aside(self.path(table, NO_ROWS)) as aside:
                        pq.write_table(table.schema.empty_table(), aside)
        except OSError as error:
            raise EarthtallyError(f"Cannot write a lake at {self.root}: {error.strerror}. Pass --lake.") from None
        return self

    def path(self, table: Table, key: str) -> Path:
        return self.root.joinpath("tables", table.name, f"{key}.parquet")

    def pack(self, table: Table, region: str) -> Path:
        return self.cache / "packs" / table.name / f"{region}.pack"

    def unpacked_mark(self, region: str) -> Path:
        return self.cache / "packs" / "unpacked" / region

    def unpacked_regions(self) -> set[str]:
        return {path.name for path in self.cache.glob("packs/unpacked/*")}

    def _will_change(self, tables: Iterable[Table], key: str) -> None:
        if any(table in PACKED for table in tables):
            mark = self.unpacked_mark(region_of(key))
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()

    def keys(self, table: Table) -> set[str]:
        names = [entry.name for entry in os.scandir(self.path(table, NO_ROWS).parent)]
        return {name.removesuffix(".parquet") for name in names if name.endswith(".parquet")} - {NO_ROWS}

    def read(self, table: Table, keys: Iterable[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        paths = [self.path(table, key) for key in keys] or [self.path(table, NO_ROWS)]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False).select(columns or pl.all()).collect()

    def stamp(self, tables: Sequence[Table], key: str) -> Stamp | None:
        """None unless all the tables that one step writes hold the partition from the same attempt."""
        first, *others = (_read_stamp(self.path(table, key)) for table in tables)
        return first if all(other == first for other in others) else None

    def write(self, rows: Mapping[Table, pl.DataFrame], key: str, inputs: dict[str, str]) -> None:
        """Write every table aside, then rename them in order. The rows must already conform."""
        hashes = [hashlib.sha256(frame.hash_rows(0).to_numpy().tobytes()).hexdigest() for frame in rows.values()]
        stamp = json.dumps(asdict(Stamp(inputs, digest(hashes))))
        self._will_change(rows, key)
        self._write(list(rows.items()), key, stamp)

    def _write(self, rows: list[tuple[Table, pl.DataFrame]], key: str, stamp: str) -> None:
        *earlier, (table, frame) = rows
        with written_aside(self.path(table, key), replace=replace_when_unread) as aside:
            arrow = frame.to_arrow().cast(table.schema)
            with pq.ParquetWriter(aside, table.schema, compression="zstd") as writer:
                writer.write_table(arrow, row_group_size=122_880)
                writer.add_key_value_metadata({STAMP_KEY: stamp})
            if earlier:
                self._write(earlier, key, stamp)

    def set_aside(self, tables: Sequence[Table], key: str, stay_visible: bool = False) -> None:
        """Keep a result out of the views, to come back free if what made it does."""
        self._will_change(tables, key)
        for table in reversed(tables):
            path = self.path(table, key)
            if stamp := _read_stamp(path):
                kept = self._aside(table, key, stamp.inputs)
                kept.parent.mkdir(parents=True, exist_ok=True)
                if stay_visible:
                    with written_aside(kept) as aside:
                        shutil.copyfile(path, aside)
                else:
                    path.replace(kept)
            elif not stay_visible:
                path.unlink(missing_ok=True)

    def restore(self, tables: Sequence[Table], key: str, inputs: dict[str, str]) -> bool:
        kept = [self._aside(table, key, inputs) for table in tables]
        if not all(path.exists() for path in kept):
            return False
        self.set_aside(tables, key, stay_visible=True)
        for table, path in zip(tables, kept, strict=True):
            replace_when_unread(path, self.path(table, key))
        return True

    def _aside(self, table: Table, key: str, inputs: dict[str, str]) -> Path:
        return self.root / "aside" / table.name / f"{key}.{digest(inputs)}.kept"

    def keep_weights(self, file: Path) -> str:
        """Copy a model file into the lake under its hash, and return that path."""
        with file.open("rb") as source:
            name = f"weights/{hashlib.file_digest(source, 'sha256').hexdigest()[:20]}.pt"
        if not (self.root / name).exists():
            with written_aside(self.root / name) as aside:
                shutil.copyfile(file, aside)
        return name

    def attempts(self, step: str, key: str) -> Attempts | None:
        try:
            return Attempts(**json.loads((self.root / "attempts" / step / key).read_text()))
        except FileNotFoundError:
            return None

    def record_attempts(self, step: str, key: str, attempts: Attempts | None) -> None:
        path = self.root / "attempts" / step / key
        if attempts is None:
            path.unlink(missing_ok=True)
            return
        with written_aside(path) as aside:
            aside.write_text(json.dumps(asdict(attempts)))

    def lock(self, name: str) -> FileLock:
        """An operating-system lock, which dies with its process."""
        (self.root / "locks").mkdir(exist_ok=True)
        return FileLock(self.root / "locks" / name)

    @contextmanager
    def writing(self, wait: bool = True) -> Iterator[None]:
        """One writer at a time, so that no step reads what another is replacing. Readers never wait."""
        lock = self.lock("writer")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise
            log.info("Waiting for another run on this lake")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def unused(self) -> list[Path]:
        """What `prune` may delete: results set aside, weights that no table names, their caches, and debris."""
        naming = [table for table in TABLES if "weights" in table.schema.names]
        used = {Path(name).stem for table in naming for name in self.read(table, self.keys(table))["weights"].unique()}
        weights = [path for path in self.root.glob("weights/*.pt") if path.stem not in used]
        caches = [path for path in self.cache.glob("models/*") if path.name not in used]
        folders = ("tables/*", "weights", "cache/packs/*")
        debris = [path for folder in folders for path in self.root.glob(f"{folder}/.*{ASIDE_SUFFIX}")]
        return sorted([*self.root.glob("aside/*/*"), *weights, *caches, *self.cache.glob("training/*"), *debris])

    def model_cache(self, weights: str) -> Path:
        """Where exports and features that follow from a model file are kept."""
        return self.cache / "models" / Path(weights).stem

    @contextmanager
    def training_folder(self, fingerprint: str) -> Iterator[Path]:
        """Room for staged pixels and checkpoints. It outlives an interruption, so that training resumes."""
        folder = self.cache / "training" / fingerprint
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def _read_stamp(path: Path) -> Stamp | None:
    try:
        return Stamp(**json.loads((pq.read_metadata(path).metadata or {})[STAMP_KEY]))
    except (FileNotFoundError, pa.ArrowInvalid, KeyError):
        return None  # Absent or damaged: either way it is made again.
