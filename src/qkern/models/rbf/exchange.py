"""The compiled loops that order the centres of two classes; `arrangement` gives the method.

Rows before `split` are of the first class. `shares` is p, which sums to 1 in each class, and
`slope` is half the gradient of the gap pᵀ(rKr + diag(ridge))p.
"""

import numpy as np

from qkern._utils.jit import compiled, inlined, subroutine
from qkern._utils.rows import Array

MOST_CENTERS = 2**16
"""`_partner` keeps a centre's number in the low 16 bits of a float."""

# Not tuned: these trade time against the last digits of the gap, which training moves anyway.
_RELAX_TOLERANCE = 2e-3
"""`relax` stops once a round narrows the gap by less than this share."""
_POLISH_TOLERANCE = 1e-2
"""The same for `polish`, whose rounds cost more."""
_MATCHING_ROUNDS = 3
"""The rounds of iterative scaling that give the first logits."""
_STEP_LENGTHS = (1.0, 0.3, 0.0)
"""The shares of a Newton step that are tried in turn, until the gap is no wider."""
_LONGEST_STEP = 3.0
"""The most that a logit moves in one step, which changes odds twentyfold."""
_LIGHT_SHARE = 0.01
"""A centre whose share is less than this over the number of centres starts no exchange."""
_NO_SHARE = 1e-6
"""With free shares, only a centre that has next to none is passed over."""

# These keep divisions and logarithms finite, and are too small to matter otherwise.
_LEAST_BIT_SHARE = 1e-6
_LEAST_DISTANCE = 1e-12
_LEAST_CURVATURE = 1e-20
_DIAGONAL_EXCESS = 1.0001
_LEAST_SHARE = 1e-15
"""Products of such shares stay clear of subnormal numbers, which are slow."""


@compiled
def relax(gram: Array, ridge: Array, split: int, shares: Array, rounds: int) -> Array:
    """Narrow the gap over free shares, which are changed in place. Returns the slope."""
    slope = np.empty_like(shares)
    unused_ranks = np.zeros(len(gram), np.int64)
    gap = _gap_and_slope(gram, ridge, split, shares, slope)
    for _ in range(rounds):
        before = gap
        # A plain True would be a type of its own to Numba, which would compile `_sweep` twice.
        gap = _sweep(gram, ridge, split, unused_ranks, shares, slope, np.bool_(True))
        if before - gap < _RELAX_TOLERANCE * before:
            break
    return slope


@compiled
def match_logits(split: int, ranks: Array, shares: Array, logits: Array) -> None:
    """Set the logits so that each bit of the ranks has about the weight that the shares give it."""
    modelled = np.empty_like(shares)
    for bit in range(len(logits)):
        logits[bit] = 0
    for _ in range(_MATCHING_ROUNDS):
        _fill_shares(split, ranks, logits, modelled)
        for bit in range(len(logits)):
            logits[bit] += _log_odds(ranks, shares, bit) - _log_odds(ranks, modelled, bit)


@compiled
def polish(
    gram: Array, ridge: Array, split: int, ranks: Array, logits: Array, rounds: int
) -> tuple[Array, Array]:
    """Alternate exchanges of `ranks` with a Newton step on `logits`, both changed in place.

    Returns the shares that they give in the end, and the slope there.
    """
    shares = np.empty(len(gram), np.float32)
    slope = np.empty(len(gram), np.float32)
    _fill_shares(split, ranks, logits, shares)
    gap = _gap_and_slope(gram, ridge, split, shares, slope)
    for _ in range(rounds):
        before = gap
        after_exchanges = _sweep(gram, ridge, split, ranks, shares, slope, np.bool_(False))
        step = _newton_step(gram, ridge, split, ranks, len(logits), shares, slope)
        length_taken = 0.0
        for length in _STEP_LENGTHS:
            for bit in range(len(logits)):
                logits[bit] -= (length - length_taken) * step[bit]
            length_taken = length
            _fill_shares(split, ranks, logits, shares)
            gap = _gap_and_slope(gram, ridge, split, shares, slope)
            if gap <= after_exchanges:
                break
        if before - gap < _POLISH_TOLERANCE * before:
            break
    return shares, slope


@subroutine
def _log_odds(ranks: Array, shares: Array, bit: int) -> float:
    """The logarithm of the shares whose rank has this bit set, over those whose rank has not."""
    ones = zeros = _LEAST_BIT_SHARE
    for i in range(len(ranks)):
        is_set = (ranks[i] >> bit) & 1
        ones += shares[i] * is_set
        zeros += shares[i] * (1 - is_set)
    return np.log(ones / zeros)


@compiled
def _fill_shares(split: int, ranks: Array, logits: Array, shares: Array) -> None:
    """Fill `shares` with softmax(bits(rank)·logits), within each class."""
    odds_of_rank = np.ones(1 << len(logits))
    for bit, logit in enumerate(logits):
        odds = np.exp(logit)
        for rank in range(1 << bit):
            odds_of_rank[rank + (1 << bit)] = odds_of_rank[rank] * odds
    class_totals = np.zeros(2)
    for i in range(len(ranks)):
        class_totals[int(i >= split)] += odds_of_rank[ranks[i]]
    for i in range(len(ranks)):
        shares[i] = max(odds_of_rank[ranks[i]] / class_totals[int(i >= split)], _LEAST_SHARE)


@compiled
def _gap_and_slope(gram: Array, ridge: Array, split: int, shares: Array, slope: Array) -> float:
    """Fill `slope` for these shares, and return the gap."""
    signed_shares = slope  # it serves as scratch space first
    for i in range(len(gram)):
        signed_shares[i] = shares[i] if i >= split else -shares[i]
    outputs = np.dot(gram, signed_shares)
    for i in range(len(gram)):
        margin = outputs[i] if i >= split else -outputs[i]
        slope[i] = margin + ridge[i] * shares[i]
    return np.dot(shares, slope)


@compiled
def _newton_step(
    gram: Array, ridge: Array, split: int, ranks: Array, n_bits: int, shares: Array, slope: Array
) -> Array:
    """The Gauss–Newton step on the logits that narrows the gap, to be subtracted from them."""
    # A tangent is the derivative of the signed shares in one logit.
    tangents = np.empty((n_bits, len(gram)), np.float32)
    gradient = np.zeros(n_bits)
    for bit in range(n_bits):
        for start, stop, sign in ((0, split, -1), (split, len(gram), 1)):
            mean_bit = 0.0
            for i in range(start, stop):
                mean_bit += shares[i] * ((ranks[i] >> bit) & 1)
            for i in range(start, stop):
                change = shares[i] * (((ranks[i] >> bit) & 1) - mean_bit)
                tangents[bit, i] = sign * change
                gradient[bit] += change * slope[i]

    # The curvature is T·(K + diag(ridge))·Tᵀ, for the tangents T.
    images = np.dot(tangents, gram)
    for bit in range(n_bits):
        for i in range(len(gram)):
            images[bit, i] += ridge[i] * tangents[bit, i]
    curvature = np.dot(images, tangents.T)
    # The exponential's own curvature is about |gradient|. It holds each step to a few units.
    for bit in range(n_bits):
        diagonal = abs(curvature[bit, bit]) * _DIAGONAL_EXCESS + abs(gradient[bit]) / 2
        curvature[bit, bit] = diagonal + _LEAST_CURVATURE

    _eliminate(curvature, gradient)
    step = gradient  # each entry is overwritten as it is read
    for bit in range(n_bits):
        length = gradient[bit] / curvature[bit, bit]
        step[bit] = min(_LONGEST_STEP, max(-_LONGEST_STEP, length)) if np.isfinite(length) else 0.0
    return step


@subroutine
def _eliminate(matrix: Array, right_side: Array) -> None:
    """Make a linear system diagonal, in place, by Gauss–Jordan elimination.

    `np.linalg.solve` would take seconds to compile.
    """
    for pivot in range(len(matrix)):
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                right_side[row] -= factor * right_side[pivot]
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@compiled
def _sweep(
    gram: Array, ridge: Array, split: int, ranks: Array, shares: Array, slope: Array, free: bool
) -> float:
    """Let each centre trade with the classmate for which that narrows the gap most.

    The two exchange their ranks and shares or, if `free`, move the best amount of share. The slope
    is kept up to date, and the new gap is returned.
    """
    half_norms = np.empty(len(gram), np.float32)
    for i in range(len(gram)):
        half_norms[i] = (gram[i, i] + ridge[i]) / 2
    least_share = _NO_SHARE if free else _LIGHT_SHARE
    for i in range(len(gram)):
        if shares[i] * len(gram) < least_share:
            continue  # it can still be chosen by a heavier centre
        own = slice(0, split) if i < split else slice(split, len(gram))
        j = _partner(gram[i][own], half_norms[own], shares[own], slope[own], i - own.start, free)
        if j < 0:
            continue
        j += own.start
        distance = half_norms[i] + half_norms[j] - gram[i, j]
        moved = _amount(shares, slope, i, j, distance, free)
        signed = -moved if i < split else moved
        _add_difference(slope[:split], -signed, gram[i][:split], gram[j][:split])
        _add_difference(slope[split:], signed, gram[i][split:], gram[j][split:])
        slope[i] += moved * ridge[i]
        slope[j] -= moved * ridge[j]
        shares[i] += moved
        shares[j] -= moved
        ranks[i], ranks[j] = ranks[j], ranks[i]
    return np.dot(shares, slope)


@inlined
def _amount(shares: Array, slope: Array, i: int, j: int, distance: float, free: bool) -> float:
    """The share that a trade would pass from j to i. `distance` is half their squared distance."""
    best = (slope[j] - slope[i]) / (distance + distance + np.float32(_LEAST_DISTANCE))
    return min(max(best, -shares[i]), shares[j]) if free else shares[j] - shares[i]


@subroutine
def _partner(
    similarity: Array, half_norms: Array, shares: Array, slope: Array, i: int, free: bool
) -> int:
    """The centre j with which a trade of i's narrows the gap most, or −1 if none narrows it.

    Positive floats order as their bits do. With j in the low bits, the search is one maximum of
    integers, which the compiler vectorises.
    """
    index_mask = np.int32(MOST_CENTERS - 1)
    best = np.int32(0)
    for j in range(len(shares)):
        distance = half_norms[i] + half_norms[j] - similarity[j]
        moved = _amount(shares, slope, i, j, distance, free)
        gain = moved * (slope[j] - slope[i] - moved * distance)
        gain_bits = np.float32(gain).view(np.int32)
        best = max(best, np.int32(gain_bits & ~index_mask | j))
    return int(best & index_mask) if best > index_mask else -1


@subroutine
def _add_difference(out: Array, factor: float, first: Array, second: Array) -> None:
    """out += factor·(first − second), with no temporary array."""
    for k in range(len(out)):
        out[k] += factor * (first[k] - second[k])
