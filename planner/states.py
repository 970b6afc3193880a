"""What can be said of a partition. The reasons are for people, and never steer the code."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from ..core.errors import EarthtallyError

MAX_ATTEMPTS = 3


class State(StrEnum):
    FRESH = "fresh"
    STALE = "stale"
    MISSING = "missing"
    FAILED = "failed"
    ORPHANED = "orphaned"
    """In the lake, but no longer in the study."""


class Waiting(Enum):
    UPSTREAM = auto()
    """For another partition to be made."""
    SETTLING = auto()
    """For a file to stop changing."""


class NotYetError(EarthtallyError):
    """The planner cannot judge a partition at present, though nothing is wrong."""

    def __init__(self, waiting: Waiting, reason: str, upstream: "Status | None" = None) -> None:
        super().__init__(reason)
        self.waiting, self.upstream = waiting, upstream


@dataclass(frozen=True)
class Status:
    state: State
    reason: str | None = None
    fingerprint: dict[str, str] | None = None
    """A digest of each thing that it would be made from now. None unless it is fresh or can run."""
    files: list[str] = field(default_factory=list)
    """The user's files among those things."""
    attempts: int = 0
    waiting: Waiting | None = None
    upstream: "Status | None" = None
    """The partition that it waits for."""
    is_retry_due: bool = False
    """Whether it failed for want of a server, long enough ago to try again."""

    def cause(self) -> "Status":
        """The first in the chain of waiting."""
        return self.upstream.cause() if self.upstream else self

    @property
    def is_fresh(self) -> bool:
        return self.state is State.FRESH

    @property
    def is_worth_trying(self) -> bool:
        """By a schedule, which has nobody to mend a fault."""
        return self.is_ready and (self.attempts < MAX_ATTEMPTS or self.is_retry_due)

    @property
    def is_ready(self) -> bool:
        return not self.is_fresh and self.fingerprint is not None
