"""Users' bytes as text."""

from bs4 import UnicodeDammit


def decode(raw: bytes) -> str:
    """UTF-8, UTF-16 with its mark, or Windows-1252: what Excel, Stata and Notepad save."""
    if not raw:  # Which the library would warn of as undecodable.
        return ""
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
