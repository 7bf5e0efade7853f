"""Telling Python callers what was left out, filled in or moved, as the command would print it."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class DataWarning(UserWarning):
    """Something in the data was left out, filled in, or lies beyond what the model has seen."""


def notify(notes: Iterable[str]) -> None:
    """Warn of each, unless a caller is collecting them."""
    if (collected := _collected.get()) is not None:
        collected += [note for note in notes if note not in collected]
        return
    for note in notes:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        ours = takewhile(lambda name: name.startswith(("qkern.", "sklearn.")), modules)
        warnings.warn(note, DataWarning, stacklevel=1 + len([*ours]))  # at the user's own line


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Hide what libraries say about the data. Their deprecations, which are about code, show."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Notes go into the list, and are no warnings. Unlike a warning filter, it is thread-safe."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
