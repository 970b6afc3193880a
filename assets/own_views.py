"""The analyst's own views, from the study into its lake, so that whoever has only the lake has them too."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import EarthtallyError
from ..core.progress import warn_once
from ..storage.lake import Lake
from ..storage.own_views import OwnView, read_own_views, write_own_views

if TYPE_CHECKING:
    from ..study.file import Study


def views_in(study: "Study") -> list[OwnView]:
    from ..core.text import decode

    files = study.sql.views
    return [OwnView(name, decode(files.file(name).read_bytes())) for name in files.names()] if files else []


def keep_own_views(study: "Study", lake: Lake) -> None:
    """While the files cannot be read, the lake keeps those that it has."""
    try:
        views = views_in(study)
    except (EarthtallyError, OSError) as error:
        warn_once(f"The views of sql.views stay as they were: {error}")
    else:
        write_own_views(lake, views)


def may_have_views(study_file: Path) -> bool:
    """A quick look, since loading a study takes longer than most queries."""
    return study_file.is_file() and b"views" in study_file.read_bytes().replace(b"\0", b"")


def refresh_own_views(lake: Lake) -> None:
    """From the lake's study, if that is at hand."""
    file = lake.marker.owner_file(lake.root) if lake.marker else None
    with suppress(EarthtallyError, OSError):  # A study in the middle of an edit must not stop a query.
        if file and (read_own_views(lake) or may_have_views(file)):
            from ..study.file import load_study

            keep_own_views(load_study(file), lake)
