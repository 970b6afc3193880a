"""LightGBM, imported when it is first needed."""

import sys
from typing import Any

from ..core.errors import EarthtallyError


def lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:  # Its wheels do not bring the OpenMP library that they link to.
        fixes = {"darwin": "brew install libomp", "win32": "install Microsoft's Visual C++ Redistributable"}
        fix = fixes.get(sys.platform, "apt install libgomp1")
        raise EarthtallyError(f"LightGBM cannot be loaded without OpenMP. Get it first: {fix}. ({error})") from None
    return lightgbm
