"""What `workspace.yaml` loads. EARTHTALLY_STUDY and EARTHTALLY_LAKE say which study and lake."""

import dagster as dg

from ..core.locations import locate
from .build import build_definitions


@dg.definitions
def defs() -> dg.Definitions:
    # A run's steps share one process, so that models load once. A team's own code location chooses for itself.
    return dg.Definitions.merge(build_definitions(*locate(None, None)), dg.Definitions(executor=dg.in_process_executor))
