"""Overlaps of dense matrix product states, by small matrix products.

A matrix is kept in panels of LANES columns, row after row, each row as its real parts and then its
imaginary parts. Packed once like this, it needs none of the repacking on which BLAS spends much
of its time at these sizes, and a complex product takes three real ones where BLAS takes four.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qkern._utils.jit import compiled, inlined, subroutine
from qkern._utils.rows import Array
from qkern.simulation.mps.loops import Bounds, entry
from qkern.simulation.mps.tables import ENTRY, read, write
from qkern.simulation.simd import LANES, splat


def pack(tensors: Sequence[Array], dtype: Any) -> Array:
    """Each tensor as a matrix of a row for each bit and left index, all in one flat array."""
    panels = []
    for tensor in tensors:
        left, _, right = tensor.shape
        padded = np.zeros((2, 2, left, right + -right % LANES), dtype)
        padded[..., :right] = np.stack([tensor.real, tensor.imag]).swapaxes(1, 2)
        panels.append(padded.reshape(2, 2 * left, -1, LANES).transpose(2, 1, 0, 3).ravel())
    return np.concatenate(panels)


def work_size(bond: int) -> int:
    """Room for an environment and, after it, for its product with a tensor."""
    return 2 * -(-bond // LANES) * (2 * bond + LANES) * ENTRY


@inlined
def _add(sums: Any, x: Array, index: int, y: Any) -> Any:
    re, im = entry(x, index)
    re, im = splat(x, re), splat(x, im)
    return sums[0] + re * y[0], sums[1] + im * y[1], sums[2] + (re + im) * y[2]


@inlined
def _add_four(sums: Any, x: Array, index: int, y: Any) -> Any:
    return (
        _add(sums[0], x, index, y),
        _add(sums[1], x, index + 1, y),
        _add(sums[2], x, index + 2, y),
        _add(sums[3], x, index + 3, y),
    )


@inlined
def _write_conjugate(work: Array, index: int, sums: Any, floor: float) -> None:
    re, im = sums[0] - sums[1], sums[0] + sums[1] - sums[2]
    write(work, index, (re + floor - floor, im + floor - floor))


@inlined
def _write_four(work: Array, index: int, sums: Any, floor: float) -> None:
    _write_conjugate(work, index, sums[0], floor)
    _write_conjugate(work, index + ENTRY, sums[1], floor)
    _write_conjugate(work, index + 2 * ENTRY, sums[2], floor)
    _write_conjugate(work, index + 3 * ENTRY, sums[3], floor)


@subroutine
def _multiply(
    work: Array, x: Any, tensors: Array, y: Any, out: Any, depth: int, floor: float
) -> None:
    """out = conj(xᵀ·y), over `depth` rows. x and `out` lie in `work`.

    x and y are (start, numbers in a panel, columns), and `out` is (start, numbers in a panel).
    """
    nothing = splat(work, 0.0), splat(work, 0.0), splat(work, 0.0)
    for j in range(-(-y[2] // LANES)):
        for i in range(-(-x[2] // LANES)):
            low = high = nothing, nothing, nothing, nothing
            from_x, from_y = x[0] + i * x[1], y[0] + j * y[1]
            for k in range(0, depth * ENTRY, ENTRY):
                re, im = read(tensors, from_y + k)
                values = re, im, re + im
                low = _add_four(low, work, from_x + k, values)
                high = _add_four(high, work, from_x + k + 4, values)
            to = out[0] + j * out[1] + i * LANES * ENTRY
            _write_four(work, to, low, floor)
            _write_four(work, to + 4 * ENTRY, high, floor)


@compiled
def pair_dense(
    left: Any, right: Any, work: Array, floor: float, bounds: Bounds, out: Array
) -> None:
    """Each side is (packed tensors, where each row's begin, the bonds of each row)."""
    (bras, bra_starts, bra_bonds), (kets, ket_starts, ket_bonds) = left, right
    half = len(work) // 2
    for row in range(bounds[0], bounds[1]):
        for column in range(row if bounds[4] else bounds[2], bounds[3]):
            write(work, 0, (1.0, 0.0))
            bra, ket, panel = bra_starts[row], ket_starts[column], ENTRY
            for site in range(bra_bonds.shape[1] - 1):
                a, new_a = bra_bonds[row, site], bra_bonds[row, site + 1]
                b, new_b = ket_bonds[column, site], ket_bonds[column, site + 1]
                # The environment has a row for each of the ket's indices. A product writes whole
                # blocks of rows, so each panel has LANES rows to spare.
                middle = (2 * a + LANES) * ENTRY
                for bit in range(2):
                    tensor = ket + bit * b * ENTRY, 2 * b * ENTRY, new_b
                    to = half + bit * a * ENTRY, middle
                    _multiply(work, (0, panel, a), kets, tensor, to, b, floor)
                panel, tensor = (new_b + LANES) * ENTRY, (bra, 2 * a * ENTRY, new_a)
                _multiply(work, (half, middle, new_b), bras, tensor, (0, panel), 2 * a, floor)
                bra += 2 * a * ENTRY * -(-new_a // LANES)
                ket += 2 * b * ENTRY * -(-new_b // LANES)
            out[row, column] = np.float64(work[0]) ** 2 + np.float64(work[LANES]) ** 2
