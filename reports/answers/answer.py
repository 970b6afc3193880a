"""The shape that every answer has."""

from dataclasses import dataclass
from enum import StrEnum

NAMED = 3
"""How many districts or classes an answer names."""


class Subject(StrEnum):
    POVERTY = "Poverty"
    DESTRUCTION = "Destruction"
    FAIRNESS = "Fairness"
    OBJECTS = "Objects"


@dataclass(frozen=True)
class Answer:
    subject: Subject
    name: str
    """Of the survey, site, audit or imagery."""
    headline: str
    range: str | None
    details: list[str]
    trust: str
    """How far to rely on it."""

    def in_full(self) -> str:
        """For a terminal."""
        reach = [f"{self.range}."] if self.range else []
        return " ".join([f"{self.subject}, {self.name}: {self.headline}.", *reach, *self.details])
