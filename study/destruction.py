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
    """Polygons of the ground that this release assessed. By default, the ground among its points."""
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


class Districts(Section):
    file: Paths
    """Polygons, such as neighbourhoods."""
    name: str | None = None
    """The column that names each."""
    id: str | None = None
    """The column that tells them apart, where two share a name."""

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if not (self.name or self.id):
            raise ValueError('needs "name", as in { file = "districts.geojson", name = "NAME" }')
        return self


class Site(Named):
    """A place to monitor for destruction."""

    images: Paths | None = None
    """Scenes, each dated by its path (2017-05-08 or 20170508). Without them, the assessments are counted."""
    stac: Stac | None = None
    """A catalogue to search over `area`, in place of `images`."""
    bands: Bands | None = None
    """The red, green and blue bands, counted from 1, where the files do not say."""
    baseline: datetime.date | None = None
    """The last date that counts as before. By default, the earliest."""
    damage: OneOrMore[Annotated[Release, BeforeValidator(file_or_table)]] | None = None
    """UNOSAT files, or `{ file, area }`."""
    area: Paths | None = None
    """Polygons of the ground to monitor. By default, all imaged ground."""
    no_analysis: Paths | None = None
    """Polygons that the assessments left out: scored, but never trained on."""
    masks: Paths | None = None
    """Cloud, as polygons or rasters. A file with a date in its path masks only that date."""
    events: Annotated[Events, BeforeValidator(file_or_table)] | None = None
    """A file of events, or `{ file, date, lat, lon, deaths }`."""
    counts_as_destroyed: OneOrMore[Literal["destroyed", "severe", "moderate", "possible"]] = ["destroyed"]
    """The classes of damage to learn and count."""
    buildings: Paths | None = None
    """Footprints from before, in any format that a survey's `objects` may have."""
    population: Paths | None = None
    """A raster of people per pixel, from before."""
    districts: Annotated[Districts, BeforeValidator(file_or_table)] | None = None
    """Areas to count in, as `{ file, name, id }`."""
    reviews: Paths | None = None
    """The `verdicts.csv` that the review page saves, or several."""

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.is_imaged or self.damage):
            raise ValueError('needs "images", "stac" or "damage"')
        check_catalogue(self.stac, self.images, "images", self.area)
        if self.reviews and not self.is_imaged:
            raise ValueError('has "reviews", but no images')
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
    cutoff: Literal["f1", "paper"] | Annotated[float, Field(gt=0, lt=1)] = "f1"
    """The score from which a patch is flagged: a number, the best `f1`, or the `paper`'s, which finds half."""
    weights: Paths | None = None
    """A model file from `destruction_models.weights`, to use instead of training."""
