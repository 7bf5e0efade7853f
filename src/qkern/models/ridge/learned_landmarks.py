"""Ridge regression on a few learned landmarks, for a fidelity kernel whose shots are scarce."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.learning.data import TrainingData
from qkern.models.matrices import TrainingMatrices
from qkern.models.ridge.landmark_descent import Space, descend, fit_gaussian
from qkern.models.ridge.least_squares import LeastSquares

LEARNED_LANDMARKS = 12
_SAMPLE_ROWS, _MOST_PILOT_ROWS = 2000, 64
_AMPLE_SHOTS = 10_000
"""What landmarks are learned for on a backend without shots."""


def pilot_rows(n_rows: int, n_landmarks: int) -> int:
    """The rows whose matrix shows the kernel's width, for a tenth more circuits."""
    return min(max(math.isqrt(n_rows * n_landmarks // 5), 2), n_rows, _MOST_PILOT_ROWS)


class LearnedLandmarks(TrainingMatrices):
    """Minimises Σ w_i·(f(x_i) − y_i)² + ridge·‖c‖², for f = Σ_t c_t·k(x, landmark_t) + b.

    It measures a pilot matrix, which is its `gram`, and then every row against the landmarks.
    """

    def __init__(
        self,
        data: TrainingData,
        kernel: Any,
        count: int,
        fit_shots: int | None,
        rng: np.random.Generator,
    ) -> None:
        if not isinstance(kernel, FidelityKernel):
            raise ValueError(
                f"learn_landmarks needs one FidelityKernel as its kernel; got {kernel!r}."
            )
        backend = kernel._part("backend")
        self.shots = backend.shots
        self.fit_shots = backend.shots and (fit_shots or backend.shots)
        if self.fit_shots != self.shots and backend.mitigation:
            raise ValueError(
                "With fit_shots, mitigation would be calibrated twice, and treat training rows and "
                "new rows differently. Leave out the one or the other."
            )
        self.data, self.sampled = data, data.subsample(_SAMPLE_ROWS, rng)
        self.sample = data.take(self.sampled)
        self.space = Space(self.sample.X, kernel.scaling)
        seen = self.space.points @ self.space.to_map
        self.count = min(count, len(np.unique(seen, axis=0)))
        super().__init__(data.X, data.subsample(pilot_rows(len(data), self.count), rng), False)
        # Until the pilot is measured, a plan counts the circuits of points that no store holds.
        shape = self.count, data.X.shape[1]
        self.landmarks = self.space.rows(rng.uniform(self.space.low, self.space.high, shape))
        self._features: Array | None = None

    def jobs(self, kernel: Kernel) -> Iterator[MatrixJob]:
        if self.fit_shots != self.shots:
            kernel = clone(kernel).set_params(backend__shots=self.fit_shots)
        yield kernel.job(self.centers)
        yield kernel.job(self.X, self.landmarks)

    def resume(self, kernel: Kernel) -> None:
        if not next(self.jobs(kernel)).plan().circuits:
            self._learn(kernel)

    def features(self, kernel: Kernel) -> Array:
        """Each row's values at the landmarks, as the shots of a prediction would give them."""
        if self._features is None:
            self._learn(kernel)
            self._features = list(self.jobs(kernel))[1].run()
            if self.shots and self.fit_shots < self.shots:
                weights = self.data.weights
                self._features = denoised(self._features, weights, self.fit_shots, self.shots)
        return self._features

    def solve(self, kernel: Kernel, ridge: float) -> tuple[Array, Array]:
        """c, of shape (landmarks, outputs), and b."""
        problem = LeastSquares.empty(self.count, self.data.targets.shape[1])
        return problem.add(self.features(kernel), self.data.targets, self.data.weights).solve(ridge)

    def support(self, coef: Array) -> tuple[Array, Array, Array]:
        """As for `LandmarkRidge`, though no landmark has a place among the rows."""
        return np.zeros(0, int), self.landmarks, coef

    def _learn(self, kernel: Kernel) -> None:
        seen = self.space.of(self.centers) @ self.space.to_map
        gaussian = fit_gaussian(seen, self.gram(kernel).measured)
        shots = self.shots or _AMPLE_SHOTS
        self.landmarks = descend(self.space, self.sample, self.count, gaussian, shots)


def denoised(measured: Array, weights: Array, shots: int, more_shots: int) -> Array:
    """The best linear guess, from shares of so many shots, at what more shots would give.

    Least squares on the shares themselves would shrink the coefficients for noise that new rows
    do not have. This is regression calibration: each principal direction keeps the part of its
    variance that the further shots would leave.
    """
    shares = weights / weights.sum()
    mean = shares @ measured
    noise = np.sqrt(shares @ (measured * (1 - measured)) / (shots - 1) + 1e-12)
    scaled, left = (measured - mean) / noise, shots / more_shots
    variances, directions = np.linalg.eigh(shares * scaled.T @ scaled)
    kept = (np.maximum(variances - 1, 0) + left) / np.maximum(variances, left)
    return mean + (scaled @ directions * kept) @ directions.T * noise
