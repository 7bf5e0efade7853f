"""The layers of a fused program, run forwards or backwards on states that lie on the GPU.

A layer is one-qubit gates, then phase terms, then a permutation, as `LayerProgram` holds it.

- States have shape (rows, 2, 2**width). The second axis is the *plane*: real parts, then imaginary
  parts. Each plane is contiguous over all rows.
- A *factor* is one of the one-qubit gates whose product is a qubit's 2×2 matrix in a layer.
- A complex 2×2 matrix is held as real numbers of shape (2, 4): each row is (re, im, re, im).
- The comment above each launch gives the parameters of that kernel in `kernels.cu`.
"""

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.fusion import FIXED
from qkern.simulation.cuda import runtime
from qkern.simulation.cuda.runtime import DeviceArray
from qkern.simulation.statevector.fused import Fused, Load
from qkern.simulation.statevector.program import LayerProgram, compile_program, is_real

_CONTIGUOUS_BITS = 4
"""A pass over high qubits reads runs of 16 numbers, which is a cache line of a GPU's doubles."""
# The time for one amplitude, measured on an H100.
_LAYER_SECONDS = 2.5e-11
_GATE_SECONDS = 2.5e-12


def empty_states(n_rows: int, size: int, dtype: np.dtype) -> DeviceArray:
    """Room for states on the GPU, with each plane contiguous over all rows."""
    return runtime.cupy().empty((2, n_rows, size), dtype).transpose(1, 0, 2)


def planes(*batches: DeviceArray) -> list[DeviceArray]:
    """The real and the imaginary plane of each batch of states, as kernels take them."""
    return [states[:, plane] for states in batches for plane in range(2)]


def with_stride(values: DeviceArray) -> tuple[DeviceArray, int]:
    """An array of each row's values, and the step between its rows: 0 if one row serves all."""
    if len(values) == 1:
        return values, 0
    return values, values.size // len(values)


def reduce_to_qubits(kets: DeviceArray, bras: DeviceArray) -> DeviceArray:
    """Launch the partial trace of |ket><bra| to each qubit. It has shape (rows, width, 2, 4)."""
    width = int(kets.shape[2]).bit_length() - 1
    out = runtime.cupy().empty((len(kets), width, 2, 4), np.float64)
    # reduce_to_qubits(ket_re, ket_im, bra_re, bra_im, width, out)
    runtime.launch(
        "reduce_to_qubits", kets.dtype, len(kets) * width, *planes(kets, bras), width, out
    )
    return out


class CudaLayers(Fused):
    """A circuit as layers, with a few kernel launches for each. A permutation makes new states."""

    def __init__(
        self, operations: Operations, width: int, dtype: np.dtype, from_zero: bool
    ) -> None:
        super().__init__(operations, width, dtype, from_zero)
        self.program = compile_program(operations, width)
        self.is_real = is_real(self.program)
        n_layers = len(self.program.permutes)
        n_gates = np.count_nonzero(np.diff(self.program.factor_starts[1:]))
        self.seconds = 2**width * (_LAYER_SECONDS * n_layers + _GATE_SECONDS * n_gates)

    def evolve(self, states: DeviceArray, angles: Array, load: Load) -> DeviceArray:
        load(slice(0, len(states)))
        for layer in self._upload_layers(angles):
            if layer.index == 0 and self.from_zero:
                layer.write_product_state(states)
            else:
                layer.apply_gates(states)
            states = layer.apply_phases(states)
        return states

    def backpropagate(self, kets: DeviceArray, bras: DeviceArray, angles: Array) -> Array:
        gradient = runtime.cupy().zeros((len(kets), angles.shape[1]), np.float64)
        for layer in reversed(self._upload_layers(angles)):
            kets = layer.apply_phases(kets, inverse=True)
            bras = layer.apply_phases(bras, inverse=True)
            layer.write_gradient(kets, bras, gradient)
            if layer.index > 0:  # nothing before the first gates needs a gradient
                layer.apply_gates(kets, inverse=True)
                layer.apply_gates(bras, inverse=True)
        if len(angles) == 1:
            return gradient.get().sum(axis=0, keepdims=True)
        return gradient.get()

    def _upload_layers(self, angles: Array) -> list["_GpuLayer"]:
        """Each layer, with its arrays and these angles on the GPU."""
        on_gpu = runtime.upload(angles)
        n_layers = len(self.program.permutes)
        return [_GpuLayer(self.program, k, on_gpu, self.dtype) for k in range(n_layers)]


class _GpuLayer:
    """One layer at angles that lie on the GPU, with a row for each state or one row for all."""

    def __init__(
        self, program: LayerProgram, index: int, angles: DeviceArray, dtype: np.dtype
    ) -> None:
        self.program = program
        self.index = index
        self.angles, self.angle_stride = with_stride(angles)
        self.dtype = dtype
        starts = program.factor_starts[index]
        self.width = len(starts) - 1
        self.tile_bits = min(self.width, runtime.TILE_BITS)
        self.gate_mask = sum(1 << int(qubit) for qubit in np.flatnonzero(np.diff(starts)))
        """The qubits that have a one-qubit gate, as bits."""
        factors = slice(starts[0], starts[-1])
        self.has_rotations = (program.factor_columns[factors] != FIXED).any()
        self.factor_starts = runtime.upload(starts - starts[0])
        self.factor_columns = runtime.upload(program.factor_columns[factors])
        self.factor_matrices = runtime.upload(program.factor_matrices[factors].view(float), dtype)
        # The kernel adds up the terms whose masks agree within a tile, so those must be neighbours.
        terms = np.arange(program.term_starts[index], program.term_starts[index + 1])
        terms = terms[np.argsort(program.term_masks[terms] % 2**self.tile_bits, kind="stable")]
        self.term_masks = runtime.upload(program.term_masks[terms])
        self.term_columns = runtime.upload(program.term_columns[terms])
        self.term_angles = runtime.upload(program.term_angles[terms])

    def write_product_state(self, states: DeviceArray) -> None:
        """Overwrite the states with what the one-qubit gates make of |0…0>."""
        n_amplitudes = states.size // 2
        matrices, stride = with_stride(self._multiply_factors(inverse=False))
        # start_as_product(re, im, total, width, matrices, stride)
        runtime.launch(
            "start_as_product",
            self.dtype,
            runtime.blocks_for(n_amplitudes),
            *planes(states),
            n_amplitudes,
            self.width,
            matrices,
            stride,
        )

    def apply_gates(self, states: DeviceArray, inverse: bool = False) -> None:
        """Apply the one-qubit gates in place, with one pass for as many qubits as a tile holds."""
        if self.gate_mask == 0:
            return
        matrices, stride = with_stride(self._multiply_factors(inverse))
        n_tiles = len(states) << (self.width - self.tile_bits)
        first = 0
        while first < self.width:
            if first == 0:
                count = self.tile_bits
            else:  # the tile also holds the lowest qubits, to keep its reads contiguous
                count = min(self.width - first, self.tile_bits - _CONTIGUOUS_BITS)
            if (self.gate_mask >> first) & ((1 << count) - 1):
                n_low = self.tile_bits - count
                # apply_gates(re, im, width, matrices, stride, active, low, first, count)
                runtime.launch(
                    "apply_gates",
                    self.dtype,
                    n_tiles,
                    *planes(states),
                    self.width,
                    matrices,
                    stride,
                    self.gate_mask,
                    n_low,
                    first,
                    count,
                )
            first += count

    def apply_phases(self, states: DeviceArray, inverse: bool = False) -> DeviceArray:
        """The states after the terms and the permutation. The given ones may be overwritten."""
        n_terms = len(self.term_masks)
        permutes = self.program.permutes[self.index]
        if n_terms == 0 and not permutes:
            return states
        result = empty_states(len(states), states.shape[2], self.dtype) if permutes else states
        n_tiles = len(states) << (self.width - self.tile_bits)
        # apply_phases(re, im, new_re, new_im, width, bits, angles, stride, masks, columns, fixed,
        #              n_terms, destinations, inverse)
        runtime.launch(
            "apply_phases",
            self.dtype,
            n_tiles,
            *planes(states, result),
            self.width,
            self.tile_bits,
            self.angles,
            self.angle_stride,
            self.term_masks,
            self.term_columns,
            self.term_angles,
            n_terms,
            runtime.upload(self.program.destinations[self.index]),
            int(inverse),
        )
        return result

    def write_gradient(self, kets: DeviceArray, bras: DeviceArray, gradient: DeviceArray) -> None:
        """Write Im<bra|P|ket> for each rotation, from both states just after the layer's gates."""
        n_columns = gradient.shape[1]
        n_terms = len(self.term_masks)
        if n_terms:
            # phase_gradient(ket_re, ket_im, bra_re, bra_im, width, masks, columns, n_terms,
            #                gradient, n_columns)
            runtime.launch(
                "phase_gradient",
                self.dtype,
                len(kets) * n_terms,
                *planes(kets, bras),
                self.width,
                self.term_masks,
                self.term_columns,
                n_terms,
                gradient,
                n_columns,
            )
        if self.has_rotations:
            n_matrices = len(kets) * self.width
            reduced = reduce_to_qubits(kets, bras)
            # factor_gradient(angles, stride, starts, columns, factors, width, total, reduced,
            #                 gradient, n_columns)
            runtime.launch(
                "factor_gradient",
                self.dtype,
                runtime.blocks_for(n_matrices),
                self.angles,
                self.angle_stride,
                self.factor_starts,
                self.factor_columns,
                self.factor_matrices,
                self.width,
                n_matrices,
                reduced,
                gradient,
                n_columns,
            )

    def _multiply_factors(self, inverse: bool) -> DeviceArray:
        """Launch the product of each qubit's factors. It has shape (rows, qubits, 2, 4)."""
        n_matrices = len(self.angles) * self.width
        out = runtime.cupy().empty((len(self.angles), self.width, 2, 4), self.dtype)
        # multiply_factors(angles, stride, starts, columns, factors, width, total, inverse, out)
        runtime.launch(
            "multiply_factors",
            self.dtype,
            runtime.blocks_for(n_matrices),
            self.angles,
            self.angle_stride,
            self.factor_starts,
            self.factor_columns,
            self.factor_matrices,
            self.width,
            n_matrices,
            int(inverse),
            out,
        )
        return out
