"""Running tasks here, or on a Dask cluster. Either way only the caller writes tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ..core.errors import EarthtallyError
from ..core.hardware import want_device, wanted_device

Task = Callable[[], Any]
CONNECT_TIMEOUT_S = 20


def run_tasks(keys: Sequence[str], prepare: Callable[[str], Task], address: str | None) -> Iterator[tuple[str, Task]]:
    """Each key, as it finishes, with a call that returns its result or raises its error."""
    if not address or not keys:
        yield from ((key, partial(_prepare_and_run, prepare, key)) for key in keys)
        return

    try:
        client = _connect(address)
    except EarthtallyError as error:
        for key in keys:
            yield key, partial(_fail, error)
        return

    from distributed import as_completed

    with client:
        waiting, running, finished = iter(keys), {}, as_completed(loop=client.loop)
        while True:
            # Only a few are queued at once, which bounds memory and lets workers join part of the way through.
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
            batch = list(islice(waiting, max(0, room)))
            for key in batch:
                try:
                    future = client.submit(_run, prepare(key), wanted_device(), pure=False)
                except Exception as error:
                    yield key, partial(_fail, error)
                else:
                    running[future] = key
                    finished.add(future)
            if running:
                future: Any = next(finished)
                yield running.pop(future), future.result
            elif not batch:
                return


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise EarthtallyError("compute.dask needs Dask. Install it with: pip install 'earthtally[dask]'") from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EarthtallyError(f"No Dask scheduler answers at {address} (compute.dask): {error}") from None


def _prepare_and_run(prepare: Callable[[str], Task], key: str) -> Any:
    return prepare(key)()


def _run(task: Task, device: str) -> Any:
    want_device(device)
    return task()


def _fail(error: Exception) -> None:
    raise error
