"""The steps of a pass on one tile. A step is a row of `BlockProgram.steps`.

A tile is a flat array of vectors: a register of real parts, then one of imaginary parts. A step
acts on *groups* of two or four vectors, which differ only in the step's qubits. Within a group,
vector i is the one in which those qubits hold the number i. A matrix has shape (4, 8), with each
row's real parts first.
"""

import numpy as np

from qkern._utils.jit import inlined, subroutine, trailing_zeros
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import Complex, add_conjugate_product, add_product, times
from qkern.simulation.simd import (
    Floats,
    load_register,
    register_lanes,
    splat,
    store,
    total,
    transpose,
)
from qkern.simulation.statevector.blocks.matrices import DENSE
from qkern.simulation.statevector.blocks.schedule import (
    ACTION,
    FIRST_OFFSET,
    INCREMENTS,
    N_OTHERS,
    SECOND_OFFSET,
)


@inlined
def load_amplitudes(tile: Array, index: int) -> Complex:
    """The vector of amplitudes at `index`."""
    return load_register(tile, index), load_register(tile, index + register_lanes(tile))


@inlined
def store_amplitudes(tile: Array, index: int, value: Complex) -> None:
    """Overwrite the vector of amplitudes at `index`."""
    store(tile, index, value[0])
    store(tile, index + register_lanes(tile), value[1])


@inlined
def splat_register(tile: Array, value: float) -> Floats:
    """A number in every lane of a register, in the tile's precision."""
    return splat(load_register(tile, 0), value)


@inlined
def _entry(tile: Array, matrix: Array, i: int, j: int) -> Complex:
    """Entry (i, j) of a matrix, in every lane."""
    return splat_register(tile, matrix[i, j]), splat_register(tile, matrix[i, j + 4])


@inlined
def _n_groups(step: Array) -> int:
    """The number of a step's groups: one for each value of the tile's other live qubits."""
    return 1 << step[N_OTHERS]


@inlined
def _increment(step: Array, k: int) -> int:
    """What to XOR into an index to go from group k to the next."""
    return step[np.uint64(INCREMENTS + trailing_zeros(k + 1))]


@inlined
def _offset(step: Array, i: int) -> int:
    """Where vector i of a group lies, as an XOR with the index of its vector 0."""
    return (i & 1) * step[FIRST_OFFSET] ^ (i >> 1) * step[SECOND_OFFSET]


@subroutine
def _scale(tile: Array, step: Array, matrix: Array, i: int) -> None:
    """Multiply vector i of every group by the matrix's entry (i, i)."""
    factor = _entry(tile, matrix, i, i)
    at = _offset(step, i)
    for k in range(_n_groups(step)):
        store_amplitudes(tile, at, times(factor, load_amplitudes(tile, at)))
        at ^= _increment(step, k)


@subroutine
def _mix(tile: Array, step: Array, matrix: Array, i: int, j: int) -> None:
    """Apply rows and columns i and j of a matrix, a 2×2 part, to those vectors of every group."""
    p, q = _entry(tile, matrix, i, i), _entry(tile, matrix, i, j)
    r, s = _entry(tile, matrix, j, i), _entry(tile, matrix, j, j)
    at, other = _offset(step, i), _offset(step, i ^ j)
    for k in range(_n_groups(step)):
        a, b = load_amplitudes(tile, at), load_amplitudes(tile, at ^ other)
        store_amplitudes(tile, at, add_product(times(p, a), q, b))
        store_amplitudes(tile, at ^ other, add_product(times(r, a), s, b))
        at ^= _increment(step, k)


@subroutine
def _rotate(tile: Array, step: Array, matrix: Array, i: int, j: int, crossed: bool) -> None:
    """`_mix` in half the work, for a matrix with only four real numbers.

    The matrix is real, as RY is. Or it is `crossed`, as RX is: its entries off the diagonal are
    imaginary, so real parts mix with imaginary ones. One loop serves both, since a crossed matrix
    only reads vector j's registers in the other order, and changes two signs.
    """
    lanes = register_lanes(tile)
    at = _offset(step, i)
    other = _offset(step, i ^ j)
    p, s = splat_register(tile, matrix[i, i]), splat_register(tile, matrix[j, j])
    if crossed:
        upper, lower = matrix[i, j + 4], matrix[j, i + 4]
        q0, q1 = splat_register(tile, -upper), splat_register(tile, upper)
        r0, r1 = splat_register(tile, lower), splat_register(tile, -lower)
        other ^= lanes
    else:
        q0 = q1 = splat_register(tile, matrix[i, j])
        r0 = r1 = splat_register(tile, matrix[j, i])
    for k in range(_n_groups(step)):
        a = load_amplitudes(tile, at)
        first = at ^ other
        b0, b1 = load_register(tile, first), load_register(tile, first ^ lanes)
        store_amplitudes(tile, at, (p * a[0] + q0 * b0, p * a[1] + q1 * b1))
        store(tile, first, r0 * a[0] + s * b0)
        store(tile, first ^ lanes, r1 * a[1] + s * b1)
        at ^= _increment(step, k)


@inlined
def _row_times(tile: Array, matrix: Array, i: int, values: tuple[Complex, ...]) -> Complex:
    """Row i of a matrix times the four vectors of a group."""
    sums = times(_entry(tile, matrix, i, 0), values[0])
    sums = add_product(sums, _entry(tile, matrix, i, 1), values[1])
    sums = add_product(sums, _entry(tile, matrix, i, 2), values[2])
    return add_product(sums, _entry(tile, matrix, i, 3), values[3])


@subroutine
def _multiply(tile: Array, step: Array, matrix: Array) -> None:
    """Apply a dense 4×4 matrix to every group."""
    first, second = step[FIRST_OFFSET], step[SECOND_OFFSET]
    both = first ^ second
    at = 0
    for k in range(_n_groups(step)):
        a, b = load_amplitudes(tile, at), load_amplitudes(tile, at ^ first)
        values = a, b, load_amplitudes(tile, at ^ second), load_amplitudes(tile, at ^ both)
        store_amplitudes(tile, at, _row_times(tile, matrix, 0, values))
        store_amplitudes(tile, at ^ first, _row_times(tile, matrix, 1, values))
        store_amplitudes(tile, at ^ second, _row_times(tile, matrix, 2, values))
        store_amplitudes(tile, at ^ both, _row_times(tile, matrix, 3, values))
        at ^= _increment(step, k)


@inlined
def _transposed(low: Floats, high: Floats, bit: int) -> tuple[Floats, Floats]:
    """`transpose` for a bit that is known only at run time. A register has at most 16 lanes."""
    if bit == 0:
        return transpose(low, high, 0)
    if bit == 1:
        return transpose(low, high, 1)
    if bit == 2:
        return transpose(low, high, 2)
    return transpose(low, high, 3)


@subroutine
def _exchange(tile: Array, step: Array) -> None:
    """Let a qubit of the lanes change places with the step's qubit, so that it can take gates."""
    bit = -1 - step[ACTION]
    other = step[FIRST_OFFSET]
    at = 0
    for k in range(_n_groups(step)):
        a, b = load_amplitudes(tile, at), load_amplitudes(tile, at ^ other)
        re, im = _transposed(a[0], b[0], bit), _transposed(a[1], b[1], bit)
        store_amplitudes(tile, at, (re[0], im[0]))
        store_amplitudes(tile, at ^ other, (re[1], im[1]))
        at ^= _increment(step, k)


@subroutine
def apply_step(tile: Array, step: Array, matrices: Array, partners: Array) -> None:
    """Apply one step to a tile, by the cheapest loop that the zeros and ones of its matrix allow.

    With the inverse matrices, this undoes the step.
    """
    if step[ACTION] < 0:
        _exchange(tile, step)
        return
    m = matrices[step[ACTION]]
    if partners[step[ACTION], 0] == DENSE:
        _multiply(tile, step, m)
        return
    for i in range(4 if step[SECOND_OFFSET] else 2):
        j = partners[step[ACTION], i]
        if j == i and (m[i, i] != 1 or m[i, i + 4] != 0):
            _scale(tile, step, m, i)
        elif j > i:
            real_on_diagonal = m[i, i + 4] == 0 and m[j, j + 4] == 0
            real_off_diagonal = m[i, j + 4] == 0 and m[j, i + 4] == 0
            imaginary_off_diagonal = m[i, j] == 0 and m[j, i] == 0
            if real_on_diagonal and (real_off_diagonal or imaginary_off_diagonal):
                _rotate(tile, step, m, i, j, not real_off_diagonal)
            else:
                _mix(tile, step, m, i, j)


@subroutine
def add_reduced_matrix(kets: Array, bras: Array, step: Array, out: Array) -> None:
    """Add |ket><bra|, with all but the step's qubits traced out, to the matrix `out`.

    It takes a 2×2 quarter at a time, so that the running sums fit in registers.
    """
    zero = splat_register(kets, 0.0), splat_register(kets, 0.0)
    first = step[FIRST_OFFSET]
    for quarter in range(4 if step[SECOND_OFFSET] else 1):
        i, j = quarter & 2, 2 * (quarter & 1)  # the quarter's top row and left column
        at, other = _offset(step, i), _offset(step, i ^ j)
        s00 = s01 = s10 = s11 = zero
        for k in range(_n_groups(step)):
            a0, a1 = load_amplitudes(kets, at), load_amplitudes(kets, at ^ first)
            b0, b1 = load_amplitudes(bras, at ^ other), load_amplitudes(bras, at ^ other ^ first)
            s00, s01 = add_conjugate_product(s00, b0, a0), add_conjugate_product(s01, b1, a0)
            s10, s11 = add_conjugate_product(s10, b0, a1), add_conjugate_product(s11, b1, a1)
            at ^= _increment(step, k)
        for row, column, sums in (i, j, s00), (i, j + 1, s01), (i + 1, j, s10), (i + 1, j + 1, s11):
            out[row, column] += total(sums[0])
            out[row, column + 4] += total(sums[1])
