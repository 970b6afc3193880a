"""The lake's folder: one Parquet file per table partition, each stamped with what made it."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import polars as pl
import pyarrow as pa
from filelock import FileLock, Timeout

from ..core.errors import EarthtallyError
from ..core.files import (
    atomic_write,
    read_note,
    replace_patiently,
    replace_when_unread,
    signature,
    write_note,
)
from ..core.progress import log
from ..core.version import VERSION
from .folders import NO_ROWS, StampedFolder
from .marker import FORMAT_VERSION, Marker, Owner, read_marker, require_empty
from .migrations import WIDENED, add_new_columns
from .model_store import ModelStore
from .schema import PLAIN_GEOMETRY, Table
from .stamps import Stamp, digest, digest_of_rows, read_stamp, write_stamped, write_stamped_batches
from .tables import TABLES, WITH_WEIGHTS
from .tables.destruction import REVIEW_PAGES
from .tables.lake import REPORT, REPORT_MAPS


@dataclass(frozen=True)
class Attempts:
    fingerprint: str
    count: int
    error: str | None
    """None while the last attempt runs, or if it was killed."""
    retry_at: float | None = None
    """Set where the work reads from a server, whose outage may pass."""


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
                    add_new_columns(table, self.folder(table), self.root / "aside" / table.name)
                self._mark(Marker(FORMAT_VERSION))
            for table in TABLES:
                write_no_rows(table.stored_schema, self.folder(table))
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
                frames.append(
                    pl.read_parquet(file, columns=list(columns) if columns else None).drop(PLAIN_GEOMETRY, strict=False)
                )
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
        pages = [self.report.name] if REPORT in tables else []
        for name in [*pages, *(self.read(REVIEW_PAGES, [key])["file"] if REVIEW_PAGES in tables else [])]:
            if not (self.root / name).exists():
                return f"{name} is missing"
            if b"\0" in (page := (self.root / name).read_bytes()) or b"</html>" not in page:
                return f"{name} is damaged"
        for name in self.read(REPORT_MAPS, [key])["file"] if REPORT_MAPS in tables else []:
            if not (self.root / name).exists():
                return f"{name} is missing"
        for table in tables:
            for name in self.read(table, [key], ["weights"])["weights"] if table in WITH_WEIGHTS else []:
                if not ModelStore(self.root).holds(name):
                    return f"{name} is {'damaged' if (self.root / name).exists() else 'missing'}"
        return None

    def write(self, rows: Mapping[Table, pl.DataFrame], key: str, inputs: dict[str, str]) -> None:
        """The rows must already conform."""
        content = digest_of_rows([frame.to_arrow().cast(table.schema) for table, frame in rows.items()])
        last = self.stamp(list(rows), key)
        # Format 1 worked its digests out in another way. Rows that come out the same keep theirs.
        if last and last.content != content and all(self.read(table, [key]).equals(rows[table]) for table in rows):
            content = last.content
        self.write_as(rows, Stamp(inputs, content, key, VERSION))

    def write_as(self, rows: Mapping[Table, pl.DataFrame], stamp: Stamp) -> None:
        """Write every table aside, then rename them in order."""
        assert stamp.key
        with ExitStack() as renames:
            for table, frame in reversed(list(rows.items())):
                draft = renames.enter_context(atomic_write(self.path(table, stamp.key), replace=replace_when_unread))
                write_stamped(table.as_stored(frame.to_arrow()), draft, stamp)

    def write_batches(self, table: Table, batches: Iterable[pl.DataFrame], key: str, inputs: dict[str, str]) -> None:
        """For a partition that is too large to hold."""
        with atomic_write(self.path(table, key), replace=replace_when_unread) as draft:
            rows = (table.as_stored(batch.to_arrow()) for batch in batches)
            write_stamped_batches(rows, table.stored_schema, draft, Stamp(inputs, "", key, VERSION))

    def restamp(self, tables: Sequence[Table], key: str, inputs: Mapping[str, str | None]) -> None:
        """Change part of what a partition says that it was made from, where None drops an input. Its rows stay."""
        if stamp := self.stamp(tables, key):
            rows = {table: self.read(table, [key]) for table in tables}
            kept = {name: value for name, value in {**stamp.inputs, **inputs}.items() if value is not None}
            self.write_as(rows, replace(stamp, inputs=kept, key=key))

    def set_aside(self, tables: Sequence[Table], key: str, stay_visible: bool = False) -> None:
        """Keep a result out of the views, to come back free if what made it does."""
        for table in reversed(tables):
            path, stamp = self.path(table, key), self.folder(table).stamp(key)
            if stay_visible and stamp:
                with atomic_write(self._aside(table, key, stamp.inputs)) as draft:
                    shutil.copyfile(path, draft)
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


def write_no_rows(schema: pa.Schema, folder: StampedFolder) -> None:
    """Unless it is there, intact and with today's columns."""
    stamp = Stamp({}, digest(schema.names), NO_ROWS)
    if folder.stamp(NO_ROWS) != stamp:
        with atomic_write(folder.file(NO_ROWS), replace=replace_when_unread) as draft:
            write_stamped(schema.empty_table(), draft, stamp)
