"""Progress bars: on a terminal only, for work that lasts, and one at a time."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, TypeVar

from qkern._utils.config import get_config

Item = TypeVar("Item")
_DELAY_SECONDS = 1.0
_terminal = Lock()


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1)`, which any thread may call."""
    wanted = get_config().progress and sys.stderr is not None and sys.stderr.isatty()
    if not (wanted and _terminal.acquire(blocking=False)):
        yield lambda amount=1: None
        return
    start, done, updating = time.monotonic(), 0.0, Lock()
    bar: Any = None

    def advance(amount: float = 1) -> None:
        nonlocal bar, done
        with updating:
            done += amount
            if bar is None and time.monotonic() - start > _DELAY_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = cleanup.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task(label, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as cleanup:
        cleanup.callback(_terminal.release)
        yield advance


def track(items: Iterable[Item], label: str) -> Iterator[Item]:
    with progress(label, len(items) if isinstance(items, Sized) else None) as advance:
        for item in items:
            yield item
            advance()
