"""Where PyTorch runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

import torch

from ..core import hardware
from ..core.errors import EarthtallyError, one_line
from ..core.progress import warn_once
from ..core.threads import map_ahead

T = TypeVar("T")
R = TypeVar("R")


def gpus() -> list[torch.device]:
    """Those that the study allows, and that work."""
    wanted = hardware.wanted_device()
    count = 0 if wanted == "cpu" or not torch.cuda.is_available() else torch.cuda.device_count()
    cards = [torch.device("cuda", index) for index in range(count) if wanted in ("auto", "cuda", f"cuda:{index}")]
    found = list(filter(_works, cards))
    if wanted.startswith("cuda") and not found:
        raise EarthtallyError(f'compute.device is "{wanted}", but PyTorch finds no such GPU that it can use.')
    return found


@cache
def _works(card: torch.device) -> bool:
    """PyTorch calls a card available though it is too old for any of its kernels."""
    try:
        ones = torch.ones(1, 1, 3, 3, device=card)
        torch.nn.functional.conv2d(ones, ones).relu().item()
    except RuntimeError as error:
        warn_once(f"The GPU {card} is passed over, since PyTorch cannot run on it: {one_line(error)[:120]}")
        return False
    return True


def best_device() -> torch.device:
    return next(iter(gpus()), torch.device("cpu"))


def one_core_each(work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """Like `map_ahead`, with PyTorch on one thread for each item.

    How it splits a sum among threads changes the last digits, so the rows would depend on a worker's cores.
    """
    usual = torch.get_num_threads()

    def alone(item: T) -> R:
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)
        return work(item)

    try:
        yield from map_ahead(alone, items, threads)
    finally:
        torch.set_num_threads(usual)  # The last value set, in any thread, is the one that new threads start with.
