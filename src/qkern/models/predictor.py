"""Predicting a few rows at a time, where setting a job up would take longer than running it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from qkern._utils.params import Configurable
from qkern._utils.parts import named_parts
from qkern._utils.rows import Array
from qkern.kernels.base import RowFunction

_IMMUTABLE_TYPES = {type(None), bool, int, float, str, np.float64, np.int64}
_MOST_COMPARED_VALUES = 2**17
"""A megabyte. Not tuned: comparing a larger array costs about the set-up that it spares."""


class KnownValues:
    """Kernel values that are computed already, to be read as a `MatrixJob` is."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        yield slice(0, len(self.values)), self.values

    def dot(self, weights: Array) -> Array:
        return self.values @ weights


class PredictionCache:
    """The work that a fitted model keeps from one prediction to the next."""

    def __init__(self) -> None:
        self.prepared_centers: dict[str, Any] = {}
        """The `MatrixJob.cache` in which jobs keep the centres' states or features."""
        # One tuple, so that no thread finds a function beside another one's snapshot.
        self._latest: tuple[list[object] | None, RowFunction | None] = None, None

    def basis_function(
        self, sources: Iterable[object], make: Callable[[], RowFunction | None]
    ) -> RowFunction | None:
        """`make()`, which is called again only if anything in `sources` changes, even in place.

        It gives None if a change could go unnoticed.
        """
        try:
            snapshot = _snapshot(sources)
        except _OpaqueError:
            return None
        latest_snapshot, function = self._latest
        if snapshot != latest_snapshot:
            function = make()
            self._latest = snapshot, function
        return function


class _OpaqueError(Exception):
    """Something could change without a trace in its attributes, as a user's function can."""


def _snapshot(parts: Iterable[Any]) -> list[object]:
    """The values within these parts, as nested lists that compare with `==`.

    `walk` does not serve here, as it passes over the numbers and words that are to be compared.
    """
    values: list[object] = []
    for part in parts:
        kind = type(part)
        if kind in _IMMUTABLE_TYPES:
            values.append(part)
        elif kind is np.ndarray and part.size <= _MOST_COMPARED_VALUES:
            values.append((part.shape, part.dtype, part.tobytes()))
        elif kind is tuple or kind is list:
            values.append(_snapshot(part))
        elif isinstance(part, Configurable) and kind.__module__.startswith("qkern."):
            public = [value for name, value in named_parts(part).items() if name[0] != "_"]
            values.append((kind, _snapshot(public)))
        else:
            raise _OpaqueError
    return values
