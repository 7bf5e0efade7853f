"""Everything that turns a row into a decision, apart from the backend."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import Estimate, Job
from qkern.backends.readouts import Readouts
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.models.variational.ansatz import Ansatz


@dataclass(frozen=True, eq=False)
class CircuitModel:
    """Circuit k gives g·<Φ(x)|W(θ_k)† f W(θ_k)|Φ(x)> + b_k."""

    feature_map: FeatureMap
    ansatz: Ansatz
    theta: Array
    """Shape (circuits, *ansatz.shape)."""
    bias: Array
    scaling: Scaling | None = None
    decay: float = 0.0
    """Above 0, the scaling's projection is a learned linear layer, with the angles of each circuit
    in turn. This is the penalty on its squared weights, in units of one row's loss."""
    spread: float = 0.5
    """About that of the layer's angles at a random start, in radians."""
    gain: float = 1.0
    """g, which only a regression trains."""

    @classmethod
    def blank(cls, feature_map: Any, ansatz: Ansatz, data: TrainingData, *layer: Any) -> Self:
        bias = np.zeros(data.targets.shape[1])
        theta = np.full((len(bias), *ansatz.shape), 0.5)  # an ansatz may be undefined at 0
        return cls(feature_map, ansatz, theta, bias, *layer)

    def inputs(self, X: Array) -> Array:
        """What the map encodes: shape (rows, 1 or circuits, columns)."""
        scaled = self.scaling(X) if self.scaling else X
        return scaled.reshape(len(X), len(self.theta) if self.decay else 1, -1)

    def readouts(self, backend: Backend, X: Array) -> Readouts:
        encode, inputs = self.feature_map.for_rows(X).checked_encode, self.inputs(X)
        if (n_qubits := encode(inputs[0]).n_qubits) != self.ansatz.n_qubits:
            raise ValueError(
                f"The feature map puts these rows on {n_qubits} qubits, and the model was "
                f"trained on {self.ansatz.n_qubits}. Fix the map's size, and fit again."
            )
        ansatz = self.ansatz.circuit(self.theta)
        return Readouts(backend, encode, inputs, ansatz, self.ansatz.readout)

    def decisions(self, backend: Backend, X: Array) -> Job[Estimate]:
        """g·<f> + b of every row: shape (rows,) for one circuit, else (rows, circuits)."""
        readouts = self.readouts(backend, X)
        job = readouts.estimates(readouts.ansatz.angles[None], slice(None))
        own = 0 if len(self.bias) == 1 else slice(None)

        def scaled(estimate: Estimate) -> Estimate:
            mean, variance = estimate.mean[0, own].T, estimate.variance[0, own].T
            return Estimate(self.gain * mean + self.bias, self.gain * (self.gain * variance))

        return job.then(scaled)
