"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED = 12


class EarthtallyError(Exception):
    """A fault in the user's study or files. The message is one line: the file, the row or key, and the fix."""


class PastLimitError(EarthtallyError):
    """An input is larger than the manual allows."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the first few when none is near."""
    by_case = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), by_case, n=1):
        return f'Did you mean "{by_case[nearest[0]]}"?'
    return f"Choose from: {listed(by_case.values())}." if by_case else "There are none."


def listed(names: Iterable[str], most: int = MAX_LISTED) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def one_line(error: BaseException) -> str:
    """The error as a single line, with its type unless it was written for users."""
    text = " ".join(str(error).split())
    return text if isinstance(error, EarthtallyError) else f"{type(error).__name__}: {text}"
