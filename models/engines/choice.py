"""Choosing the fastest back end that counts what PyTorch counts on the study's own imagery.

Exports and the choice are kept, so the same study gives the same rows twice.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from ...core.files import read_note, write_note
from ...core.progress import log
from ..devices import best_device
from .running import Engine, OpenVinoEngine, TorchEngine, plain_engine

EXPORT_VERSION = 1  # Raise it when a network's `forward`, or the way that it is quantised, changes.
EXPORTED_BY = ("torch", "ultralytics-opencv-headless", "openvino", "nncf")
PARITY = 0.02
MIN_EVIDENCE = 200  # Fewer counted things cannot show a difference of 2%.

loaded: dict[tuple[Path, str, str | None], Engine] = {}
_loading = threading.Lock()


class Network(torch.nn.Module):
    """Takes a batch of RGB bytes, rows × columns × 3."""

    def layers_to_keep_in_float(self) -> list[str]:
        """Patterns of layer names to spare from int8. One more of them is spared at each try."""
        raise NotImplementedError


@dataclass(frozen=True)
class Trial:
    """How to judge a back end on the study's imagery. Nothing is read unless a choice has to be made."""

    name: str
    calibration: Callable[[], Sequence[np.ndarray]]
    counts: Callable[[Engine], Iterator[np.ndarray]]
    """The count of each class, piece by piece, on other ground than the calibration's."""
    enough: int
    """The trial takes as many pieces as PyTorch needs to count this many."""


def shared_engine(load: Callable[[], Network], folder: Path, backend: str, trial: Trial | None) -> Engine:
    """`choose_engine`, once for each process."""
    key = folder, backend, trial and trial.name
    with _loading:
        if key not in loaded:
            loaded[key] = choose_engine(load(), folder, backend, trial)
        return loaded[key]


def choose_engine(network: Network, folder: Path, backend: str, trial: Trial | None = None) -> Engine:
    """The fastest engine that passes the trial, or full precision without one."""
    folder /= _made_with()
    folder.mkdir(parents=True, exist_ok=True)
    *reduced, full = candidates(network) if backend == "auto" else [backend]
    with FileLock(folder / "lock"):
        if not (trial and reduced):
            return open_engine(full, network, folder, None)
        verdict = folder / f"{trial.name}.{'+'.join(dict.fromkeys(name[:13] for name in reduced))}.json"
        if not (found := read_note(verdict)):
            write_note(verdict, found := _try(reduced, full, network, folder, trial))
        return open_engine(found["backend"], network, folder, trial)


def _made_with() -> str:
    """An export, and the verdict on it, hold only for the code that made them."""
    versions = [str(EXPORT_VERSION), *(version(library) for library in EXPORTED_BY)]
    return hashlib.sha256(" ".join(versions).encode()).hexdigest()[:8]


def agrees(counts: np.ndarray, reference: np.ndarray) -> bool:
    """Whether the total is within 2%, and so is every class that is large enough to tell."""
    counts, reference = np.r_[counts.sum(), counts], np.r_[reference.sum(), reference]
    tolerance = PARITY * np.maximum(reference, MIN_EVIDENCE)
    return bool(reference[0] >= MIN_EVIDENCE and (np.abs(counts - reference) <= tolerance).all())


def candidates(network: Network) -> list[str]:
    """Fastest first. The last is full precision."""
    if best_device().type == "cuda":
        return ["cuda-f16", "cuda-f32"]
    import openvino as ov

    abilities = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    tries = range(len(network.layers_to_keep_in_float()))
    int8 = [f"openvino-int8{f'-mixed{spared}' if spared else ''}" for spared in tries]
    reduced = {"INT8": int8, "BF16": ["openvino-bf16"]}
    return [*(name for kind, names in reduced.items() if kind in abilities for name in names), "openvino-f32"]


def open_engine(name: str, network: Network, folder: Path, trial: Trial | None) -> Engine:
    if not name.startswith("openvino"):
        return TorchEngine(name, network)
    from .exports import export, is_intact, quantise

    file = folder / "f32.xml"
    if not is_intact(file):
        export(network, file)
    if "int8" in name and trial:
        source, file = file, folder / f"{trial.name}.{name}.xml"
        if not is_intact(file):
            spared = network.layers_to_keep_in_float()[: 1 + int(name.partition("-mixed")[2] or 0)]
            quantise(source, trial.calibration(), spared, file)
    return OpenVinoEngine(name, file)


def _try(reduced: list[str], full: str, network: Network, folder: Path, trial: Trial) -> dict[str, Any]:
    log.info("Checking fast back ends against PyTorch on this imagery")
    reference, pieces = np.zeros(1, int), 0
    for counts in trial.counts(plain_engine(network)):
        reference, pieces = reference + counts, pieces + 1
        if reference.sum() >= trial.enough:
            break
    record = {"reference": reference.tolist()}
    for name in reduced if reference.sum() >= MIN_EVIDENCE else []:
        found = np.sum(list(islice(trial.counts(open_engine(name, network, folder, trial)), pieces)), axis=0)
        record[name] = found.tolist()
        log.info("%s counts %d where PyTorch counts %d", name, found.sum(), reference.sum())
        if agrees(found, reference):
            return {"backend": name, "counts": record}
    return {"backend": full, "counts": record}
