"""Object labels for training and testing a detector: vector files, xView's file and YOLO folders."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import rasterio
import shapely
import yaml

from ..core import ground
from ..core.errors import EarthtallyError
from ..core.grid import Grid
from . import xview
from .paths import Paths
from .scenes import Scene, choose_bands, describe_scene, measure_stretch
from .sections import Detector, Labelled
from .table_files import located, refuse_if_huge
from .tables import Table
from .vectors import read_vector

CLASS_COLUMNS = ("class", "class_name", "label", "category")
PARENT_COLUMNS = ("parent", "parent_class")
UNNAMED_CLASS = "object"
CLASS_LISTS = ("classes.txt", "data.yaml", "dataset.yaml")


@dataclass(frozen=True)
class LabelledScene:
    scene: Scene
    shapes: np.ndarray
    """In WGS 84."""
    names: list[str]


@dataclass(frozen=True)
class LabelSet:
    scenes: list[LabelledScene]
    parents: dict[str, str | None]
    """Every class, in order, with its parent."""
    skipped: Counter[str]
    """How many labels or files were left out, by reason."""


def read_labels(detector: Detector, labelled: Labelled) -> LabelSet:
    skipped: Counter[str] = Counter()
    scenes = []
    for name in labelled.images.names(hidden=True):
        if Path(name).name.startswith("."):
            skipped["hidden files"] += 1
        else:
            scenes.append(_describe(labelled.images.root / name, name, detector))
    reader = {"vector": _read_vector, "xview": _read_xview, "yolo": _read_yolo}[detector.format]
    found, parents = reader(detector, labelled.labels, scenes, skipped)
    if not any(scene.names for scene in found):
        raise EarthtallyError(f"No label of {labelled.labels.key} lies on an image of {labelled.images.key}.")
    return LabelSet(found, parents, +skipped)


def label_files(labels: Paths) -> list[Path]:
    """The YOLO text files, whether the study names them or their folder."""
    files = [file for path in labels.all() for file in (sorted(path.glob("*.txt")) if path.is_dir() else [path])]
    return [file for file in files if file.name not in CLASS_LISTS]


def class_lists(labels: Paths) -> list[Path]:
    """The files that name the classes of YOLO labels, nearest first."""
    first = labels.all()[0]
    folders = [first, *first.parents[:2]] if first.is_dir() else first.parents[:3]
    return [folder / name for folder in folders for name in CLASS_LISTS if (folder / name).is_file()]


def _describe(path: Path, name: str, detector: Detector) -> Scene:
    key = detector.key("bands")
    if detector.format != "vector" and path.suffix.lower() in (".jpg", ".jpeg", ".png", ".tif", ".tiff"):
        with rasterio.open(path) as raster:
            if raster.crs is None:
                # Labels in pixels need no georeference: take the chip to be at the detector's resolution.
                bands = choose_bands(raster, name, detector.bands, key)
                east, north = np.array(raster.shape[::-1]) * detector.pixel_m / np.ravel(ground.metres_per_degree(0))
                grid = Grid.over((0, 0, east, north), detector.pixel_m)
                return Scene(path, name, grid, bands, measure_stretch(raster, bands), None)
    return describe_scene(path, name, detector.bands, key)


Found = tuple[list[LabelledScene], dict[str, str | None]]


def _read_vector(_: Detector, labels: Paths, scenes: list[Scene], skipped: Counter[str]) -> Found:
    shapes, names, parents = [], [], {}
    for path in labels.all():
        refuse_if_huge(path)
        attributes, outlines = read_vector(path, "Polygon")
        has_area = np.nan_to_num(shapely.area(shapely.envelope(outlines))) > 0
        skipped["labels with no extent"] += int((~has_area).sum())
        if not has_area.any():
            continue
        table = Table.of(path.name, located(attributes, outlines).filter(has_area), True)
        column = table.find(*CLASS_COLUMNS)
        if column and table.cells[column].has_nulls():
            raise table.fault(column, table.cells[column].is_null(), "but every label needs a class")
        classes = table.cells[column].to_list() if column else [UNNAMED_CLASS] * table.cells.height
        family = table.find(*PARENT_COLUMNS)
        parents |= zip(classes, table.cells[family] if family else classes, strict=True)
        shapes += list(outlines[has_area])
        names += classes

    tree = shapely.STRtree(shapes)
    hits = [np.sort(tree.query(scene.grid.footprint(), predicate="intersects")) for scene in scenes]
    skipped["labels off every image"] += len(shapes) - len({index for hit in hits for index in hit})
    found = [
        LabelledScene(scene, tree.geometries[hit], [names[index] for index in hit])
        for scene, hit in zip(scenes, hits, strict=True)
    ]
    return found, dict(sorted(parents.items()))


def _read_xview(detector: Detector, labels: Paths, scenes: list[Scene], skipped: Counter[str]) -> Found:
    table = Table.read(labels)
    image, type_id, bounds = (table.column(name, labels.key) for name in ("image_id", "type_id", "bounds_imcoords"))
    child = table.numbers(type_id).cast(pl.Int64).replace_strict(xview.CLASS_OF_TYPE, default=None)
    name = child if detector.classes == "child" else child.replace_strict(xview.PARENT_OF_CLASS, default=None)
    box = table.cells[bounds].str.split(",").cast(pl.List(pl.Float64), strict=False)
    if (malformed := box.list.drop_nulls().list.len().fill_null(0) != 4).any():
        raise table.fault(bounds, malformed, "which is not four pixel coordinates")

    rows = pl.DataFrame({"image": table.cells[image], "child": child, "name": name, "box": box})
    present = rows.filter(pl.col("image").is_in([scene.path.name for scene in scenes]))
    skipped["labels of absent images"] += rows.height - present.height
    skipped["labels of an unknown type"] += present["child"].null_count()
    skipped["labels with no parent class"] += present["name"].null_count() - present["child"].null_count()
    by_image = present.drop_nulls().partition_by("image", as_dict=True)
    found = []
    for scene in scenes:
        own = by_image.get((scene.path.name,), present.clear())
        found.append(_from_pixels(scene, np.reshape(own["box"].to_list(), (-1, 4)), own["name"].to_list(), skipped))
    if detector.classes == "child":
        return found, dict(xview.PARENT_OF_CLASS)
    return found, {parent: parent for parent in xview.FAMILIES if parent}


def _read_yolo(_: Detector, labels: Paths, scenes: list[Scene], skipped: Counter[str]) -> Found:
    by_stem = {file.stem: file for file in label_files(labels)}
    if len(by_stem) < len(label_files(labels)):
        raise EarthtallyError(f"Two files of {labels.key} share a name, so they cannot be paired with their images.")
    skipped["label files of absent images"] += len(set(by_stem) - {scene.path.stem for scene in scenes})
    classes = _yolo_classes(labels)
    found = []
    for scene in scenes:
        boxes, names = [], []
        file = by_stem.get(scene.path.stem)
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines() if file else [], 1):
            if not line.strip():
                continue
            if not re.fullmatch(r"\s*\d+((\s+-?\d*\.?\d+([eE][-+]?\d+)?){2}){2,}\s*", line):
                raise EarthtallyError(f'{file}, line {number}: "{line[:60]}" is not a class and a box.')
            index, *values = map(float, line.split())
            if int(index) not in classes or max(values) > 2:
                raise EarthtallyError(f"{file}, line {number}: the class is unlisted, or the box is not in fractions.")
            points = np.reshape(values, (-1, 2)) * (scene.grid.width, scene.grid.height)
            corners = points[0] + np.outer([-0.5, 0.5], points[1]) if len(points) == 2 else points
            boxes.append([*corners.min(0), *corners.max(0)])
            names.append(classes[int(index)])
        found.append(_from_pixels(scene, np.reshape(boxes, (-1, 4)), names, skipped))
    return found, {name: name for name in classes.values()}


def _yolo_classes(labels: Paths) -> dict[int, str]:
    for path in class_lists(labels):
        text = path.read_text(encoding="utf-8-sig")
        names = text.strip().splitlines() if path.suffix == ".txt" else yaml.safe_load(text).get("names", [])
        return {
            int(i): str(name).strip() for i, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
    raise EarthtallyError(f"Nothing names the classes of {labels.key}. Put classes.txt or data.yaml beside the labels.")


def _from_pixels(scene: Scene, boxes: np.ndarray, names: list[str], skipped: Counter[str]) -> LabelledScene:
    boxes = boxes.clip(0, [scene.grid.width, scene.grid.height] * 2)
    kept = np.all(boxes[:, 2:] > boxes[:, :2], axis=1)
    skipped["boxes off the image"] += int((~kept).sum())
    shapes = np.array([scene.grid.shape_to_lonlat(shapely.box(*box)) for box in boxes[kept]], dtype=object)
    return LabelledScene(scene, shapes, [name for name, keep in zip(names, kept, strict=True) if keep])
