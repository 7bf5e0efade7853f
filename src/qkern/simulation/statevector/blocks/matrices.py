"""The 4×4 matrices of one row's blocks, and their gradients.

A matrix has shape (4, 8): each row is one vector, of four real parts and four imaginary ones.
"""

import math

from qkern._utils.jit import inlined, subroutine
from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.simulation.simd import LANES, Floats, by_parity, flip, load, splat, store, total
from qkern.simulation.statevector.blocks.schedule import BlockProgram
from qkern.simulation.statevector.phase import unit_circle

DENSE = -1
"""In place of a block's first partner: its matrix mixes more than pairs of amplitudes."""
_ROUNDING = 2e-15
"""An entry this near 0 or 1 is taken as exact. It is about ten roundings of a double."""

_Rows = tuple[Floats, Floats, Floats, Floats]
"""A matrix held in registers, with a vector for each row."""


@inlined
def _times_i(row: Floats) -> Floats:
    """i times a row: its two halves change places, and the new real half is negated."""
    return flip(row, 2) * by_parity(4, splat(row, -1.0), splat(row, 1.0))


@inlined
def _load_matrix(matrices: Array, block: int) -> _Rows:
    """Load one block's matrix from an array of shape (blocks, 4, 8)."""
    at = 4 * LANES * block
    return (
        load(matrices, at),
        load(matrices, at + LANES),
        load(matrices, at + 2 * LANES),
        load(matrices, at + 3 * LANES),
    )


@inlined
def _identity(spare: Array) -> _Rows:
    """The identity matrix, which is built in the first matrix of `spare`."""
    for row in range(4):
        store(spare, row * LANES, 0.0)
        spare[0, row, row] = 1.0
    return _load_matrix(spare, 0)


@inlined
def _row_times(factors: Array, k: int, row: int, m: _Rows, i_m: _Rows, adjoint: bool) -> Floats:
    """One row of the k-th stored matrix, or of its adjoint, times m. `i_m` is i times m."""
    sums = splat(m[0], 0.0)
    for j in range(4):
        entry = factors[k, j, row].conjugate() if adjoint else factors[k, row, j]
        sums = sums + m[j] * entry.real + i_m[j] * entry.imag
    return sums


@inlined
def _product(factors: Array, k: int, m: _Rows, adjoint: bool) -> _Rows:
    """The k-th stored matrix, or its adjoint, times m."""
    i_m = _times_i(m[0]), _times_i(m[1]), _times_i(m[2]), _times_i(m[3])
    return (
        _row_times(factors, k, 0, m, i_m, adjoint),
        _row_times(factors, k, 1, m, i_m, adjoint),
        _row_times(factors, k, 2, m, i_m, adjoint),
        _row_times(factors, k, 3, m, i_m, adjoint),
    )


@inlined
def _apply_factor(
    program: BlockProgram, k: int, half_angles: Array, m: _Rows, adjoint: bool
) -> _Rows:
    """Factor k, or its adjoint, times m. A rotation about P is cos(θ/2) + sin(θ/2)·(−iP)."""
    p = _product(program.factor_matrices, k, m, adjoint)
    column = program.factor_columns[k]
    if column == FIXED:
        return p
    c, s = half_angles[0, column], half_angles[1, column]
    return m[0] * c + p[0] * s, m[1] * c + p[1] * s, m[2] * c + p[2] * s, m[3] * c + p[3] * s


@subroutine
def find_half_angles(angles: Array, half_angles: Array) -> None:
    """Fill the two rows of `half_angles`, padded to whole vectors, with cos(θ/2) and sin(θ/2)."""
    for column in range(len(angles)):
        half_angles[0, column] = angles[column] / (4 * math.pi)
    for column in range(0, len(angles), LANES):
        cosine, sine = unit_circle(load(half_angles, column))
        store(half_angles, column, cosine)
        store(half_angles, half_angles.shape[1] + column, sine)


@subroutine
def multiply_factors(program: BlockProgram, angles: Array, half_angles: Array, out: Array) -> None:
    """Fill `out` with each block's matrix at one row's angles, and `half_angles` on the way.

    `out` has shape (blocks + 1, 4, 8), so that the identity can be built in it even with no blocks.
    """
    find_half_angles(angles, half_angles)
    identity = _identity(out)
    for block in range(len(program.factor_starts) - 1):
        m = identity
        for k in range(program.factor_starts[block], program.factor_starts[block + 1]):
            m = _apply_factor(program, k, half_angles, m, False)
        for row in range(4):
            store(out, (4 * block + row) * LANES, m[row])


@subroutine
def find_structure(exact: Array, inverse: bool, out: Array, partners: Array) -> complex:
    """Find which entries of each block's matrix are zero or one, so that a tile can skip them.

    This looks at the values, since equal angles make zeros and ones that free angles would not.
    `partners`, of shape (blocks, 4), is filled by `_find_partners`. `out` gets the matrices or
    their inverses, less a phase that leaves a one where that saves work, and with rounding errors
    removed. The product of those phases is returned.
    """
    phase = 1 + 0j
    for block in range(len(partners)):
        own_phase = _find_partners(exact, block, partners)
        phase *= own_phase
        for i in range(4):
            for j in range(4):
                entry = complex(exact[block, i, j], exact[block, i, j + 4]) * own_phase.conjugate()
                re = 1.0 if abs(entry.real - 1) < _ROUNDING else entry.real
                re = 0.0 if abs(re) < _ROUNDING else re
                im = 0.0 if abs(entry.imag) < _ROUNDING else entry.imag
                if inverse:
                    out[block, j, i], out[block, j, i + 4] = re, -im
                else:
                    out[block, i, j], out[block, i, j + 4] = re, im
    return phase


@inlined
def _find_partners(exact: Array, block: int, partners: Array) -> complex:
    """Write which other amplitude a matrix mixes with each of its four: itself if none.

    If any has several, `partners[block, 0]` is DENSE. The result is the phase to divide out: the
    matrix's entry for an amplitude that it leaves unmixed, or 1.
    """
    phase = 1 + 0j
    is_dense = False
    for i in range(4):
        partners[block, i] = i
    for i in range(3, -1, -1):
        for j in range(i):
            size = abs(exact[block, i, j]) + abs(exact[block, i, j + 4])
            if size + abs(exact[block, j, i]) + abs(exact[block, j, i + 4]) > _ROUNDING:
                is_dense |= (partners[block, i] != i) | (partners[block, j] != j)
                partners[block, i], partners[block, j] = j, i
        if partners[block, i] == i:
            phase = complex(exact[block, i, i], exact[block, i, i + 4])
    if is_dense:
        partners[block, 0] = DENSE
    return phase


@subroutine
def add_gradient(
    program: BlockProgram, half_angles: Array, reduced: Array, gradient: Array
) -> None:
    """Add Im<bra|P|ket> for each rotation, given |ket><bra| on each block's qubits just after it.

    `reduced` holds those matrices, and a spare one. The columns of each are taken back through the
    factors as kets, and the columns of the identity as bras. So no state is read again.
    """
    n_blocks = len(program.factor_starts) - 1
    identity = _identity(reduced[n_blocks:])
    for block in range(n_blocks):
        kets, bras = _load_matrix(reduced, block), identity
        for k in range(program.factor_starts[block + 1] - 1, program.factor_starts[block] - 1, -1):
            if program.factor_columns[k] != FIXED:
                p = _product(program.factor_matrices, k, kets, False)
                overlaps = bras[0] * p[0] + bras[1] * p[1] + bras[2] * p[2] + bras[3] * p[3]
                gradient[program.factor_columns[k]] += total(overlaps)
            kets = _apply_factor(program, k, half_angles, kets, True)
            bras = _apply_factor(program, k, half_angles, bras, True)
