"""What `workspace.yaml` loads. EARTHTALLY_STUDY and EARTHTALLY_LAKE say which study and lake."""

import dagster as dg

from ..core.locations import locate
from .build import build_definitions


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(*locate(None, None))
