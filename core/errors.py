"""The one error that users are meant to read."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from .remote import is_remote

MAX_LISTED = 12
# GDAL's messages hold addresses that are percent-encoded, and may begin anywhere in them.
QUERY = re.compile(r"""((?:https?://|/vsicurl)[^\s?"']*)\?[^\s"']*|%3F[^\s"']*""")
PASSWORD = re.compile(r"(?<=://)[^/\s@]+@|(?<=%3A%2F%2F)\S+?%40")


class EarthtallyError(Exception):
    """A fault in the user's study or files. The message is one line: the file, the row or key, and the fix."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class PastLimitError(EarthtallyError):
    """An input is larger than the manual allows."""


class UnreachableError(EarthtallyError):
    """A server does not give a file at present."""

    def __init__(self, name: str, cause: BaseException | str) -> None:
        super().__init__(name, without_secrets(str(cause)).rstrip("."))

    def __str__(self) -> str:
        return without_secrets(f"{self.args[0]} cannot be reached: {self.args[1]}.")


class RunFailedError(EarthtallyError):
    """Some of a run's work failed. The rest is kept."""

    def __init__(self, failures: list[str], summary: str) -> None:
        super().__init__("\n".join([*failures, summary]))
        self.failures, self.summary = failures, summary


class UnreadableSceneError(EarthtallyError):
    """A corrupt or truncated file. It fails the ground that it touches, and nothing else."""

    def __init__(self, name: str, cause: BaseException | str) -> None:
        super().__init__(name, without_secrets(str(getattr(cause, "__cause__", None) or cause)))

    def __str__(self) -> str:
        if is_remote(self.args[0]):
            return f"{self.args[0]} cannot be read: its server is failing, or it is corrupt. ({self.args[1]})"
        return f"{self.args[0]} is corrupt or truncated: replace or remove it. ({self.args[1]})"


def without_secrets(text: str) -> str:
    """An address may hold a password, and its query a signature or a key."""
    return PASSWORD.sub("", QUERY.sub(r"\1", text))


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
    text = without_secrets(" ".join(str(error).split()))
    return text if isinstance(error, EarthtallyError) else f"{type(error).__name__}: {text}"
