"""Overlaps of dense matrix product states, by small matrix products.

A matrix is kept in panels of LANES columns, row after row, each row as its real parts and then its
imaginary parts. Packed once like this, it needs none of the repacking on which BLAS spends much
of its time at these sizes, and a complex product takes three real ones where BLAS takes four.
"""

from collections.abc import Sequence

import numpy as np

from qkern._utils.jit import compiled, inlined, subroutine
from qkern._utils.rows import Array
from qkern.simulation.mps.loops import Bounds, load_row_entry
from qkern.simulation.mps.tables import ENTRY, load_complex, store_complex
from qkern.simulation.simd import LANES, Floats, n_vectors, splat

_Parts = tuple[Floats, Floats, Floats]
"""For x = a + ib and y = c + id: sums of ac, bd and (a + b)(c + d), or y as c, d and c + d."""
_Operand = tuple[int, int, int]
"""A matrix in panels: where it starts, the numbers in each panel, and its columns."""
_Side = tuple[Array, Array, Array]
"""Some rows' packed tensors, where each row's begin, and each row's bonds."""


def pack(tensors: Sequence[Array], dtype: np.dtype) -> Array:
    """Each tensor as a matrix of a row for each bit and left index, all in one flat array."""
    panels = []
    for tensor in tensors:
        left, _, right = tensor.shape
        padded = np.zeros((2, 2, left, n_vectors(right) * LANES), dtype)  # part, bit, left, right
        padded[..., :right] = np.stack([tensor.real, tensor.imag]).swapaxes(1, 2)
        # The axes become panel, row, part and lane.
        panels.append(padded.reshape(2, 2 * left, -1, LANES).transpose(2, 1, 0, 3).ravel())
    return np.concatenate(panels)


def work_size(bond: int) -> int:
    """Room for an environment and, after it, for its product with a tensor."""
    return 2 * n_vectors(bond) * (2 * bond + LANES) * ENTRY


def count_products(bonds: Sequence[int]) -> float:
    """The real products in the overlap of two states that both have these bonds."""
    exact = np.array(bonds)
    padded = exact + -exact % LANES
    # At each site two matrix products, each for two bits, and of three real products.
    return float((6 * exact[:-1] * padded[1:] * (padded[:-1] + padded[1:])).sum())


@inlined
def _n_panels(n_columns: int) -> int:
    """The number of panels that hold `n_columns` columns: `n_vectors`, for compiled loops."""
    return -(-n_columns // LANES)


@inlined
def _add(sums: _Parts, x: Array, index: int, y: _Parts) -> _Parts:
    """Add the three real products of one entry of x with a row of a panel of y."""
    re, im = load_row_entry(x, index)
    re, im = splat(x, re), splat(x, im)
    return sums[0] + re * y[0], sums[1] + im * y[1], sums[2] + (re + im) * y[2]


@inlined
def _add_four(sums: tuple[_Parts, ...], x: Array, index: int, y: _Parts) -> tuple[_Parts, ...]:
    """`_add` for four neighbouring entries of a row of x, each into its own sums."""
    return (
        _add(sums[0], x, index, y),
        _add(sums[1], x, index + 1, y),
        _add(sums[2], x, index + 2, y),
        _add(sums[3], x, index + 3, y),
    )


@inlined
def _store_conjugate(work: Array, index: int, sums: _Parts, floor: float) -> None:
    """Write the conjugate of the complex sum that three real sums stand for, flushed by `floor`."""
    re = sums[0] - sums[1]
    im = sums[0] + sums[1] - sums[2]
    store_complex(work, index, (re + floor - floor, im + floor - floor))


@inlined
def _store_four(work: Array, index: int, sums: tuple[_Parts, ...], floor: float) -> None:
    """`_store_conjugate` for four rows of a panel."""
    _store_conjugate(work, index, sums[0], floor)
    _store_conjugate(work, index + ENTRY, sums[1], floor)
    _store_conjugate(work, index + 2 * ENTRY, sums[2], floor)
    _store_conjugate(work, index + 3 * ENTRY, sums[3], floor)


@subroutine
def _multiply(
    work: Array,
    x: _Operand,
    tensors: Array,
    y: _Operand,
    out: tuple[int, int],
    depth: int,
    floor: float,
) -> None:
    """out = conj(xᵀ·y), over `depth` rows. x and `out` lie in `work`, and y in `tensors`.

    `out` is where the result starts, and the numbers in each of its panels. Each panel of x and of
    y give a square of LANES × LANES entries, whose sums stay in registers.
    """
    x_start, x_panel, x_columns = x
    y_start, y_panel, y_columns = y
    out_start, out_panel = out
    nothing = splat(work, 0.0), splat(work, 0.0), splat(work, 0.0)
    for j in range(_n_panels(y_columns)):
        for i in range(_n_panels(x_columns)):
            low = high = nothing, nothing, nothing, nothing  # the square's rows 0 to 3, and 4 to 7
            from_x = x_start + i * x_panel
            from_y = y_start + j * y_panel
            for k in range(0, depth * ENTRY, ENTRY):
                re, im = load_complex(tensors, from_y + k)
                values = re, im, re + im
                low = _add_four(low, work, from_x + k, values)
                high = _add_four(high, work, from_x + k + 4, values)
            to = out_start + j * out_panel + i * LANES * ENTRY
            _store_four(work, to, low, floor)
            _store_four(work, to + 4 * ENTRY, high, floor)


@compiled
def pair_dense(
    left: _Side, right: _Side, work: Array, floor: float, bounds: Bounds, out: Array
) -> None:
    """Fill a tile with the fidelities of compressed states, one pair at a time.

    The environment is a matrix with a row for each index of the ket's bond, and a column for each
    of the bra's. At each site it is multiplied by the ket's tensor, into the second half of `work`,
    and then by the bra's, back into the first. Both products conjugate their result, so that only
    the bra ends up conjugated and one loop serves for both.
    """
    bras, bra_starts, bra_bonds = left
    kets, ket_starts, ket_bonds = right
    half = len(work) // 2
    for row in range(bounds.top, bounds.bottom):
        for column in range(row if bounds.upper_only else bounds.left, bounds.right):
            store_complex(work, 0, (1.0, 0.0))
            bra, ket = bra_starts[row], ket_starts[column]
            panel = ENTRY
            for site in range(bra_bonds.shape[1] - 1):
                a, new_a = bra_bonds[row, site], bra_bonds[row, site + 1]
                b, new_b = ket_bonds[column, site], ket_bonds[column, site + 1]
                # A product writes whole squares, so each panel has LANES rows to spare.
                middle_panel = (2 * a + LANES) * ENTRY
                environment = 0, panel, a
                for bit in range(2):
                    ket_tensor = ket + bit * b * ENTRY, 2 * b * ENTRY, new_b
                    to = half + bit * a * ENTRY, middle_panel
                    _multiply(work, environment, kets, ket_tensor, to, b, floor)
                middle = half, middle_panel, new_b
                bra_tensor = bra, 2 * a * ENTRY, new_a
                panel = (new_b + LANES) * ENTRY
                _multiply(work, middle, bras, bra_tensor, (0, panel), 2 * a, floor)
                bra += 2 * a * ENTRY * _n_panels(new_a)
                ket += 2 * b * ENTRY * _n_panels(new_b)
            out[row, column] = np.float64(work[0]) ** 2 + np.float64(work[LANES]) ** 2
