"""The compiled loops that order the centres of two classes; `arrangement` gives the method.

Rows before `split` are of the first class. `shares` is p, which sums to 1 in each class, and
`slope` is half the gradient of the gap pᵀ(rKr + diag(ridge))p.
"""

import numpy as np

from qkern._utils.jit import compiled, inlined, subroutine
from qkern._utils.rows import Array

MOST_CENTERS = 2**16
_SETTLED = 2e-3


@compiled
def relax(gram: Array, ridge: Array, split: int, shares: Array, rounds: int) -> Array:
    """Narrow the gap over free shares, which are changed in place. Returns the slope."""
    slope, unused = np.empty_like(shares), np.zeros(len(gram), np.int64)
    gap = _evaluate(gram, ridge, split, shares, slope)
    for _ in range(rounds):
        before, gap = gap, _sweep(gram, ridge, split, unused, shares, slope, np.bool_(True))
        if before - gap < _SETTLED * before:
            break
    return slope


@compiled
def match_logits(split: int, ranks: Array, shares: Array, logits: Array) -> None:
    """Set the logits so that each bit of the ranks has about the weight that the shares give it."""
    modelled = np.empty_like(shares)
    for bit in range(len(logits)):
        logits[bit] = 0
    for _ in range(3):
        _fill_shares(split, ranks, logits, modelled)
        for bit in range(len(logits)):
            logits[bit] += _log_odds(ranks, shares, bit) - _log_odds(ranks, modelled, bit)


@compiled
def polish(
    gram: Array, ridge: Array, split: int, ranks: Array, logits: Array, rounds: int
) -> tuple[Array, Array]:
    """Alternate exchanges of `ranks` with a Newton step on `logits`, both changed in place."""
    shares, slope = np.empty(len(gram), np.float32), np.empty(len(gram), np.float32)
    _fill_shares(split, ranks, logits, shares)
    gap = _evaluate(gram, ridge, split, shares, slope)
    for _ in range(rounds):
        before, gap = gap, _sweep(gram, ridge, split, ranks, shares, slope, np.bool_(False))
        step, taken = _newton_step(gram, ridge, split, ranks, len(logits), shares, slope), 0.0
        for length in (1.0, 0.3, 0.0):
            for bit in range(len(logits)):
                logits[bit] -= (length - taken) * step[bit]
            _fill_shares(split, ranks, logits, shares)
            reached, taken = _evaluate(gram, ridge, split, shares, slope), length
            if reached <= gap:
                break
        gap = reached
        if before - gap < 5 * _SETTLED * before:
            break
    return shares, slope


@subroutine
def _log_odds(ranks: Array, shares: Array, bit: int) -> float:
    ones = zeros = 1e-6
    for i in range(len(ranks)):
        is_set = (ranks[i] >> bit) & 1
        ones, zeros = ones + shares[i] * is_set, zeros + shares[i] * (1 - is_set)
    return np.log(ones / zeros)


@compiled
def _fill_shares(split: int, ranks: Array, logits: Array, shares: Array) -> None:
    table = np.ones(1 << len(logits))
    for bit, logit in enumerate(logits):
        odds = np.exp(logit)
        for rank in range(1 << bit):
            table[rank + (1 << bit)] = table[rank] * odds
    totals = np.zeros(2)
    for i in range(len(ranks)):
        totals[int(i >= split)] += table[ranks[i]]
    for i in range(len(ranks)):
        # The floor keeps products clear of subnormal numbers, which are slow.
        shares[i] = max(table[ranks[i]] / totals[int(i >= split)], 1e-15)


@compiled
def _evaluate(gram: Array, ridge: Array, split: int, shares: Array, slope: Array) -> float:
    """Fill `slope`, and return the gap."""
    for i in range(len(gram)):
        slope[i] = shares[i] if i >= split else -shares[i]
    outputs = np.dot(gram, slope)
    for i in range(len(gram)):
        slope[i] = (outputs[i] if i >= split else -outputs[i]) + ridge[i] * shares[i]
    return np.dot(shares, slope)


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
def _sweep(
    gram: Array, ridge: Array, split: int, ranks: Array, shares: Array, slope: Array, free: bool
) -> float:
    """Let each centre trade with the classmate for which that narrows the gap most; the new gap.

    The two exchange their ranks and shares or, if `free`, move the best amount of share.
    """
    halves = np.empty(len(gram), np.float32)
    for i in range(len(gram)):
        halves[i] = (gram[i, i] + ridge[i]) / 2
    for i in range(len(gram)):
        if shares[i] * len(gram) < (1e-6 if free else 0.01):
            continue  # it can still be chosen by a heavier centre
        own = slice(0, split) if i < split else slice(split, len(gram))
        j = _partner(gram[i][own], halves[own], shares[own], slope[own], i - own.start, free)
        if j < 0:
            continue
        j += own.start
        moved = _amount(shares, slope, i, j, halves[i] + halves[j] - gram[i, j], free)
        signed = -moved if i < split else moved
        _add_difference(slope[:split], -signed, gram[i][:split], gram[j][:split])
        _add_difference(slope[split:], signed, gram[i][split:], gram[j][split:])
        slope[i], slope[j] = slope[i] + moved * ridge[i], slope[j] - moved * ridge[j]
        shares[i], shares[j] = shares[i] + moved, shares[j] - moved
        ranks[i], ranks[j] = ranks[j], ranks[i]
    return np.dot(shares, slope)


@inlined
def _amount(shares: Array, slope: Array, i: int, j: int, distance: float, free: bool) -> float:
    """The share that would pass from j to i."""
    best = (slope[j] - slope[i]) / (distance + distance + np.float32(1e-12))
    return min(max(best, -shares[i]), shares[j]) if free else shares[j] - shares[i]


@subroutine
def _partner(
    similarity: Array, halves: Array, shares: Array, slope: Array, i: int, free: bool
) -> int:
    """The j of the greatest gain, or −1.

    Positive floats order as their bits do. With j in the low bits, the search is one maximum of
    integers, which the compiler vectorises.
    """
    best, mask = np.int32(0), np.int32(MOST_CENTERS - 1)
    for j in range(len(shares)):
        distance = halves[i] + halves[j] - similarity[j]
        moved = _amount(shares, slope, i, j, distance, free)
        gain = moved * (slope[j] - slope[i] - moved * distance)
        best = max(best, np.int32(np.float32(gain).view(np.int32) & ~mask | j))
    return int(best & mask) if best > mask else -1


@subroutine
def _add_difference(out: Array, factor: float, first: Array, second: Array) -> None:
    for k in range(len(out)):
        out[k] += factor * (first[k] - second[k])
