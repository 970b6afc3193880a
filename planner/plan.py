"""The one planner: which partitions exist, which are stale and why, and which can run now."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl

from ..core.errors import EarthtallyError, one_line
from ..core.remote.servers import Servers
from ..storage.lake import Lake
from ..storage.schema import Table
from ..storage.stamps import Stamp, digest
from ..storage.stored import StoredRows
from .hashes import FileHashes
from .inputs import arguments_of, fingerprint_of
from .states import MAX_ATTEMPTS, NotYetError, State, Status, Waiting
from .steps import Frames, Partition, Partitioning, Step, Subject, Upstream, Work

T = TypeVar("T")
Study = TypeVar("Study")


@dataclass(frozen=True)
class Rules:
    """What the planner needs to know of a study, beyond its steps."""

    root: Path
    """The folder that the study's paths start from."""
    servers: Servers
    refuse_past_limits: Callable[[Any], None]
    """Given the plan before any long hashing."""
    shareable: Callable[[str], str]
    """Gives a message as it may go into a log."""
    announce: Callable[[Lake, pl.DataFrame], None]
    """Given the rows of `partitions` whenever they are worked out."""
    scheduler: str | None
    """The address of a Dask scheduler for portable steps."""
    settle_seconds: float | None
    """Set for a tick of the sensor or the schedule, which waits for files to settle and does no long reading."""


class Plan(Generic[Study]):
    """A view of one moment, worked out lazily. Make a new one after anything is written."""

    def __init__(self, steps: Sequence[Step[Any]], study: Study, lake: Lake, rules: Rules) -> None:
        self.all_steps = steps
        self.study = study
        self.lake = lake
        self.rules = rules
        self.steps = [
            step for step in steps if any(step.applies_to(part.subject) for part in step.over.sections(study))
        ]
        self.writers = {table: step for step in steps for table in step.tables}
        self.hashes = FileHashes(
            rules.root, rules.servers, lake.cache / "hashes.json", self.check_limits, rules.settle_seconds
        )
        self._memo: dict[Hashable, Any] = {}

    @property
    def is_tick(self) -> bool:
        return self.rules.settle_seconds is not None

    def again(self) -> "Plan[Study]":
        self.hashes.save()
        return Plan(self.all_steps, self.study, self.lake, self.rules)

    def shareable(self, message: str) -> str:
        return self.rules.shareable(message)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work something out once for this plan. A fault is remembered too."""
        if key not in self._memo:
            try:
                self._memo[key] = compute()
            except EarthtallyError as error:
                self._memo[key] = error
        found = self._memo[key]
        if isinstance(found, EarthtallyError):
            raise found.with_traceback(None)
        return found

    def partitions(self, step: Step[Subject], **names: str) -> dict[str, Partition[Subject]]:
        """The step's partitions by key, or those that agree with the names in the columns that they have."""
        if step not in self.steps:
            return {}
        every = self.once(step.over, lambda: self._list(step.over))
        if not (names and every):
            return every
        columns = next(iter(every.values())).names
        shared = tuple((column, name) for column, name in names.items() if column in columns)
        return self.once(
            (step.over, shared),
            lambda: {key: part for key, part in every.items() if all(part.names[c] == name for c, name in shared)},
        )

    def read(self, table: Table, columns: Sequence[str] | None = None, **names: str) -> pl.DataFrame:
        """For planning: the rows of the partitions that are in the study and agree with the names."""
        return self.lake.read(table, self.partitions(self.writers[table], **names), columns)

    def stored(self, upstream: Upstream, partition: Partition[Any]) -> StoredRows:
        every = self.partitions(self.writers[upstream.table])
        return StoredRows(self.lake, upstream.table, {key: every[key].names for key in self.needs(upstream, partition)})

    def work(self, step: Step[Any], key: str) -> Work:
        return Work(step, self.partitions(step)[key], self)

    def arguments(self, step: Step[Any], key: str) -> dict[str, object]:
        return arguments_of(step.inputs, self.work(step, key))

    def preview(self, step: Step[Any], key: str) -> Frames:
        """What a quick step would give now, for listing the partitions of others. Nothing is written."""
        return self.once((step, key, "preview"), lambda: step(**self.arguments(step, key)))

    def check(self, step: Step[Any], key: str) -> None:
        """Raises at a fault in the files that a partition would read."""
        work = self.work(step, key)
        if step.applies_to(work.partition.subject):
            for each in step.inputs.values():
                each.check(work)
            if step.check:
                work.select(step.check)

    def stamp(self, step: Step[Any], key: str) -> Stamp | None:
        return self.once((step, key, "stamp"), lambda: self.lake.stamp(step.tables, key))

    def status(self, step: Step[Any], key: str) -> Status:
        return self.once((step, key), lambda: self._judge(self.work(step, key)))

    def statuses(self) -> Iterator[tuple[Step[Any], str, Status]]:
        """Every partition, in the order of work."""
        for step in self.all_steps:
            yield from ((step, key, status) for key, status in self.statuses_of(step))
        self.hashes.save()

    def statuses_of(self, step: Step[Any]) -> Iterator[tuple[str, Status]]:
        """The step's partitions, its sections that cannot be divided, and what the lake holds beyond them."""
        for key in self.partitions(step):
            yield key, self.status(step, key)
        for key, error in self.undivided(step).items():
            if not isinstance(error, NotYetError):
                yield key, Status(State.FAILED, one_line(error))
        for key in self.orphans(step):
            yield key, Status(State.ORPHANED, "no longer in the study")

    def orphans(self, step: Step[Any]) -> list[str]:
        def find() -> list[str]:
            beyond = {key for table in step.tables for key in self.lake.keys(table)} - set(self.partitions(step))
            unsure = tuple(f"{key}." for key in self.undivided(step)) if beyond else ()
            return sorted(key for key in beyond if not key.startswith(unsure))

        return self.once((step, "orphans"), find)

    def undivided(self, step: Step[Any]) -> dict[str, Exception]:
        """The sections whose partitions cannot be listed for sure, each with the reason."""
        found: dict[str, Exception] = {}
        for section in step.over.sections(self.study):
            try:
                if step.over.check:
                    step.over.check(section.subject, self)
            except (EarthtallyError, OSError) as error:
                found[section.key] = error
        return found

    def upstream_steps(self, step: Step[Any]) -> list[Step[Any]]:
        """Those of this study that it reads or must follow."""
        writers = (self.writers[upstream.table] for upstream in (*step.reads, *step.after))
        return [writer for writer in dict.fromkeys(writers) if writer in self.steps]

    def needs(self, upstream: Upstream, partition: Partition[Any]) -> list[str]:
        writer = self.writers[upstream.table]
        if writer not in self.steps:
            return []
        if upstream.keys:
            return sorted(upstream.keys(partition.subject, self))
        return list(self.partitions(writer, **partition.names))

    def rows_digest(self, step: Step[Any], keys: Sequence[str]) -> str:
        """Raises unless all those partitions are fresh."""

        def of_fresh() -> str:
            self.require_fresh(step, keys)
            return digest([stamp.content for key in keys if (stamp := self.stamp(step, key))])

        return self.once((step, tuple(keys)), of_fresh)

    def check_limits(self) -> None:
        self.once("limits", lambda: self.rules.refuse_past_limits(self))

    def _list(self, over: Partitioning[Subject]) -> dict[str, Partition[Subject]]:
        parts = over.sections(self.study)
        if over.split:
            parts = [part for section in parts for part in over.split(section, self)]
        return {part.key: part for part in sorted(parts, key=lambda part: part.key)}

    def _judge(self, work: Work) -> Status:
        step, key = work.step, work.partition.key
        stamp = self.stamp(step, key)
        fault = self.lake.lost_file(step.tables, key) if stamp else self.lake.fault(step.tables, key)
        intact = None if fault else stamp
        outdated = State.STALE if intact else State.MISSING
        try:
            with self.hashes.watching() as files:
                fingerprint = self._fingerprint(work)
            reason = _change(intact, fingerprint, work) if intact else fault or "not made yet"
        except NotYetError as error:
            return Status(outdated, fault or str(error), waiting=error.waiting, upstream=error.upstream)
        except (EarthtallyError, OSError) as error:
            return Status(State.FAILED, one_line(error))
        if reason is None:
            return Status(State.FRESH, None, fingerprint, files)

        try:
            for upstream in step.after:
                self.require_fresh(self.writers[upstream.table], self.needs(upstream, work.partition))
        except NotYetError as error:
            return Status(outdated, reason, waiting=error.waiting, upstream=error.upstream)

        tried = self.lake.attempts(step.name, key)
        if not tried or tried.fingerprint != digest(fingerprint):
            return Status(outdated, reason, fingerprint, files)
        if tried.retry_at:
            is_due = time.time() >= tried.retry_at
            return Status(State.FAILED, tried.error, fingerprint, files, tried.count, is_retry_due=is_due)
        if tried.error or tried.count >= MAX_ATTEMPTS:
            return Status(State.FAILED, tried.error or "was interrupted each time", fingerprint, files, tried.count)
        return Status(outdated, reason, fingerprint, files, tried.count)

    def _fingerprint(self, work: Work) -> dict[str, str]:
        step = work.step
        fingerprint = {"code": str(step.version)}
        if not step.applies_to(work.partition.subject):
            return fingerprint
        needed: dict[Step[Any], set[str]] = {}
        for upstream in step.reads:  # In order, since the keys of one may depend on the rows of an earlier one.
            writer = self.writers[upstream.table]
            keys = needed.setdefault(writer, set())
            keys.update(self.needs(upstream, work.partition))
            if keys:
                fingerprint[writer.name] = self.rows_digest(writer, sorted(keys))
        settings = self.hashes.digests(fingerprint_of(step.inputs, work))
        if clash := settings.keys() & fingerprint.keys():
            raise ValueError(f'{step.name} has two inputs named "{min(clash)}"')
        return fingerprint | settings

    def require_fresh(self, step: Step[Any], keys: Sequence[str]) -> None:
        for key in keys:
            status = self.status(step, key)
            if not status.is_fresh:
                raise NotYetError(Waiting.UPSTREAM, f"waits for {step.name} [{key}]", status)


def _change(stamp: Stamp, fingerprint: dict[str, str], work: Work) -> str | None:
    """Why an intact partition is out of date, if it is."""
    if stamp.inputs == fingerprint:
        return work.select(work.step.recheck) if work.step.recheck else None
    changed = [name for name in stamp.inputs | fingerprint if stamp.inputs.get(name) != fingerprint.get(name)]
    return f"{', '.join(changed)} changed"
