"""How an asset is declared: its tables, its partitions, and a function whose arguments are its inputs."""

import hashlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from ..storage.schema import Table

Subject = TypeVar("Subject")
"""What a partition is about, such as a survey, or a site on a date."""

WHOLE_STUDY = "study"
WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # No file may have such a name there.

Frames = pl.DataFrame | Sequence[pl.DataFrame] | Iterator[pl.DataFrame]
"""A frame for each table or, for one table that has no key and may not fit in memory, its batches."""
Select = Callable[[Any, Any], Any]
"""Picks something out while planning, given a partition's subject and the plan."""


@dataclass(frozen=True)
class Partition(Generic[Subject]):
    names: dict[str, str]
    """Its key columns, such as {"site": "raqqa", "date": "2017-05-22"}."""
    subject: Subject

    @cached_property
    def key(self) -> str:
        return ".".join(map(safe_name, self.names.values())) or WHOLE_STUDY


@dataclass(frozen=True, eq=False)
class Partitioning(Generic[Subject]):
    name: str
    """Empty where one partition serves the whole study."""
    sections: Callable[[Any], Iterable[Partition[Any]]]
    """The partitions that the study file alone gives. With none, the assets are left out."""
    split: Callable[[Partition[Any], Any], Iterable[Partition[Subject]]] | None = None
    """Divides each of those further, with the plan's help."""
    check: Select | None = None
    """Raises if a section cannot be divided for sure. Its results are then kept, whatever `split` gives."""


@dataclass(frozen=True)
class Upstream:
    table: Table
    keys: Select | None = None
    """The partitions needed. By default, those that agree in the key columns that both have."""


@dataclass(frozen=True)
class WarningCheck:
    """An asset check that warns about rows, and lets the run succeed."""

    name: str
    table: Table
    rows: pl.Expr
    message: str


class Work(NamedTuple):
    """One partition of one step, as a plan sees it."""

    step: "Step[Any]"
    partition: Partition[Any]
    plan: Any

    def select(self, select: Select) -> Any:
        return select(self.partition.subject, self.plan)


class Input:
    """Says where an argument comes from, and so what the result depends on. The kinds are in `inputs.py`."""

    def upstream(self) -> Sequence[Upstream]:
        return ()

    def fingerprint(self, work: Work) -> Mapping[str, object]:
        """The settings and files behind it, under the names that `status` shows. Those that are None are left out."""
        return {}

    def check(self, work: Work) -> None:
        """Look for faults in the user's files, before any long work starts."""

    def load(self, work: Work) -> object:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Step(Generic[Subject]):
    """A function from one partition's inputs to a frame for each of its tables."""

    function: Callable[..., Frames]
    inputs: Mapping[str, Input]
    tables: Sequence[Table]
    over: Partitioning[Subject]
    after: Sequence[Upstream] = ()
    """These must be fresh first, though only the inputs say what of them matters."""
    version: int = 1
    """Raise it when a change to the code changes the rows."""
    when: Callable[[Any], object] | None = None
    """Subjects for which this is false get empty tables. If it is false for all, the asset is left out."""
    check: Select | None = None
    """Looks for faults before any long work starts, beyond those that the inputs look for."""
    recheck: Select | None = None
    """Gives a reason, if there is one, to make a partition again though its inputs are the same."""
    is_costly: bool = False
    """Whether a replaced result is kept aside."""
    is_portable: bool = False
    """Whether its arguments can be sent to another machine."""
    never_mixes: Table | None = None
    """An upstream model: rows from two versions of it never stand together."""
    warnings: Sequence[WarningCheck] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def reads(self) -> list[Upstream]:
        return [upstream for each in self.inputs.values() for upstream in each.upstream()]

    def applies_to(self, subject: object) -> bool:
        return self.when is None or bool(self.when(subject))

    def __call__(self, **arguments: object) -> Frames:
        return self.function(**arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine imports the step by name."""
        return pkgutil.resolve_name, (f"{self.function.__module__}:{self.name}",)


def step(
    *tables: Table, over: Partitioning[Subject], **options: Any
) -> Callable[[Callable[..., Frames]], Step[Subject]]:
    return lambda function: Step(function, inputs_of(function), tables, over, **options)


def inputs_of(function: Callable[..., object]) -> dict[str, Input]:
    """Each argument is declared as `Annotated[its type, an Input]`. A function is given nothing else."""
    inputs = {}
    for name, parameter in inspect.signature(function).parameters.items():
        declared = [each for each in getattr(parameter.annotation, "__metadata__", ()) if isinstance(each, Input)]
        if len(declared) != 1:
            raise TypeError(f"{function.__name__} does not say where its argument {name} comes from")
        inputs[name] = declared[0]
    return inputs


def each(column: str, sections: Callable[[Any], Iterable[Any]]) -> Callable[[Any], list[Partition[Any]]]:
    return lambda study: [Partition({column: section.name}, section) for section in sections(study)]


def safe_name(name: str) -> str:
    """A name that is safe in a file name and a Dagster key. Any other gains a hash, so that no two collide."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name) and not WINDOWS_DEVICE.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:30] or "x"
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
