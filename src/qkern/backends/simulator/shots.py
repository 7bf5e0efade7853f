"""Drawing shots from known probabilities.

Each value has a random stream of its own, which starts from the seed and from the content of its
circuit. So it is the same in whatever block, order or process it is drawn.
"""

import math
import secrets
import zlib
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array, writable
from qkern.backends.jobs import Estimate
from qkern.backends.row_keys import SPLITMIX_STEP, mix
from qkern.circuits.circuit import Operations

HIT_OR_MISS = np.array([1.0, 0.0])
"""The `values` of `estimate` for the share of shots in which something happens."""

_LEAST_REJECTION_MEAN = 10
"""The constants of the BTRS method hold for binomials of this mean or more."""
_LONGEST_PRODUCT = 20
"""The most factors that are multiplied out in place of four calls of lgamma. Not tuned."""
_STEPS_OF_CHANCE = 2.0**40
"""Chances are drawn in steps of about 1e-12: above their rounding, and below what shots can see."""


def seed_from(random_state: int | np.random.RandomState | None) -> int:
    """A job's seed. A whole number is its own, a RandomState moves on, and None is always new."""
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, int | Integral):
        return int(random_state)
    return int(random_state.randint(2**31))


def salt(seed: int, operations: Operations, *context: int) -> Array:
    """The words that all rows of a batch share, for `row_keys`.

    The operations are hashed as a fixed text. Any change to it would change all seeded shots.
    """
    texts = [
        f"Operation(name='{op.name}', qubits={_tuple_text(op.qubits)}, paulis='{op.paulis}')"
        for op in operations
    ]
    return np.array([seed, zlib.crc32(_tuple_text(texts).encode()), *context], dtype=np.uint64)


def _tuple_text(items: Sequence[object]) -> str:
    """The items as Python writes a tuple, but by `str`, so that NumPy's integers read as plain."""
    if len(items) == 1:
        return f"({items[0]},)"
    return f"({', '.join(map(str, items))})"


def pair_keys(left: Array, right: Array) -> Array:
    """A key for each pair of row keys, whichever way round: shape (left, right)."""
    return np.add.outer(left, right)


def estimate(probabilities: Array, values: Array, keys: Array, shots: int | None) -> Estimate:
    """The mean of `shots` outcomes for each key, and its variance. Without shots, their limit.

    Outcome k scores `values[k]` and has probability `probabilities[k]`, shaped like the keys. The
    last outcome takes what the others leave, so its probabilities are not given.
    """
    table = writable(probabilities).reshape(len(values) - 1, keys.size)
    mean, variance = np.empty((2, *keys.shape))
    scores = np.array(values, dtype=np.float64)
    n_shots = 0 if shots is None else int(shots)
    _draw_multinomials(table, scores, keys.ravel(), n_shots, mean.ravel(), variance.ravel())
    return Estimate(mean, variance)


@inlined
def _uniform(state: np.uint64) -> tuple[float, np.uint64]:
    """A number strictly between 0 and 1 from SplitMix64's top 52 bits, and its next state."""
    state += SPLITMIX_STEP
    return (float(mix(state) >> np.uint64(12)) + 0.5) * 2.0**-52, state


@inlined
def _mass_ratio(n: float, odds: float, count: float, mode: float) -> float:
    """P(count)/P(mode) of a binomial of n trials. Near the mode, a product is quicker."""
    if abs(count - mode) > _LONGEST_PRODUCT:
        log_ratio = math.lgamma(mode + 1) + math.lgamma(n - mode + 1)
        log_ratio -= math.lgamma(count + 1) + math.lgamma(n - count + 1)
        return math.exp(log_ratio + (count - mode) * math.log(odds))
    numerator = 1.0
    denominator = 1.0
    for k in range(int(min(count, mode)), int(max(count, mode))):
        numerator *= odds * (n - k)
        denominator *= k + 1
    return numerator / denominator if count > mode else denominator / numerator


@inlined
def _binomial_by_inversion(n: float, p: float, state: np.uint64) -> tuple[float, np.uint64]:
    """Walk up the counts until their chances add up to a uniform number. It suits small means."""
    odds = p / (1 - p)
    rest, state = _uniform(state)
    count = 0.0
    mass = math.exp(n * math.log1p(-p))
    while rest > mass > 0 and count < n:
        rest -= mass
        mass *= odds * (n - count) / (count + 1)
        count += 1
    return count, state


@inlined
def _binomial_by_rejection(n: float, p: float, state: np.uint64) -> tuple[float, np.uint64]:
    """Hörmann's transformed rejection with squeeze (BTRS), with its constants and its letters."""
    odds = p / (1 - p)
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873
    mode = np.floor((n + 1) * p)
    while True:
        u, state = _uniform(state)
        v, state = _uniform(state)
        edge = 0.5 - abs(u - 0.5)
        count = np.floor((2 * a / edge + b) * (u - 0.5) + n * p + 0.5)
        if not 0 <= count <= n:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:  # the squeeze, which accepts most draws cheaply
            return count, state
        hat = v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)
        if hat <= _mass_ratio(n, odds, count, mode):
            return count, state


@inlined
def _binomial(n: float, p: float, state: np.uint64) -> tuple[float, np.uint64]:
    """An exact draw of the successes in n trials, and the generator's next state."""
    rarer = min(p, 1 - p)  # both methods need a chance of at most ½
    if n * rarer < _LEAST_REJECTION_MEAN:
        count, state = _binomial_by_inversion(n, rarer, state)
    else:
        count, state = _binomial_by_rejection(n, rarer, state)
    return (n - count if p > 0.5 else count), state


@inlined
def _chance_among_rest(p: float, p_left: float) -> float:
    """An outcome's chance among the outcomes that remain, whose chances add up to `p_left`."""
    if p < p_left:
        # Rounded, so that the last bits of p cannot tip the choice between two branches.
        return np.rint(max(p, 0.0) / p_left * _STEPS_OF_CHANCE) / _STEPS_OF_CHANCE
    return 1.0


@compiled
def _draw_multinomials(
    probabilities: Array, values: Array, keys: Array, shots: int, mean: Array, variance: Array
) -> None:
    """Fill `mean` and `variance` as `estimate` says, by one binomial draw after another."""
    for entry in range(len(keys)):
        state = mix(keys[entry])
        shots_left = float(shots)
        p_left = 1.0
        # Scores count from that of the last outcome, which then needs no draw.
        drawn_sum = 0.0
        exact_mean = 0.0
        exact_square = 0.0
        for outcome in range(len(values) - 1):
            p = probabilities[outcome, entry]
            score = values[outcome] - values[-1]
            exact_mean += p * score
            exact_square += p * score * score
            if shots_left > 0:
                count, state = _binomial(shots_left, _chance_among_rest(p, p_left), state)
                drawn_sum += count * score
                shots_left -= count
                p_left -= p
        if shots:
            mean[entry] = values[-1] + drawn_sum / shots
            variance[entry] = max(exact_square - exact_mean * exact_mean, 0.0) / shots
        else:
            mean[entry] = values[-1] + exact_mean
            variance[entry] = 0.0
