"""Numbers and dates as people type them. What can be read in two ways is an error, never a guess."""

import datetime
import re
from collections.abc import Iterable

import polars as pl

MISSING = ["", ".", "na", "n/a", "#n/a", "nan", "null", "<null>"]
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}

DATE_FORMATS = ["%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"] + [
    order.format(month=month, year=year)
    for order in ("%d {month} {year}", "{month} %d {year}", "%d{month}{year}")
    for month in ("%b", "%B")
    for year in ("%Y", "%y")
]
TIME_OF_DAY = re.compile(r"[T ]\s*\d{1,2}:\d\d.*$")
SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)


def is_missing(text: pl.Series) -> pl.Series:
    return text.is_null() | text.str.to_lowercase().is_in(MISSING)


def read_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The numbers under one decimal mark, with NULL for text that is not one."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == text.null_count():
        return plain
    text = text.str.to_lowercase().replace(TRUTH).str.replace("−", "-")
    thousands = rf"[{',' if decimal == '.' else '.'} '’\u00a0\u202f]"
    spelled = text.str.contains(rf"^[-+]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{decimal}]\d*)?(e[-+]?\d+)?$")
    numbers = text.str.replace_all(thousands, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.set(~spelled.fill_null(True), None)


def decimal_mark(frame: pl.DataFrame) -> str | None:
    """The mark that the table's own numbers settle on, if they do."""
    cells = pl.concat([column.head(2000) for column in frame.rename(str).iter_columns()])
    proven = [
        mark for mark in ".," if cells.str.contains(rf"^-?(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)$").any()
    ]
    return proven[0] if len(proven) == 1 else None


def date_readings(spellings: Iterable[str]) -> dict[str, dict[str, datetime.date]]:
    """For each spelling, the date that each fitting format gives."""
    readings: dict[str, dict[str, datetime.date]] = {}
    for spelling in spellings:
        words = " ".join(re.split(r"[-/.,\s]+", TIME_OF_DAY.sub("", spelling))).strip()
        readings[spelling] = {}
        if re.fullmatch(r"[2-6]\d{4}", words):
            readings[spelling]["serial"] = SPREADSHEET_EPOCH + datetime.timedelta(int(words))
        elif not words.isdigit() or len(words) == 8:
            # With dots, the day always comes first.
            for pattern in (p for p in DATE_FORMATS if not (p.startswith("%m") and "." in spelling[:3])):
                try:
                    readings[spelling][pattern] = datetime.datetime.strptime(words, pattern).date()
                except ValueError:
                    continue
    # One date such as 25/12/2020 settles the order of day and month for the rest.
    orders = {next(iter(fits))[:5] for fits in readings.values() if len(fits) == 1} & {"%d %m", "%m %d"}
    if len(orders) == 1:
        for spelling, fits in readings.items():
            readings[spelling] = {pattern: date for pattern, date in fits.items() if pattern[:5] in orders} or fits
    return readings
