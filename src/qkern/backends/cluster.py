"""Running pieces of a job on Dask distributed."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from qkern._utils.config import config_context, get_config

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")

_TILES_PER_THREAD = 16
"""The tiles for each of the cluster's threads. Not tuned: more even out the workers, but each tile
prepares its own states."""
_LONGEST_SIDE = 2048
"""The longest side of a tile. Not tuned: it keeps a tile that is sent back to 34 MB."""
_TASKS_PER_THREAD = 4
"""The tasks in flight for each thread. Not tuned: more hide delays, and hold more results."""


def tile_side(client: "Client", n_entries: int) -> int:
    """A side of tiles that are many enough to even out the workers, and light enough to send."""
    n_tiles = _TILES_PER_THREAD * _n_threads(client)
    side = math.ceil(math.sqrt(n_entries / n_tiles))
    return min(_LONGEST_SIDE, max(1, side))


def rows_per_task(client: "Client", n_rows: int) -> int:
    """The size of pieces that gives each of the cluster's threads a few of them."""
    return math.ceil(n_rows / (_TASKS_PER_THREAD * _n_threads(client)))


def run(client: "Client", tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Yield the result of each task, in order, with a bounded number in flight.

    A task carries its own rows. Nothing is scattered, so Dask can redo what a lost worker held.
    """
    budget = get_config().memory_budget
    most_in_flight = _TASKS_PER_THREAD * _n_threads(client)
    pending: deque[Future] = deque()
    try:
        for task in tasks:
            pending.append(client.submit(_on_worker, budget, task, pure=False))
            if len(pending) >= most_in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if pending:
            client.cancel(list(pending))


def _on_worker(budget: float, task: Callable[[], Result]) -> Result:
    """Run a task on a Dask worker, under the memory budget of the process that sent it."""
    # Dask runs a task on each of a worker's threads, so a task takes only one.
    with config_context(memory_budget=budget, n_threads=1, progress=False, client=None):
        return task()


def _n_threads(client: "Client") -> int:
    """The threads of all the cluster's workers, or 1 while it has none."""
    return max(1, sum(client.nthreads().values()))
