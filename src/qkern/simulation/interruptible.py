"""Long tasks on threads. Ctrl-C reaches the main thread only, so the others must be told."""

from collections.abc import Callable, Iterable
from threading import Event
from typing import Any, TypeVar

from qkern._utils.threads import parallel_map

Item = TypeVar("Item")


class _AbandonedError(Exception):
    pass


def interruptible_map(
    function: Callable[[Item, Callable[[], None]], Any], items: Iterable[Item]
) -> list[Any]:
    """`parallel_map` of `function(item, check)`. `check()` ends a task once another has raised."""
    stopped = Event()

    def check() -> None:
        if stopped.is_set():
            raise _AbandonedError

    def run(item: Item) -> Any:
        try:
            return function(item, check)
        except _AbandonedError:
            return None  # the error that stopped it is the one to report
        except BaseException:
            stopped.set()
            raise

    try:
        return parallel_map(run, items)
    finally:
        stopped.set()  # Ctrl-C may come while the main thread only waits
