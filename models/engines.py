"""Running a network as fast as this machine can, without changing what it counts.

A reduced precision is used only after it has matched PyTorch on the study's own imagery. Exports and the choice are
kept, so the same study gives the same rows twice.
"""

import copy
import io
import json
import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from filelock import FileLock

from ..core.files import written_aside
from ..core.progress import log
from ..core.threads import cores, map_ahead
from .imagenet import best_device

T = TypeVar("T")
PARITY = 0.02
MIN_EVIDENCE = 200  # Fewer counted things cannot show a difference of 2%.
GPU_BATCH = 8


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        """The network's output for each RGB image, in order, with the tag that came with it."""
        ...


@dataclass(frozen=True)
class Trial:
    """How to judge a back end on the study's imagery. Nothing is read unless a choice has to be made."""

    name: str
    calibration: Callable[[], Sequence[np.ndarray]]
    count: Callable[[Engine], np.ndarray]
    """Counts on other imagery than the calibration's: the total, then any parts of it that should also agree."""


class TorchEngine:
    def __init__(self, name: str, network: torch.nn.Module) -> None:
        self.name = name
        self._device = torch.device("cuda" if name.startswith("cuda") else "cpu")
        self._network = copy.deepcopy(network).to(self._device, memory_format=torch.channels_last)  # pyright: ignore
        self._lock = threading.Lock()  # Ultralytics' heads keep their anchors on themselves.

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        size = GPU_BATCH if self._device.type == "cuda" else 1
        batches = (batch for _, alike in groupby(images, lambda item: item[1].shape) for batch in _chunks(alike, size))
        for batch, outputs in map_ahead(self._infer, batches, 2) if size > 1 else map(self._infer, batches):
            yield from zip((tag for tag, _ in batch), outputs, strict=True)

    def _infer(self, batch: list[tuple[T, np.ndarray]]) -> tuple[list[tuple[T, np.ndarray]], np.ndarray]:
        images = torch.from_numpy(np.stack([image for _, image in batch])).to(self._device)
        with self._lock, torch.inference_mode(), torch.autocast(self._device.type, enabled=self.name == "cuda-f16"):
            outputs = self._network(images).float()
        return batch, outputs.cpu().numpy()


class OpenVinoEngine:
    def __init__(self, name: str, file: Path) -> None:
        import openvino as ov

        self.name = name
        # One single-threaded stream per core beats all cores sharing each image.
        settings = {"NUM_STREAMS": cores(), "INFERENCE_NUM_THREADS": cores(), "ENABLE_CPU_PINNING": False}
        settings["INFERENCE_PRECISION_HINT"] = "bf16" if name == "openvino-bf16" else "f32"
        self._model = ov.Core().compile_model(file, "CPU", settings)
        self._idle: list[Any] = []

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        return map_ahead(self._infer, images, cores() + 1)

    def _infer(self, item: tuple[T, np.ndarray]) -> tuple[T, np.ndarray]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        request.start_async(np.ascontiguousarray(item[1][None]))
        request.wait()
        output = request.get_output_tensor().data[0].copy()
        self._idle.append(request)
        return item[0], output


def plain_engine(network: torch.nn.Module) -> Engine:
    """PyTorch at full precision: the reference for all others."""
    return TorchEngine("cuda-f32" if best_device().type == "cuda" else "torch", network)


def choose_engine(
    network: torch.nn.Module, folder: Path, backend: str, trial: Trial | None = None, in_float: Sequence[str] = ()
) -> Engine:
    """The fastest engine that passes the trial, or full precision without one.

    `in_float` holds patterns of layer names to spare from int8; one more of them is spared at each try.
    """
    folder.mkdir(parents=True, exist_ok=True)
    *reduced, full = _candidates(len(in_float)) if backend == "auto" else [backend]
    with FileLock(folder / "lock"):
        if not (trial and reduced):
            return _open(full, network, folder, None, in_float)
        verdict = folder / f"{trial.name}.{'+'.join(dict.fromkeys(name[:13] for name in reduced))}.json"
        if not verdict.exists():
            found = _try(reduced, full, network, folder, trial, in_float)
            with written_aside(verdict) as aside:
                aside.write_text(json.dumps(found))
        return _open(json.loads(verdict.read_text())["backend"], network, folder, trial, in_float)


def agrees(counts: np.ndarray, reference: np.ndarray) -> bool:
    """Whether the total is within 2%, and so is every part that is large enough to tell."""
    tolerance = PARITY * np.maximum(reference, MIN_EVIDENCE)
    return bool(reference[0] >= MIN_EVIDENCE and (np.abs(counts - reference) <= tolerance).all())


def _candidates(int8_tries: int) -> list[str]:
    """Fastest first. The last is full precision."""
    if best_device().type == "cuda":
        return ["cuda-f16", "cuda-f32"]
    import openvino as ov

    abilities = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    int8 = [f"openvino-int8{f'-mixed{spared}' if spared else ''}" for spared in range(max(1, int8_tries))]
    return int8 * ("INT8" in abilities) + ["openvino-bf16"] * ("BF16" in abilities) + ["openvino-f32"]


def _try(
    reduced: list[str], full: str, network: torch.nn.Module, folder: Path, trial: Trial, in_float: Sequence[str]
) -> dict[str, Any]:
    log.info("Checking fast back ends against PyTorch on this imagery")
    reference = trial.count(plain_engine(network))
    counts = {"reference": reference.tolist()}
    for name in reduced if reference[0] >= MIN_EVIDENCE else []:
        found = trial.count(_open(name, network, folder, trial, in_float))
        counts[name] = found.tolist()
        log.info("%s counts %d where PyTorch counts %d", name, found[0], reference[0])
        if agrees(found, reference):
            return {"backend": name, "counts": counts}
    return {"backend": full, "counts": counts}


def _open(name: str, network: torch.nn.Module, folder: Path, trial: Trial | None, in_float: Sequence[str]) -> Engine:
    if not name.startswith("openvino"):
        return TorchEngine(name, network)
    file = folder / "f32.xml"
    if not file.exists():
        _save(_export(network), file)
    if "int8" in name and trial:
        source, file = file, folder / f"{trial.name}.{name}.xml"
        if not file.exists():
            spared = in_float[: 1 + int(name.partition("-mixed")[2] or 0)]
            _save(_quantise(source, trial.calibration(), spared), file)
    return OpenVinoEngine(name, file)


def _export(network: torch.nn.Module) -> Any:
    import openvino as ov

    example = torch.zeros(1, 256, 320, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Tracing warns about every shape it meets.
        traced = torch.jit.trace(copy.deepcopy(network), example, check_trace=False)
        return ov.convert_model(traced, example_input=example, input=[([1, -1, -1, 3], ov.Type.u8)])


def _quantise(source: Path, images: Sequence[np.ndarray], in_float: Sequence[str]) -> Any:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA, aloud.
    import nncf
    import openvino as ov

    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(io.StringIO()):  # Its progress bars cannot be turned off.
        return nncf.quantize(
            ov.Core().read_model(source),
            nncf.Dataset([image[None] for image in images]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(images),
            ignored_scope=nncf.IgnoredScope(patterns=list(in_float), validate=False),
        )


def _save(model: Any, file: Path) -> None:
    import openvino as ov

    draft = file.with_name("draft.xml")
    ov.save_model(model, draft, compress_to_fp16=False)
    for suffix in (".bin", ".xml"):
        draft.with_suffix(suffix).replace(file.with_suffix(suffix))


def _chunks(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while chunk := list(islice(items, size)):
        yield chunk
