"""Where PyTorch runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch

from ..core.threads import map_ahead

T = TypeVar("T")
R = TypeVar("R")


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
