"""The sections of a study file. Each key is declared once, here, and the reference page is made from this."""

import datetime
import re
import zoneinfo
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from .damage_classes import SCALES, Damage
from .paths import OPTION_KEYS, Paths

T = TypeVar("T")
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Bands = OneOrMore[Annotated[int, Field(ge=1)]]


def _file_or_table(value: Any) -> Any:
    """A file alone will do for a section, and the file's options stand among the section's own keys."""
    keys = dict(value) if isinstance(value, dict) else {"file": value}
    if options := {key: keys.pop(key) for key in OPTION_KEYS if key in keys}:
        keys["file"] = options | {"file": keys.get("file")}
    return keys


def _named_scale(value: Any) -> Any:
    if isinstance(value, str) and value.lower() not in SCALES:
        raise ValueError('should be "unosat", "xbd", or a table such as { 0 = "none", 1 = "destroyed" }')
    return SCALES[value.lower()] if isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
    _key: str = PrivateAttr("")
    _name: str = PrivateAttr("")

    def key(self, field: str = "") -> str:
        """The dotted key of the section or one of its fields, for messages."""
        return ".".join(filter(None, [self._key, field]))

    def place(self, key: str, name: str) -> None:
        self._key, self._name = key, name


class Named(Section):
    @property
    def name(self) -> str:
        return self._name


class Labelled(Section):
    images: Paths
    """The image files."""
    labels: Paths
    """Their labels, in the detector's `format`."""


class Detector(Named):
    """An object detector: loaded from `weights`, or trained on `train`."""

    pixel_m: Positive = 0.3
    """The ground size of a pixel as the detector sees it. All imagery is brought to this."""
    weights: Paths | None = None
    """An Ultralytics detect or OBB checkpoint. It must load without running code."""
    train: Labelled | None = None
    """The images and labels to train on."""
    test: Labelled | None = None
    """Other scenes, for `detector_scores`. Without them, ground held out of `train` is scored."""
    format: Literal["vector", "xview", "yolo"] = "vector"
    """Any vector file with a class column, xView's GeoJSON, or YOLO text files."""
    classes: Literal["parent", "child"] = "parent"
    """For xView: its 10 parent classes or its 60 child classes."""
    architecture: str = "resnet18"
    """`resnet18` (from ImageNet), `tiny` (no download), or an Ultralytics model such as `yolov3` or `yolo11n`."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """How many times training sees the labelled ground. By default from 80, for a few scenes, down to 10."""
    bands: Bands | None = None
    """The red, green and blue bands of the labelled images, counted from 1, where the files do not say."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.weights is None) == (self.train is None):
            raise ValueError('needs either "weights" or "train", and not both')
        return self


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
    locations: Annotated[Locations, BeforeValidator(_file_or_table)] | None = None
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


class Audit(Named):
    """A test of whether predictions err differently for a group of places."""

    table: Paths | None = None
    """A table with a row per place. With `survey`, by default the survey's own."""
    id: str | None = None
    """The column of place ids."""
    lat: str | None = None
    """The column of latitudes. Usual names are found."""
    lon: str | None = None
    """The column of longitudes. Usual names are found."""
    outcomes: OneOrMore[str] | None = None
    """The columns of observed values. With `predictions`, by default its keys."""
    groups: OneOrMore[str]
    """`COLUMN=VALUE`, `COLUMN>NUMBER`, or `COLUMN`: above its median, the larger of two values, or each category."""
    match_on: OneOrMore[str]
    """The columns in which matched places should be alike."""
    nightlights: str | None = None
    """The column of nightlights, to fit the paper's models on."""
    region: str | None = None
    """With `nightlights`: the column of regions, which stay whole in one fold."""
    population: str | None = None
    """With `nightlights`: the column that balances the folds. By default each place counts as one."""
    predictions: dict[str, OneOrMore[str]] = {}
    """Anyone's predictions, as `{ OUTCOME = [columns] }`."""
    survey: str | None = None
    """A survey of this study, to audit its held-out predictions."""
    distance: Literal["standardised", "mahalanobis"] = "standardised"
    """How alike two places are."""
    caliper: Positive | None = None
    """Drop a place whose nearest control is farther than this, in standard deviations."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.nightlights, self.predictions, self.survey))) != 1:
            raise ValueError('needs exactly one of "nightlights", "predictions" and "survey"')
        needed = ["table", "id"] if self.table or not self.survey else []
        for field in [*needed, *(["outcomes", "region"] if self.nightlights else [])]:
            if not getattr(self, field):
                raise ValueError(f'needs "{field}"')
        if self.predictions and self.outcomes:
            listed, given = ({name.casefold() for name in names} for names in (self.outcomes, self.predictions))
            if listed != given:
                raise ValueError(f'has "{min(listed ^ given)}" in only one of "outcomes" and "predictions"')
        return self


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
    bands: Bands | None = None
    """The red, green and blue bands, counted from 1, where the files do not say."""
    baseline: datetime.date | None = None
    """The last date that counts as before. By default, the earliest."""
    damage: OneOrMore[Annotated[Release, BeforeValidator(_file_or_table)]] | None = None
    """UNOSAT files, or `{ file, area }` where a release covers less than the site."""
    area: Paths | None = None
    """Polygons of the ground to monitor. By default, all imaged ground."""
    no_analysis: Paths | None = None
    """Polygons that the assessments left out: scored, but never trained on."""
    masks: Paths | None = None
    """Cloud, as polygons or rasters. A file with a date in its path masks only that date."""
    events: Annotated[Events, BeforeValidator(_file_or_table)] | None = None
    """A file of events, or `{ file, date, lat, lon, deaths }`."""

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.images or self.damage):
            raise ValueError('needs "images" or "damage"')
        return self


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


class Compute(Section):
    """Where and how pixels are scanned."""

    backend: Literal["auto", "torch", "openvino-f32"] = "auto"
    """`auto` takes the fastest that agrees with PyTorch; the others fix full precision on the CPU."""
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
