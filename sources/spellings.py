"""Numbers and dates as people type them. What can be read in two ways is an error, never a guess."""

import datetime
import re
import string
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

MISSING = ["", ".", "..", "-", "--", "na", "n/a", "n.a.", "#n/a", "##n/a##", "nan", "null", "<null>", "#null!", "<na>"]
MISSING += [f".{letter}" for letter in string.ascii_lowercase]  # Stata's reasons for no value.
NO_ANSWER = re.compile(
    r"(missing( .*)?|don.?t know|do not know|dk|refused?|no answer|not (applicable|stated|reported)|n/?a|inconsistent"
    r"|flagged( cases)?|manquant|ne sai[ts] pas|nsp)",
    re.IGNORECASE,
)
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}

DATE_FORMATS = ["%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"] + [
    order.format(month=month, year=year)
    for order in ("%d {month} {year}", "{month} %d {year}", "%d{month}{year}")
    for month in ("%b", "%B")
    for year in ("%Y", "%y")
]
TIME_OF_DAY = re.compile(r"[T ]\s*\d{1,2}:\d\d.*$")
SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)


@lru_cache(maxsize=50_000)
def column_key(name: str) -> str:
    """A column's name without its letter case, and with spaces for underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def word_key(word: str) -> str:
    """A category without what typing varies: letter case, width, accents, spacing and a closing full stop."""
    plain = re.sub("[\u0300-\u036f\u200b\ufeff]", "", unicodedata.normalize("NFKD", word)).casefold()
    return re.sub(r"\s*_\s*|(?<=[^\W\d])\s*-\s*|\s+", " ", plain).strip().rstrip(" .,;:!") or plain


def is_one_slip_apart(first: str, second: str) -> bool:
    """Whether one letter added, lost, changed or swapped turns one word into the other."""
    start = _shared_start(first, second)
    end = _shared_start(first[start:][::-1], second[start:][::-1])
    ours, theirs = first[start : len(first) - end], second[start : len(second) - end]
    is_slip = max(len(ours), len(theirs)) == 1 or (len(ours) == 2 and ours == theirs[::-1])
    last_words = [word.rpartition(" ")[2] for word in (first, second)]  # "Zone A" is no slip for "Zone B".
    return is_slip and (ours + theirs).isalpha() and min(map(len, last_words)) >= 4


def _shared_start(first: str, second: str) -> int:
    differences = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(first), len(second)))


def is_missing(text: pl.Series) -> pl.Series:
    return text.is_null() | text.str.to_lowercase().is_in(MISSING)


def read_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The numbers under one decimal mark, with NULL for text that is not one."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == text.null_count():
        return plain
    text = text.str.normalize("NFKC").str.to_lowercase().replace(TRUTH).str.replace("−", "-")
    thousands = rf"[{',' if decimal == '.' else '.'} '’\u00a0\u202f]"
    spelled = text.str.contains(rf"^[-+]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{decimal}]\d*)?(e[-+]?\d+)?$")
    numbers = text.str.replace_all(thousands, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.set(~spelled.fill_null(True), None)


def decimal_mark(cells: pl.Series, rows: int) -> str | None:
    """The mark that the cells of some rows settle on, if they do. One stray cell among many rows settles nothing."""
    proofs = {
        mark: cells.str.contains(rf"^-?(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)$").sum() for mark in ".,"
    }
    proven = [mark for mark, count in proofs.items() if count > min(1, rows // 10)]
    return proven[0] if len(proven) == 1 else None


def date_readings(spellings: Iterable[str]) -> dict[str, dict[str, datetime.date]]:
    """For each spelling, the date that each fitting format gives."""
    readings: dict[str, dict[str, datetime.date]] = {}
    for spelling in spellings:
        words = " ".join(re.split(r"[-/.,\s]+", TIME_OF_DAY.sub("", unicodedata.normalize("NFKC", spelling)))).strip()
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
