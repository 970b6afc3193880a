"""From an audit's `groups` and a column's values to who is in each group."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.errors import EarthtallyError, listed, suggest
from .spellings import is_one_slip_apart, word_key

MAX_CATEGORIES = 60
FEW_CODES = 12
STRAY_SHARE = 0.02
MARKUP = re.compile(r"</?\w+>|&\w+;|\x1b\[\d*m|[\s*?'\"]")
NAME_OF_CODES = re.compile(r"zone|region|state|province|district|code|ethnic|religio|caste|language|(^|_)id$|type")
NAME_OF_AMOUNTS = re.compile(r"share|pct|percent|rate|prop|count|size|pop|num|(^|_)n_")


@dataclass(frozen=True)
class Membership:
    name: str
    phrase: str
    """Completes "places …"."""
    values: np.ndarray
    """1, 0, or NaN where unknown."""
    column: str | None = None
    """Set where it is one of all of a column's categories."""


def categories(words: pl.Series) -> pl.Series:
    """Each word as the commonest spelling of it in the column."""
    counts = Counter(words.drop_nulls().sort())
    usual: dict[str, str] = {}
    for spelling, _ in counts.most_common():
        usual.setdefault(_key(spelling), spelling)
    return words.replace({spelling: usual[_key(spelling)] for spelling in counts})


def with_value(spelled: str, codes: pl.Series, words: pl.Series, tested: set[str], key: str) -> Membership:
    """`COLUMN=VALUE`, where the value is a code or its label. `tested` holds the values that other groups name."""
    name, _, wanted = (part.strip() for part in spelled.partition("="))
    words = categories(words)
    counts = Counter(words.drop_nulls())
    matching = [word for word in counts if _key(word) == _key(wanted)]
    is_member = words.is_in(matching)
    if not matching:
        is_member = codes.is_in([code for code in codes.drop_nulls().unique() if _key(code) == _key(wanted)])
    if not is_member.any():
        raise EarthtallyError(f'No place is in the group "{spelled}" ({key}). {suggest(wanted, sorted(counts))}')
    rare = [
        word for word, count in counts.items() if 4 * count <= is_member.sum() and _key(word) not in map(_key, tested)
    ]
    if slips := sorted(word for word in rare if _is_misspelling(_key(word), _key(wanted))):
        raise EarthtallyError(
            f'"{name}" holds {listed(slips)} beside "{wanted}". Correct the spelling or, if it is another group, '
            f'add "{name}={slips[0]}" to {key}.'
        )
    return Membership(spelled, f"where {name} is {wanted}", is_member.cast(pl.Float64).to_numpy())


def each_category(name: str, words: pl.Series, key: str) -> list[Membership]:
    words = categories(words)
    found = words.drop_nulls().unique().sort()
    if len(found) > MAX_CATEGORIES:
        raise EarthtallyError(
            f'"{name}" has {len(found)} categories, and the limit is {MAX_CATEGORIES} ({key}). '
            f'Name those to test, as in "{name}={found[0]}".'
        )
    return [
        Membership(f"{name}={word}", f"where {name} is {word}", (words == word).cast(pl.Float64).to_numpy(), name)
        for word in found
    ]


def above(spelled: str, phrase: str, numbers: np.ndarray, edge: float) -> Membership:
    return Membership(spelled, phrase, np.where(np.isfinite(numbers), numbers > edge, np.nan))


def of_numbers(name: str, numbers: np.ndarray, key: str) -> list[Membership]:
    """The larger of two values, each of several codes, or the upper half of an amount."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < 2:
        return [above(name, "", numbers, np.inf)]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:2])
    strays, few = counts.sum() - counts[commonest].sum(), max(1, STRAY_SHARE * counts.sum())
    if strays == 0 or strays <= few < counts[commonest].min():
        low, high = values[commonest]  # A stray third value is unknown, and leaves the column a yes or no.
        return [above(name, f"where {name} is {high:g}", np.where(np.isin(numbers, [low, high]), numbers, np.nan), low)]
    if (values == values.round()).all() and not NAME_OF_AMOUNTS.search(name.lower()):
        if len(values) <= FEW_CODES or NAME_OF_CODES.search(name.lower()):
            words = pl.Series(numbers, nan_to_null=True).cast(pl.Int64).cast(pl.String)
            return each_category(name, words, key)
        if len(values) <= MAX_CATEGORIES and values[0] == 1 and values[-1] == len(values):
            raise EarthtallyError(
                f'"{name}" holds 1 to {len(values)}, which may be codes or amounts ({key}). '
                f'Write "{name}=VALUE" for a code, or "{name}>{np.nanmedian(numbers):g}" for the upper half.'
            )
    return [above(name, f"with {name} above its median", numbers, float(np.nanmedian(numbers)))]


def are_codes(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers in a column that is named like a region, and which places share."""
    if not NAME_OF_CODES.search(name.lower()) or NAME_OF_AMOUNTS.search(name.lower()):
        return False
    known = numbers[np.isfinite(numbers)]
    return bool((known == known.round()).all() and len(np.unique(known)) <= len(known) / FEW_CODES)


def _is_misspelling(word: str, of: str) -> bool:
    return is_one_slip_apart(word, of) or MARKUP.sub("", word) == MARKUP.sub("", of)


def _key(word: str) -> str:
    """2, 2.0 and 02 are one code."""
    key = word_key(word)
    return f"{float(key.replace(',', '.')):.15g}" if re.fullmatch(r"-?\d{1,15}([.,]\d+)?", key) else key
