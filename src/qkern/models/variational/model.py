"""Everything that turns a row into a decision, apart from the backend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import Estimate, Job
from qkern.backends.readouts import Readouts
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.models.variational.ansatz import Ansatz

_PLACEHOLDER_ANGLE = 0.5
"""The θ of an untrained model, which only plans use. A user's ansatz may be undefined at 0."""


@dataclass(frozen=True, eq=False)
class CircuitModel:
    """A variational model, whose circuit k gives g·<Φ(x)|W(θ_k)† f W(θ_k)|Φ(x)> + b_k."""

    feature_map: FeatureMap
    ansatz: Ansatz
    theta: Array
    """Shape (circuits, *ansatz.shape)."""
    bias: Array
    scaling: Scaling | None = None
    decay: float = 0.0
    """The penalty on the linear layer's squared weights, in units of one row's loss. It is 0 if
    there is no layer. The layer is the scaling's projection, and gives each circuit its angles."""
    spread: float = 0.5
    """About the standard deviation of the layer's angles at a random start, in radians."""
    gain: float = 1.0
    """g, which only a regression trains."""

    @classmethod
    def blank(
        cls,
        feature_map: FeatureMap,
        ansatz: Ansatz,
        data: TrainingData,
        scaling: Scaling | None = None,
        decay: float = 0.0,
    ) -> Self:
        """An untrained model, with a circuit for each column of the data's targets."""
        n_circuits = data.targets.shape[1]
        return cls(
            feature_map=feature_map,
            ansatz=ansatz,
            theta=np.full((n_circuits, *ansatz.shape), _PLACEHOLDER_ANGLE),
            bias=np.zeros(n_circuits),
            scaling=scaling,
            decay=decay,
        )

    def inputs(self, X: Array) -> Array:
        """What the map encodes: shape (rows, 1 or circuits, columns)."""
        scaled = X if self.scaling is None else self.scaling(X)
        n_encodings = len(self.theta) if self.decay > 0 else 1
        return scaled.reshape(len(X), n_encodings, -1)

    def readouts(self, backend: Backend, X: Array) -> Readouts:
        """The circuits of the rows X on a backend, whose means <f> can be measured for any θ."""
        encode = self.feature_map.for_rows(X).checked_encode
        inputs = self.inputs(X)
        n_qubits = encode(inputs[0]).n_qubits
        if n_qubits != self.ansatz.n_qubits:
            raise ValueError(
                f"The feature map puts these rows on {n_qubits} qubits, and the model was "
                f"trained on {self.ansatz.n_qubits}. Fix the map's size, and fit again."
            )
        ansatz = self.ansatz.circuit(self.theta)
        return Readouts(backend, encode, inputs, ansatz, self.ansatz.readout)

    def decisions(self, backend: Backend, X: Array) -> Job[Estimate]:
        """g·<f> + b of every row: shape (rows,) for one circuit, else (rows, circuits)."""
        readouts = self.readouts(backend, X)
        all_rows = slice(None)
        job = readouts.estimates(readouts.ansatz.angles[None], all_rows)

        def scaled(estimate: Estimate) -> Estimate:
            mean, variance = estimate.mean[0].T, estimate.variance[0].T
            if len(self.bias) == 1:
                mean, variance = mean[:, 0], variance[:, 0]
            return Estimate(self.gain * mean + self.bias, self.gain * (self.gain * variance))

        return job.then(scaled)
