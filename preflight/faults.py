"""The faults in a user's files that can be found before any long work starts."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError, one_line
from ..planner.states import State
from ..planner.steps import Step


def input_faults(steps: Sequence[Step[Any]], plan: StudyPlan) -> Iterator[str]:
    """Of the partitions that are not fresh, in the order of work. One cause may give the same line many times."""
    for step in steps:
        yield from map(one_line, plan.undivided(step).values())
        for key in plan.partitions(step):
            status = plan.status(step, key)
            if status.state is State.FAILED and not status.is_ready:
                yield str(status.reason)
            elif not status.is_fresh:
                try:
                    plan.check(step, key)
                except EarthtallyError as error:
                    yield one_line(error)
