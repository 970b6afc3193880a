"""The sections that name imagery."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from ..core.paths import Paths
from .section import Bands, Named


class Imagery(Named):
    """Scenes to scan for objects."""

    files: Paths
    """GeoTIFFs, VRTs or any georeferenced raster that GDAL reads. A file for each band will do."""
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
