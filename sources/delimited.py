"""Text tables: CSV with any usual separator."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from statistics import median, mode

import polars as pl
import pyarrow as pa
import pyarrow.csv

from ..core.errors import EarthtallyError
from ..core.privacy import without_decimals
from .archives import decode
from .layout import HEADER_WITHIN_ROWS, Wanted, header_row, is_note

SEPARATORS = ",;\t|"
BLOCK_BYTES = 2**24  # No row may be longer.

csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))  # A cell may hold a district's whole outline.


@dataclass(frozen=True)
class Delimited:
    name: str
    utf8: bytes
    separator: str
    header: list[str]
    header_lines: int
    """The lines up to the end of the header."""
    first_rows: list[list[str]]

    @classmethod
    def parse(cls, name: str, raw: bytes, wanted: Wanted) -> "Delimited":
        """The separator is the one that sets the most needed names apart, and then the most cells."""
        utf8 = decode(raw).encode()
        if utf8.count(b"\0", 0, 1000) > 10:
            raise EarthtallyError(f"{name} is not a text file, and its ending is not that of another kind of table.")

        def fit(separator: str) -> tuple[int, float]:
            rows = [row for row, _ in _first_rows(utf8, separator) if row] or [[]]
            return max(map(wanted.needs_met, rows)), median(map(len, rows))

        separator = max(SEPARATORS, key=fit)
        utf8 = utf8.replace(
            f'{separator} "'.encode(), f'{separator}"'.encode()
        )  # A quote counts only at a cell's start.
        top = _first_rows(utf8, separator)
        if (place := header_row([row for row, _ in top], wanted)) is None:
            raise EarthtallyError(f"{name} is empty.")
        (header, lines), rows = top[place], [row for row, _ in top[place + 1 :] if any(map(str.strip, row))]

        # Some programs end every row with a separator, but not the header, or the other way round.
        width = mode(map(len, rows)) if rows else len(header)
        beyond = [*header[width:], *(cell for row in rows for cell in row[len(header) :])]
        if not any(map(str.strip, beyond)):
            header = (header + [""] * width)[:width]
        return cls(name, utf8, separator, header, lines, rows)

    def read(self, columns: list[int]) -> pl.DataFrame:
        """Those columns as text."""
        if len(self.header) == 1:
            raise EarthtallyError(
                f"{self.name} does not split into columns: separate them with commas, semicolons or tabs."
            )
        uneven: list[str] = []

        def set_apart(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row.text)
            return "skip"

        names = [str(place) for place in range(len(self.header))]
        types = {names[place]: pa.string() for place in columns}
        if not self.first_rows:
            return pl.DataFrame(schema=dict.fromkeys(types, pl.String))
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(self.utf8),
            pyarrow.csv.ReadOptions(block_size=BLOCK_BYTES, skip_rows=self.header_lines, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_apart),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        if self.header_lines + len(cells) + len(uneven) < self.utf8.count(b"\n") and b'"' in self.utf8:
            self._require_closed_quotes()
        for text in uneven:
            if not is_note(text.split(self.separator), len(names)):
                shown = without_decimals(re.sub(r"\s+", " ", text[:60]))
                raise EarthtallyError(f'{self.name}: the row "{shown}" has another number of cells than the header.')
        return pl.DataFrame(cells)

    def _require_closed_quotes(self) -> None:
        """One that is left open swallows the rows after it."""
        reader, line = csv.reader(_lines(self.utf8), delimiter=self.separator, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise EarthtallyError(
                f"{self.name}, line {line + 1}: a cell opens a quote and does not close it."
            ) from None


def _lines(utf8: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8", newline="")


def _first_rows(utf8: bytes, separator: str) -> list[tuple[list[str], int]]:
    """Each with the number of the line that it ends on."""
    reader = csv.reader(_lines(utf8), delimiter=separator)
    return [(row, reader.line_num) for row in islice(reader, HEADER_WITHIN_ROWS)]
