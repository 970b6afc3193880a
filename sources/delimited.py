"""Text tables: CSV with any usual separator. They are streamed as Latin-1, and only the cells used are decoded."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median, mode

import polars as pl
import pyarrow as pa
import pyarrow.csv

from ..core.errors import EarthtallyError
from ..core.privacy import without_decimals
from ..core.text import decode
from .archives import Member, respelled, respelled_column
from .layout import HEADER_WITHIN_ROWS, Wanted, header_row, is_note

SEPARATORS = ",;\t|"
BLOCK_BYTES = 2**22  # No row may be longer.

csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))  # A cell may hold a district's whole outline.


@dataclass(frozen=True)
class Delimited:
    file: Member
    separator: str
    header: list[str]
    header_lines: int
    """The lines up to the end of the header."""
    first_rows: list[list[str]]

    @classmethod
    def parse(cls, file: Member, wanted: Wanted) -> "Delimited":
        """The separator is the one that sets the most needed names apart, and then the most cells."""
        with file.open() as stream:
            start = stream.read(1000)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            file = _holding(file.name, decode(file.read()).encode())
        elif start.count(b"\0") > 10:
            raise EarthtallyError(
                f"{file.name} is not a text file, and its ending is not that of another kind of table."
            )

        def fit(separator: str) -> tuple[int, float]:
            rows = [row for row, _ in _first_rows(file, separator) if row] or [[]]
            return max(map(wanted.needs_met, rows)), median(map(len, rows))

        separator = max(SEPARATORS, key=fit)
        top = _first_rows(file, separator)
        if (place := header_row([row for row, _ in top], wanted)) is None:
            raise EarthtallyError(f"{file.name} is empty.")
        (header, lines), rows = top[place], [row for row, _ in top[place + 1 :] if any(map(str.strip, row))]
        if start.count(f"{separator} ".encode()) > start.count(separator.encode()) / 2:
            # To Arrow, a quote counts only at the very start of a cell.
            file = _holding(file.name, file.read().replace(f'{separator} "'.encode(), f'{separator}"'.encode()))

        # Some programs end every row with a separator, but not the header, or the other way round.
        width = mode(map(len, rows)) if rows else len(header)
        beyond = [*header[width:], *(cell for row in rows for cell in row[len(header) :])]
        if not any(map(str.strip, beyond)):
            header = (header + [""] * width)[:width]
        return cls(file, separator, header, lines, rows)

    def read(self, columns: list[int]) -> pl.DataFrame:
        """Those columns as text."""
        name, names = self.file.name, [str(place) for place in range(len(self.header))]
        if len(names) == 1:
            raise EarthtallyError(f"{name} does not split into columns: separate them with commas, semicolons or tabs.")
        types, uneven = {names[place]: pa.string() for place in columns}, list[str]()
        if not self.first_rows:
            return pl.DataFrame(schema=dict.fromkeys(types, pl.String))

        def set_apart(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row.text)
            return "skip"

        layout = {"skip_rows": self.header_lines, "column_names": names, "block_size": BLOCK_BYTES}
        with self.file.open() as stream:
            cells = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(encoding="latin1", use_threads=False, **layout),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_apart
                ),
                pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
            )
        self._require_closed_quotes(self.header_lines + len(cells) + len(uneven))
        for text in respelled(uneven):
            if not is_note(text.split(self.separator), len(names)):
                shown = without_decimals(re.sub(r"\s+", " ", text[:60]))
                raise EarthtallyError(f'{name}: the row "{shown}" has another number of cells than the header.')
        return pl.DataFrame([respelled_column(column) for column in pl.DataFrame(cells).iter_columns()])

    def _require_closed_quotes(self, rows: int) -> None:
        """One that is left open swallows the rows after it, so there are fewer rows than lines."""
        lines, has_quotes, line = 0, False, 0
        with self.file.open() as stream:
            for block in iter(partial(stream.read, BLOCK_BYTES), b""):
                lines, has_quotes = lines + block.count(b"\n"), has_quotes or b'"' in block
        if rows < lines and has_quotes:
            with _lines(self.file) as text:
                reader = csv.reader(text, delimiter=self.separator, strict=True)
                try:
                    for _ in reader:
                        line = reader.line_num
                except csv.Error:
                    fault = "a cell opens a quote and does not close it"
                    raise EarthtallyError(f"{self.file.name}, line {line + 1}: {fault}.") from None


def _holding(name: str, raw: bytes) -> Member:
    return Member(name, partial(io.BytesIO, raw))


@contextmanager
def _lines(file: Member) -> Iterator[io.TextIOWrapper]:
    with file.open() as stream:
        if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)
        yield io.TextIOWrapper(stream, encoding="latin1", newline="")


def _first_rows(file: Member, separator: str) -> list[tuple[list[str], int]]:
    """Each with the number of the line that it ends on."""
    with _lines(file) as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        return [(respelled(row), reader.line_num) for row in islice(reader, HEADER_WITHIN_ROWS)]
