"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED = 12


class EarthtallyError(Exception):
    """A fault in the user's study or files. The message is one line: the file, the row or key, and the fix."""


class PastLimitError(EarthtallyError):
    """An input is larger than the manual allows."""


class RunFailedError(EarthtallyError):
    """Some of a run's work failed. The rest is kept."""

    def __init__(self, failures: list[str], summary: str) -> None:
        super().__init__("\n".join([*failures, summary]))
        self.failures, self.summary = failures, summary


class UnreadableSceneError(EarthtallyError):
    """A corrupt or truncated file. It fails the ground that it touches, and nothing else."""

    def __init__(self, name: str, cause: BaseException | str) -> None:
        super().__init__(name, str(getattr(cause, "__cause__", None) or cause))

    def __str__(self) -> str:
        return f"{self.args[0]} is corrupt or truncated: replace or remove it. ({self.args[1]})"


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
