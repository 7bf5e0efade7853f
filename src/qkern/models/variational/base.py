"""What the variational estimators share: the circuit, its training and its cost."""

from abc import abstractmethod
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Count, CountOrZero, NonNegative, Positive, one_of, parametrized
from qkern._utils.rows import Array, as_rows
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Estimate, Job
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.base import Entanglement, FeatureMap
from qkern.feature_maps.from_qiskit import TakesBareCircuit
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback
from qkern.learning.optimizers import OPTIMIZERS
from qkern.learning.scoring import Trial
from qkern.models.base import Estimator
from qkern.models.variational import encoding, hyperplane
from qkern.models.variational.ansatz import DEPTH, Ansatz, as_template
from qkern.models.variational.losses import RowLosses
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.training import TrainingJob


@parametrized
class VariationalModel(Estimator, TakesBareCircuit):
    """An estimator adds the loss of a row, and the score of a held-out one."""

    feature_map: FeatureMap | None = None
    _: KW_ONLY
    ansatz: Any = None
    depth: CountOrZero | None = None
    entanglement: Entanglement = "linear"
    readout: Annotated[Any, one_of("parity", "first"), "array-like", callable] = "parity"
    optimizer: Annotated[str, one_of("auto", *OPTIMIZERS)] = "auto"
    max_iter: Count = 250
    tol: NonNegative = 3e-3
    n_restarts: CountOrZero = 3
    initial_point: Annotated[Any, "array-like", None] = None
    batch_size: Count | None = None
    learning_rate: Positive = 0.1
    callback: Callback | None = None
    warm_start: bool = False
    backend: Backend | None = None

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}
    _decays: ClassVar[tuple[float, ...]]
    """Those that are tried on the linear layer, smoothest first."""
    _tuning_tol: ClassVar[float]

    @abstractmethod
    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses:
        """What training minimises."""

    @abstractmethod
    def _row_scores(self, outputs: Array, data: TrainingData) -> Array:
        """What chooses the encoding, unless there is a `scoring`."""

    def _calibrate(self, held_out: Trial | None) -> None:
        """Learn from the chosen encoding's held-out rows. A given map has none."""

    def fit_job(self, data: TrainingData) -> Job[Any]:
        """With no map given, its plan is for the linear layer, without the exact tuning."""
        chooses = self.feature_map is None and not self._continues()
        # Shots are dear, so under them training goes on from the exact optimum.
        warm = self._continues() or (chooses and not self._part("backend").exact)
        first = TrainingJob(self, self._first_model(data), data, warm)
        start = self._start(first)

        def fit() -> None:
            with self._part("backend").session(job.plan):
                train(start.run())

        def train(training: TrainingJob) -> None:
            if chooses:
                training, held_out = encoding.choose(self, training)
                self._calibrate(held_out)
            elif self.feature_map is not None:
                self._calibrate(None)
            self.model_, self.loss_curve_ = training.run()
            self.n_iter_ = len(self.loss_curve_)

        job = CompositeJob(fit, [start, first])
        return job

    def _start(self, first: TrainingJob) -> Job[TrainingJob]:
        """Gives the training to run: `first`, or one that costs the same."""
        return CompositeJob(lambda: first)

    def predict_job(self, X: Array) -> Job[Estimate]:
        return self.model_.decisions(self._part("backend"), X)

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision or prediction. It is 0 without them."""
        return self._output_std(self._new_rows(X))

    def pauli_labels(self) -> list[str]:
        """The Pauli strings P_α, in the order of `pauli_weights` and `pauli_features`."""
        check_is_fitted(self)
        return hyperplane.labels(self.model_.ansatz.n_qubits)

    def pauli_weights(self) -> Array:
        """w_α = Tr(W† f W P_α), so that the exact <f> is 2⁻ⁿ·Σ w_α·Φ_α(x).

        Shape (4ⁿ,) for one circuit, else (classes, 4ⁿ).
        """
        check_is_fitted(self)
        weights = hyperplane.weights(self.model_)
        return weights[0] if len(weights) == 1 else weights

    def pauli_features(self, X: Any) -> Array:
        """The exact Φ_α(x) = <Φ(x)|P_α|Φ(x)>.

        Shape (rows, 4ⁿ), or (rows, classes, 4ⁿ) where each class has learned its own encoding.
        """
        rows = self._new_rows(X)
        features = hyperplane.features(self.model_, rows)
        return features[:, 0] if features.shape[1] == 1 else features

    @property
    def feature_map_(self) -> FeatureMap:
        return self.model_.feature_map

    @property
    def scaling_(self) -> Scaling | None:
        return self.model_.scaling

    @property
    def theta_(self) -> Array:
        return self.model_.theta

    @property
    def bias_(self) -> Array:
        return self.model_.bias

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _outputs(self, X: Any) -> Array:
        return self._sums(self._new_rows(X))

    def _sums(self, rows: Array) -> Array:
        return self.predict_job(rows).run().mean

    def _output_std(self, rows: Array) -> Array:
        return np.sqrt(self.predict_job(rows).run().variance)

    def _input_scaling(self) -> Scaling | None:
        return self.scaling_

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def _training_data(self, X: Any, *arguments: Any, **options: Any) -> TrainingData:
        data = super()._training_data(X, *arguments, **options)
        if self.feature_map is not None:
            self.feature_map.for_rows(as_rows(X))  # it may refuse a row by its number in X
        return data

    def _ansatz(self, n_qubits: int | None = None) -> Ansatz:
        """After a map of so many qubits, or else after the linear layer, which suits any."""
        if self.ansatz is None:
            depth = DEPTH if self.depth is None else self.depth
            return Ansatz.of(n_qubits or encoding.N_QUBITS, depth, self.entanglement, self.readout)
        is_linear = isinstance(self.entanglement, str) and self.entanglement == "linear"
        if self.depth is not None or not is_linear:
            name = "entanglement" if self.depth is None else "depth"
            raise ValueError(
                f"{name} shapes the built-in ansatz, and you gave your own. Leave out {name}, and "
                "build the circuit with the layers that you want."
            )
        template = as_template(self.ansatz)
        if n_qubits not in (None, template.n_qubits):
            raise ValueError(
                f"The ansatz has {template.n_qubits} qubits, and the feature map puts these rows "
                f"on {n_qubits}. Build the ansatz on {n_qubits} qubits."
            )
        return Ansatz.of(template.n_qubits, 0, [], self.readout, template)

    def _first_model(self, data: TrainingData) -> CircuitModel:
        """An untrained model or, for a warm start, one with the weights of the last fit."""
        if self.feature_map is not None:
            feature_map = clone(self.feature_map).for_rows(data.X)
            ansatz = self._ansatz(feature_map.checked_encode(data.X[:1]).n_qubits)
            model = CircuitModel.blank(feature_map, ansatz, data)
        elif self._continues():
            model = replace(self.model_, ansatz=self._ansatz(self.model_.ansatz.n_qubits))
            model = replace(model, scaling=model.scaling and model.scaling.widened(data.X))
        else:
            model = encoding.linear_layer(self._ansatz(), data, self._decays[0])
        if not self._continues():
            return model
        last = self.model_
        before = _outline(last.ansatz, getattr(self, "classes_", None))
        if before != (now := _outline(model.ansatz, data.classes)):
            raise ValueError(
                f"A warm start needs {before} of the last fit; got {now}. Set warm_start=False."
            )
        return replace(model, theta=last.theta, bias=last.bias, gain=last.gain)


def _outline(ansatz: Ansatz, classes: Array | None) -> str:
    """What a warm start cannot change."""
    size = f"{ansatz.shape[0]} weights" if ansatz.template else f"depth {ansatz.depth}"
    labels = "" if classes is None else f"the classes {classes.tolist()}, "
    return f"{labels}{size} and {ansatz.n_qubits} qubits"
