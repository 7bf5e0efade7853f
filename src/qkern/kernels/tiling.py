"""Filling kernel matrices block by block, within the memory budget."""

from collections.abc import Iterator

import numpy as np

from qkern.backends.base import Pairing
from qkern.support.rows import Array
from qkern.support.threads import spans


def matrix(pairing: Pairing, X: Array, Y: Array | None) -> Array:
    left = pairing.prepare(X)
    out = np.empty((len(X), len(X if Y is None else Y)))
    pairing.pair(left, left if Y is None else pairing.prepare(Y), out)
    return out


def strips(pairing: Pairing, X: Array, Y: Array) -> Iterator[tuple[slice, Array]]:
    right = pairing.prepare(Y)
    for rows in spans(len(X), 2**21 // len(Y)):
        out = np.empty((rows.stop - rows.start, len(Y)))
        pairing.pair(pairing.prepare(X[rows]), right, out)
        yield rows, out


def peak_bytes(pairing: Pairing, X: Array, Y: Array | None) -> int:
    return 8 * len(X) * len(X if Y is None else Y)
