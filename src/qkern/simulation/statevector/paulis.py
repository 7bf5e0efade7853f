"""Pauli strings on a batch of states. Each is X^x·Z^z, for a row (x, z) of `masks`."""

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import Complex, add_conjugate_product, add_product
from qkern.simulation.simd import LANE_BITS, LANES, splat, total
from qkern.simulation.statevector.local import STRETCH, load_amplitudes, partner, store_amplitudes
from qkern.simulation.statevector.phase import signs


@inlined
def _image(state: Array, x: int, z: int, index: int) -> Complex:
    """The LANES amplitudes of X^x·Z^z·state from `index` on."""
    source = index ^ (x & -LANES)  # X on the higher qubits chooses another vector
    value = load_amplitudes(state, source)
    sign = signs(state, z, source, 1.0)
    value = value[0] * sign, value[1] * sign
    for qubit in range(LANE_BITS):  # X on the lowest qubits swaps lanes
        if x >> qubit & 1:
            value = partner(value, qubit)
    return value


@compiled
def add_means(states: Array, size: int, masks: Array, out: Array) -> None:
    """Add <ψ|X^x·Z^z|ψ> to the complex `out[row, string]`, for each state ψ.

    All strings take one stretch of a state in turn, which stays in the cache and keeps single
    precision accurate.
    """
    zero = splat(states, 0.0), splat(states, 0.0)
    for row in range(len(states)):
        state = states[row]
        for start in range(0, size, STRETCH):
            for column in range(len(masks)):
                x, z = masks[column, 0], masks[column, 1]
                sums = zero
                for i in range(start, min(size, start + STRETCH), LANES):
                    sums = add_conjugate_product(
                        sums, load_amplitudes(state, i), _image(state, x, z, i)
                    )
                out[row, column] += complex(total(sums[0]), total(sums[1]))


@compiled
def apply_sum(states: Array, size: int, masks: Array, weights: Array, out: Array) -> None:
    """Write Σ weights[row, string]·X^x·Z^z·state to `out`, which is laid out as `states`.

    All strings add to one stretch of the result while it is cached. The first overwrites it, so
    `out` need not be cleared.
    """
    zero = splat(states, 0.0), splat(states, 0.0)
    for row in range(len(states)):
        state, image = states[row], out[row]
        for start in range(0, size, STRETCH):
            for column in range(len(masks)):
                x, z = masks[column, 0], masks[column, 1]
                weight = weights[row, column]
                factor = splat(state, weight.real), splat(state, weight.imag)
                for i in range(start, min(size, start + STRETCH), LANES):
                    sums = load_amplitudes(image, i) if column else zero
                    store_amplitudes(image, i, add_product(sums, factor, _image(state, x, z, i)))
