"""One-qubit gates on one state.

A state has shape (2, padded size): its real parts, then its imaginary parts. Inside the loops a
complex vector is the pair (real, imaginary), and a 2×2 matrix is the tuple (m00, m01, m10, m11).
"""

import math

from qkern._utils.jit import inlined, subroutine
from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.simulation.complex_vectors import Complex, add_conjugate_product, times
from qkern.simulation.simd import LANE_BITS, LANES, by_parity, flip, load, splat, store, total
from qkern.simulation.statevector.program import LayerProgram

STRETCH = 2048
"""Amplitudes that are worked on together: 32 kB, which stays in the first-level cache."""

Matrix = tuple[complex, complex, complex, complex]
_MatrixInLanes = tuple[Complex, Complex, Complex, Complex]
"""A 2×2 matrix with each entry repeated in every lane of a vector."""


@inlined
def load_amplitudes(state: Array, index: int) -> Complex:
    """The LANES amplitudes from `index` on."""
    return load(state, index), load(state, index + state.shape[1])


@inlined
def store_amplitudes(state: Array, index: int, value: Complex) -> None:
    """Overwrite the LANES amplitudes from `index` on."""
    store(state, index, value[0])
    store(state, index + state.shape[1], value[1])


@inlined
def _mix(m: Complex, a: Complex, n: Complex, b: Complex, real: bool) -> Complex:
    """m·a + n·b, in half the work if m and n are `real`."""
    re, im = m[0] * a[0] + n[0] * b[0], m[0] * a[1] + n[0] * b[1]
    if real:
        return re, im
    return re - m[1] * a[1] - n[1] * b[1], im + m[1] * a[0] + n[1] * b[0]


@inlined
def _butterfly(m: _MatrixInLanes, a: Complex, b: Complex, real: bool) -> tuple[Complex, Complex]:
    """A 2×2 matrix on the amplitudes a and b, in which its qubit is 0 and 1."""
    return _mix(m[0], a, m[1], b, real), _mix(m[2], a, m[3], b, real)


@inlined
def _matrix_in_lanes(state: Array, matrices: Array, qubit: int) -> tuple[_MatrixInLanes, bool]:
    """A qubit's matrix as four complex vectors, and whether it is real."""
    a, b, c, d = matrices[qubit, 0], matrices[qubit, 1], matrices[qubit, 2], matrices[qubit, 3]
    return (
        (splat(state, a.real), splat(state, a.imag)),
        (splat(state, b.real), splat(state, b.imag)),
        (splat(state, c.real), splat(state, c.imag)),
        (splat(state, d.real), splat(state, d.imag)),
    ), (a.imag == 0) & (b.imag == 0) & (c.imag == 0) & (d.imag == 0)


@inlined
def partner(value: Complex, qubit: int) -> Complex:
    """The amplitudes that differ from these in one of the three qubits within a vector.

    `flip` takes only a constant, so each qubit has a branch of its own.
    """
    if qubit == 0:
        return flip(value[0], 0), flip(value[1], 0)
    if qubit == 1:
        return flip(value[0], 1), flip(value[1], 1)
    return flip(value[0], 2), flip(value[1], 2)


@inlined
def _with_zero_bit(index: int, bit: int) -> int:
    """The index with a 0 inserted at `bit`. Counting up, it visits all indices with a 0 there."""
    return index + (index >> bit << bit)


@inlined
def product(a: Matrix, b: Matrix) -> Matrix:
    """The matrix product a·b."""
    return (
        a[0] * b[0] + a[1] * b[2],
        a[0] * b[1] + a[1] * b[3],
        a[2] * b[0] + a[3] * b[2],
        a[2] * b[1] + a[3] * b[3],
    )


@inlined
def dagger(m: Matrix) -> Matrix:
    """The conjugate transpose."""
    return m[0].conjugate(), m[2].conjugate(), m[1].conjugate(), m[3].conjugate()


@inlined
def stored_matrix(program: LayerProgram, factor: int) -> Matrix:
    """The matrix of a fixed factor, or the Pauli matrix of a rotation."""
    m = program.factor_matrices
    return m[factor, 0, 0], m[factor, 0, 1], m[factor, 1, 0], m[factor, 1, 1]


@subroutine
def factor_matrix(program: LayerProgram, factor: int, angles: Array) -> Matrix:
    """A factor's matrix at one row's angles. A rotation about P is cos(θ/2) − i·sin(θ/2)·P."""
    m = stored_matrix(program, factor)
    column = program.factor_columns[factor]
    if column == FIXED:
        return m
    cosine, sine = math.cos(angles[column] / 2), -1j * math.sin(angles[column] / 2)
    return cosine + sine * m[0], sine * m[1], sine * m[2], cosine + sine * m[3]


@subroutine
def fill_layer_matrices(
    program: LayerProgram, layer: int, angles: Array, sign: float, out: Array
) -> None:
    """Multiply each qubit's factors together into `out[qubit]`; with sign −1, the inverses."""
    starts = program.factor_starts
    for qubit in range(len(out)):
        m = (1 + 0j, 0j, 0j, 1 + 0j)
        for k in range(starts[layer, qubit], starts[layer, qubit + 1]):
            m = product(factor_matrix(program, k, angles), m)
        out[qubit, 0], out[qubit, 1], out[qubit, 2], out[qubit, 3] = m if sign > 0 else dagger(m)


@subroutine
def _apply_within_vectors(state: Array, start: int, stop: int, matrices: Array, qubit: int) -> None:
    """Apply the gate of one of the three lowest qubits, to the amplitudes from `start` to `stop`.

    Both amplitudes of a pair lie in one vector. So each lane takes a diagonal entry times itself,
    plus an off-diagonal entry times its partner.
    """
    m, real = _matrix_in_lanes(state, matrices, qubit)
    bit = 1 << qubit
    own = by_parity(bit, m[0][0], m[3][0]), by_parity(bit, m[0][1], m[3][1])
    other = by_parity(bit, m[1][0], m[2][0]), by_parity(bit, m[1][1], m[2][1])
    for i in range(start, stop, LANES):
        value = load_amplitudes(state, i)
        store_amplitudes(state, i, _mix(own, value, other, partner(value, qubit), real))


@subroutine
def _apply_one(state: Array, start: int, stop: int, matrices: Array, qubit: int) -> None:
    """Apply the gate of a higher qubit, to the amplitudes from `start` to `stop`."""
    m, real = _matrix_in_lanes(state, matrices, qubit)
    for half in range(0, (stop - start) >> 1, LANES):
        i = start + _with_zero_bit(half, qubit)
        a, b = _butterfly(
            m, load_amplitudes(state, i), load_amplitudes(state, i + (1 << qubit)), real
        )
        store_amplitudes(state, i, a)
        store_amplitudes(state, i + (1 << qubit), b)


@subroutine
def _apply_two(state: Array, start: int, stop: int, matrices: Array, qubit: int) -> None:
    """Apply the gates of `qubit` and the next one, in one pass from `start` to `stop`."""
    m, m_real = _matrix_in_lanes(state, matrices, qubit)
    n, n_real = _matrix_in_lanes(state, matrices, qubit + 1)
    real = m_real & n_real
    step = 1 << qubit
    for quarter in range(0, (stop - start) >> 2, LANES):
        i = start + _with_zero_bit(_with_zero_bit(quarter, qubit), qubit + 1)
        a, b = _butterfly(m, load_amplitudes(state, i), load_amplitudes(state, i + step), real)
        c, d = _butterfly(
            m, load_amplitudes(state, i + 2 * step), load_amplitudes(state, i + 3 * step), real
        )
        a, c = _butterfly(n, a, c, real)
        b, d = _butterfly(n, b, d, real)
        store_amplitudes(state, i, a)
        store_amplitudes(state, i + step, b)
        store_amplitudes(state, i + 2 * step, c)
        store_amplitudes(state, i + 3 * step, d)


@inlined
def has_gate(program: LayerProgram, layer: int, qubit: int) -> bool:
    """Whether a layer has a one-qubit gate on this qubit. Beyond the last qubit it has none."""
    starts = program.factor_starts
    return qubit + 1 < starts.shape[1] and starts[layer, qubit + 1] > starts[layer, qubit]


@subroutine
def apply_layer(state: Array, program: LayerProgram, layer: int, matrices: Array) -> None:
    """Apply a layer's one-qubit gates. `matrices` has shape (qubits, 4).

    The order is depth first: a gate runs on a stretch of the state as soon as the lower qubits'
    gates have finished it, while it is still in some cache.
    """
    size = 1 << len(matrices)
    stretch = min(size, STRETCH)
    for stop in range(stretch, size + 1, stretch):
        qubit = 0
        while qubit < len(matrices):
            paired = qubit >= LANE_BITS and has_gate(program, layer, qubit + 1)
            if has_gate(program, layer, qubit):
                length = max(stretch, 4 << qubit if paired else 2 << qubit)
                if stop & (length - 1):  # this gate also needs amplitudes beyond `stop`
                    break
                if paired:
                    _apply_two(state, stop - length, stop, matrices, qubit)
                    qubit += 1
                elif qubit >= LANE_BITS:
                    _apply_one(state, stop - length, stop, matrices, qubit)
                else:
                    _apply_within_vectors(state, stop - length, stop, matrices, qubit)
            qubit += 1


@subroutine
def start_as_product(state: Array, matrices: Array) -> None:
    """Write the product state that each qubit's matrix makes of |0…0>.

    Each qubit doubles the amplitudes so far, so all the gates together cost about one pass.
    """
    for index in range(LANES):
        amplitude = 1 + 0j
        for qubit in range(LANE_BITS):
            amplitude *= matrices[qubit, 2 * (index >> qubit & 1)]
        state[0, index], state[1, index] = amplitude.real, amplitude.imag
    for qubit in range(LANE_BITS, len(matrices)):
        m, _ = _matrix_in_lanes(state, matrices, qubit)
        for i in range(0, 1 << qubit, LANES):
            value = load_amplitudes(state, i)
            store_amplitudes(state, i, times(m[0], value))
            store_amplitudes(state, i + (1 << qubit), times(m[2], value))


@inlined
def _complex_total(value: Complex) -> complex:
    """The sum of the lanes."""
    return complex(total(value[0]), total(value[1]))


@inlined
def _weighted_total(value: Complex, even: float, odd: float, qubit: int) -> complex:
    """The sum of the lanes, weighted by `even` where the qubit is 0 and by `odd` where it is 1."""
    keep = by_parity(1 << qubit, splat(value[0], even), splat(value[0], odd))
    return _complex_total((value[0] * keep, value[1] * keep))


@subroutine
def reduced_matrix(ket: Array, bra: Array, size: int, qubit: int) -> Matrix:
    """The 2×2 matrix of |ket><bra| with all qubits but one traced out.

    A qubit within a vector pairs each lane with its partner, and a higher one pairs whole vectors.
    """
    m00 = m01 = m10 = m11 = 0j
    zero = splat(ket, 0.0), splat(ket, 0.0)
    # Summing a stretch at a time keeps single precision accurate.
    if qubit < LANE_BITS:
        for start in range(0, size, STRETCH):
            same = crossed = zero
            for i in range(start, min(size, start + STRETCH), LANES):
                a, b = load_amplitudes(ket, i), load_amplitudes(bra, i)
                same = add_conjugate_product(same, b, a)
                crossed = add_conjugate_product(crossed, partner(b, qubit), a)
            m00 += _weighted_total(same, 1.0, 0.0, qubit)
            m01 += _weighted_total(crossed, 1.0, 0.0, qubit)
            m10 += _weighted_total(crossed, 0.0, 1.0, qubit)
            m11 += _weighted_total(same, 0.0, 1.0, qubit)
        return m00, m01, m10, m11
    for start in range(0, size >> 1, STRETCH):
        s00 = s01 = s10 = s11 = zero
        for half in range(start, min(size >> 1, start + STRETCH), LANES):
            i = _with_zero_bit(half, qubit)
            a0, a1 = load_amplitudes(ket, i), load_amplitudes(ket, i + (1 << qubit))
            b0, b1 = load_amplitudes(bra, i), load_amplitudes(bra, i + (1 << qubit))
            s00, s01 = add_conjugate_product(s00, b0, a0), add_conjugate_product(s01, b1, a0)
            s10, s11 = add_conjugate_product(s10, b0, a1), add_conjugate_product(s11, b1, a1)
        m00, m01 = m00 + _complex_total(s00), m01 + _complex_total(s01)
        m10, m11 = m10 + _complex_total(s10), m11 + _complex_total(s11)
    return m00, m01, m10, m11
