"""YOLO's label files: a text file for each image, and a list of the classes beside them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.errors import EarthtallyError, one_line
from ..core.paths import Paths
from ..core.text import decode

CLASS_LISTS = ("classes.txt", "data.yaml", "dataset.yaml", "data.yml", "obj.names", "_darknet.labels")
ROW = re.compile(r"\s*\d+(\.0*)?([\s,]+[-+]?\d*\.?\d+([eE][-+]?\d+)?){4,}\s*")
VISIBILITIES = (0, 1, 2)


@dataclass(frozen=True)
class YoloRows:
    classes: list[int]
    boxes: np.ndarray
    """Left, top, right and bottom, as fractions of the picture as it is shown."""
    has_keypoints: bool = False


def label_files(labels: Paths) -> list[Path]:
    """The text files, whether the study names them or their folder."""
    files = [file for path in labels.all() for file in (sorted(path.glob("*.txt")) if path.is_dir() else [path])]
    return [file for file in files if file.name not in CLASS_LISTS and not file.name.startswith(".")]


def class_lists(labels: Paths) -> list[Path]:
    """The files that name the classes, nearest first."""
    first = labels.all()[0]
    folders = [first, *first.parents[:2]] if first.is_dir() else first.parents[:3]
    return [folder / name for folder in folders for name in CLASS_LISTS if (folder / name).is_file()]


def read_classes(labels: Paths) -> dict[int, str]:
    for path in class_lists(labels):
        is_yaml = path.suffix in (".yaml", ".yml")
        if names := _settings(path).get("names") if is_yaml else decode(path.read_bytes()).strip().splitlines():
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): str(name).strip() for number, name in numbered}
    raise EarthtallyError(f"Nothing names the classes of {labels.key}. Put classes.txt or data.yaml beside the labels.")


def declares_keypoints(labels: Paths) -> bool:
    return any("kpt_shape" in _settings(path) for path in class_lists(labels) if path.suffix in (".yaml", ".yml"))


def read_rows(file: Path, classes: dict[int, str], has_keypoints: bool) -> YoloRows:
    """A row is a box, or the corners of a polygon. Keypoints may follow a box, and a score may follow either."""
    rows = {}
    for number, line in enumerate(decode(file.read_bytes()).splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if not ROW.fullmatch(line):
            raise EarthtallyError(f'{file}, line {number}: "{line[:60]}" is not a class and a box.')
        rows[number] = np.array(line.replace(",", " ").split(), float)
    has_keypoints = has_keypoints or _ends_in_keypoints(list(rows.values()))
    boxes = []
    for number, row in rows.items():
        values = row[1:5] if has_keypoints else row[1 : len(row) - (len(row) - 1) % 2]
        if int(row[0]) not in classes:
            raise EarthtallyError(f"{file}, line {number}: the class {row[0]:g} is not in the list of classes.")
        if values.max() > 2:
            raise EarthtallyError(f"{file}, line {number}: the box is not in fractions of the image.")
        points = values.reshape(-1, 2)
        corners = points[0] + np.outer([-0.5, 0.5], points[1]) if len(points) == 2 else points
        boxes.append([*corners.min(0), *corners.max(0)])
    return YoloRows([int(row[0]) for row in rows.values()], np.reshape(boxes, (-1, 4)), has_keypoints and bool(rows))


def _ends_in_keypoints(rows: list[np.ndarray]) -> bool:
    """Each is an x, a y and a visibility, which is 2 where it is seen. No polygon has such corners."""
    if not rows or any(len(row) < 8 or (len(row) - 5) % 3 for row in rows):
        return False
    visibilities = np.concatenate([row[7::3] for row in rows])
    return bool(np.isin(visibilities, VISIBILITIES).all() and (visibilities == 2).any())


def _settings(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(decode(path.read_bytes()))
    except yaml.YAMLError as error:
        raise EarthtallyError(f"{path} is not valid YAML. ({one_line(error)})") from None
    return settings if isinstance(settings, dict) else {}
