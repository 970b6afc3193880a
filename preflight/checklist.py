"""What has been read of a study so far, what went wrong, and the work that lies ahead."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError, one_line
from ..core.hardware import cores
from ..planner.steps import Step
from ..study.section import Section
from . import speeds


@dataclass
class Reading:
    """How one key of the study was understood."""

    section: str
    key: str
    facts: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What can be run, but is probably not what was meant."""
    has_fault: bool = False


@dataclass
class Checklist:
    plan: StudyPlan
    readings: list[Reading] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    has_gpu: bool = False
    _work: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def reading(self, section: Section, key: str) -> Iterator[Reading]:
        """A fault ends this reading, and no other."""
        self.readings.append(reading := Reading(section.key(), key))
        try:
            yield reading
        except (EarthtallyError, OSError) as error:
            reading.has_fault = True
            self.add_fault(one_line(error))

    def add_fault(self, fault: str) -> None:
        if (line := self.plan.shareable(fault)) not in self.faults:
            self.faults.append(line)

    def expect(self, step: Step[Any], seconds: float, is_network: bool = False, **names: str) -> None:
        """`seconds` are for all the partitions with these names, on two cores. Those that are fresh cost nothing."""
        keys = list(self.plan.partitions(step, **names))
        late = sum(not self.plan.status(step, key).is_fresh for key in keys)
        speed = speeds.GPU_GAIN if is_network and self.has_gpu else (cores() / 2) ** speeds.GAIN_FROM_CORES
        self._work[step.name] += seconds * late / max(1, len(keys)) / speed

    def seconds(self) -> dict[str, float]:
        """For each step that has work."""
        late = Counter(step for step, _, status in self.plan.statuses() if not status.is_fresh)
        return {
            step.name: self._work[step.name] + speeds.STEP_S + speeds.PARTITION_S * count
            for step, count in late.items()
        }
