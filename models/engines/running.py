"""The back ends that run a network on a stream of images."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from ...core.threads import cores, map_ahead
from ..devices import best_device, one_core_each

T = TypeVar("T")
GPU_BATCH = 4
GPU_FEEDERS = 2


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        """The network's output for each RGB image, in order, with the tag that came with it."""
        ...


class TorchEngine:
    def __init__(self, name: str, network: torch.nn.Module) -> None:
        self.name = name
        self._device = torch.device("cuda" if name.startswith("cuda") else "cpu")
        placed = copy.deepcopy(network).to(self._device, memory_format=torch.channels_last)  # pyright: ignore
        self._networks = _Pool(lambda: copy.deepcopy(placed))  # Ultralytics' heads keep their anchors on themselves.

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        size, threads = (GPU_BATCH, GPU_FEEDERS) if self._device.type == "cuda" else (1, cores())
        batches = (batch for _, alike in groupby(images, lambda item: item[1].shape) for batch in _chunks(alike, size))
        for outputs in one_core_each(self._infer, batches, threads):
            yield from outputs

    def _infer(self, batch: list[tuple[T, np.ndarray]]) -> list[tuple[T, np.ndarray]]:
        tags, images = zip(*batch, strict=True)
        in_half = torch.autocast(self._device.type, enabled=self.name == "cuda-f16")
        with self._networks.one() as network, torch.inference_mode(), in_half:
            outputs = network(torch.from_numpy(np.stack(images)).to(self._device)).float().cpu().numpy()
        return list(zip(tags, outputs, strict=True))


class OpenVinoEngine:
    def __init__(self, name: str, file: Path) -> None:
        import openvino as ov

        self.name = name
        # One single-threaded stream per core beats all cores sharing each image.
        settings = {"NUM_STREAMS": cores(), "INFERENCE_NUM_THREADS": cores(), "ENABLE_CPU_PINNING": False}
        settings["INFERENCE_PRECISION_HINT"] = "bf16" if name == "openvino-bf16" else "f32"
        self._requests = _Pool(ov.Core().compile_model(file, "CPU", settings).create_infer_request)

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        return map_ahead(self._infer, images, cores() + 1)

    def _infer(self, item: tuple[T, np.ndarray]) -> tuple[T, np.ndarray]:
        with self._requests.one() as request:
            request.start_async(np.ascontiguousarray(item[1][None]))
            request.wait()
            return item[0], request.get_output_tensor().data[0].copy()


def plain_engine(network: torch.nn.Module) -> Engine:
    """PyTorch at full precision: the reference for all others."""
    return TorchEngine("cuda-f32" if best_device().type == "cuda" else "torch", network)


class _Pool:
    """Things that only one thread may use at a time, made as they are needed."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._idle: list[Any] = []

    @contextmanager
    def one(self) -> Iterator[Any]:
        try:
            thing = self._idle.pop()
        except IndexError:
            thing = self._make()
        yield thing
        self._idle.append(thing)


def _chunks(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while chunk := list(islice(items, size)):
        yield chunk
