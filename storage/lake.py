"""The lake's folder: one Parquet file per table partition, each stamped with what made it."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from ..core.errors import EarthtallyError
from ..core.files import (
    file_hash,
    read_note,
    replace_patiently,
    replace_when_unread,
    signature,
    write_note,
    written_aside,
)
from ..core.progress import log
from .folders import NO_ROWS, StampedFolder
from .marker import FORMAT_VERSION, Marker, Owner, read_marker, require_empty
from .migrations import WIDENED, add_new_columns
from .schema import Table
from .stamps import Stamp, digest, read_stamp, write_stamped
from .tables import TABLES, WITH_WEIGHTS
from .tables.lake import REPORT


@dataclass(frozen=True)
class Attempts:
    fingerprint: str
    count: int
    error: str | None
    """None while the last attempt runs, or if it was killed."""


class Lake:
    def __init__(self, root: Path | str) -> None:
        """Refuses a lake of a newer format, and writes nothing."""
        self.root = Path(root).resolve()
        self.cache = self.root / "cache"
        self.dagster_home = self.root / "dagster"
        self.catalog = self.root / "lake.duckdb"
        self.report = self.root / "report.html"
        self.marker = read_marker(self.root)
        self._folders: dict[str, StampedFolder] = {}
        self._hashed_weights: dict[tuple[str, str], str] = {}

    @property
    def exists(self) -> bool:
        return self.marker is not None

    @property
    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    def create(self) -> "Lake":
        """Make a lake of an empty folder, or add whatever a lake lacks. A read-only one is left as it is."""
        if self.exists and not self.is_writable:
            return self
        try:
            if self.marker is None:
                require_empty(self.root)
                self._mark(Marker(FORMAT_VERSION))
            elif self.marker.format_version < FORMAT_VERSION:
                for table in WIDENED:
                    add_new_columns(table, self.folder(table))
                self._mark(Marker(FORMAT_VERSION))
            for table in TABLES:
                write_no_rows(table, self.folder(table))
        except OSError as error:
            raise EarthtallyError(f"Cannot write a lake at {self.root}: {error.strerror or error}.") from None
        return self

    def belong_to(self, study: Owner) -> None:
        if self.is_writable and self.marker != (marker := Marker(FORMAT_VERSION, study)):
            self._mark(marker)

    def _mark(self, marker: Marker) -> None:
        marker.write(self.root)
        self.marker = marker

    def folder(self, table: Table) -> StampedFolder:
        return self._folder(f"tables/{table.name}", ".parquet")

    def pack_folder(self, name: str) -> StampedFolder:
        return self._folder(f"cache/packs/{name}", ".pack")

    def _folder(self, name: str, suffix: str) -> StampedFolder:
        if name not in self._folders:
            memory = self.cache / "checked" / f"{name.replace('/', '.')}.json"
            self._folders[name] = StampedFolder(self.root / name, suffix, memory)
        return self._folders[name]

    def path(self, table: Table, key: str) -> Path:
        return self.folder(table).file(key)

    def name_of(self, path: Path) -> str:
        """A file's path within the lake, for messages."""
        return path.relative_to(self.root).as_posix()

    def keys(self, table: Table) -> set[str]:
        return self.folder(table).listing().keys

    def read(self, table: Table, keys: Iterable[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        folder, frames = self.folder(table), []
        for key in keys:
            if folder.stamp(key) is None:
                raise EarthtallyError(f"{self.fault([table], key) or 'A partition is missing'}. Run the study again.")
            with folder.file(key).open("rb") as file:
                frames.append(pl.read_parquet(file, columns=list(columns) if columns else None))
        # A read-only lake of format 1 cannot be given its new columns.
        return pl.concat([table.empty().select(columns or pl.all()), *frames], how="diagonal", rechunk=True)

    def stamp(self, tables: Sequence[Table], key: str) -> Stamp | None:
        """None unless all the tables that one step writes hold the partition, intact and from the same attempt."""
        first, *others = (self.folder(table).stamp(key) for table in tables)
        return first if all(other == first for other in others) else None

    def fault(self, tables: Sequence[Table], key: str) -> str | None:
        """Which of a partition's files is damaged or lost, counting the model file or page that its rows name."""
        for table in tables:
            if self.folder(table).is_damaged(key):
                return f"{self.name_of(self.path(table, key))} is damaged"
        return self.lost_file(tables, key) if self.stamp(tables, key) else None

    def lost_file(self, tables: Sequence[Table], key: str) -> str | None:
        """What is wrong with the files that an intact partition's rows name."""
        if REPORT in tables and not self.report.exists():
            return f"{self.report.name} is missing"
        if REPORT in tables and (b"\0" in (page := self.report.read_bytes()) or b"</html>" not in page):
            return f"{self.report.name} is damaged"
        for table in tables:
            for name in self.read(table, [key], ["weights"])["weights"] if table in WITH_WEIGHTS else []:
                if not self._has_weights(name):
                    return f"{name} is {'damaged' if (self.root / name).exists() else 'missing'}"
        return None

    def write(self, rows: Mapping[Table, pl.DataFrame], key: str, inputs: dict[str, str]) -> None:
        """The rows must already conform."""
        hashes = [hashlib.sha256(frame.hash_rows(0).to_numpy().tobytes()).hexdigest() for frame in rows.values()]
        self.write_as(rows, Stamp(inputs, digest(hashes), key))

    def write_as(self, rows: Mapping[Table, pl.DataFrame], stamp: Stamp) -> None:
        """Write every table aside, then rename them in order."""
        assert stamp.key
        with ExitStack() as renames:
            for table, frame in reversed(list(rows.items())):
                aside = renames.enter_context(written_aside(self.path(table, stamp.key), replace=replace_when_unread))
                write_stamped(frame.to_arrow().cast(table.schema), aside, stamp)

    def outdate(self, tables: Sequence[Table], key: str) -> None:
        """Mark a partition as made by older code. Its rows stay in view until they are made again."""
        if stamp := self.stamp(tables, key):
            rows = {table: self.read(table, [key]) for table in tables}
            self.write_as(rows, replace(stamp, inputs=stamp.inputs | {"code": "0"}, key=key))

    def set_aside(self, tables: Sequence[Table], key: str, stay_visible: bool = False) -> None:
        """Keep a result out of the views, to come back free if what made it does."""
        for table in reversed(tables):
            path, stamp = self.path(table, key), self.folder(table).stamp(key)
            if stay_visible and stamp:
                with written_aside(self._aside(table, key, stamp.inputs)) as aside:
                    shutil.copyfile(path, aside)
            elif not stay_visible and path.exists():
                kept = self._aside(table, key, stamp.inputs if stamp else {"damaged": signature(path.stat())})
                kept.parent.mkdir(parents=True, exist_ok=True)
                replace_patiently(path, kept)

    def restore(self, tables: Sequence[Table], key: str, inputs: dict[str, str]) -> bool:
        """Bring back what these inputs once made, if all of it is there and intact."""
        kept, stamps = [self._aside(table, key, inputs) for table in tables], []
        if not all(path.exists() for path in kept):
            return False
        for path in kept:
            with path.open("rb") as file:
                stamps.append(read_stamp(file))
        if not all(stamp and stamp == stamps[0] for stamp in stamps):
            return False
        self.set_aside(tables, key, stay_visible=True)
        for table, path in zip(tables, kept, strict=True):
            replace_when_unread(path, self.path(table, key))
        return self.lost_file(tables, key) is None

    def _aside(self, table: Table, key: str, inputs: dict[str, str]) -> Path:
        return self.root / "aside" / table.name / f"{key}.{digest(inputs)}.kept"

    def keep_weights(self, file: Path) -> str:
        """Copy a model file into the lake under its hash, and return that path."""
        name = f"weights/{file_hash(file)}.pt"
        if not self._has_weights(name):
            with written_aside(self.root / name) as aside:
                shutil.copyfile(file, aside)
        return name

    def _has_weights(self, name: str) -> bool:
        if not (path := self.root / name).is_file():
            return False
        if (state := (name, signature(path.stat()))) not in self._hashed_weights:
            self._hashed_weights[state] = file_hash(path)
        return self._hashed_weights[state] == path.stem

    def attempts(self, step: str, key: str) -> Attempts | None:
        note = read_note(self.root / "attempts" / step / key)
        return Attempts(**note) if note else None

    def record_attempts(self, step: str, key: str, attempts: Attempts | None) -> None:
        path = self.root / "attempts" / step / key
        if attempts is None:
            path.unlink(missing_ok=True)
        else:
            write_note(path, asdict(attempts))

    def lock(self, name: str) -> FileLock:
        """An operating-system lock, which dies with its process."""
        if not self.is_writable:
            raise EarthtallyError(f"The lake at {self.root} is read-only. It can be queried, but not changed.")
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


def write_no_rows(table: Table, folder: StampedFolder) -> None:
    """Unless it is there, intact and with today's columns."""
    stamp = Stamp({}, digest(table.schema.names), NO_ROWS)
    if folder.stamp(NO_ROWS) != stamp:
        with written_aside(folder.file(NO_ROWS), replace=replace_when_unread) as aside:
            write_stamped(table.schema.empty_table(), aside, stamp)
