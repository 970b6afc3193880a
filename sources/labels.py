"""Object labels for training and testing a detector: vector files, xView's file and YOLO folders."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np
import polars as pl
import shapely
from affine import Affine

from ..core import ground
from ..core.errors import EarthtallyError
from ..core.grid import Grid
from ..core.paths import Paths
from ..study.detection import Detector, Labelled
from . import xview, yolo
from .archives import refuse_if_huge
from .groups import categories
from .layout import Wanted, named
from .mosaic import Mosaic
from .products import Delivery, deliveries
from .raster_files import open_raster, scenes_in
from .scenes import Scene, describe_scene
from .table_files import located
from .tables import Table
from .vectors import read_shapes

CLASS_COLUMNS = ("class", "class_name", "label", "category", "classname", "category_name", "label_name", "class_label")
CLASS_COLUMNS += ("class_id", "classid", "category_id", "label_id", "cls")
PARENT_COLUMNS = ("parent", "parent_class")
XVIEW_COLUMNS = ("image_id", "type_id", "bounds_imcoords")
UNNAMED_CLASS = "object"
COMPACT = 0.25  # The parts of one object fill at least this share of the box around them.
EXIF_ORIENTATION = 274
# For each EXIF orientation, where a point of the stored picture is shown. Both are in fractions of their sides.
SHOWN_AT = {
    2: Affine(-1, 0, 1, 0, 1, 0),
    3: Affine(-1, 0, 1, 0, -1, 1),
    4: Affine(1, 0, 0, 0, -1, 1),
    5: Affine(0, 1, 0, 1, 0, 0),
    6: Affine(0, -1, 1, 1, 0, 0),
    7: Affine(0, -1, 1, -1, 0, 1),
    8: Affine(0, 1, 0, -1, 0, 1),
}


@dataclass(frozen=True)
class LabelledScene:
    scene: Scene
    shapes: np.ndarray
    """In WGS 84."""
    names: list[str]

    @property
    def grid(self) -> Grid:
        return self.scene.grid

    def pixels(self) -> Mosaic:
        return Mosaic([self.scene])


@dataclass
class LabelSet:
    scenes: list[LabelledScene] = field(default_factory=list)
    parents: dict[str, str | None] = field(default_factory=dict)
    """Every class, in order, with its parent."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many labels or files were left out, by reason."""
    is_reinterpreted: bool = False
    """Whether any label was split, turned, renamed or dropped as a repeat, and so does not stand as it is written."""

    def skipped_in_words(self) -> str | None:
        return "; ".join(f"{count} {reason}" for reason, count in self.skipped.items()) or None

    def add(self, scene: Scene, shapes: np.ndarray, names: list[str]) -> None:
        rows = pl.DataFrame({"shape": shapely.to_wkb(shapes).tolist(), "name": names})
        is_first = (
            rows.select(pl.struct(pl.all()).is_first_distinct()).to_numpy().ravel() if names else np.zeros(0, bool)
        )
        self.skipped["repeated labels"] += int((~is_first).sum())
        self.is_reinterpreted |= not is_first.all()
        self.scenes.append(LabelledScene(scene, shapes[is_first], np.array(names, str)[is_first].tolist()))

    def add_boxes(self, scene: Scene, boxes: np.ndarray, names: list[str]) -> None:
        """Left, top, right and bottom, in the scene's pixels."""
        boxes = boxes.clip(0, [scene.grid.width, scene.grid.height] * 2)
        kept = np.all(boxes[:, 2:] > boxes[:, :2], axis=1)
        self.skipped["boxes off the image"] += int((~kept).sum())
        shapes = np.array([scene.grid.shape_to_lonlat(shapely.box(*box)) for box in boxes[kept]], dtype=object)
        self.add(scene, shapes, [name for name, keep in zip(names, kept, strict=True) if keep])


def read_labels(detector: Detector, labelled: Labelled) -> LabelSet:
    found, images = LabelSet(), labelled.images
    every = images.names(hidden=True)
    names = [name for name in every if not PurePosixPath(name).name.startswith(".")]
    found.skipped["hidden files"] = len(every) - len(names)
    if detector.format == "vector":
        parts = [part for delivery in deliveries(images.root, names) for part in scenes_in(delivery, images)]
        scenes = [describe_scene(images, part, detector.bands, detector.key("bands")) for part in parts]
    else:  # YOLO's labels often lie among its images.
        scenes = [_chip(images, name, detector) for name in names if not name.endswith((".txt", ".yaml", ".cache"))]
    reader = {"vector": _read_vector, "xview": _read_xview, "yolo": _read_yolo}[detector.format]
    reader(detector, labelled.labels, scenes, found)
    if not any(scene.names for scene in found.scenes):
        raise EarthtallyError(f"No label of {labelled.labels.key} lies on an image of {images.key}.")
    found.skipped = +found.skipped
    return found


def _chip(images: Paths, name: str, detector: Detector) -> Scene:
    """Labels in pixels need no georeference: a chip without one is put upright, at the detector's resolution."""
    with open_raster(images, name) as raster:
        is_placed, width, height = raster.crs is not None, raster.width, raster.height
    grid = None
    if not is_placed:
        shown_at = _shown_at(images, name)
        sides = np.array([height, width] if shown_at.b else [width, height])
        east, north = sides * detector.pixel_m / np.ravel(ground.metres_per_degree(0))
        upright = Grid.over((0, 0, east, north), detector.pixel_m)
        turn = Affine.scale(*sides) @ shown_at @ Affine.scale(1 / width, 1 / height)
        grid = upright if shown_at.is_identity else Grid(upright.crs, upright.transform @ turn, width, height)
    return describe_scene(images, Delivery((name,)), detector.bands, detector.key("bands"), grid=grid)


def _shown_at(images: Paths, name: str) -> Affine:
    """Cameras store a picture as it fell on the sensor, and labelling tools show it turned as its EXIF tag says."""
    from PIL import Image

    if not name.lower().endswith((".jpg", ".jpeg", ".png", ".webp")):
        return Affine.identity()
    Image.MAX_IMAGE_PIXELS = None  # Only the header is read.
    with Image.open(images.file(name)) as image:
        return SHOWN_AT.get(image.getexif().get(EXIF_ORIENTATION, 1), Affine.identity())


def _read_vector(_: Detector, labels: Paths, scenes: list[Scene], found: LabelSet) -> None:
    shapes, spelled, families, points = [], [], [], 0
    for path in labels.all():
        refuse_if_huge(path)
        attributes, outlines = read_shapes(path, labels)
        points += int((shapely.get_dimensions(outlines) == 0).sum())
        objects, owner = _objects(outlines)
        has_area = (np.nan_to_num(shapely.area(shapely.envelope(objects))) > 0) & (shapely.get_dimensions(objects) > 0)
        found.skipped["labels with no extent"] += int((~has_area).sum())
        found.is_reinterpreted |= len(objects) > len(outlines)
        if not has_area.any():
            continue
        attributes = attributes[owner[has_area]] if attributes.width else attributes
        table = Table(path.name, located(attributes, objects[has_area]), labels)
        column = table.find(*CLASS_COLUMNS)
        if column and table.cells[column].has_nulls():
            raise table.fault(column, table.cells[column].is_null(), "but every label needs a class")
        found.is_reinterpreted |= column != table.find(*CLASS_COLUMNS[:4])
        classes = table.cells[column].to_list() if column else [UNNAMED_CLASS] * table.cells.height
        family = table.find(*PARENT_COLUMNS)
        families += table.cells[family].to_list() if family else classes
        shapes += list(objects[has_area])
        spelled += classes
    if points > len(shapes):
        raise EarthtallyError(f"The labels of {labels.key} are points, but a detector needs polygons or boxes.")

    names = categories(pl.Series(spelled, dtype=pl.String)).to_list()
    found.is_reinterpreted |= names != spelled
    found.parents = dict(
        sorted(dict(zip(names, categories(pl.Series(families, dtype=pl.String)), strict=True)).items())
    )
    tree = shapely.STRtree(shapes)
    hits = [np.sort(tree.query(scene.grid.footprint(), predicate="intersects")) for scene in scenes]
    found.skipped["labels off every image"] += len(shapes) - len({index for hit in hits for index in hit})
    for scene, hit in zip(scenes, hits, strict=True):
        found.add(scene, tree.geometries[hit], [names[index] for index in hit])


def _objects(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each object, with the feature that it is from. A feature's parts are one object if they lie close together."""
    parts, owner = shapely.get_parts(outlines, return_index=True)
    counts = np.bincount(owner, minlength=len(outlines))
    filled = np.bincount(owner, np.nan_to_num(shapely.area(shapely.envelope(parts))), len(outlines))
    is_dissolved = len(parts) > 1.5 * len(outlines)
    is_many = (counts > 1) & (is_dissolved | (filled < COMPACT * shapely.area(shapely.envelope(outlines))))
    objects = np.concatenate([outlines[~is_many], parts[is_many[owner]]])
    owners = np.concatenate([np.flatnonzero(~is_many), owner[is_many[owner]]])
    return objects[np.argsort(owners, kind="stable")], np.sort(owners)


def _read_xview(detector: Detector, labels: Paths, scenes: list[Scene], found: LabelSet) -> None:
    table = Table.read(labels, Wanted([*map(named, XVIEW_COLUMNS)], named()))
    image, type_id, bounds = (table.column(name, labels.key) for name in XVIEW_COLUMNS)
    child = table.numbers(type_id).cast(pl.Int64).replace_strict(xview.CLASS_OF_TYPE, default=None)
    name = child if detector.classes == "child" else child.replace_strict(xview.PARENT_OF_CLASS, default=None)
    box = table.cells[bounds].str.split(",").cast(pl.List(pl.Float64), strict=False)
    if (malformed := box.list.drop_nulls().list.len().fill_null(0) != 4).any():
        raise table.fault(bounds, malformed, "which is not four pixel coordinates")

    rows = pl.DataFrame({"image": table.cells[image], "child": child, "name": name, "box": box})
    files = [PurePosixPath(scene.name).name for scene in scenes]
    present = rows.filter(pl.col("image").is_in(files))
    found.skipped["labels of absent images"] += rows.height - present.height
    found.skipped["labels of an unknown type"] += present["child"].null_count()
    found.skipped["labels with no parent class"] += present["name"].null_count() - present["child"].null_count()
    by_image = present.drop_nulls().partition_by("image", as_dict=True)
    for scene, file in zip(scenes, files, strict=True):
        own = by_image.get((file,), present.clear())
        found.add_boxes(scene, np.reshape(own["box"].to_list(), (-1, 4)), own["name"].to_list())
    parents: dict[str, str | None] = {parent: parent for parent in xview.FAMILIES if parent}
    found.parents = dict(xview.PARENT_OF_CLASS) if detector.classes == "child" else parents


def _read_yolo(_: Detector, labels: Paths, scenes: list[Scene], found: LabelSet) -> None:
    files, stems = yolo.label_files(labels), [PurePosixPath(scene.name).stem.casefold() for scene in scenes]
    by_stem = {file.stem.casefold(): file for file in files}
    if len(by_stem) < len(files) or len(set(stems)) < len(stems):
        raise EarthtallyError(f"Two files of {labels.key} or two images share a name, so they cannot be paired.")
    found.skipped["label files of absent images"] += len(set(by_stem) - set(stems))
    classes, has_keypoints = yolo.read_classes(labels), yolo.declares_keypoints(labels)
    found.parents = {name: name for name in classes.values()}
    for scene, stem in zip(scenes, stems, strict=True):
        rows = (
            yolo.read_rows(by_stem[stem], classes, has_keypoints)
            if stem in by_stem
            else yolo.YoloRows([], np.zeros((0, 4)))
        )
        shown_at = _shown_at(scene.paths, scene.name)
        found.is_reinterpreted |= rows.has_keypoints or not shown_at.is_identity
        to_pixels = Affine.scale(scene.grid.width, scene.grid.height) @ ~shown_at
        corners = rows.boxes.reshape(-1, 2, 2) @ np.array([[to_pixels.a, to_pixels.d], [to_pixels.b, to_pixels.e]])
        corners = np.sort(corners + np.array([to_pixels.c, to_pixels.f]), axis=1)
        found.add_boxes(scene, corners.reshape(-1, 4), [classes[index] for index in rows.classes])
