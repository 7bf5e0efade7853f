"""Running the optimiser from several starts, on the backend's own kind of gradient."""

from dataclasses import dataclass, replace

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.backends.base import Backend
from qkern.backends.plan import Plan
from qkern.backends.simulator import Simulator
from qkern.models.variational.exact import ProjectionReadouts, exact_readouts
from qkern.models.variational.measured import MeasuredReadouts
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.objective import Readouts, Target, TrainingLoss, mini_batches
from qkern.selection.optimizers import Descent, Optimizer


@dataclass(frozen=True)
class Trainer:
    backend: Backend
    optimizer: Optimizer
    n_starts: int = 1
    batch_size: int | None = None
    learns_bias: bool = True

    @property
    def has_states(self) -> bool:
        """Whether the backend gives statevectors, and with them adjoint gradients."""
        backend = self.backend
        simulates = isinstance(backend, Simulator) and backend.method in ("auto", "statevector")
        return simulates and backend.exact

    @property
    def learns_projection(self) -> bool:
        """A linear layer has too many weights for anything but adjoint gradients."""
        return self.has_states and self.optimizer.uses_gradient

    def train(
        self, model: CircuitModel, X: Array, target: Target, rng: np.random.Generator, *, warm: bool
    ) -> tuple[CircuitModel, Descent]:
        """The best of the random starts, or with `warm` the one run from where the model is."""
        with_projection = self.learns_projection and model.scaling is not None
        readouts, decay = self._readouts(model, X), None
        if with_projection:
            decay = np.full(len(model.point(True)) - len(model.bias), model.decay / len(X))
            decay[: model.theta.size] = 0
        size = self._batch_rows(len(X))
        batches = mini_batches(len(X), size, rng) if size < len(X) else None
        loss = TrainingLoss(readouts, target, decay=decay, learns_bias=self.learns_bias)
        descents: list[Descent] = []
        n_starts = 1 if warm else self.n_starts
        points = (
            model.point(with_projection) if warm else model.random_point(with_projection, rng)
            for _ in range(n_starts)
        )
        optimizer = self.optimizer
        if warm and optimizer.name == "spsa":  # its first steps are full size, even at an optimum
            optimizer = replace(optimizer, learning_rate=optimizer.learning_rate / 4)
        session = self.backend.session(lambda: replace(self, n_starts=n_starts).plan(model, X))
        with session, serial_blas():  # every product here is too small to share out
            for start, point in enumerate(points):
                descents.append(optimizer.minimize(loss.over(batches), point, rng, start))
                if descents[-1].interrupted:
                    break
            ends = np.array([descent.point for descent in descents])
            best = descents[loss.losses(ends).argmin() if len(ends) > 1 else 0]
        point = best.point.copy()
        point[-len(model.bias) :] *= self.learns_bias
        return model.at(point), best

    def plan(self, model: CircuitModel, X: Array) -> Plan:
        """If every step is taken, and L-BFGS accepts its first trial at each."""
        measured, rng = MeasuredReadouts(self.backend, model, X), np.random.default_rng(0)

        def of_sets(n_sets: int, n_rows: int) -> Plan:
            return measured.plan(rng.uniform(-np.pi, np.pi, (n_sets, model.theta.size)), n_rows)

        per_gradient = 1 if self.has_states else measured.sets_in_gradient
        n_sets = {"spsa": 2, "cobyla": 1}.get(self.optimizer.name, per_gradient)
        n_steps = self.n_starts * (self.optimizer.max_iter + (self.optimizer.name == "lbfgs"))
        steps = of_sets(n_sets, self._batch_rows(len(X))) * n_steps
        plan = steps + of_sets(self.n_starts, len(X)) if self.n_starts > 1 else steps
        if not self.has_states:
            return plan
        kept = min(16 * len(X) * 2**model.ansatz.n_qubits, int(get_config().memory_budget / 2))
        return replace(plan, memory_bytes=plan.memory_bytes + kept)

    def _batch_rows(self, n_rows: int) -> int:
        # L-BFGS and COBYLA compare losses between steps, which must then be of the same rows.
        allowed = self.batch_size if self.optimizer.name in ("adam", "spsa") else None
        return min(allowed or n_rows, n_rows)

    def _readouts(self, model: CircuitModel, X: Array) -> Readouts:
        if not self.has_states:
            return MeasuredReadouts(self.backend, model, X)
        if self.learns_projection and model.scaling:
            standard = model.scaling.but(projection=None)(X)
            return ProjectionReadouts(self.backend, model.feature_map, standard, model.ansatz)
        inputs, batch_rows = model.inputs(X), self._batch_rows(len(X))
        return exact_readouts(self.backend, model.feature_map, inputs, model.ansatz, batch_rows)
