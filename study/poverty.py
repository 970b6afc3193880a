"""The sections that name surveys, and the maps that are made from them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..core.paths import Paths
from .section import Named, OneOrMore, Section, file_or_table

ColumnName = Annotated[str, Field(min_length=1)]
Model = Literal["spatial", "gbdt", "ridge", "lasso", "linear"]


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
    id: OneOrMore[ColumnName] | None = None
    """Its column or columns of cluster ids. By default, named as the survey's."""


class Points(Section):
    file: Paths
    """A table or vector file with a row for each place, and any of the survey's `columns`."""
    id: str | None = None
    """The column of ids. By default, rows are numbered."""
    lat: str | None = None
    """The column of latitudes. Usual names are found."""
    lon: str | None = None
    """The column of longitudes. Usual names are found."""
    population: str | None = None
    """The column of people."""


class ObjectFiles(Section):
    file: Paths
    """Google's, Microsoft's or Overture's buildings as downloaded, an OpenStreetMap extract, or any vector file."""
    area: Paths | None = None
    """Polygons. Only what lies within 25 km of their bounds is read."""


class Map(Section):
    area: Paths | None = None
    """Polygons to cover with boxes, or to gather `points` in."""
    points: Annotated[Points, BeforeValidator(file_or_table)] | None = None
    """Places to predict instead of boxes, such as villages."""
    name: str | None = None
    """The column that names each polygon, for `poverty_areas`. With no `area`, a column of `points`."""
    id: str | None = None
    """The column that tells areas apart, where two share a name. Polygons with one id are one area."""
    population: Paths | None = None
    """A raster of people per pixel. It says where to predict, and gives the number of poor."""
    rasters: dict[str, Paths] = {}
    """Files to read in place of the survey's rasters of the same names, for another year or country."""
    imagery: str | None = None
    """Imagery to use in place of the survey's, likewise."""

    @model_validator(mode="after")
    def _has_places(self) -> Self:
        if not (self.area or self.points):
            raise ValueError('needs "area" or "points"')
        if self.points and self.population:
            raise ValueError('takes the people of its points from a column: set "points.population", not "population"')
        return self

    @property
    def has_own_features(self) -> bool:
        return bool(self.rasters or self.imagery)


class Survey(Named):
    """A survey to predict from features of the ground around each cluster."""

    table: Paths
    """CSV, Excel, Stata, SPSS, Parquet or a vector file, with a row per cluster or per household."""
    id: OneOrMore[ColumnName]
    """The column of cluster ids, or several that make an id together, such as country, year and cluster."""
    target: ColumnName
    """The column to predict, such as consumption per person per day."""
    higher_is: Literal["richer", "poorer"] = "richer"
    """What a higher target means. For a poverty rate, it is `poorer`."""
    weight: str | None = None
    """In a table of clusters, the column of sampling weights: the people that each stands for."""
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
    objects: dict[str, Annotated[ObjectFiles, BeforeValidator(file_or_table)]] = {}
    """Feature sets from building footprints, roads and places, as `{ SET = files }`."""
    rasters: dict[str, Paths] = {}
    """Feature sets from rasters, as `{ SET = file }`: each band's mean over the box, or each class's share of it."""
    min_score: Annotated[float, Field(ge=0.05, le=1)] | None = None
    """The lowest score that counts. By default, the detector's own `min_score`, and 0.5 for a footprint."""
    models: OneOrMore[Model] = ["spatial", "gbdt", "ridge", "lasso", "linear"]
    """The regressions to fit. The headline is `spatial`, else `gbdt`, else the first."""
    hold_out: str | None = None
    """A column, such as country. Each of its values is predicted from the others alone."""
    baselines: list[Literal["nightlight_cnn", "rgb_cnn", "transfer"]] = []
    """Networks to compare with. They read `imagery` and the raster named `nightlights` (or the only one)."""
    headline: str | None = None
    """The feature set to lead with. By default parent counts, else `combined`, else the first."""
    poverty_line: float | None = None
    """In the target's units, for `prob_below_line` and, with households, the poverty rate."""
    map: Map | None = None
    """Asks for predictions over an area."""

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        sets = [*self.columns, *self.objects, *self.rasters]
        if not (sets or self.imagery):
            raise ValueError('needs features: set "objects", "rasters", "imagery" or "columns"')
        if len(set(sets)) < len(sets) or "combined" in sets:
            raise ValueError('needs a different name for each feature set, and none may be "combined"')
        if {"rgb_cnn", "transfer"} & set(self.baselines) and not self.imagery:
            raise ValueError('needs "imagery" for the rgb_cnn and transfer baselines')
        if {"nightlight_cnn", "transfer"} & set(self.baselines) and not self.nightlights:
            raise ValueError('needs a raster named "nightlights" for the nightlight_cnn and transfer baselines')
        return self

    @model_validator(mode="after")
    def _columns_fit(self) -> Self:
        if self.weight and self.households:
            raise ValueError('has households, whose weights are set as "households.weight", not "weight"')
        if self.locations and self.locations.id and len(self.locations.id) != len(self.id):
            raise ValueError('needs as many columns in "locations.id" as in "id"')
        return self

    @model_validator(mode="after")
    def _can_be_mapped(self) -> Self:
        if not self.map:
            return self
        if not (self.objects or self.rasters or self.imagery or self.map.points):
            raise ValueError('has a map, which needs "objects", "rasters" or "imagery": columns are not mapped')
        if strangers := self.map.rasters.keys() - self.rasters.keys():
            raise ValueError(f'has "{min(strangers)}" in "map.rasters", but no raster of that name to learn from')
        if self.map.imagery and not self.imagery:
            raise ValueError('has "map.imagery", but no "imagery" to learn from')
        return self

    @property
    def map_imagery(self) -> str | None:
        return self.map and (self.map.imagery or self.imagery)

    @property
    def nightlights(self) -> Paths | None:
        return next(iter(self.rasters.values())) if len(self.rasters) == 1 else self.rasters.get("nightlights")
