"""One pool of threads for compiled loops and BLAS alike.

Numba's own pools are not both fork-safe and thread-safe, and they compete with BLAS's. So the
loops release the GIL and run on plain threads, and BLAS is held to one thread meanwhile.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

from qkern._utils.config import config_context, get_config
from qkern._utils.rows import Array

Item = TypeVar("Item")
Result = TypeVar("Result")
_WAKE_SECONDS = 0.1
"""The longest that Ctrl-C goes unanswered. It was chosen to feel immediate."""
_stop: ContextVar[threading.Event | None] = ContextVar("qkern_stop", default=None)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Shared:
    """What the threads of one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(4, os.cpu_count() or 1), thread_name_prefix="qkern")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_threads: list[tuple[Any, int]] = []


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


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

    def __exit__(self, *_: Any) -> None:
        with _shared.lock:
            _shared.blas_users -= 1
            for library, count in () if _shared.blas_users else _shared.blas_threads:
                library.set_num_threads(count)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]` on threads. Calls nested inside it run serially."""
    items = list(items)
    n_threads = min(get_config().n_threads, len(items))
    if n_threads <= 1:
        with serial_blas():
            return [function(item) for item in items]
    results: list[Any] = [partial(function, item) for item in items]
    queue, stop = iter(range(len(results))), threading.Event()

    def drain() -> None:
        _stop.set(stop)
        try:
            for index in queue:  # the GIL gives each index to one thread
                check_cancelled()
                results[index] = results[index]()
        except _Cancelled:
            pass  # the error that stopped it is the one to report
        except BaseException:
            stop.set()
            raise

    with serial_blas(), config_context(n_threads=1), ExitStack() as cleanup:
        cleanup.callback(stop.set)  # Ctrl-C may come while this thread only waits
        helpers = [_shared.pool.submit(copy_context().run, drain) for _ in range(n_threads - 1)]
        try:
            copy_context().run(drain)
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            _wait_for(started)
    for helper in started:
        helper.result()
    done, results = results, []  # the pool may hold `drain` for a while, and must not hold these
    return done


def _wait_for(futures: list[Future[Any]]) -> None:
    """Wait in short spells, since on Windows Ctrl-C does not end a wait."""
    while wait(futures, timeout=_WAKE_SECONDS).not_done:
        pass


class _Cancelled(BaseException):
    """Not an Exception, so that no task takes it for a failure of its own."""


def check_cancelled() -> None:
    """End a long task of `parallel_map` once another has raised. Ctrl-C reaches only one thread."""
    if (stop := _stop.get()) and stop.is_set():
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
    most = max(-(-len(a) // get_config().n_threads), 2**20 // max(1, np.size(b)))
    parallel_map(lambda rows: np.matmul(a[rows], b, out=out[rows]), spans(len(a), most))


def spans(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into the fewest near-equal slices of at most `most` items."""
    count = -(-length // max(1, int(most)))
    if count == 1:
        return [slice(0, length)]
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
