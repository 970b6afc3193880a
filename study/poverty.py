"""The sections that name surveys, and the maps that are made from them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..core.paths import Paths
from .section import Named, OneOrMore, Section, file_or_table


class Households(Section):
    weight: str | None = None
    """The column of sampling weights."""
    size: str | None = None
    """The column of people per household."""
    total: bool = False
    """Whether `target` is a household's total, to be divided by its size."""

    @model_validator(mode="after")
    def _total_has_size(self) -> Self:
        if self.total and not self.size:
            raise ValueError('needs "size" to divide the total by')
        return self


class Locations(Section):
    file: Paths
    """A table or vector file with one location per cluster."""
    id: str | None = None
    """Its column of cluster ids. By default, named as the survey's."""


class Map(Section):
    area: Paths
    """Polygons to cover with boxes."""
    name: str | None = None
    """The column that names each polygon, for `poverty_areas`."""
    id: str | None = None
    """The column that tells areas apart, where two share a name. Polygons with one id are one area."""
    population: Paths | None = None
    """A raster of people per pixel, to weight `poverty_areas` by."""


class Survey(Named):
    """A survey to predict from features of the ground around each cluster."""

    table: Paths
    """CSV, Excel, Stata, SPSS, Parquet or a vector file, with a row per cluster or per household."""
    id: Annotated[str, Field(min_length=1)]
    """The column of cluster ids."""
    target: Annotated[str, Field(min_length=1)]
    """The column to predict, such as consumption per person per day."""
    lat: str | None = None
    """The column of latitudes. Usual names are found."""
    lon: str | None = None
    """The column of longitudes. Usual names are found."""
    box_km: Annotated[float, Field(gt=0, le=200)] = 10
    """The side of the square around each cluster."""
    households: Households | None = None
    """Says that rows which share an `id` are households."""
    locations: Annotated[Locations, BeforeValidator(file_or_table)] | None = None
    """A separate GPS file."""
    imagery: str | None = None
    """The imagery whose detections become features."""
    columns: dict[str, OneOrMore[str]] = {}
    """Feature sets from the survey's own columns, as `{ SET = [patterns] }`."""
    rasters: dict[str, Paths] = {}
    """Feature sets from rasters, as `{ SET = file }`: each band's mean over the box."""
    min_score: Annotated[float, Field(ge=0.05, le=1)] | None = None
    """The lowest detection score that counts. By default, the detector's own `min_score`."""
    models: OneOrMore[Literal["gbdt", "ridge", "lasso", "linear"]] = ["gbdt", "ridge", "lasso", "linear"]
    """The regressions to fit."""
    baselines: list[Literal["nightlight_cnn", "rgb_cnn", "transfer"]] = []
    """Networks to compare with. They read `imagery` and the raster named `nightlights` (or the only one)."""
    headline: str | None = None
    """The feature set to lead with. By default parent counts, else `combined`, else the first."""
    poverty_line: float | None = None
    """In the target's units, for `prob_below_line`."""
    map: Map | None = None
    """Asks for predictions over an area."""

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        sets = [*self.columns, *self.rasters]
        if not (sets or self.imagery):
            raise ValueError('needs features: set "imagery", "columns" or "rasters"')
        if len(set(sets)) < len(sets) or "combined" in sets:
            raise ValueError('needs a different name for each feature set, and none may be "combined"')
        if self.map and not (self.rasters or self.imagery):
            raise ValueError('has a map, which needs "imagery" or "rasters": columns exist only where the survey went')
        if {"rgb_cnn", "transfer"} & set(self.baselines) and not self.imagery:
            raise ValueError('needs "imagery" for the rgb_cnn and transfer baselines')
        if {"nightlight_cnn", "transfer"} & set(self.baselines) and not self.nightlights:
            raise ValueError('needs a raster named "nightlights" for the nightlight_cnn and transfer baselines')
        return self

    @property
    def nightlights(self) -> Paths | None:
        return next(iter(self.rasters.values())) if len(self.rasters) == 1 else self.rasters.get("nightlights")
