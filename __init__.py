"""Satellite imagery as tables for poverty and conflict research. Each name here imports what it needs when called."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .core.errors import EarthtallyError
from .core.locations import locate
from .core.version import VERSION as __version__

if TYPE_CHECKING:
    import dagster
    import duckdb
    import polars

    from .assets.common import StudyPlan

__all__ = ["EarthtallyError", "OpenStudy", "__version__", "connect", "open_study"]


@dataclass(frozen=True)
class OpenStudy:
    """A study and its lake. Each method reads the study file anew."""

    file: Path
    lake: Path

    def run(self, only: str | Iterable[str] = (), force: bool = False) -> None:
        """Make what is missing or stale, as `earthtally run` does. Raises an EarthtallyError unless all succeeds."""
        from .cli.run import run_study

        run_study(self._plan(), [only] if isinstance(only, str) else list(only), force)

    def status(self) -> "polars.DataFrame":
        """The view `partitions`, as of now."""
        from .planner.runner import publish

        return publish(self._plan())

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """A DuckDB connection with every view, the study's own among them."""
        from .storage import connect

        self.status()
        return connect(self.lake)

    def definitions(self, prefix: str = "") -> "dagster.Definitions":
        """To merge into a Dagster code location. A prefix sets the names apart from those of another study."""
        from .dagster_project.build import build_definitions

        return build_definitions(self.file, self.lake, prefix)

    def _plan(self) -> "StudyPlan":
        from .assets.registry import open_plan

        return open_plan(self.file, self.lake)


def open_study(file: str | os.PathLike[str] | None = None, lake: str | os.PathLike[str] | None = None) -> OpenStudy:
    """Check a study file, or the earthtally.toml in a folder. The defaults are those of the commands."""
    from .study.file import load_study

    study = OpenStudy(*locate(file, lake))
    load_study(study.file)
    return study


def connect(lake: str | os.PathLike[str] | None = None) -> "duckdb.DuckDBPyConnection":
    """A DuckDB connection with every view of a lake. It holds no lock, and sees new results as they land."""
    from . import storage
    from .assets.own_views import refresh_own_views
    from .storage.lake import Lake

    opened = Lake(locate(None, lake)[1])
    refresh_own_views(opened)
    return storage.connect(opened)
