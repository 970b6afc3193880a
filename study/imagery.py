"""The sections that name imagery."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.paths import Paths
from .section import Bands, Named, OneOrMore, Section


class Stac(Section):
    url: Annotated[str, Field(pattern=r"^https?://")]
    """The address of a STAC API, or of a static catalogue."""
    collection: str
    """The collection's id, such as `sentinel-2-l2a`."""
    start: datetime.date | None = Field(None, alias="from")
    """The first day."""
    end: datetime.date | None = Field(None, alias="to")
    """The last day. Without it, new passes keep coming."""
    max_cloud: Annotated[float, Field(ge=0, le=100)] | None = None
    """Leave out items with more cloud than this, in percent of the whole item."""
    assets: OneOrMore[str] | None = None
    """The red, green and blue assets, or one that holds all three, where the catalogue does not say."""
    token_url: str | None = None
    """A service that signs the assets' addresses as the Planetary Computer's does. That one is found unasked."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError('has "from" after "to"')
        if self.assets and len(self.assets) not in (1, 3):
            raise ValueError('needs one or three "assets"')
        return self


def check_catalogue(stac: Stac | None, files: Paths | None, files_key: str, area: Paths | None) -> None:
    if stac and files:
        raise ValueError(f'takes "{files_key}" or "stac", not both')
    if stac and not area:
        raise ValueError('needs "area" to search the catalogue over')


class Imagery(Named):
    """Scenes to scan for objects."""

    files: Paths | None = None
    """GeoTIFFs, VRTs or any georeferenced raster that GDAL reads. A file for each band will do."""
    stac: Stac | None = None
    """A catalogue to search over `area`, in place of `files`."""
    bands: Bands | None = None
    """The red, green and blue bands (or one grey band), counted from 1, where the files do not say."""
    area: Paths | None = None
    """Polygons. Only ground inside them is scanned."""
    masks: Paths | None = None
    """Cloud, as polygons or rasters. It is unobserved; a file named as one scene masks only that scene."""
    date: datetime.date | None = None
    """Where scenes overlap, the one dated nearest to this wins. By default the newest does."""
    detectors: list[str] | None = None
    """The detectors to run. By default, all."""
    surveys_only: bool = False
    """Scan only the cells that the boxes of this imagery's surveys, and their maps, touch."""
    scan: Literal["screened", "full"] = "screened"
    """`screened` skips empty ground, where that passes a check on this imagery and pays. `full` never does."""
    sample: Annotated[float, Field(gt=0, le=1)] | None = None
    """Scan only this share of the ground, such as 0.05, and weight the counts."""

    @model_validator(mode="after")
    def _has_scenes(self) -> Self:
        if not (self.files or self.stac):
            raise ValueError('needs "files" or "stac"')
        check_catalogue(self.stac, self.files, "files", self.area)
        return self
