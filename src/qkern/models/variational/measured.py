"""Readouts from a backend: for prediction anywhere, and for training with shots or noise."""

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.base import Backend, Estimate
from qkern.backends.plan import Plan
from qkern.circuits.circuit import Circuit
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.objective import Pullback, Rows


class MeasuredReadouts:
    """The model's circuits for the rows X. A step's go to the backend as one batch, if they fit."""

    def __init__(self, backend: Backend, model: CircuitModel, X: Array) -> None:
        self.backend, self.model, self.ansatz = backend, model, model.ansatz
        self.n_circuits, self.draw = len(model.theta), 0
        inputs = model.inputs(X)
        self.inputs = np.broadcast_to(inputs, (len(X), self.n_circuits, inputs.shape[2]))
        sample = model.feature_map.checked_encode(inputs[0, :1])
        if sample.n_qubits != self.ansatz.n_qubits:
            raise ValueError(
                f"The feature map puts these rows on {sample.n_qubits} qubits, and the model was "
                f"trained on {self.ansatz.n_qubits}. Fix the map's size, and fit again."
            )
        # Building and running a batch passes through a few copies of its angles.
        self.row_bytes = 4 * (self.n_circuits * sample.angles.nbytes + model.theta.nbytes)

    @property
    def sets_in_gradient(self) -> int:
        return 1 + 2 * len(self.ansatz.effective_angles())

    def block_rows(self, n_circuits: int, gradient: bool) -> int:
        return self._rows_for(self.sets_in_gradient if gradient else 2)

    def decisions(self) -> Estimate:
        """<f> + b of every row: shape (rows,) for one circuit, else (rows, circuits)."""
        blocks = track(spans(len(self.inputs), self._rows_for(1)), "Classifying")
        parts = [self._measure(self.model.theta.reshape(1, -1), rows) for rows in blocks]
        means, variances = np.concatenate(parts, axis=2)[:, 0]
        columns = 0 if self.n_circuits == 1 else slice(None)
        return Estimate((means + self.model.bias)[:, columns], variances[:, columns])

    def means(self, parameter_sets: Array, rows: Rows) -> Array:
        self.draw += 1
        return self._measure(parameter_sets, rows).mean

    def differentiate(self, parameters: Array, rows: Rows) -> tuple[Array, Pullback]:
        """By parameter shift: d<f>/dθ = (<f>(θ + π/2) − <f>(θ − π/2))/2.

        Circuits share no angles, so one set shifts the same angle in all of them.
        """
        shifts = np.pi / 2 * np.eye(self.ansatz.size)[self.ansatz.effective_angles()]
        offsets = np.tile(np.vstack([np.zeros(self.ansatz.size), shifts, -shifts]), self.n_circuits)
        means = self.means(parameters + offsets, rows)
        slopes = np.subtract(*np.split(means[1:], 2)) / 2

        def pullback(by_mean: Array) -> Array:
            return (np.einsum("ark,rk->ka", slopes, by_mean) @ (shifts > 0)).ravel()

        return means[0], pullback

    def plan(self, theta_sets: Array, n_rows: int) -> Plan:
        """Of measuring the first rows with each set of angles."""
        plans = [
            self.backend.plan_measure(self._circuits(theta_sets, rows), self.ansatz.readout)
            for rows in spans(n_rows, self._rows_for(len(theta_sets)))
        ]
        return sum(plans[1:], plans[0])

    def _rows_for(self, n_sets: int) -> int:
        return int(min(get_config().memory_budget / 2, 2**28) // (n_sets * self.row_bytes))

    def _measure(self, theta_sets: Array, rows: Rows) -> Estimate:
        circuits = self._circuits(theta_sets, rows)
        estimate = self.backend.measure(circuits, self.ansatz.readout, self.draw)
        return Estimate(*np.reshape(estimate, (2, len(theta_sets), -1, self.n_circuits)))

    def _circuits(self, theta_sets: Array, rows: Rows) -> Circuit:
        """A circuit for each set, row and class, in that order."""
        inputs = self.inputs[rows]
        features = self.model.feature_map.checked_encode(inputs.reshape(-1, inputs.shape[2]))
        features = features.with_angles(np.tile(features.angles, (len(theta_sets), 1)))
        return features.then(self.ansatz.circuit(np.tile(theta_sets, len(inputs))))
