"""Raw counts as bytes, and their mean scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate
from qkern.backends.scores import Score


def _entry(n_bits: int) -> np.dtype[Any]:
    """How often an outcome came up, and its bits: the first measured qubit is the lowest."""
    return np.dtype([("count", "<u4"), ("outcome", "u1", ((n_bits + 7) // 8,))])


def pack(shots: Array, n_bits: int) -> bytes:
    """The counts of one circuit, from Qiskit's array (shots, bytes), highest byte first."""
    if n_bits <= 8:
        every = np.bincount(shots[:, 0])
        outcomes, counts = np.flatnonzero(every), every[every > 0]
    else:
        as_words = np.ascontiguousarray(shots[:, ::-1]).view(f"V{shots.shape[1]}")
        words, counts = np.unique(as_words, return_counts=True)
        outcomes = words.view(np.uint8)
    entries = np.empty(len(counts), _entry(n_bits))
    entries["count"], entries["outcome"] = counts, outcomes.reshape(len(counts), -1)
    return entries.tobytes()


def mean_scores(packed: Sequence[bytes], score: Score, inverse_confusion: Array) -> Estimate:
    """The mean score of each circuit's shots, and its sample variance: shape (circuits, values)."""
    n_bits = len(inverse_confusion)
    entries = np.frombuffer(b"".join(packed), _entry(n_bits))
    starts = np.cumsum([0, *map(len, packed[:-1])]) // entries.itemsize
    bits = np.unpackbits(entries["outcome"], axis=1, count=n_bits, bitorder="little")
    scores = score(inverse_confusion, bits)
    counts = entries["count"][:, None].astype(np.float64)
    shots = np.add.reduceat(counts, starts)
    mean, square = (np.add.reduceat(counts * scores**power, starts) / shots for power in (1, 2))
    return Estimate(mean, np.maximum(square - mean**2, 0) / np.maximum(shots - 1, 1))
