"""The classical Gaussian kernel."""

from typing import Any

import numpy as np

from qkern._utils.params import POSITIVE, one_of
from qkern._utils.rows import Array
from qkern.backends.base import Pairing
from qkern.backends.plan import Plan
from qkern.kernels.base import Job, Kernel
from qkern.kernels.scaling import Scaling
from qkern.simulation.cuda import gaussian as on_gpu
from qkern.simulation.gaussian import gaussians


class GaussianKernel(Kernel):
    """K(x, y) = exp(−‖x − y‖² / 2σ²), after the `scaling` if there is one.

    `device` is that of `Simulator`.
    """

    _parameter_constraints = {
        "sigma": [POSITIVE],
        "scaling": [Scaling, None],
        "device": [one_of("auto", "cpu", "cuda")],
    }

    def __init__(
        self, sigma: float = 1.0, *, scaling: Scaling | None = None, device: str = "auto"
    ) -> None:
        self.sigma = sigma
        self.scaling = scaling
        self.device = device

    def _job(self, X: Array, Y: Array | None) -> Job:
        return Job(GaussianPairing(self.sigma, X.shape[1], self.device), X, Y)


class GaussianPairing(Pairing):
    def __init__(self, sigma: float, n_columns: int, device: str) -> None:
        self.sigma, self.device = sigma, device
        self.row_bytes = 8 * n_columns
        self.pair_seconds = 1e-9 + 3e-11 * n_columns

    def plan(self) -> Plan:
        return Plan("classical", "a Gaussian kernel runs no circuit")

    def prepare(self, rows: Array) -> Any:
        # A new view, since the same object on both sides would mean a symmetric tile.
        return np.require(rows, requirements=["C", "W"]).view()

    def pair(self, left: Any, right: Any, out: Array) -> None:
        (on_gpu.gaussians if self.device == "cuda" else gaussians)(left, right, self.sigma, out)
