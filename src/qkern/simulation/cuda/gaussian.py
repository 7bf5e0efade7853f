"""Gaussians of the distances between rows, on the GPU."""

from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.simulation.cuda import runtime


def gaussians(
    left: Array, right: Array, sigma: float, out: Array, laplace_share: float = 0.0
) -> None:
    """As on the CPU."""
    on_card = [runtime.upload(side, np.float64) for side in (left, right)]

    def compute(rows: slice, columns: slice) -> Any:
        a, b = on_card[0][rows], on_card[1][columns]
        tile = runtime.cupy().empty((len(a), len(b)), np.float64)
        arguments = a, b, a.shape[1], 1 / float(sigma), float(laplace_share), tile, *tile.shape
        runtime.launch("gaussians", np.float64, runtime.blocks_over(tile), *arguments)
        return tile

    runtime.fill_from_card(out, right is left, compute)
