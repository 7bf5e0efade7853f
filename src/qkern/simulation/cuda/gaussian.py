"""Gaussians of the distances between rows, on the GPU."""

from typing import Any

import numpy as np

from qkern.simulation.cuda import card
from qkern.support.rows import Array


def gaussians(left: Array, right: Array, sigma: float, out: Array) -> None:
    """Fill `out` with exp(−‖left_i − right_j‖² / 2σ²)."""

    def compute(rows: slice, columns: slice) -> Any:
        a, b = card.upload(left[rows], np.float64), card.upload(right[columns], np.float64)
        tile = card.cupy().empty((len(a), len(b)), np.float64)
        n_blocks = -(-len(a) // card.SIDE) * -(-len(b) // card.SIDE)
        arguments = a, b, a.shape[1], 1 / float(sigma), tile, *tile.shape
        card.launch("gaussians", np.float64, n_blocks, *arguments)
        return tile

    card.fill_from_card(out, right is left, compute)
