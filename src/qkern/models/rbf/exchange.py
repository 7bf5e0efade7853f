"""The compiled loops that order the centres of two classes; `arrangement` gives the method.

Rows before `split` are of the first class. `shares` is p, which sums to 1 in each class, and
`slope` is half the gradient of the gap pᵀ(rKr + diag(ridge))p.
"""

import numpy as np

from qkern.support.jit import compiled
from qkern.support.rows import Array

_INDEX_BITS = 16
MOST_CENTERS = 2**_INDEX_BITS


@compiled
def narrow_gap(
    gram: Array, ridge: Array, split: int, ranks: Array, logits: Array, rounds: int
) -> tuple[Array, Array]:
    """Alternate a Newton step on `logits` with exchanges of `ranks`, both changed in place."""
    shares, slope = np.empty(len(gram), np.float32), np.empty(len(gram), np.float32)
    gap = _evaluate(gram, ridge, split, ranks, logits, shares, slope)
    trial = np.empty(len(logits))
    for _ in range(rounds):
        step = _newton_step(gram, ridge, split, ranks, len(logits), shares, slope)
        for length in (1.0, 0.3, 0.1, 0.0):
            for bit in range(len(logits)):
                trial[bit] = logits[bit] - length * step[bit]
            if _evaluate(gram, ridge, split, ranks, trial, shares, slope) <= gap:
                break
        for bit in range(len(logits)):
            logits[bit] = trial[bit]
        _exchange(gram, ridge, split, ranks, shares, slope)
        before, gap = gap, float(np.dot(shares, slope))
        if before - gap < 2e-3 * before:
            break
    return shares, slope


@compiled
def _evaluate(
    gram: Array, ridge: Array, split: int, ranks: Array, logits: Array, shares: Array, slope: Array
) -> float:
    """Fill `shares` and `slope`, and return the gap."""
    table = np.ones(1 << len(logits))
    for bit, logit in enumerate(logits):
        odds = np.exp(logit)
        for rank in range(1 << bit):
            table[rank + (1 << bit)] = table[rank] * odds
    totals = np.zeros(2)
    for i in range(len(gram)):
        totals[int(i >= split)] += table[ranks[i]]
    for i in range(len(gram)):
        # The floor keeps products clear of subnormal numbers, which are slow.
        shares[i] = max(table[ranks[i]] / totals[int(i >= split)], 1e-15)
        slope[i] = shares[i] if i >= split else -shares[i]
    outputs = np.dot(gram, slope)
    for i in range(len(gram)):
        slope[i] = (outputs[i] if i >= split else -outputs[i]) + ridge[i] * shares[i]
    return float(np.dot(shares, slope))


@compiled
def _newton_step(
    gram: Array, ridge: Array, split: int, ranks: Array, n_bits: int, shares: Array, slope: Array
) -> Array:
    tangents, gradient = np.empty((n_bits, len(gram)), np.float32), np.zeros(n_bits)
    for bit in range(n_bits):
        for start, stop, sign in ((0, split, -1), (split, len(gram), 1)):
            mean = 0.0
            for i in range(start, stop):
                mean += shares[i] * ((ranks[i] >> bit) & 1)
            for i in range(start, stop):
                change = shares[i] * (((ranks[i] >> bit) & 1) - mean)
                tangents[bit, i] = sign * change
                gradient[bit] += change * slope[i]
    images = np.dot(tangents, gram)
    for bit in range(n_bits):
        for i in range(len(gram)):
            images[bit, i] += ridge[i] * tangents[bit, i]
    curvature = np.dot(images, tangents.T)
    # The exponential's own curvature is about |gradient|. It holds each step to a few units.
    for bit in range(n_bits):
        curvature[bit, bit] = abs(curvature[bit, bit]) * 1.0001 + abs(gradient[bit]) / 2 + 1e-20
    for pivot in range(n_bits):  # Gauss-Jordan: np.linalg.solve takes seconds to compile
        for row in range(n_bits):
            if row != pivot:
                factor = curvature[row, pivot] / curvature[pivot, pivot]
                gradient[row] -= factor * gradient[pivot]
                for column in range(n_bits):
                    curvature[row, column] -= factor * curvature[pivot, column]
    for bit in range(n_bits):
        step = gradient[bit] / curvature[bit, bit]
        gradient[bit] = min(3.0, max(-3.0, step)) if np.isfinite(step) else 0.0
    return gradient


@compiled
def _exchange(
    gram: Array, ridge: Array, split: int, ranks: Array, shares: Array, slope: Array
) -> None:
    """Let each centre change places with the classmate for which that narrows the gap most."""
    halves = np.empty(len(gram), np.float32)
    for i in range(len(gram)):
        halves[i] = (gram[i, i] + ridge[i]) / 2
    for i in range(len(gram)):
        if shares[i] * len(gram) < 0.01:
            continue  # it can still be chosen by a heavier centre
        own = slice(0, split) if i < split else slice(split, len(gram))
        j = _partner(gram[i][own], halves[own], shares[own], slope[own], i - own.start)
        if j < 0:
            continue
        j += own.start
        moved = shares[j] - shares[i]
        signed = -moved if i < split else moved
        _add_difference(slope[:split], -signed, gram[i][:split], gram[j][:split])
        _add_difference(slope[split:], signed, gram[i][split:], gram[j][split:])
        slope[i] += moved * ridge[i]
        slope[j] -= moved * ridge[j]
        shares[i], shares[j] = shares[j], shares[i]
        ranks[i], ranks[j] = ranks[j], ranks[i]


@compiled
def _partner(similarity: Array, halves: Array, shares: Array, slope: Array, i: int) -> int:
    """The j of the greatest gain, or −1.

    Positive floats order as their bits do. With j in the low bits, the search is one maximum of
    integers, which the compiler vectorises.
    """
    best, mask = np.int32(0), np.int32(MOST_CENTERS - 1)
    share, own_slope, half = shares[i], slope[i], halves[i]
    for j in range(len(shares)):
        moved = shares[j] - share
        gain = moved * (slope[j] - own_slope - moved * (half + halves[j] - similarity[j]))
        best = max(best, np.int32(np.float32(gain).view(np.int32) & ~mask | j))
    return int(best & mask) if best > mask else -1


@compiled
def _add_difference(out: Array, factor: float, first: Array, second: Array) -> None:
    for k in range(len(out)):
        out[k] += factor * (first[k] - second[k])
