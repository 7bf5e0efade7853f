"""Gaussians of the distances between rows, on the GPU."""

import numpy as np

from qkern._utils.rows import Array
from qkern.simulation.cuda import runtime
from qkern.simulation.cuda.runtime import DeviceArray


def gaussians(
    left: Array, right: Array, sigma: float, out: Array, laplace_share: float = 0.0
) -> None:
    """Fill `out` with exp(−d²/2σ²) for d = ‖left_i − right_j‖, and that share of exp(−d/2σ²)."""
    left_on_gpu = runtime.upload(left, np.float64)
    right_on_gpu = runtime.upload(right, np.float64)

    def compute(rows: slice, columns: slice) -> DeviceArray:
        a, b = left_on_gpu[rows], right_on_gpu[columns]
        tile = runtime.cupy().empty((len(a), len(b)), np.float64)
        # gaussians(left, right, depth, inverse_sigma, share, out, n_rows, n_columns)
        runtime.launch(
            "gaussians",
            np.float64,
            runtime.blocks_over(tile),
            a,
            b,
            a.shape[1],
            1 / float(sigma),
            float(laplace_share),
            tile,
            len(a),
            len(b),
        )
        return tile

    runtime.fill_from_gpu(out, right is left, compute)
