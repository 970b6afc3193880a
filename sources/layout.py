"""Where a table lies among the rows of a file that people have laid out, and which of its columns a study wants."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import polars as pl

from .spellings import MISSING, column_key

HEADER_WITHIN_ROWS = 50
NOTE = re.compile(r"[#*©`]|(sources?|notes?)\b|.*:( |$)", re.IGNORECASE)
TOTAL = re.compile(r"((grand )?totals?|sum|average|mean|ensemble):?", re.IGNORECASE)
PROSE = re.compile(r"[^\W\d].* .*[^\W\d]")
NUMBER = re.compile(r"[-+−]?[\d.,' ]*\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

Row = Sequence[str | None]
NameTest = Callable[[str], object]


@dataclass(frozen=True)
class Wanted:
    """The columns to read. The needed ones also tell the header from a title, and the right sheet from the others."""

    needed: Sequence[NameTest] = ()
    optional: NameTest = bool

    def takes(self, name: str) -> bool:
        return bool(name and (self.optional(name) or any(test(name) for test in self.needed)))

    def needs_met(self, header: Row) -> int:
        names = {name.strip() for name in set(header) if name}
        return sum(any(map(test, names)) for test in self.needed)


def named(*names: str | None) -> NameTest:
    """A test for any of the names or wildcards, in any letter case."""
    keys = {column_key(name) for name in names if name}
    wildcards = [name.casefold() for name in names if name and re.search(r"[*?[]", name)]
    return lambda name: column_key(name) in keys or any(fnmatchcase(name.casefold(), each) for each in wildcards)


def header_row(rows: Sequence[Row], wanted: Wanted) -> int | None:
    """Of the rows with the most needed names, the first that is about as full as any. None if all are empty."""
    met = [wanted.needs_met(row) for row in rows]
    filled = [len(_filled(row)) if own == max(met) else 0 for row, own in zip(rows, met, strict=True)]
    return next((place for place, count in enumerate(filled) if count and count >= 0.75 * max(filled)), None)


def unique_names(header: Row) -> list[str]:
    """A repeated name gains a trailing space, so that only using it is an error. A nameless column keeps no name."""
    names, taken = [], set()
    for name in ((name or "").strip() for name in header):
        while name in taken:
            name += " "
        names.append(name)
        taken |= {name} - {""}
    return names


def columns_to_read(names: list[str], wanted: Wanted) -> list[int]:
    """The first is always among them, since it holds the labels of totals and notes."""
    first = next((place for place, name in enumerate(names) if name), None)
    return [place for place, name in enumerate(names) if place == first or wanted.takes(name)]


def is_note(row: Row, width: int) -> bool:
    """Whether a row is empty, a total, or a remark such as the table's source."""
    if not (cells := _filled(row)):
        return True
    if TOTAL.fullmatch(cells[0]):
        return True
    is_prose = PROSE.search(cells[0]) and not any(map(NUMBER.fullmatch, cells))
    return len(cells) <= max(1, width // 2) and bool(NOTE.match(cells[0]) or is_prose)


def without_notes(cells: pl.DataFrame) -> pl.DataFrame:
    """Less the rows of units or tags under the header, and the totals and remarks at the end."""
    while cells.height and cells.width > 1 and is_note(cells.row(-1), cells.width):
        cells = cells.head(-1)
    while cells.height > 1 and _is_subheading(cells.head(HEADER_WITHIN_ROWS).rows()):
        cells = cells.tail(-1)
    return cells


def _is_subheading(rows: Sequence[Row]) -> bool:
    first = _filled(rows[0])
    if first and all(cell.startswith("#") and not cell[1:].isdigit() for cell in first) and "#N/A" not in first:
        return True  # The tags of the Humanitarian Exchange Language.
    if any(map(NUMBER.fullmatch, first)):
        return False
    over_numbers = [
        top
        for top, *rest in zip(*rows, strict=True)
        if top and (below := _filled(rest)) and all(map(NUMBER.fullmatch, below))
    ]
    is_only_over_numbers = len(over_numbers) == len(first)
    return sum(is_only_over_numbers or top.lower() not in MISSING for top in over_numbers) >= 2


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]
