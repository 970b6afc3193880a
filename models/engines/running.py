"""The back ends that run a network on a stream of images."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from ...core.errors import EarthtallyError
from ...core.hardware import cores
from ...core.threads import map_ahead, map_on
from ..devices import gpus, one_core_each

T = TypeVar("T")
GPU_BATCH_PIXELS = 4 * 1536**2
GPU_BYTES_PER_PIXEL = 500
"""A first guess at what a network needs. A batch that does not fit is halved."""
GPU_FEEDERS = 2


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        """The network's output for each RGB image, in order, with the tag that came with it."""
        ...


class TorchEngine:
    """On the CPU, with an image for each core."""

    name = "torch"

    def __init__(self, network: torch.nn.Module) -> None:
        placed = _placed(network, torch.device("cpu"))
        # One for each thread, since Ultralytics' heads keep their anchors on themselves.
        self._networks = _Pool(lambda: copy.deepcopy(placed))

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        return one_core_each(self._infer, images)

    def _infer(self, item: tuple[T, np.ndarray]) -> tuple[T, np.ndarray]:
        with self._networks.one() as network, torch.inference_mode():
            return item[0], network(torch.from_numpy(np.stack([item[1]])))[0].float().numpy()


class _Card(NamedTuple):
    device: torch.device
    network: torch.nn.Module
    turn: threading.Lock
    """Batches are copied to and fro side by side, but only one at a time holds the memory of the network's layers."""


class GpuEngine:
    """On every card in turn. Its threads last, since cuDNN keeps its plans for each thread and never frees them."""

    def __init__(self, name: str, network: torch.nn.Module, cards: list[torch.device]) -> None:
        self.name = name
        if name == "cuda-f32":
            torch.backends.cudnn.allow_tf32 = False  # By default, convolutions keep only ten bits of each number.
        self._cards = [_Card(card, _placed(network, card), threading.Lock()) for card in cards]
        self._feeders = GPU_FEEDERS * len(cards)
        self._threads = ThreadPoolExecutor(self._feeders)
        self._batch_pixels = min(GPU_BATCH_PIXELS, *(_free_bytes(card) // GPU_BYTES_PER_PIXEL for card in cards))

    def run(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[tuple[T, np.ndarray]]:
        work = zip(cycle(self._cards), self._batches(images))
        for outputs in map_on(self._threads, lambda job: self._infer(*job), work, 2 * self._feeders):
            yield from outputs

    def _batches(self, images: Iterable[tuple[T, np.ndarray]]) -> Iterator[list[tuple[T, np.ndarray]]]:
        for (height, width), alike in groupby(images, lambda item: item[1].shape[:2]):
            while batch := list(islice(alike, max(1, self._batch_pixels // (height * width)))):
                yield batch

    def _infer(self, card: _Card, batch: list[tuple[T, np.ndarray]]) -> list[tuple[T, np.ndarray]]:
        tags, images = zip(*batch, strict=True)
        try:
            rgb = torch.from_numpy(np.stack(images)).to(card.device)
            in_half = torch.autocast(card.device.type, torch.float16, enabled=self.name == "cuda-f16")
            with card.turn, torch.inference_mode(), in_half:
                outputs = card.network(rgb).float()
            return list(zip(tags, outputs.cpu().numpy(), strict=True))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise EarthtallyError(
                    f'The GPU {card.device} has too little free memory. Set compute.device = "cpu".'
                ) from None
        # Outside the handler, whose traceback would hold on to the card's memory.
        half = len(batch) // 2
        self._batch_pixels = min(self._batch_pixels, half * images[0].shape[0] * images[0].shape[1])
        return self._infer(card, batch[:half]) + self._infer(card, batch[half:])


def _free_bytes(card: torch.device) -> int:
    return torch.cuda.mem_get_info(card)[0]


def _placed(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    return copy.deepcopy(network).to(device, memory_format=torch.channels_last)  # pyright: ignore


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
    return GpuEngine("cuda-f32", network, cards) if (cards := gpus()) else TorchEngine(network)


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
