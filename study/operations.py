"""The sections that say where and when work is done, and what readers and analysts are given."""

import re
import zoneinfo
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..core.paths import Paths
from .section import OneOrMore, Section


class Compute(Section):
    """Where and how pixels are scanned."""

    backend: Literal["auto", "torch", "openvino-f32"] = "auto"
    """`auto` takes the fastest that agrees with full precision; the others fix full precision on the CPU."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`auto` uses every GPU that works, or else the CPU. Or `cpu`, `cuda`, or one card, such as `cuda:1`."""
    dask: str | None = None
    """The address of a Dask scheduler whose workers share this disk."""


class Schedule(Section):
    """When `earthtally ui` brings the lake up to date."""

    cron: str | None = None
    """A cron expression, such as `0 2 * * *`."""
    timezone: str = "UTC"
    """The time zone of `cron`."""
    watch: bool = True
    """Also start work as soon as a file is added or changed. With neither this nor `cron`, only you start work."""
    settle_seconds: Annotated[float, Field(ge=0)] = 30
    """How long a file must stay unchanged before the schedule or the watch reads it."""

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str) -> str:
        if timezone not in zoneinfo.available_timezones():
            raise ValueError("is not a time zone, such as Africa/Kampala")
        return timezone

    @model_validator(mode="after")
    def _starts_somehow(self) -> Self:
        if self.cron and not re.fullmatch(r"@\w+|\S+( +\S+){4}", self.cron):
            raise ValueError('needs a "cron" of five fields, such as "0 2 * * *"')
        return self


class Report(Section):
    """The page of answers, and its maps."""

    credits: OneOrMore[str] | None = None
    """Credit lines that your sources require, beyond those that are known from their files' names."""


class Sql(Section):
    """Views of your own, beside the lake's."""

    views: Paths | None = None
    """`.sql` files that each hold one SELECT. Each becomes a view named after its file."""
