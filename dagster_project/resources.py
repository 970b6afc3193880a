"""The one resource: a study and its lake."""

from pathlib import Path

import dagster as dg

from ..assets.mechanism.plan import Plan
from ..assets.registry import open_plan


class Lakehouse(dg.ConfigurableResource):
    study_file: str
    lake: str

    def plan(self, is_tick: bool = False) -> Plan:
        """Reads the study file anew, so that an edit needs no restart."""
        return open_plan(Path(self.study_file), Path(self.lake), is_tick)
