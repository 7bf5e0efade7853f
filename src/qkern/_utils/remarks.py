"""What qkern tells its user: records that are worded once, for Python or for the command."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

Spelling = Callable[[str, object], str]
"""Writes an argument's name and its value, which is `...` if there is none, as a user would."""


class Remark(ABC):
    """Something to tell the user. Each kind is a frozen dataclass, whose fields are the facts.

    Code decides by a remark's class and fields, and never by its words.
    """

    @abstractmethod
    def __str__(self) -> str:
        """Whole sentences. Any argument that they advise is written by `setting`."""

    def without_advice(self) -> str:
        """The words for a paper, which has no use for an aside on qkern's arguments."""
        return str(self)


class DataWarning(UserWarning):
    """Something in the data was left out, filled in, or lies beyond what the model has seen."""


def _as_python(name: str, value: object) -> str:
    if (name, value) == ("target", ...):
        return "y or target="  # most callers have given y, and studies take nothing else
    return f"{name}=" if value is ... else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_python)
_collected: ContextVar[list[Remark] | None] = ContextVar("remarks", default=None)


def setting(name: str, value: object = ...) -> str:
    """An argument as the user would give it, for a remark or an error.

    `setting("drop", "id")` is `drop='id'` in Python, and `--drop id` under the command.
    """
    return _spelling.get()(name, value)


@contextmanager
def spelling_settings(spelling: Spelling) -> Iterator[None]:
    """Within this block, `setting` writes arguments in another way than Python's."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def notify(remarks: Iterable[Remark]) -> None:
    """Give each remark as a `DataWarning`, unless a caller is `collecting` them."""
    collected = _collected.get()
    for remark in remarks:
        if collected is None:
            warnings.warn(str(remark), DataWarning, stacklevel=_depth_of_users_line())
        elif remark not in collected:
            collected.append(remark)


@contextmanager
def collecting() -> Iterator[list[Remark]]:
    """Put remarks into a list, in place of warnings. Unlike a warning filter, it is thread-safe."""
    remarks: list[Remark] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)


def ignoring_remarks() -> AbstractContextManager[object]:
    """A block whose remarks are thrown away, as they would repeat others or come too early."""
    return collecting()


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Hide what libraries say about the data. Their deprecations, which are about code, show."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _depth_of_users_line() -> int:
    """The `stacklevel` at which a warning of `notify` points past qkern and scikit-learn."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    ours = takewhile(lambda name: name.startswith(("qkern.", "sklearn.")), modules)
    return len(list(ours))
