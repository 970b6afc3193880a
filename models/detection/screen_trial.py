"""Teaching a screen on the study's own imagery, and judging on other ground whether it is safe and pays."""

import threading
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from ...core.files import read_note, write_note
from ...core.progress import log, track
from ..engines.choice import made_with
from ..engines.exports import export, is_intact
from ..engines.running import Engine, OpenVinoEngine
from .boxes import CLASS, SCORE, X, Y, distinct_boxes
from .cover import MARGIN_TILES, TILE_PX, cost, cover
from .glance import COARSER, Screen
from .screen import Examples, ScreenNetwork, interest_of, train_screen
from .trial_ground import WINDOW_PX, TrialGround

CHECKED_ONE_IN = 3
ENOUGH_OBJECTS = 6000
FEWEST_WINDOWS = 150
FEWEST_OBJECTS = 50
SHARE_MISSED = 0.02
RARE = 10
"""A class with fewer objects in the check cannot show how faint its faintest is, so it gets twice the room."""
PAYS_UNDER = 0.7
"""The share of a full scan's work. The glance and the audit add to it."""
CHEAP_EXTRA = 0.02

loaded: dict[Path, Screen | None] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Check:
    threshold: float
    share_missed: float
    share_of_work: float


def shared_screen(ground: TrialGround, teacher: Engine, min_score: float, folder: Path) -> Screen | None:
    """Made once, and kept. None where the imagery shows too few objects to learn from."""
    file = folder / made_with() / f"{ground.name}.screen.xml"
    note = file.with_suffix(".json")
    file.parent.mkdir(parents=True, exist_ok=True)
    with _loading:
        if file not in loaded:
            with FileLock(file.parent / "lock"):
                found = read_note(note)
                if not found or (found["check"] and not is_intact(file)):
                    network, check = _teach(ground, teacher, min_score)
                    if network and check:
                        export(network, file)
                    write_note(note, found := {"check": check and asdict(check)})
            loaded[file] = _screen(file, Check(**found["check"])) if found["check"] else None
        return loaded[file]


def _screen(file: Path, check: Check) -> Screen:
    threshold = check.threshold if check.share_of_work < PAYS_UNDER else None
    return Screen(OpenVinoEngine("openvino-f32", file), threshold, check.share_missed)


def _teach(ground: TrialGround, teacher: Engine, min_score: float) -> tuple[ScreenNetwork | None, Check | None]:
    interest, objects = {}, {}
    seen = teacher.run(ground.images(range(len(ground.grids))))
    for window, anchors in track(seen, "Looking for the screen's examples", len(ground.grids)):
        boxes = distinct_boxes(anchors)
        interest[window], objects[window] = (
            interest_of(anchors, WINDOW_PX, min_score),
            boxes[boxes[:, SCORE] >= min_score],
        )
        if len(objects) >= FEWEST_WINDOWS and sum(map(len, objects.values())) >= ENOUGH_OBJECTS:
            break
    coarse = dict(ground.images(objects, COARSER))
    checked = _for_the_check({window: objects[window] for window in coarse})
    taught = [window for window in coarse if window not in checked]
    if sum(len(objects[window]) for window in checked) < FEWEST_OBJECTS or not taught:
        return None, None

    network = train_screen(Examples(*(np.stack([each[window] for window in taught]) for each in (coarse, interest))))
    heat = network(torch.from_numpy(np.stack([coarse[window] for window in checked])))[:, 0].numpy()
    check = _check(heat, [objects[window] for window in checked])
    verdict = "is used" if check.share_of_work < PAYS_UNDER else "would save too little to skip any"
    log.info(
        "The screen keeps %.1f%% of the objects for %.0f%% of the work, and %s",
        *(100 * (1 - check.share_missed), 100 * check.share_of_work, verdict),
    )
    return network, check


def _for_the_check(objects: dict[int, np.ndarray]) -> list[int]:
    """A third of the windows, and one more for each class that those lack."""
    checked = list(objects)[::CHECKED_ONE_IN]
    classes = {number for window in checked for number in objects[window][:, CLASS]}
    for window, boxes in objects.items():
        if not set(boxes[:, CLASS]) <= classes:
            checked.append(window)
            classes |= set(boxes[:, CLASS])
    return checked


def _check(heat: np.ndarray, objects: list[np.ndarray]) -> Check:
    """The threshold that keeps 98% of each class, lowered for as long as that costs next to nothing."""
    window = np.repeat(np.arange(len(objects)), [len(boxes) for boxes in objects])
    boxes = np.concatenate(objects)
    column, row = (boxes[:, [X, Y]].T // TILE_PX).astype(int).clip(0, heat.shape[1] - 1)
    at_objects, limits = heat[window, row, column], []
    for number in np.unique(boxes[:, CLASS]):
        own = np.sort(at_objects[boxes[:, CLASS] == number])
        limits.append(own[max(0, int(SHARE_MISSED * (len(own) + 1)) - 1)] / (2 if len(own) < RARE else 1))

    def work(threshold: float) -> float:
        covers = (cost(cover(each >= threshold)) for each in heat)
        return sum(covers) / len(heat) / (heat.shape[1] + MARGIN_TILES) ** 2

    threshold = float(min(limits))
    affordable = work(threshold) + CHEAP_EXTRA
    while threshold > 1e-4 and work(threshold * 0.7) <= affordable:
        threshold *= 0.7
    return Check(threshold, float(((at_objects < threshold).sum() + 0.5) / (len(boxes) + 1)), work(threshold))
