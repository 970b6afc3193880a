"""Choosing the fastest back end that finds what full precision finds on the study's own imagery.

Exports and the choice are kept, so the same study gives the same rows twice.
"""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from ...core.files import read_note, write_note
from ...core.hardware import cores
from ...core.progress import log
from ..devices import gpus
from .running import Engine, GpuEngine, OpenVinoEngine, TorchEngine

EXPORT_VERSION = 2  # Raise it when a network's `forward`, or the way that it is quantised, changes.
EXPORTED_BY = ("torch", "ultralytics-opencv-headless", "openvino", "nncf")
TIMED_PX = 512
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
class Verdict:
    agrees: bool
    counts: list[int]
    """Of each class."""
    reference: list[int]
    share_found: float | None = None
    """Object by object."""
    shifts: list[float] | None = None
    """What sets its scores level with the reference's."""


@dataclass(frozen=True)
class Trial:
    """How to judge a back end on the study's imagery. Nothing is read unless a choice has to be made."""

    name: str
    calibration: Callable[[], Sequence[np.ndarray]]
    judge: Callable[[Engine, Engine], Verdict]
    """Given a back end and the reference, on other ground than the calibration's."""
    adjust: Callable[[Engine, Verdict], Engine] = lambda engine, _: engine


def shared_engine(load: Callable[[], Network], folder: Path, backend: str, trial: Trial | None) -> Engine:
    """`choose_engine`, once for each process."""
    key = folder, backend, trial and trial.name
    with _loading:
        if key not in loaded:
            loaded[key] = choose_engine(load(), folder, backend, trial)
        return loaded[key]


def choose_engine(network: Network, folder: Path, backend: str, trial: Trial | None = None) -> Engine:
    """The fastest engine that passes the trial, or full precision without one."""
    folder /= made_with()
    folder.mkdir(parents=True, exist_ok=True)
    *reduced, full = candidates(network) if backend == "auto" else [backend]
    with FileLock(folder / "lock"):
        if not (trial and reduced):
            return open_engine(full, network, folder, None)
        note = folder / f"{trial.name}.{'+'.join(dict.fromkeys(name[:13] for name in reduced))}.json"
        if not (found := read_note(note)):
            write_note(note, found := _try(reduced, full, network, folder, trial))
        engine, verdict = open_engine(found["backend"], network, folder, trial), found["tried"].get(found["backend"])
        return trial.adjust(engine, Verdict(**verdict)) if verdict else engine


def made_with() -> str:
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
    if gpus():
        return ["cuda-f16", "cuda-f32"]
    import openvino as ov

    abilities = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    tries = range(len(network.layers_to_keep_in_float()))
    int8 = [f"openvino-int8{f'-mixed{spared}' if spared else ''}" for spared in tries]
    reduced = {"INT8": int8, "BF16": ["openvino-bf16"]}
    return [*(name for kind, names in reduced.items() if kind in abilities for name in names), "openvino-f32"]


def open_engine(name: str, network: Network, folder: Path, trial: Trial | None) -> Engine:
    if not name.startswith("openvino"):
        return TorchEngine(network) if name == "torch" else GpuEngine(name, network, gpus())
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
    log.info("Checking fast back ends against full precision on this imagery")
    reference, tried = open_engine(full, network, folder, None), {}
    for name in reduced:
        engine = open_engine(name, network, folder, trial)
        if not is_faster(engine, reference):
            log.info("%s is no faster on this machine", name)
            continue
        verdict = trial.judge(engine, reference)
        tried[name] = asdict(verdict)
        log.info("%s counts %d where full precision counts %d", name, sum(verdict.counts), sum(verdict.reference))
        if verdict.agrees:
            return {"backend": name, "tried": tried}
        if max(sum(verdict.reference), sum(verdict.counts)) < MIN_EVIDENCE:
            break
    return {"backend": full, "tried": tried}


def is_faster(engine: Engine, reference: Engine) -> bool:
    """A CPU without the instructions for int8 or bf16 runs them all the same, and may be slower for it."""
    images = [(None, np.zeros((TIMED_PX, TIMED_PX, 3), np.uint8))] * 4 * cores()
    seconds = [
        [timeit(lambda each=each: list(each.run(images)), number=1) for each in (engine, reference)] for _ in range(4)
    ]
    ours, theirs = np.min(seconds, axis=0)
    return bool(ours < theirs)
