"""The sections that name detectors."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.paths import Paths
from .section import Bands, Named, Positive, Section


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
    """Other scenes, for `detector_scores` and to calibrate `object_totals`. Else ground held out of `train` is used."""
    min_score: Annotated[float, Field(ge=0.05, le=1)] | None = None
    """The lowest score that counts. By default the best on `test`, else on ground held out of `train`, or 0.25."""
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
