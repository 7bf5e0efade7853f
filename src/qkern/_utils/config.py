"""Settings that say how work runs. None of them changes a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import joblib

if TYPE_CHECKING:
    from distributed import Client


def _default_threads() -> int:
    """`OMP_NUM_THREADS` if it is set, and otherwise the cores that this process may use."""
    # joblib and Dask set this variable in their workers, to keep pools from multiplying.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit)) if limit.isdigit() else joblib.cpu_count()


@dataclass(frozen=True)
class Config:
    """The settings in force. `config_context` describes each."""

    memory_budget: float = 1.5e9  # not tuned; it leaves a laptop room for other work
    n_threads: int = field(default_factory=_default_threads)
    progress: bool = True
    client: "Client | None" = None

    def __post_init__(self) -> None:
        if not isinstance(self.memory_budget, Real) or not self.memory_budget > 0:
            raise ValueError(
                f"memory_budget is a number of bytes, such as 4e9; got {self.memory_budget!r}."
            )
        if not isinstance(self.n_threads, Integral) or self.n_threads < 1:
            raise ValueError(f"n_threads must be a whole number from 1; got {self.n_threads!r}.")


_DEFAULT = Config()
_current: ContextVar[Config] = ContextVar("qkern_config", default=_DEFAULT)


def get_config() -> Config:
    """The settings in force in the calling thread."""
    return _current.get()


@contextmanager
def config_context(**settings: Any) -> Iterator[Config]:
    """Change settings inside a `with` block, for the calling thread.

    Parameters
    ----------
    memory_budget : bytes of working memory, beyond the input and the result. Default 1.5e9.
    n_threads : default `OMP_NUM_THREADS`, or else every core.
    progress : whether long work shows a bar, on a terminal or in a notebook.
    client : a `distributed.Client` that runs the tiles of kernel matrices.
    """
    token = _current.set(replace(get_config(), **settings))
    try:
        yield get_config()
    finally:
        _current.reset(token)
