"""Ridge regression on a few learned landmarks, for a fidelity kernel whose shots are scarce."""

import math
from collections.abc import Iterator

import numpy as np
from sklearn.base import clone

from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.learning.columns import principal_components
from qkern.learning.data import TrainingData
from qkern.models.matrices import TrainingMatrices
from qkern.models.ridge.landmark_descent import LandmarkSpace, descend, fit_gaussian
from qkern.models.ridge.least_squares import LeastSquares
from qkern.models.ridge.penalties import Ridge
from qkern.models.solver import GivenKernel

LEARNED_LANDMARKS = 12
"""The default, at which docs/benchmarks.md measures them. Not tuned. Each costs a circuit a row."""
_MOST_SAMPLE_ROWS = 2000
"""The rows that place the landmarks and choose the penalty. Not tuned: it limits the time."""
_MOST_PILOT_ROWS = 64
"""Not tuned. Their 2,016 pairs are plenty for a Gaussian's two parameters."""
_AMPLE_SHOTS = 10_000
"""The number of shots that landmarks are learned for, on a backend that has none. Not tuned."""
_LEAST_VARIANCE = 1e-12
"""Keeps a landmark whose values are all 0 or 1 from having no noise to divide by."""


def pilot_rows(n_rows: int, n_landmarks: int) -> int:
    """How many rows have their matrix measured, to show the kernel's width.

    Their p²/2 pairs add a tenth to the n_rows·n_landmarks circuits of the fit.
    """
    affordable = math.isqrt(n_rows * n_landmarks // 5)
    return min(max(affordable, 2), n_rows, _MOST_PILOT_ROWS)


class LearnedLandmarks(TrainingMatrices):
    """Minimises Σ w_i·(f(x_i) − y_i)² + ridge·‖c‖², for f = Σ_t c_t·k(x, landmark_t) + b.

    It measures a pilot matrix, which is its `gram`, and then every row against the landmarks.
    """

    def __init__(
        self,
        data: TrainingData,
        kernel: GivenKernel,
        n_landmarks: int,
        fit_shots: int | None,
        rng: np.random.Generator,
    ) -> None:
        if not isinstance(kernel, FidelityKernel):
            raise ValueError(
                f"learn_landmarks needs one FidelityKernel as its kernel; got {kernel!r}."
            )
        backend = kernel._part("backend")
        self.shots = backend.shots
        """The shots of a prediction, or None on an exact backend."""
        self.fit_shots = self.shots if self.shots is None or fit_shots is None else fit_shots
        if self.fit_shots != self.shots and backend.mitigation:
            raise ValueError(
                "With fit_shots, mitigation would be calibrated twice, and treat training rows and "
                "new rows differently. Leave out the one or the other."
            )
        self.data = data
        self.sample_rows = data.subsample(_MOST_SAMPLE_ROWS, rng)
        self.sample = data.take(self.sample_rows)
        self.space = LandmarkSpace(self.sample.X, kernel.scaling)
        n_distinct_rows = len(np.unique(self.space.points @ self.space.to_map, axis=0))
        self.n_landmarks = min(n_landmarks, n_distinct_rows)
        pilot = data.subsample(pilot_rows(len(data), self.n_landmarks), rng)
        super().__init__(data.X, pilot, repair=False)
        # Until the pilot is measured, a plan counts the circuits of points that no store holds.
        shape = self.n_landmarks, data.X.shape[1]
        self.landmarks = self.space.rows_of(rng.uniform(self.space.low, self.space.high, shape))
        self._features: Array | None = None

    def jobs(self, kernel: Kernel) -> Iterator[MatrixJob]:
        yield self.gram_job(kernel)
        yield self._features_job(kernel)

    def gram_job(self, kernel: Kernel) -> MatrixJob:
        return self._at_fit_shots(kernel).job(self.centers)

    def resume(self, kernel: Kernel) -> None:
        """If a store holds the pilot, place the landmarks, whose circuits it may hold too."""
        if self.gram_job(kernel).plan().circuits == 0:
            self._place_landmarks(kernel)

    def features(self, kernel: Kernel) -> Array:
        """Each row's values at the landmarks, as the shots of a prediction would give them."""
        if self._features is None:
            self._place_landmarks(kernel)
            features = self._features_job(kernel).run()
            if self.shots is not None and self.fit_shots < self.shots:
                features = denoised(features, self.data.weights, self.fit_shots, self.shots)
            self._features = features
        return self._features

    def solve(self, kernel: Kernel, ridge: Ridge) -> tuple[Array, Array]:
        """c, of shape (landmarks, outputs), and b."""
        problem = LeastSquares.empty(self.n_landmarks, self.data.targets.shape[1])
        problem.add(self.features(kernel), self.data.targets, self.data.weights)
        return problem.solve(ridge)

    def _features_job(self, kernel: Kernel) -> MatrixJob:
        return self._at_fit_shots(kernel).job(self.X, self.landmarks)

    def _at_fit_shots(self, kernel: Kernel) -> Kernel:
        """The kernel, with the shots that the fit spends on each circuit."""
        if self.fit_shots == self.shots:
            return kernel
        return clone(kernel).set_params(backend__shots=self.fit_shots)

    def _place_landmarks(self, kernel: Kernel) -> None:
        """Fit a Gaussian to the pilot matrix, and move the landmarks to where it serves best."""
        pilot_inputs = self.space.points_of(self.centers) @ self.space.to_map
        gaussian = fit_gaussian(pilot_inputs, self.gram(kernel).measured)
        shots = _AMPLE_SHOTS if self.shots is None else self.shots
        self.landmarks = descend(self.space, self.sample, self.n_landmarks, gaussian, shots)


def denoised(measured: Array, weights: Array, shots: int, more_shots: int) -> Array:
    """The best linear guess, from shares `measured` with `shots`, at what `more_shots` would give.

    Least squares on the shares themselves would shrink the coefficients for noise that new rows
    do not have. This is regression calibration: each principal direction keeps the part of its
    variance that the further shots would leave.
    """
    shares = weights / weights.sum()
    mean = shares @ measured
    noise = np.sqrt(shares @ (measured * (1 - measured)) / (shots - 1) + _LEAST_VARIANCE)
    scaled = (measured - mean) / noise  # in these units, the noise has variance 1
    variances, directions = principal_components(scaled, weights)
    signal = np.maximum(variances - 1, 0)
    remaining_noise = shots / more_shots
    shrinkage = (signal + remaining_noise) / np.maximum(variances, remaining_noise)
    return mean + (scaled @ directions * shrinkage) @ directions.T * noise
