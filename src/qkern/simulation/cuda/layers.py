"""The layers of a fused program, run forwards or backwards on states that lie on the GPU.

States have shape (rows, 2, 2**width), and each of their two planes is contiguous.
"""

from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.simulation.cuda import runtime
from qkern.simulation.statevector.program import Program

_CONTIGUOUS_BITS = 4


def empty_states(n_rows: int, size: int, dtype: Any) -> Any:
    return runtime.cupy().empty((2, n_rows, size), dtype).transpose(1, 0, 2)


def _planes(*batches: Any) -> list[Any]:
    return [states[:, plane] for states in batches for plane in range(2)]


def _width(states: Any) -> int:
    return int(states.shape[2]).bit_length() - 1


def _with_stride(values: Array, dtype: Any) -> tuple[Any, int]:
    """Values of each row on the card, and the step between rows: 0 if one row serves all."""
    return runtime.upload(values, dtype), values[0].size * (len(values) > 1)


def _dagger(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def reduced_matrices(kets: Any, bras: Any) -> Array:
    """|ket><bra| on each qubit alone: shape (rows, width, 2, 2)."""
    width = _width(kets)
    out = runtime.cupy().empty((len(kets), width, 2, 4), np.float64)
    runtime.launch(
        "reduce_to_qubits", kets.dtype, len(kets) * width, *_planes(kets, bras), width, out
    )
    return out.get().view(complex)


class Layer:
    """One layer at the given angles, which have a row for each state or one row for all."""

    def __init__(self, program: Program, index: int, angles: Array) -> None:
        self.program, self.index, self.angles = program, index, angles
        self.starts = program.factor_starts[index].tolist()
        self.terms = slice(*program.term_starts[index : index + 2])

    def start(self, states: Any) -> None:
        """Write the gates' image of |0…0>."""
        total, matrices = states.size // 2, _with_stride(self._matrices().view(float), states.dtype)
        arguments = *_planes(states), total, _width(states), *matrices
        runtime.launch("start_as_product", states.dtype, runtime.blocks_for(total), *arguments)

    def apply_gates(self, states: Any, inverse: bool = False) -> None:
        width = _width(states)
        active = sum(1 << q for q in range(width) if self.starts[q] < self.starts[q + 1])
        matrices = _dagger(self._matrices()).copy() if inverse else self._matrices()
        arguments = (
            *_planes(states),
            width,
            *_with_stride(matrices.view(float), states.dtype),
            active,
        )
        first, bits = 0, min(width, runtime.TILE_BITS)
        while first < width:
            count = min(width - first, bits - _CONTIGUOUS_BITS) if first else bits
            if active >> first & ((1 << count) - 1):
                n_blocks = len(states) << (width - bits)
                runtime.launch(
                    "apply_gates", states.dtype, n_blocks, *arguments, bits - count, first, count
                )
            first += count

    def apply_phases(self, states: Any, inverse: bool = False) -> Any:
        """The states after the terms and the permutation. The given ones may be overwritten."""
        program, permutes = self.program, self.program.permutes[self.index]
        columns = program.term_columns[self.terms]
        if not (len(columns) or permutes):
            return states
        angles = np.tile(program.term_angles[self.terms], (len(self.angles), 1))
        angles[:, columns != FIXED] = self.angles[:, columns[columns != FIXED]]
        result = empty_states(len(states), states.shape[2], states.dtype) if permutes else states
        total = states.size // 2
        runtime.launch(
            "apply_phases",
            states.dtype,
            runtime.blocks_for(total),
            *(*_planes(states, result), total, _width(states), *_with_stride(angles, np.float64)),
            *(runtime.upload(program.term_masks[self.terms]), len(columns)),
            *(runtime.upload(program.destinations[self.index]), int(inverse)),
        )
        return result

    def add_gradient(self, kets: Any, bras: Any, gradient: Array) -> None:
        """Add Im<bra|P|ket> for each rotation, given both states just after this layer's gates."""
        program = self.program
        columns = program.term_columns[self.terms]
        if len(masks := program.term_masks[self.terms][columns != FIXED]):
            sums = runtime.cupy().empty((len(kets), len(masks)), np.float64)
            arguments = *_planes(kets, bras), _width(kets), runtime.upload(masks), len(masks), sums
            runtime.launch("phase_gradient", kets.dtype, sums.size, *arguments)
            gradient[:, columns[columns != FIXED]] += sums.get()
        if (program.factor_columns[self.starts[0] : self.starts[-1]] == FIXED).all():
            return
        for qubit, reduced in enumerate(reduced_matrices(kets, bras).swapaxes(0, 1)):
            for factor in reversed(range(self.starts[qubit], self.starts[qubit + 1])):
                if (column := program.factor_columns[factor]) != FIXED:
                    pauli = program.factor_matrices[factor]
                    gradient[:, column] += np.einsum("ab,rba->r", pauli, reduced).imag
                matrix = self._factor(factor)
                reduced = _dagger(matrix) @ reduced @ matrix

    def _factor(self, factor: int) -> Array:
        matrix, column = self.program.factor_matrices[factor], self.program.factor_columns[factor]
        if column == FIXED:
            return matrix
        half = self.angles[:, column, None, None] / 2
        return np.cos(half) * np.eye(2) - 1j * np.sin(half) * matrix

    def _matrices(self) -> Array:
        """Each qubit's factors multiplied together: shape (1 or rows, width, 2, 2)."""
        products = []
        for qubit in range(len(self.starts) - 1):
            product = np.eye(2, dtype=complex)[None]
            for factor in range(self.starts[qubit], self.starts[qubit + 1]):
                product = self._factor(factor) @ product
            products.append(product)
        return np.ascontiguousarray(np.stack(np.broadcast_arrays(*products), axis=1))
