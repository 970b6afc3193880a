"""What the subjects' assets share."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, TypeVar

from ..planner.inputs import Models, Value
from ..planner.plan import Plan
from ..storage.model_store import ModelStore
from ..study.file import Study
from ..study.section import Section

T = TypeVar("T")
AnySection = TypeVar("AnySection", bound=Section)

StudyPlan = Plan[Study]
LakeModels = Annotated[ModelStore, Models()]
Backend = Annotated[str, Value("backend", lambda _, plan: plan.study.compute.backend)]


def per_plan(function: Callable[[AnySection, StudyPlan], T]) -> Callable[[AnySection, StudyPlan], T]:
    """Remember what a function gives for a section of the study, for the life of the plan."""
    return wraps(function)(lambda section, plan: plan.once((function, id(section)), lambda: function(section, plan)))
