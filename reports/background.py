"""What a report needs that the views do not hold: some of the study's settings, and pixels."""

import datetime
from dataclasses import dataclass, field

import numpy as np
import shapely


@dataclass(frozen=True)
class Source:
    """One of the study's inputs."""

    key: str
    files: str
    credits: list[str]


@dataclass(frozen=True)
class SiteSettings:
    baseline: datetime.date | None
    counted: list[str]
    """The classes of damage that count as destroyed."""
    area: shapely.Geometry | None
    patch_m: float


@dataclass(frozen=True)
class Piece:
    """Part of a picture of a site. Positions are metres on the site's grid."""

    west: float
    south: float
    east: float
    north: float
    rgba: np.ndarray


@dataclass(frozen=True)
class SitePictures:
    before: list[Piece] = field(default_factory=list)
    later: dict[datetime.date, list[Piece]] = field(default_factory=dict)
    """The latest date, and as many others as there is room for."""
    close_ups: list["CloseUp"] = field(default_factory=list)


@dataclass(frozen=True)
class CloseUp:
    """A patch with the ground around it, at full detail."""

    lon: float
    lat: float
    date: datetime.date
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class SampleWindow:
    rgb: np.ndarray
    outlines: list[np.ndarray]
    """Each box's corners, in the window's pixels."""
    classes: list[str]


@dataclass(frozen=True)
class Background:
    title: str
    sources: list[Source]
    credits: list[str]
    poverty_lines: dict[str, float | None]
    sites: dict[str, SiteSettings]


@dataclass(frozen=True)
class Pictures:
    windows: dict[tuple[str, str], list[SampleWindow] | None] = field(default_factory=dict)
    """By imagery and detector. None for imagery that must not be shown."""
    sites: dict[str, SitePictures] = field(default_factory=dict)
