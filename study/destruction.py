"""The sections that name sites, and the model that serves them."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..core.paths import Paths
from .damage_scales import SCALES, Damage
from .imagery import Stac, check_catalogue
from .section import Bands, Named, OneOrMore, Positive, Section, file_or_table


def _named_scale(value: Any) -> Any:
    if isinstance(value, str) and value.lower() not in SCALES:
        raise ValueError('should be "unosat", "xbd", or a table such as { 0 = "none", 1 = "destroyed" }')
    return SCALES[value.lower()] if isinstance(value, str) else value


class Release(Section):
    file: Paths
    """UNOSAT's points: CSV, GeoJSON, shapefile or geodatabase, zipped or not."""
    area: Paths | None = None
    """Polygons of the ground that this release assessed, if less than the site."""
    codes: Annotated[dict[str, Damage], BeforeValidator(_named_scale)] | None = None
    """What numbers mean in a file that is not UNOSAT's: `"unosat"`, `"xbd"`, or a table such as `{ 0 = "none" }`."""


class Events(Section):
    file: Paths
    """A table of dated, located events, such as UCDP's."""
    date: str | None = None
    """The column of dates. Usual names are found, as for the other three."""
    lat: str | None = None
    """The column of latitudes."""
    lon: str | None = None
    """The column of longitudes."""
    deaths: str | None = None
    """The column of deaths."""


class Site(Named):
    """A place to monitor for destruction."""

    images: Paths | None = None
    """Scenes, each dated by its path (2017-05-08 or 20170508). Without them only the labels load."""
    stac: Stac | None = None
    """A catalogue to search over `area`, in place of `images`."""
    bands: Bands | None = None
    """The red, green and blue bands, counted from 1, where the files do not say."""
    baseline: datetime.date | None = None
    """The last date that counts as before. By default, the earliest."""
    damage: OneOrMore[Annotated[Release, BeforeValidator(file_or_table)]] | None = None
    """UNOSAT files, or `{ file, area }` where a release covers less than the site."""
    area: Paths | None = None
    """Polygons of the ground to monitor. By default, all imaged ground."""
    no_analysis: Paths | None = None
    """Polygons that the assessments left out: scored, but never trained on."""
    masks: Paths | None = None
    """Cloud, as polygons or rasters. A file with a date in its path masks only that date."""
    events: Annotated[Events, BeforeValidator(file_or_table)] | None = None
    """A file of events, or `{ file, date, lat, lon, deaths }`."""

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.is_imaged or self.damage):
            raise ValueError('needs "images", "stac" or "damage"')
        check_catalogue(self.stac, self.images, "images", self.area)
        return self

    @property
    def is_imaged(self) -> bool:
        return bool(self.images or self.stac)


class Destruction(Section):
    """The one destruction model that serves all sites."""

    pixel_m: Positive = 0.5
    """The ground size of a pixel. All images are brought to this."""
    patch_px: Annotated[int, Field(ge=4, le=256)] = 64
    """The side of a patch."""
    snap_days: Annotated[int, Field(ge=0)] = 7
    """An image this near to an assessment takes its labels, and assessments this near are one round."""
    split: Literal["blocks", "patches"] = "blocks"
    """Hold out blocks of 8 × 8 patches, or single patches as the paper does."""
    architecture: Literal["resnet18", "cnn"] = "resnet18"
    """A siamese ImageNet backbone, or the paper's small network (no download)."""
    weights: Paths | None = None
    """A model file from `destruction_models.weights`, to use instead of training."""
