"""One pool of threads for compiled loops and BLAS alike.

Numba's own pools are not both fork-safe and thread-safe, and they compete with BLAS's. So the
loops release the GIL and run on plain threads, and BLAS is held to one thread meanwhile.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import LibController, ThreadpoolController

from qkern._utils.config import config_context, get_config
from qkern._utils.rows import Array

Item = TypeVar("Item")
Result = TypeVar("Result")
_WAKE_SECONDS = 0.1
"""The longest that Ctrl-C goes unanswered. It was chosen to feel immediate."""
_LEAST_POOL_THREADS = 4
"""Not tuned: it lets several callers get helpers even on a machine of few cores."""
_LEAST_PRODUCTS_PER_TASK = 2**20
"""The fewest multiplications that are worth handing to a thread. Not tuned."""
_stop: ContextVar[threading.Event | None] = ContextVar("qkern_stop", default=None)
"""The signal to give up, of the `parallel_map` in which the calling thread works."""


@cache
def _blas_libraries() -> list[LibController]:
    """The controls of each loaded BLAS. NumPy and SciPy may each bring their own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _ProcessState:
    """What the threads of one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        n_threads = max(_LEAST_POOL_THREADS, os.cpu_count() or 1)
        self.pool = ThreadPoolExecutor(n_threads, thread_name_prefix="qkern")
        self.lock = threading.Lock()
        self.blas_users = 0
        """How many `serial_blas` blocks are open."""
        self.blas_threads: list[tuple[LibController, int]] = []
        """Each BLAS with its number of threads before the first of those blocks."""


_shared = _ProcessState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _ProcessState.__init__(_shared))


class serial_blas(ContextDecorator):
    """Hold BLAS to one thread, until the last thread that asked for this is done.

    A small call enters it several times, and threadpoolctl's own `limit` would take a tenth of it.
    """

    def __enter__(self) -> None:
        with _shared.lock:
            if not _shared.blas_users:
                _shared.blas_threads = [(each, each.num_threads) for each in _blas_libraries()]
                for library, _ in _shared.blas_threads:
                    library.set_num_threads(1)
            _shared.blas_users += 1

    def __exit__(self, *_: object) -> None:
        with _shared.lock:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                for library, count in _shared.blas_threads:
                    library.set_num_threads(count)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]` on threads. Calls nested inside it run serially."""
    items = list(items)
    n_threads = min(get_config().n_threads, len(items))
    if n_threads <= 1:
        with serial_blas():
            return [function(item) for item in items]
    tasks = _TaskQueue(function, items)
    with serial_blas(), config_context(n_threads=1), ExitStack() as cleanup:
        cleanup.callback(tasks.stop.set)  # Ctrl-C may come while this thread only waits
        helpers = [
            _shared.pool.submit(copy_context().run, tasks.work) for _ in range(n_threads - 1)
        ]
        try:
            copy_context().run(tasks.work)  # the calling thread works too
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            _wait_for(started)
    for helper in started:
        helper.result()  # raises what the helper raised
    return tasks.take_results()


class _TaskQueue(Generic[Item, Result]):
    """The items of one `parallel_map`, of which each thread takes the next when it is free."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self.stop = threading.Event()
        self._tasks: list[Callable[[], Result]] = [partial(function, item) for item in items]
        self._indices = iter(range(len(items)))
        self._results: dict[int, Result] = {}

    def work(self) -> None:
        """Run tasks until none is left, or until a task on any thread has failed."""
        _stop.set(self.stop)
        try:
            for index in self._indices:  # the GIL gives each index to one thread
                check_cancelled()
                self._results[index] = self._tasks[index]()
        except _Cancelled:
            pass  # the error that stopped it is the one to report
        except BaseException:
            self.stop.set()
            raise

    def take_results(self) -> list[Result]:
        """The results in order. The queue forgets all, as the pool may hold it for a while."""
        results = [self._results.pop(index) for index in range(len(self._tasks))]
        self._tasks.clear()
        return results


def _wait_for(futures: list[Future[Any]]) -> None:
    """Wait in short spells, since on Windows Ctrl-C does not end a wait."""
    while wait(futures, timeout=_WAKE_SECONDS).not_done:
        pass


class _Cancelled(BaseException):
    """Ends a task after another has failed. It is no Exception, so that no task catches it."""


def check_cancelled() -> None:
    """End a long task of `parallel_map` once another has raised. Ctrl-C reaches only one thread."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise _Cancelled


def interruptibly(function: Callable[[], Result]) -> Result:
    """Call compiled code that never looks for Ctrl-C. If one comes, the call is abandoned."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    _wait_for([outcome])
    return outcome.result()


def parallel_matmul(a: Array, b: Array, out: Array) -> None:
    """`out[:] = a @ b` on these threads. BLAS's own would spin afterwards, and slow the loops."""
    even_share = math.ceil(len(a) / get_config().n_threads)
    least_rows = _LEAST_PRODUCTS_PER_TASK // max(1, np.size(b))
    pieces = spans(len(a), max(even_share, least_rows))
    parallel_map(lambda rows: np.matmul(a[rows], b, out=out[rows]), pieces)


def spans(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into the fewest near-equal slices of at most `most` items."""
    count = -(-length // max(1, int(most)))  # rounded up
    if count == 1:
        return [slice(0, length)]
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
