"""A study and its lake as Dagster knows them: the names of its parts, and which runs are its own."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from ..assets.common import StudyPlan
from ..assets.registry import open_plan
from ..core.errors import EarthtallyError
from ..planner.steps import Step
from ..storage.stamps import digest
from ..storage.tables import TABLES

LAKE_TAG = "earthtally/lake"


@dataclass(frozen=True)
class Lakehouse:
    study_file: Path
    lake: Path
    prefix: str = ""
    asked_since: float | None = None
    """Set for one command, whose many runs need ask each server only once."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_]*", self.prefix):
            raise EarthtallyError(f'The prefix "{self.prefix}" may hold only letters, digits and underscores.')

    def plan(self, is_tick: bool = False) -> StudyPlan:
        """Reads the study file anew, so that an edit needs no restart."""
        return open_plan(self.study_file, self.lake, is_tick, asked_since=self.asked_since)

    @cached_property
    def id(self) -> str:
        """Tells this lake from any other that shares the Dagster instance."""
        return digest(str(self.lake))[:8]

    @property
    def tags(self) -> dict[str, str]:
        return {LAKE_TAG: self.id}

    def name(self, name: str) -> str:
        """For a job, a sensor or a group."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, *path] if self.prefix else path)

    def job_name(self, step: Step[Any]) -> str:
        return self.name(f"make_{step.name}")

    def partitions_name(self, step: Step[Any]) -> str:
        return f"{step.over.name}_{self.id}"

    def partitions(self, step: Step[Any], plan: StudyPlan) -> dg.PartitionsDefinition | None:
        if step.over.split:
            return dg.DynamicPartitionsDefinition(name=self.partitions_name(step))
        return dg.StaticPartitionsDefinition(list(plan.partitions(step))) if step.over.name else None

    def owns(self, run: dg.DagsterRun) -> bool:
        """Whether a run does nothing but this study's work."""
        if LAKE_TAG in run.tags:
            return run.tags[LAKE_TAG] == self.id
        return bool(run.asset_selection and run.asset_selection <= self._keys)

    def is_worked_on_by(self, run: dg.DagsterRun) -> bool:
        if LAKE_TAG in run.tags:
            return self.owns(run)
        return bool(self._keys.intersection(run.asset_selection or ()))

    @cached_property
    def _keys(self) -> frozenset[dg.AssetKey]:
        return frozenset(self.key(table.name) for table in TABLES)
