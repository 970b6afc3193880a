"""The lake: table declarations, atomic writes and the catalog of views. The only code that knows lake paths."""

from .catalog import connect

__all__ = ["connect"]
