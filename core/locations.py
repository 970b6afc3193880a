"""Where the study file and the lake are."""

import os
from pathlib import Path

STUDY_FILE = "earthtally.toml"
Place = str | os.PathLike[str] | None


def locate(study: Place, lake: Place) -> tuple[Path, Path]:
    """What is given, else what the environment says, else earthtally.toml here and lake/ beside it."""
    file = Path(study or os.environ.get("EARTHTALLY_STUDY") or STUDY_FILE).expanduser().resolve()
    if file.is_dir():
        file /= STUDY_FILE
    return file, Path(lake or os.environ.get("EARTHTALLY_LAKE") or file.parent / "lake").expanduser().resolve()
