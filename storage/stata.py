"""Rows as a Stata file."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from ..core.errors import EarthtallyError

NAME_LENGTH, LABEL_LENGTH = 32, 80
RESERVED = re.compile(
    r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip)|byte|double|float|if|in|int|long|str(\d+|L)|using|with"
)
EXACT_IN_A_DOUBLE = 2**53


def write_stata(frame: pl.DataFrame, draft: Path) -> None:
    """A name that Stata would refuse is changed, and the old one is the variable's label."""
    import pyreadstat

    names = _names(frame.columns)
    renamed: Any = pl.DataFrame([_storable(column).alias(name) for column, name in zip(frame, names, strict=True)])
    labels: Any = [column.encode()[:LABEL_LENGTH].decode(errors="ignore") for column in frame.columns]
    try:
        pyreadstat.write_dta(renamed, draft, column_labels=labels, version=14)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise EarthtallyError(f"The rows cannot be written for Stata: {error}") from None


def _storable(column: pl.Series) -> pl.Series:
    """Stata has no flags or long integers. An id that a double would round becomes text."""
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= EXACT_IN_A_DOUBLE).any():
        return column.cast(pl.String)
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        numbers = column.cast(pl.Float64)
        return numbers.set(numbers.is_infinite().fill_null(False), None)
    return column if column.dtype in (pl.Date, pl.Datetime) else column.cast(pl.String).fill_null("")


def _names(columns: list[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        plain = re.sub(r"[^A-Za-z0-9_]", "_", column)
        plain = f"v_{plain}" if not plain or plain[0].isdigit() or RESERVED.fullmatch(plain) else plain
        endings = ["", *(f"_{number}" for number in range(2, len(names) + 2))]
        names.append(next(name for end in endings if (name := plain[: NAME_LENGTH - len(end)] + end) not in names))
    return names
