"""Where the study file and the lake are."""

import os
from pathlib import Path


def locate(study: Path | None, lake: Path | None) -> tuple[Path, Path]:
    """What is given, else what the environment says, else earthtally.toml here and lake/ beside it."""
    study = Path(study or os.environ.get("EARTHTALLY_STUDY") or "earthtally.toml").resolve()
    return study, Path(lake or os.environ.get("EARTHTALLY_LAKE") or study.parent / "lake").resolve()
