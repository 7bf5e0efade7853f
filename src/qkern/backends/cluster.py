"""Running pieces of a job on Dask distributed."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qkern._utils.config import config_context, get_config
from qkern._utils.rows import Array

_TILES_PER_THREAD = 16
_LONGEST_SIDE = 2048


def side(client: Any, out: Array) -> int:
    """A side of tiles that are many enough to even out the workers, and light enough to send."""
    wanted = _TILES_PER_THREAD * _n_threads(client)
    return min(_LONGEST_SIDE, max(1, math.ceil(math.sqrt(out.size / wanted))))


def rows_per_task(client: Any, n_rows: int) -> int:
    return math.ceil(n_rows / (4 * _n_threads(client)))


def run(client: Any, tasks: Iterable[Callable[[], Array]]) -> Iterator[Array]:
    """Yield the result of each task, in order, with a bounded number in flight.

    A task carries its own rows. Nothing is scattered, so Dask can redo what a lost worker held.
    """
    budget, window = get_config().memory_budget, 4 * _n_threads(client)
    pending: deque[Any] = deque()
    try:
        for task in tasks:
            pending.append(client.submit(_on_worker, budget, task, pure=False))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if pending:
            client.cancel(list(pending))


def _on_worker(budget: float, task: Callable[[], Array]) -> Array:
    # Dask runs a task on each of a worker's threads, so a task takes only one.
    with config_context(memory_budget=budget, n_threads=1, progress=False, client=None):
        return task()


def _n_threads(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))
