"""Progress bars: on a terminal or in a notebook, for work that lasts, and one at a time."""

import html
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from qkern._utils.config import get_config

if TYPE_CHECKING:
    from IPython import InteractiveShell
    from IPython.display import DisplayHandle

Item = TypeVar("Item")
Show: TypeAlias = Callable[[float], None]
"""Redraws an open bar, given the amount of work that is done."""
OpenBar: TypeAlias = Callable[[str, float | None], AbstractContextManager[Show]]
"""Opens a bar with this label and total."""

_DELAY_SECONDS = 1.0
"""Work that ends sooner shows no bar. Not tuned: bars for shorter work only flicker."""
_REDRAW_SECONDS = 0.25
"""The least time between redraws in a notebook. Not tuned: each is a message to a browser."""

_one_bar_at_a_time = Lock()
_outputs: dict[int, "DisplayHandle"] = {}
"""The running cell's output for bars. An output can be emptied but not removed, so it is reused."""


class Advance(Protocol):
    """Reports that some more of the work is done. Any thread may call it."""

    def __call__(self, amount: float = 1) -> None: ...


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Advance]:
    """Yield `advance(amount=1)`, which moves a bar towards `total`.

    Nothing shows if stderr is a file or a pipe, if the settings forbid it, or inside another bar.
    """
    open_bar = _bar_for_this_display()
    is_wanted = get_config().progress
    if open_bar is None or not is_wanted or not _one_bar_at_a_time.acquire(blocking=False):
        yield _ignore
        return
    bar = _DelayedBar(open_bar, label, total)
    try:
        yield bar.advance
    finally:
        try:
            bar.close()
        finally:
            _one_bar_at_a_time.release()


def track(items: Iterable[Item], label: str) -> Iterator[Item]:
    """Yield the items, with a bar that advances after each."""
    total = len(items) if isinstance(items, Sized) else None
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance()


def _ignore(amount: float = 1) -> None:
    """The `advance` of work that shows no bar."""


class _DelayedBar:
    """Counts work from any thread, and opens a bar only once the work has lasted a while.

    So a short call never imports or draws anything.
    """

    def __init__(self, open_bar: OpenBar, label: str, total: float | None) -> None:
        self._open_bar = open_bar
        self._label = label
        self._total = total
        self._start = time.monotonic()
        self._done = 0.0
        self._lock = Lock()
        self._is_closed = False
        self._show: Show | None = None
        self._cleanup = ExitStack()

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self._done += amount
            if self._is_closed or time.monotonic() - self._start <= _DELAY_SECONDS:
                return
            if self._show is None:
                self._show = self._cleanup.enter_context(self._open_bar(self._label, self._total))
            self._show(self._done)

    def close(self) -> None:
        """Remove the bar for good: after an interrupt, a thread may still call `advance`."""
        with self._lock:
            self._is_closed = True
        self._cleanup.close()


def _bar_for_this_display() -> OpenBar | None:
    """The kind of bar that the user can see, or None if stderr is a file or a pipe."""
    if _notebook_shell() is not None:
        return _notebook_bar
    if sys.stderr is not None and sys.stderr.isatty():
        return _terminal_bar
    return None


@contextmanager
def _terminal_bar(label: str, total: float | None) -> Iterator[Show]:
    """A bar on stderr that leaves no trace when it closes."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


def _notebook_shell() -> "InteractiveShell | None":
    """The shell of the Jupyter kernel that this runs in, if any. IPython is never imported."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_ipython is None:
        return None
    shell = get_ipython()
    return shell if hasattr(shell, "kernel") else None  # IPython in a terminal has no kernel


@contextmanager
def _notebook_bar(label: str, total: float | None) -> Iterator[Show]:
    """Plain HTML that is updated in place, which needs no widgets."""
    output = _output_of_running_cell()
    last_drawn = -math.inf

    def show(done: float) -> None:
        nonlocal last_drawn
        if time.monotonic() - last_drawn < _REDRAW_SECONDS:
            return
        last_drawn = time.monotonic()
        if total:
            bar = f'<progress value="{done / total:.3f}"></progress> {done / total:.0%}'
        else:
            bar = "<progress></progress>"
        output.update(_display_data(f"{html.escape(label)} {bar}"), raw=True)

    try:
        yield show
    finally:
        output.update(_display_data(""), raw=True)


def _output_of_running_cell() -> "DisplayHandle":
    """The one output in which all bars of the running notebook cell are drawn."""
    from IPython.display import display

    shell = _notebook_shell()
    assert shell is not None
    cell = shell.execution_count
    if cell not in _outputs:
        _outputs.clear()
        _outputs[cell] = display(_display_data(""), raw=True, display_id=True)
    return _outputs[cell]


def _display_data(markup: str) -> dict[str, str]:
    """HTML as Jupyter's display protocol takes it. A front end without HTML shows nothing."""
    return {"text/html": markup, "text/plain": ""}
