"""The kinds of argument that a step can declare. Each gives the step a value, and puts that into its fingerprint."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from ..storage.model_store import ModelStore
from ..storage.schema import Table
from ..storage.stamps import digest
from ..storage.stored import StoredRows
from .steps import Input, Select, Upstream, Work, inputs_of

T = TypeVar("T")
FILES_REMEMBERED = 32

_parsed: OrderedDict[tuple[object, ...], object] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Stored(Input):
    """Partitions of an upstream table, to be read in parts or by SQL."""

    table: Table
    keys: Select | None = None
    """By default, those that agree with the step's own partition in the key columns that both have."""

    def upstream(self) -> Sequence[Upstream]:
        return [Upstream(self.table, self.keys)]

    def load(self, work: Work) -> object:
        return work.plan.stored(self.upstream()[0], work.partition)


@dataclass(frozen=True, eq=False)
class Rows(Stored):
    """The same, as one frame."""

    columns: Sequence[str] | None = None

    def load(self, work: Work) -> object:
        stored: StoredRows = work.plan.stored(self.upstream()[0], work.partition)
        return stored.read(self.columns)


class Keys(Input):
    """A section of the study with only these keys. Reaching for another raises an AttributeError."""

    def __init__(self, *names: str, of: Select | None = None, under: str = "") -> None:
        """The section is the partition's subject, or else what `of` picks. `under` sets its keys' names apart."""
        self.names, self.of, self.under = names, of, under

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        section = self._section(work)
        return {f"{self.under} {name}".strip(): getattr(section, name) for name in self.names} if section else {}

    def load(self, work: Work) -> object:
        section = self._section(work)
        return section and only_keys(section, self.names)

    def _section(self, work: Work) -> BaseModel | None:
        return work.select(self.of) if self.of else work.partition.subject


@dataclass(frozen=True, eq=False)
class Value(Input):
    """A setting: the subject's key of that name, or else what `select` works out."""

    name: str
    select: Select | None = None

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        return {self.name: self.load(work)}

    def load(self, work: Work) -> object:
        return work.select(self.select) if self.select else getattr(work.partition.subject, self.name)


@dataclass(frozen=True, eq=False)
class Name(Input):
    """One of the partition's own key columns."""

    column: str

    def load(self, work: Work) -> object:
        return work.partition.names[self.column]


class Selection(NamedTuple, Generic[T]):
    """Some of the user's files: what tells them from any others, and how to open just those."""

    fingerprint: Mapping[str, object]
    load: Callable[[], T]


@dataclass(frozen=True, eq=False)
class Selected(Input):
    """For what is too slow to open while planning, such as the pixels of a cell. `select` gives a `Selection`."""

    select: Select

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        return work.select(self.select).fingerprint

    def load(self, work: Work) -> object:
        return work.select(self.select).load()


@dataclass(frozen=True, eq=False)
class From(Input):
    """What another function gives, whose arguments are declared like a step's."""

    function: Callable[..., object]

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return inputs_of(self.function)

    def upstream(self) -> Sequence[Upstream]:
        return [upstream for each in self.inputs.values() for upstream in each.upstream()]

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        return fingerprint_of(self.inputs, work)

    def check(self, work: Work) -> None:
        for each in self.inputs.values():
            each.check(work)

    def load(self, work: Work) -> object:
        return self.function(**arguments_of(self.inputs, work))


@dataclass(frozen=True, eq=False)
class Parsed(From):
    """The same, for a function that reads only the user's files. It runs before any long work, and once a process."""

    when: Callable[..., object] = bool
    """For a subject of which this is false, the value is None."""

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        return super().fingerprint(work) if self.when(work.partition.subject) else {}

    def check(self, work: Work) -> None:
        self.load(work)

    def load(self, work: Work) -> object:
        if not self.when(work.partition.subject):
            return None
        hashes = work.plan.hashes
        with hashes.watching() as files:
            content = digest(hashes.digests(self.fingerprint(work)))
        key = (self.function, work.plan.rules.root, work.partition.key, content, *files)
        value = _parsed.pop(key) if key in _parsed else super().load(work)
        if not hashes.changed(files):
            _parsed[key] = value
        if len(_parsed) > FILES_REMEMBERED:
            _parsed.popitem(last=False)
        return value


@dataclass(frozen=True, eq=False)
class Unchecked(Input):
    """What only saves work, and so is in no fingerprint. Say beside each why it cannot change the rows."""

    select: Select

    def load(self, work: Work) -> object:
        return work.select(self.select)


class Models(Input):
    """The lake's model files. They are named by their content, so the rows that name one stand for it."""

    def load(self, work: Work) -> object:
        status = work.plan.status(work.step, work.partition.key)
        return ModelStore(work.plan.lake.root, digest(status.fingerprint))


def fingerprint_of(inputs: Mapping[str, Input], work: Work) -> dict[str, object]:
    found: dict[str, object] = {}
    for each in inputs.values():
        for name, value in each.fingerprint(work).items():
            if value is not None and found.setdefault(name, value) != value:
                raise ValueError(f'{work.step.name} has two inputs named "{name}"')
    return found


def arguments_of(inputs: Mapping[str, Input], work: Work) -> dict[str, object]:
    return {name: each.load(work) for name, each in inputs.items()}


Section = TypeVar("Section", bound=BaseModel)


def only_keys(section: Section, names: Sequence[str]) -> Section:
    part = section.model_copy()
    for name in type(section).model_fields.keys() - set(names):
        del vars(part)[name]
    return part
