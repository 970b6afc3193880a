"""The one planner: which partitions exist, which are stale and why, and which can run now."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Literal, TypeVar

import polars as pl

from ...core.errors import EarthtallyError, one_line
from ...core.privacy import without_places
from ...sources.paths import Paths
from ...sources.sections import Section
from ...sources.study import Study
from ...storage.lake import Lake
from ...storage.schema import Table
from ...storage.stamps import Stamp, digest
from .hashes import FileHashes, NotYetError
from .steps import Partition, Partitioning, Step, Upstream

T = TypeVar("T")
State = Literal["fresh", "stale", "missing", "failed", "orphaned"]
MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Status:
    state: State
    reason: str | None = None
    inputs: dict[str, str] | None = None
    """What it would be made from now. None unless it is fresh or can run."""
    files: list[str] = field(default_factory=list)
    attempts: int = 0

    @property
    def is_ready(self) -> bool:
        return self.state != "fresh" and self.inputs is not None


class Plan:
    """A view of one moment, worked out lazily. Make a new one after anything is written."""

    def __init__(
        self, steps: Sequence[Step], study: Study, lake: Lake, limits: Callable[["Plan"], None], is_tick: bool = False
    ) -> None:
        """A plan for a sensor or schedule tick never indexes imagery, and waits for files to settle."""
        self.all_steps = steps
        self.study = study
        self.lake = lake
        self.is_tick = is_tick
        self._limits = limits
        self.steps = [step for step in steps if any(step.when(part.subject) for part in step.over.sections(study))]
        settle_seconds = study.schedule.settle_seconds if is_tick else None
        self.hashes = FileHashes(study.root, lake.cache / "hashes.json", self._check_limits, settle_seconds)
        self._memo: dict[Hashable, Any] = {}

    def again(self) -> "Plan":
        self.hashes.save()
        return Plan(self.all_steps, self.study, self.lake, self._limits, self.is_tick)

    def shareable(self, message: str) -> str:
        """A message as it may go into a log. The view `partitions` keeps it whole."""
        return without_places(message) if self.study.surveys else message

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work something out once for this plan. A fault is remembered too."""
        if key not in self._memo:
            try:
                self._memo[key] = compute()
            except EarthtallyError as error:
                self._memo[key] = error
        if isinstance(self._memo[key], EarthtallyError):
            raise self._memo[key].with_traceback(None)
        return self._memo[key]

    def partitions(self, step: Step, **names: str) -> dict[str, Partition]:
        """The step's partitions by key, or those that agree with the names in the columns that they have."""
        if step not in self.steps:
            return {}
        every = self.once(step.over, lambda: self._list(step.over))
        columns = next(iter(every.values())).names if every else {}
        shared = tuple((column, name) for column, name in names.items() if column in columns)
        return self.once(
            (step.over, shared),
            lambda: {key: part for key, part in every.items() if all(part.names[c] == name for c, name in shared)},
        )

    def read(self, table: Table, columns: Sequence[str] | None = None, **names: str) -> pl.DataFrame:
        """The rows of the partitions that are in the study and agree with the names."""
        writer = next(step for step in self.all_steps if table in step.tables)
        return self.lake.read(table, self.partitions(writer, **names), columns)

    def stamp(self, step: Step, key: str) -> Stamp | None:
        return self.once((step, key, "stamp"), lambda: self.lake.stamp(step.tables, key))

    def status(self, step: Step, key: str) -> Status:
        return self.once((step, key), lambda: self._judge(step, self.partitions(step)[key]))

    def statuses(self) -> Iterator[tuple[Step, str, Status]]:
        """Every partition, in the order of work, with what the lake holds beyond them."""
        for step in self.all_steps:
            for key in self.partitions(step):
                yield step, key, self.status(step, key)
            for key, error in self.undivided(step).items():
                if not isinstance(error, NotYetError):
                    yield step, key, Status("failed", one_line(error))
            for key in self.orphans(step):
                yield step, key, Status("orphaned", "no longer in the study")
        self.hashes.save()

    def orphans(self, step: Step) -> list[str]:
        beyond = {key for table in step.tables for key in self.lake.keys(table)} - set(self.partitions(step))
        unsure = tuple(f"{key}." for key in self.undivided(step)) if beyond else ()
        return sorted(key for key in beyond if not key.startswith(unsure))

    def undivided(self, step: Step) -> dict[str, Exception]:
        """The sections whose partitions cannot be listed for sure, each with the reason."""
        found: dict[str, Exception] = {}
        for section in step.over.sections(self.study):
            try:
                if step.over.check:
                    step.over.check(section.subject, self)
            except (EarthtallyError, OSError) as error:
                found[section.key] = error
        return found

    def needs(self, upstream: Upstream, partition: Partition) -> list[str]:
        if upstream.step not in self.steps:
            return []
        if upstream.keys:
            return sorted(upstream.keys(partition.subject, self))
        return list(self.partitions(upstream.step, **partition.names))

    def upstream_digest(self, step: Step, keys: list[str]) -> str:
        return digest([stamp and stamp.content for stamp in (self.stamp(step, key) for key in keys)])

    def _check_limits(self) -> None:
        self.once("limits", lambda: self._limits(self))

    def _list(self, over: Partitioning) -> dict[str, Partition]:
        parts = over.sections(self.study)
        if over.split:
            parts = [part for section in parts for part in over.split(section, self)]
        return {part.key: part for part in sorted(parts, key=lambda part: part.key)}

    def _judge(self, step: Step, partition: Partition) -> Status:
        stamp = self.stamp(step, partition.key)
        fault = (self.lake.lost_file if stamp else self.lake.fault)(step.tables, partition.key)
        outdated = "stale" if stamp and not fault else "missing"
        try:
            inputs, files = self._inputs(step, partition)
            if stamp and stamp.inputs == inputs and not fault:
                return Status("fresh", None, inputs)
            waiting = next(filter(None, (self._waiting(up, self.needs(up, partition)) for up in step.after)), None)
        except NotYetError as error:
            return Status(outdated, fault or str(error))
        except (EarthtallyError, OSError) as error:
            return Status("failed", one_line(error))

        reason = fault or "not made yet"
        if stamp and not fault:
            changed = [name for name in stamp.inputs | inputs if stamp.inputs.get(name) != inputs.get(name)]
            reason = f"{', '.join(changed)} changed"
        if waiting:
            return Status(outdated, reason)
        tried = self.lake.attempts(step.name, partition.key)
        if not tried or tried.fingerprint != digest(inputs):
            return Status(outdated, reason, inputs, files)
        if tried.error or tried.count >= MAX_ATTEMPTS:
            return Status("failed", tried.error or "was interrupted each time", inputs, files, tried.count)
        return Status(outdated, reason, inputs, files, tried.count)

    def _inputs(self, step: Step, partition: Partition) -> tuple[dict[str, str], list[str]]:
        inputs = {"code": str(step.version)}
        if not step.when(partition.subject):
            return inputs, []
        for upstream in step.deps:
            keys = self.needs(upstream, partition)
            if waiting := self._waiting(upstream, keys):
                raise NotYetError(waiting)
            if keys:
                inputs[upstream.step.name] = self.upstream_digest(upstream.step, keys)
        start = len(self.hashes.asked)
        for name, value in step.inputs(partition.subject, self).items():
            if (plain := self._plain(value)) is not None:
                inputs[name] = digest(plain)
        return inputs, self.hashes.asked[start:]

    def _waiting(self, upstream: Upstream, keys: list[str]) -> str | None:
        late = next((key for key in keys if self.status(upstream.step, key).state != "fresh"), None)
        return late and f"waits for {upstream.step.name} [{late}]"

    def _plain(self, value: Any) -> Any:
        """A setting as JSON. Files count by their content alone, so that moving them changes nothing."""
        if isinstance(value, Paths):
            return self.hashes.of_all(self.once(value.patterns, value.names)) + value.options()
        if isinstance(value, Section):
            # Keys left unset are left out, so that a release which adds a key makes nothing stale.
            return {name: self._plain(inner) for name, inner in dict(value).items() if inner is not None}
        if isinstance(value, dict):
            return [[name, self._plain(inner)] for name, inner in value.items()]
        return [self._plain(inner) for inner in value] if isinstance(value, list) else value


def per_plan(function: Callable[[Any, Plan], T]) -> Callable[[Any, Plan], T]:
    """Remember what a function gives for a section of the study, for the life of the plan."""
    return wraps(function)(lambda section, plan: plan.once((function, section.key()), lambda: function(section, plan)))
