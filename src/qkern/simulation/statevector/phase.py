"""Phase layers on one state.

The phase of |z> is a sum of terms ±θ/2, signed by parities of z: the Walsh–Hadamard transform of
the terms' angles. So a layer costs the same whatever the number and the weight of its terms.
Phases are counted in turns, which makes reducing them exact.
"""

import math

import numpy as np

from qkern._utils.jit import inlined, subroutine, trailing_zeros
from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.simulation.complex_vectors import Complex, times
from qkern.simulation.simd import LANES, Floats, by_parity, load, rint, splat, store, total
from qkern.simulation.statevector.local import STRETCH, load_amplitudes, store_amplitudes
from qkern.simulation.statevector.program import LayerProgram


def _taylor_coefficients(highest: int) -> tuple[float, ...]:
    """The coefficients of t**highest, t**(highest − 2), … in cos(πt) if even, or sin(πt) if odd."""
    return tuple((-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(highest, -1, -2))


# For |t| ≤ ½ the next terms are under 2e-17, so these series are exact to rounding.
_COSINE = _taylor_coefficients(20)
_SINE = _taylor_coefficients(21)


@inlined
def unit_circle(turns: Floats) -> Complex:
    """exp(2πi·turns), as the square of the point at half the angle.

    It is a polynomial, since the C library's sine and cosine take no vectors.
    """
    t = turns - rint(turns)
    square = t * t
    cosine, sine = splat(t, _COSINE[0]), splat(t, _SINE[0])
    for k in range(1, len(_SINE)):
        cosine, sine = cosine * square + _COSINE[k], sine * square + _SINE[k]
    sine *= t
    return cosine * cosine - sine * sine, (sine + sine) * cosine


@inlined
def signs(like: Array, mask: int, start: int, size: float) -> Floats:
    """±size, by the parity of `mask` with each of the eight indices from `start`."""
    bits = mask & start
    for shift in (32, 16, 8, 4, 2, 1):  # fold the parity of all bits into the lowest
        bits ^= bits >> shift
    signed = size * (1 - 2 * (bits & 1))
    return by_parity(mask, splat(like, signed), splat(like, -signed))


@subroutine
def _walsh(values: Array, length: int) -> None:
    """The Walsh–Hadamard transform of the first `length` values, in place.

    It transforms only across vectors: within them, `signs` has done its work. It takes two bits of
    the index in each pass, and then the last bit if one is left.
    """
    step = LANES
    while 4 * step <= length:
        for quarter in range(0, length >> 2, LANES):
            i = quarter + 3 * (quarter & -step)  # insert two zero bits at `step`
            a, b = load(values, i), load(values, i + step)
            c, d = load(values, i + 2 * step), load(values, i + 3 * step)
            a, b, c, d = a + b, a - b, c + d, c - d
            store(values, i, a + c)
            store(values, i + step, b + d)
            store(values, i + 2 * step, a - c)
            store(values, i + 3 * step, b - d)
        step *= 4
    if step < length:
        for i in range(0, step, LANES):
            a, b = load(values, i), load(values, i + step)
            store(values, i, a + b)
            store(values, i + step, a - b)


@subroutine
def _fill_turns(
    program: LayerProgram,
    layer: int,
    angles: Array,
    sign: float,
    start: int,
    length: int,
    out: Array,
) -> None:
    """Fill `out` with a layer's phases, in turns, for the `length` amplitudes from `start`.

    Each term adds its angle at the index of its mask, signed by its qubits above the stretch and
    within a vector. The transform then spreads all terms over the amplitudes at once.
    """
    for i in range(0, length, LANES):
        store(out, i, 0.0)
    for term in range(program.term_starts[layer], program.term_starts[layer + 1]):
        column, mask = program.term_columns[term], program.term_masks[term]
        angle = program.term_angles[term] if column == FIXED else angles[column]
        turns = sign * angle * (-1 / (4 * math.pi))
        slot = mask & (length - LANES)  # the term's qubits that choose a vector within the stretch
        store(out, slot, load(out, slot) + signs(out, mask, start, turns - np.rint(turns)))
    _walsh(out, length)


@subroutine
def apply_phases(
    state: Array,
    size: int,
    program: LayerProgram,
    layer: int,
    angles: Array,
    sign: float,
    work: Array,
) -> None:
    """Apply a layer's terms; with sign −1, their inverse. `work` holds one stretch of phases."""
    if program.term_starts[layer] == program.term_starts[layer + 1]:
        return
    length = min(size, STRETCH)
    for start in range(0, size, length):
        _fill_turns(program, layer, angles, sign, start, length, work)
        for i in range(0, length, LANES):
            store_amplitudes(
                state,
                start + i,
                times(load_amplitudes(state, start + i), unit_circle(load(work, i))),
            )


@subroutine
def add_phase_gradient(
    ket: Array,
    bra: Array,
    size: int,
    program: LayerProgram,
    layer: int,
    work: Array,
    gradient: Array,
) -> None:
    """Add Im<bra|Z…Z|ket> to the gradient at each term's column.

    The Walsh–Hadamard transform of Im(conj(bra)·ket) gives that sum for every mask at once.
    """
    length = min(size, STRETCH)
    for start in range(0, size, length):
        for i in range(0, length, LANES):
            a, b = load_amplitudes(ket, start + i), load_amplitudes(bra, start + i)
            store(work, i, a[1] * b[0] - a[0] * b[1])
        _walsh(work, length)
        for term in range(program.term_starts[layer], program.term_starts[layer + 1]):
            column, mask = program.term_columns[term], program.term_masks[term]
            if column != FIXED:
                sums = load(work, mask & (length - LANES))
                gradient[column] += total(sums * signs(work, mask, start, 1.0))


@subroutine
def permute(state: Array, program: LayerProgram, layer: int, sign: float, spare: Array) -> None:
    """Apply a layer's permutation; with sign −1, its inverse. `spare` holds one plane."""
    if not program.permutes[layer]:
        return
    destinations = program.destinations[layer]
    size = 1 << len(destinations)
    for plane in range(2):
        values = state[plane]
        for i in range(0, size, LANES):
            store(spare, i, load(values, i))
        # Along a Gray code one bit changes at a time, and so the destination by one XOR.
        source = target = 0
        for step in range(1, size):
            bit = trailing_zeros(step)
            source ^= 1 << bit
            target ^= destinations[np.uint64(bit)]
            if sign > 0:
                values[np.uint64(target)] = spare[np.uint64(source)]
            else:
                values[np.uint64(source)] = spare[np.uint64(target)]
