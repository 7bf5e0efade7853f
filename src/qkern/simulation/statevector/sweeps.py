"""The compiled entry points: a program run forwards or backwards over a batch of states."""

from typing import NamedTuple

from qkern._utils.jit import compiled, subroutine
from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.simulation.statevector import local, phase
from qkern.simulation.statevector.program import LayerProgram


class LayerScratch(NamedTuple):
    """One thread's working space for a program of layers."""

    matrices: Array
    """(qubits, 4): each qubit's matrix in the layer at hand."""
    turns: Array
    """The phases of one stretch of amplitudes."""
    plane: Array
    """A copy of a state's real or imaginary parts, for permutations."""


@compiled
def evolve(
    states: Array, from_zero: bool, program: LayerProgram, angles: Array, work: LayerScratch
) -> None:
    """Run the program on each state in place, or on |0…0> in its place.

    `states` has shape (rows, 2, padded size), and `angles` a row for each state or one for all. A
    state goes through all layers before the next begins, so it stays cached if it fits.
    """
    size = 1 << len(work.matrices)
    for row in range(len(states)):
        state = states[row]
        row_angles = angles[min(row, len(angles) - 1)]
        for layer in range(len(program.permutes)):
            local.fill_layer_matrices(program, layer, row_angles, 1.0, work.matrices)
            if layer == 0 and from_zero:
                local.start_as_product(state, work.matrices)
            else:
                local.apply_layer(state, program, layer, work.matrices)
            phase.apply_phases(state, size, program, layer, row_angles, 1.0, work.turns)
            phase.permute(state, program, layer, 1.0, work.plane)


@compiled
def backpropagate(
    kets: Array,
    bras: Array,
    program: LayerProgram,
    angles: Array,
    work: LayerScratch,
    gradient: Array,
) -> None:
    """The adjoint method: add 2·Re<bra|∂ket/∂angle> to `gradient`, which is shaped as `angles`.

    For a rotation about P that is Im<bra|P|ket> with both states taken back to the rotation. So
    the program is undone on both, layer by layer, and they are overwritten.
    """
    size = 1 << len(work.matrices)
    for row in range(len(kets)):
        ket, bra = kets[row], bras[row]
        row_angles = angles[min(row, len(angles) - 1)]
        sums = gradient[min(row, len(angles) - 1)]
        for layer in range(len(program.permutes) - 1, -1, -1):
            for state in (ket, bra):
                phase.permute(state, program, layer, -1.0, work.plane)
                phase.apply_phases(state, size, program, layer, row_angles, -1.0, work.turns)
            phase.add_phase_gradient(ket, bra, size, program, layer, work.turns, sums)
            for qubit in range(len(work.matrices)):
                _add_local_gradient(ket, bra, size, program, layer, qubit, row_angles, sums)
            if layer > 0:  # nothing before the first gates needs a gradient
                local.fill_layer_matrices(program, layer, row_angles, -1.0, work.matrices)
                for state in (ket, bra):
                    local.apply_layer(state, program, layer, work.matrices)


@subroutine
def _add_local_gradient(
    ket: Array,
    bra: Array,
    size: int,
    program: LayerProgram,
    layer: int,
    qubit: int,
    angles: Array,
    gradient: Array,
) -> None:
    """Add Im<bra|P|ket> for each rotation among one qubit's factors in a layer.

    The states stand just after the layer's gates. One pass over them gives the qubit's 2×2 reduced
    matrix, and only that is taken back through the factors.
    """
    first, stop = program.factor_starts[layer, qubit], program.factor_starts[layer, qubit + 1]
    while first < stop and program.factor_columns[first] == FIXED:
        first += 1
    if first == stop:
        return
    reduced = local.reduced_matrix(ket, bra, size, qubit)
    for factor in range(stop - 1, first - 1, -1):
        if program.factor_columns[factor] != FIXED:
            with_pauli = local.product(local.stored_matrix(program, factor), reduced)
            gradient[program.factor_columns[factor]] += (with_pauli[0] + with_pauli[3]).imag
        if factor > first:
            matrix = local.factor_matrix(program, factor, angles)
            reduced = local.product(local.dagger(matrix), local.product(reduced, matrix))


@compiled
def bloch_vectors(states: Array, size: int, out: Array) -> None:
    """Fill `out[row, qubit]` with <X>, <Y> and <Z>, from the qubit's reduced density matrix."""
    for row in range(len(states)):
        for qubit in range(out.shape[1]):
            m00, m01, _, m11 = local.reduced_matrix(states[row], states[row], size, qubit)
            out[row, qubit, 0], out[row, qubit, 1] = 2 * m01.real, -2 * m01.imag
            out[row, qubit, 2] = (m00 - m11).real
