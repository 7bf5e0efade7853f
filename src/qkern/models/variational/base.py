"""What the variational estimators share: the circuit, its training and its cost."""

from abc import abstractmethod
from dataclasses import KW_ONLY, field, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Count, CountOrZero, NonNegative, Positive, one_of, parametrized
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Estimate, Job
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.entanglement import Entanglement
from qkern.feature_maps.from_qiskit import TakesBareCircuit
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback
from qkern.learning.optimizers import OPTIMIZERS
from qkern.learning.scoring import Trial
from qkern.models.mixins import DecisionModel
from qkern.models.targets import TreatedTarget
from qkern.models.variational import encoding, hyperplane
from qkern.models.variational.ansatz import DEPTH, Ansatz, as_template
from qkern.models.variational.losses import RowLosses
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.training import TrainingJob


@parametrized
class VariationalModel(DecisionModel, TakesBareCircuit):
    """A feature map, an ansatz and a readout. A subclass says how rows are trained and scored."""

    feature_map: FeatureMap | None = None
    _: KW_ONLY
    ansatz: object = None
    depth: CountOrZero | None = None
    entanglement: Entanglement = "linear"
    readout: Annotated[Any, one_of("parity", "first"), "array-like", callable] = "parity"
    optimizer: Annotated[str, one_of("auto", *OPTIMIZERS)] = "auto"
    max_iter: Count = 250
    tol: NonNegative = 3e-3
    n_restarts: CountOrZero = 3
    initial_point: Annotated[ArrayLike, "array-like"] | None = None
    batch_size: Count | None = None
    learning_rate: Positive = 0.1
    callback: Callback | None = None
    warm_start: bool = False
    backend: Backend | None = None
    model_: CircuitModel = field(init=False)

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}
    _decays: ClassVar[tuple[float, ...]]
    """The weight decays that tuning tries on the linear layer, smoothest first."""
    _tuning_tol: ClassVar[float]
    """The `tol` of the fits that tuning makes, which need not go as far as the final one."""

    @abstractmethod
    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses:
        """Each row's loss, which training minimises, with its gradient."""

    @abstractmethod
    def _row_scores(self, outputs: Array, data: TrainingData) -> Array:
        """Each held-out row's score, which chooses the encoding unless there is a `scoring`."""

    def _calibrate(self, held_out: Trial | None) -> None:
        """Calibrate a classifier on the chosen encoding's held-out rows. A given map has none."""

    def fit_job(self, data: TrainingData) -> Job[None]:
        """The job that trains. With no map given, it plans for the linear layer, without tuning."""
        start = self._start_job(self._treat_target(data))

        def fit() -> None:
            with self._part("backend").session(start.plan):
                self._train(start.run())

        return CompositeJob(fit, [start])

    def _start_job(self, target: TreatedTarget) -> Job[TrainingJob]:
        """The job that gives the training to run. Its plan includes that training."""
        self._store_target(target)
        training = self._first_training(target.data)
        return CompositeJob(lambda: training, [training])

    def _first_training(self, data: TrainingData) -> TrainingJob:
        """The training of `_first_model`. Tuning may yet put another encoding in its place."""
        # Shots are costly, so under them training goes on from the exact optimum that tuning finds.
        starts_from_tuning = self._chooses_encoding() and not self._part("backend").exact
        warm = self._is_warm_start() or starts_from_tuning
        return TrainingJob(self, self._first_model(data), data, warm)

    def _chooses_encoding(self) -> bool:
        return self.feature_map is None and not self._is_warm_start()

    def _train(self, training: TrainingJob) -> None:
        """Choose the encoding if that is open, calibrate, and run the final training."""
        if self._chooses_encoding():
            training, held_out = encoding.choose(self, training)
            self._calibrate(held_out)
        elif self.feature_map is not None:
            self._calibrate(None)
        self.model_, self.loss_curve_ = training.run()
        self.n_iter_ = len(self.loss_curve_)

    def predict_job(self, X: Array) -> Job[Estimate]:
        return self.model_.decisions(self._part("backend"), X)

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

    def pauli_features(self, X: ArrayLike) -> Array:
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

    def _outputs(self, rows: Array) -> Array:
        return self.predict_job(rows).run().mean

    def _output_std(self, rows: Array) -> Array:
        return np.sqrt(self.predict_job(rows).run().variance)

    def _input_scaling(self) -> Scaling | None:
        return self.scaling_

    def _is_warm_start(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _is_fully_given(self) -> bool:
        return self.feature_map is not None

    def _require_usable_rows(self, X: Array) -> None:
        if self.feature_map is not None:
            self.feature_map.for_rows(X)

    def _ansatz(self, n_qubits: int | None = None) -> Ansatz:
        """The ansatz to follow a map of `n_qubits`. None is for the linear layer: any width."""
        if self.ansatz is not None:
            return self._users_ansatz(n_qubits)
        if n_qubits is None:
            n_qubits = encoding.N_QUBITS
        depth = DEPTH if self.depth is None else self.depth
        return Ansatz.of(n_qubits, depth, self.entanglement, self.readout)

    def _users_ansatz(self, n_qubits: int | None) -> Ansatz:
        """The user's own circuit as the ansatz, if the other parameters and the map allow it."""
        has_default_pairs = isinstance(self.entanglement, str) and self.entanglement == "linear"
        if self.depth is not None or not has_default_pairs:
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
            n_qubits = feature_map.checked_encode(data.X[:1]).n_qubits
            model = CircuitModel.blank(feature_map, self._ansatz(n_qubits), data)
        elif self._is_warm_start():  # it keeps the encoding that the last fit chose
            last = self.model_
            scaling = None if last.scaling is None else last.scaling.widened(data.X)
            model = replace(last, ansatz=self._ansatz(last.ansatz.n_qubits), scaling=scaling)
        else:
            model = encoding.linear_layer(self._ansatz(), data, self._decays[0])
        if self._is_warm_start():
            return self._with_last_weights(model, data)
        return model

    def _with_last_weights(self, model: CircuitModel, data: TrainingData) -> CircuitModel:
        """The model with the last fit's weights, which need the same circuit and classes."""
        last = self.model_
        last_classes = self.classes_ if data.classifies else None
        needed = _outline(last.ansatz, last_classes)
        found = _outline(model.ansatz, data.classes)
        if found != needed:
            raise ValueError(
                f"A warm start needs {needed} of the last fit; got {found}. Set warm_start=False."
            )
        return replace(model, theta=last.theta, bias=last.bias, gain=last.gain)


def _outline(ansatz: Ansatz, classes: Array | None) -> str:
    """All that a warm start cannot change, in words: to compare, and to show if it differs."""
    size = f"{ansatz.shape[0]} weights" if ansatz.template else f"depth {ansatz.depth}"
    labels = "" if classes is None else f"the classes {classes.tolist()}, "
    return f"{labels}{size} and {ansatz.n_qubits} qubits"
