"""Hashes of circuits' angles, which seed their shots and show where two rows are the same.

Seeded results and stores depend on every bit of these encodings, so tests pin them.
"""

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array

SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)
"""What the generator SplitMix64 adds to its state for each number: 2⁶⁴ over the golden ratio."""
_STEPS_PER_RADIAN = 2.0**30
"""Steps of about 1e-9: far above an angle's rounding error, and far below what shots can see."""


def rounded(angles: Array) -> Array:
    """Angles as counts of small steps, which hides rounding that depends on a block's shape."""
    steps = np.rint(np.multiply(angles, _STEPS_PER_RADIAN, dtype=np.float64, order="C"))
    return steps + 0.0  # turns −0 into 0, whose bits differ


def row_keys(angles: Array, salt: Array) -> Array:
    """A 64-bit hash of each row of angles, together with the words of `salt` that all share."""
    return _hash_rows(rounded(angles).view(np.uint64), salt)


@inlined
def mix(word: np.uint64) -> np.uint64:
    """The output function of SplitMix64, which spreads each bit of a word over all of them."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@compiled
def _hash_rows(words: Array, salt: Array) -> Array:
    """Mix the words of the salt, and then those of a row, into one key for each row."""
    start = SPLITMIX_STEP
    for word in salt:
        start = mix((start ^ word) + SPLITMIX_STEP)
    keys = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        key = start
        for word in words[row]:
            key = mix((key ^ word) + SPLITMIX_STEP)
        keys[row] = key
    return keys
