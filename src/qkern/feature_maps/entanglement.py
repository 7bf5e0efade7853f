"""Which qubits of a map interact: Qiskit's named patterns, or a list of groups."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Annotated

import numpy as np

from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.params import one_of
from qkern._utils.rows import Array

_PATTERNS = one_of("full", "linear", "reverse_linear", "pairwise", "circular", "sca")
Entanglement = Annotated[str | Sequence[Sequence[int]], _PATTERNS, "array-like"]
"""The name of a pattern, or the groups of qubits themselves."""

_MOST_GROUPS = 50_000
"""Gates in one layer of full entanglement, which is all pairs of 316 qubits. Not tuned: it is far
past what can be simulated or run, so that a wide table is refused before any gate is built."""


def qubit_groups(entanglement: Entanglement, n_qubits: int, size: int = 2, rep: int = 0) -> Array:
    """The groups of `size` qubits that interact, in Qiskit's order: shape (groups, size).

    Only "sca" depends on the repetition: it shifts the circle by one, and turns each group round.
    """
    if size == 1:
        return np.arange(n_qubits)[:, None]
    if not isinstance(entanglement, str):
        return _listed_groups(entanglement, n_qubits, size)
    if entanglement == "full":
        return _all_groups(n_qubits, size)
    if entanglement == "circular":
        return _neighbours(n_qubits, size, circular=True)
    if entanglement == "sca":
        shifted = np.roll(_neighbours(n_qubits, size, circular=True), rep, axis=0)
        return shifted if rep % 2 == 0 else shifted[:, ::-1]

    line = _neighbours(n_qubits, size, circular=False)
    if entanglement == "reverse_linear":
        return line[::-1]
    if entanglement == "pairwise":
        if size > 2:
            raise ValueError(
                f'"pairwise" links only pairs, and a term has {size} qubits. Use "linear".'
            )
        return np.vstack([line[0::2], line[1::2]])
    return line


def changes_with_repetition(entanglement: Entanglement) -> bool:
    """Whether each repetition of a layer has other groups."""
    return isinstance(entanglement, str) and entanglement == "sca"


@lru_cache(maxsize=32)
def _neighbours(n_qubits: int, size: int, circular: bool) -> Array:
    """Each run of `size` neighbouring qubits. On a circle, the runs that wrap round come first."""
    first_start = 1 - size if circular and n_qubits > size else 0
    starts = np.arange(first_start, n_qubits - size + 1)
    groups = (starts[:, None] + np.arange(size)) % n_qubits
    groups.flags.writeable = False  # the cache shares it
    return groups


@lru_cache(maxsize=32)
def _all_groups(n_qubits: int, size: int) -> Array:
    """Every set of `size` qubits, unless there are too many."""
    count = math.comb(n_qubits, size)
    if count > _MOST_GROUPS:
        raise TooLargeError(
            f"Full entanglement of {n_qubits} qubits takes {count:,} gates a layer, over the limit "
            f"of {_MOST_GROUPS:,}, and a statevector of {format_bytes(16 * 2**n_qubits)}. Use "
            'fewer columns, or give the map the entanglement "linear" in place of "full".'
        )
    groups = np.array(list(combinations(range(n_qubits), size)), np.intp).reshape(-1, size)
    groups.flags.writeable = False  # the cache shares it
    return groups


def _listed_groups(listed: Sequence[Sequence[int]], n_qubits: int, size: int) -> Array:
    """The groups of `size` qubits among those that the user listed, all of which are checked."""
    for group in listed:
        if np.ndim(group) != 1 or len(group) < 2 or any(q not in range(n_qubits) for q in group):
            raise ValueError(
                f"Qubits are linked in pairs of whole numbers from 0 to {n_qubits - 1}, as these "
                f"rows take {n_qubits} qubits; got {group!r}."
            )
    groups = [group for group in listed if len(group) == size]
    if len(listed) > 0 and not groups:
        raise ValueError(f"A term on {size} qubits needs groups of {size} qubits; got {listed!r}.")
    return np.array(groups, np.intp).reshape(-1, size)
