"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class EarthtallyError(Exception):
    """A fault in the user's study or files. The message is one line: the file, the row or key, and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the first few when none is near."""
    by_case = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), by_case, n=1):
        return f'Did you mean "{by_case[nearest[0]]}"?'
    names = list(by_case.values())
    return f"Choose from: {', '.join(names[:12])}{' …' if len(names) > 12 else '.'}" if names else "There are none."


def one_line(error: BaseException) -> str:
    """The error as a single line, with its type unless it was written for users."""
    text = " ".join(str(error).split())
    return text if isinstance(error, EarthtallyError) else f"{type(error).__name__}: {text}"
