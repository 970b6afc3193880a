"""The whole synthetic study, as files."""

from pathlib import Path

import numpy as np

from ..core.errors import EarthtallyError
from ..core.progress import log
from .city import write_city
from .villages import write_labelled_scenes, write_vendor_map, write_villages

STUDY = Path(__file__).with_name("study.toml")
MARKER = ".earthtally-demo"


def write_demo(folder: Path) -> Path:
    """Returns the study file. A demo already there is left as it is, with any edits."""
    file = folder / "earthtally.toml"
    if not (folder / MARKER).exists() and folder.exists() and any(folder.iterdir()):
        raise EarthtallyError(f"{folder} holds other files. Give the demo a new or empty folder.")
    if not file.exists():
        log.info("Drawing a synthetic study in %s", folder)
        (folder / "villages").mkdir(parents=True, exist_ok=True)
        (folder / MARKER).touch()
        write_labelled_scenes(folder / "labelled", np.random.default_rng(1))
        write_villages(folder / "villages", np.random.default_rng(2))
        write_vendor_map(folder / "vendor_map.csv", np.random.default_rng(3))
        write_city(folder / "city", np.random.default_rng(4))
        file.write_bytes(STUDY.read_bytes())
    return file
