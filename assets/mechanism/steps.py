"""How an asset is declared: the tables it writes, its partitions, and what its result depends on."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from ...sources.sections import Section
from ...sources.study import Study
from ...storage.schema import Table

if TYPE_CHECKING:
    from .plan import Plan

OfSubject = Callable[[Any, "Plan"], Any]
WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # No file may have such a name there.


@dataclass(frozen=True)
class Partition:
    names: dict[str, str]
    """Its key columns, such as {"site": "raqqa", "date": "2017-05-22"}."""
    subject: Any
    """What the asset's function is given."""

    @cached_property
    def key(self) -> str:
        return ".".join(map(safe_name, self.names.values())) or "study"


@dataclass(frozen=True, eq=False)
class Partitioning:
    name: str
    sections: Callable[[Study], Iterable[Partition]]
    """The partitions that the study file alone gives. With none, the assets are left out."""
    split: Callable[[Partition, "Plan"], Iterable[Partition]] | None = None
    """Divides each of those further, once the imagery is indexed."""
    check: OfSubject | None = None
    """Raises if a section cannot be divided for sure. Its results are then kept, whatever `split` gives."""


@dataclass(frozen=True)
class Upstream:
    step: "Step"
    keys: Callable[[Any, "Plan"], Iterable[str]] | None = None
    """The partitions needed. By default, those that agree in the key columns that both have."""


@dataclass(frozen=True)
class Caution:
    """An asset check that warns about rows, and lets the run succeed."""

    name: str
    table: Table
    rows: pl.Expr
    message: str


@dataclass(frozen=True, eq=False)
class Step:
    """A function from one partition's subject to a frame for each of its tables."""

    function: OfSubject
    tables: Sequence[Table]
    over: Partitioning
    deps: Sequence[Upstream] = ()
    """Their rows go into the fingerprint."""
    after: Sequence[Upstream] = ()
    """These must be fresh first, but `inputs` says what of them matters."""
    inputs: Callable[[Any, "Plan"], Mapping[str, Any]] = field(default=lambda _subject, _plan: {})
    """The settings and files that go into the fingerprint, under names that `status` shows."""
    version: int = 1
    """Raise it when a change to the code changes the rows."""
    when: Callable[[Any], Any] = field(default=lambda _subject: True)
    """Subjects for which this is false get empty tables. If it is false for all, the asset is left out."""
    check: OfSubject | None = None
    """Reads the user's files for faults, before any long work starts."""
    is_costly: bool = False
    """Whether a replaced result is kept aside."""
    is_portable: bool = False
    """Whether the function returns a picklable task for the frames, which may run on another machine."""
    never_mixes: "Step | None" = None
    """An upstream model: rows from two versions of it never stand together."""
    cautions: Sequence[Caution] = ()

    @property
    def name(self) -> str:
        return self.function.__name__


def step(
    *tables: Table,
    over: Partitioning,
    deps: Sequence[Step | Upstream] = (),
    after: Sequence[Step | Upstream] = (),
    **options: Any,
) -> Callable[[OfSubject], Step]:
    def upstream(steps: Sequence[Step | Upstream]) -> list[Upstream]:
        return [each if isinstance(each, Upstream) else Upstream(each) for each in steps]

    return lambda function: Step(function, tables, over, upstream(deps), upstream(after), **options)


def settings(*fields: str) -> Callable[[Section, "Plan"], dict[str, Any]]:
    """`inputs` for a step that depends on some keys of its own section."""
    return lambda section, _plan: {name: getattr(section, name) for name in fields}


def each(column: str, sections: Callable[[Study], Iterable[Any]]) -> Callable[[Study], list[Partition]]:
    return lambda study: [Partition({column: section.name}, section) for section in sections(study)]


def safe_name(name: str) -> str:
    """A name that is safe in a file name and a Dagster key. Any other gains a hash, so that no two collide."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name) and not WINDOWS_DEVICE.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:30] or "x"
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
