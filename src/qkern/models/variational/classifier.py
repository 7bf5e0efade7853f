"""The scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import COUNT, COUNT_OR_ZERO, NON_NEGATIVE, POSITIVE, Configurable, one_of
from qkern._utils.rows import Array
from qkern.backends.base import Backend, Estimate
from qkern.backends.plan import Plan
from qkern.backends.simulator import Simulator
from qkern.feature_maps.base import ENTANGLEMENT, FeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.models.base import CLASS_WEIGHT, encode_labels, new_rows, row_weights, training_rows
from qkern.models.multiclass import DecidingClassifier, probabilities
from qkern.models.variational import encoding, hyperplane
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.losses import LOSSES
from qkern.models.variational.measured import MeasuredReadouts
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.objective import Target
from qkern.models.variational.training import Trainer
from qkern.selection.optimizers import OPTIMIZERS, Callback, Optimizer
from qkern.selection.splitting import generator


class VariationalClassifier(DecidingClassifier, Configurable):
    """Decides by the sign of <Φ(x)|W(θ)† f W(θ)|Φ(x)> + b. More classes get a circuit each.

    Parameters
    ----------
    feature_map : prepares |Φ(x)> from X, untouched. With None, X may be any raw columns: a
        trained linear layer turns them into the RY angles of four qubits.
    depth : W is `depth` + 1 layers of RY and RZ on each qubit, with CZ gates between them.
    entanglement : the pairs of those CZ gates: "linear", "circular", "full" or a list.
    readout : f. "parity", "first" (Z of qubit 0), a truth table over the outcomes, or a function
        of the outcome's number. True counts for the later class.
    bias : whether b is trained, or stays 0.
    loss : "logistic", log(1 + exp(−s·y·decision)), or the paper's "sigmoid" with R = 2s².
    sharpness : s.
    optimizer : "lbfgs", "adam", "spsa" or "cobyla". "auto" is SPSA under shots or noise, else Adam
        with a `batch_size`, else L-BFGS.
    max_iter, tol : the most steps of each start, and the fall in loss below which it ends sooner.
    n_restarts : how many random starts to take the best of. There is always at least one.
    batch_size : rows for each step of Adam and SPSA. The other two always use every row.
    learning_rate : about how far an angle moves in the first steps of Adam and SPSA.
    callback : called with a `Step` after each step. It ends the fit by returning True.
    warm_start : whether `fit` goes on from the last fit, in one start.
    class_weight : a dict of weights, or "balanced".
    backend : where the circuits run. Setting it on a fitted model moves prediction there.

    Attributes
    ----------
    feature_map_, scaling_ : the encoding. The scaling is None unless it was learned.
    theta_, bias_ : of shape (circuits, depth + 1, qubits, 2) and (circuits,).
    n_iter_, loss_curve_ : of the best start.
    """

    temperature_: float

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}
    _parameter_constraints = {
        "feature_map": [FeatureMap, None],
        "depth": [COUNT_OR_ZERO],
        "entanglement": ENTANGLEMENT,
        "readout": [one_of("parity", "first"), "array-like", callable],
        "bias": ["boolean"],
        "loss": [one_of(*LOSSES)],
        "sharpness": [POSITIVE],
        "optimizer": [one_of("auto", *OPTIMIZERS)],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE],
        "n_restarts": [COUNT_OR_ZERO],
        "batch_size": [COUNT, None],
        "learning_rate": [POSITIVE],
        "callback": [callable, None],
        "warm_start": ["boolean"],
        "class_weight": CLASS_WEIGHT,
        "backend": [Backend, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        feature_map: FeatureMap | None = None,
        *,
        depth: int = 3,
        entanglement: Any = "linear",
        readout: str | Array | Callable[[int], Any] = "parity",
        bias: bool = True,
        loss: str = "logistic",
        sharpness: float = 10.0,
        optimizer: str = "auto",
        max_iter: int = 250,
        tol: float = 1e-4,
        n_restarts: int = 3,
        batch_size: int | None = None,
        learning_rate: float = 0.1,
        callback: Callback | None = None,
        warm_start: bool = False,
        class_weight: Any = None,
        backend: Backend | None = None,
        random_state: Any = None,
    ) -> None:
        self.feature_map = feature_map
        self.depth = depth
        self.entanglement = entanglement
        self.readout = readout
        self.bias = bias
        self.loss = loss
        self.sharpness = sharpness
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.tol = tol
        self.n_restarts = n_restarts
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.callback = callback
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        warm = self.warm_start and hasattr(self, "model_")
        rows, classes, target = self._training_data(X, y, sample_weight, reset=not warm)
        trainer, rng = self._trainer(), generator(self.random_state)
        temperature = 1 / self.sharpness
        if warm:
            model = self._continued_model(rows, classes, target)
            temperature = self.temperature_ if self.feature_map is None else temperature
        elif self.feature_map is None:
            any_width = isinstance(self.entanglement, str) and isinstance(self.readout, str)
            model, warm, temperature = encoding.find_encoding(
                rows, target, self._ansatz, trainer, any_width, rng
            )
        else:
            model = self._blank_model(rows, target)
        self.model_, descent = trainer.train(model, rows, target, rng, warm=warm)
        self.classes_, self.temperature_ = classes, temperature
        self.loss_curve_, self.n_iter_ = descent.losses, len(descent.losses)
        return self

    def decision_function(self, X: Any) -> Array:
        """<f> + b: shape (rows,) for two classes, positive for the later, else (rows, classes)."""
        return self._decisions(X).mean

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision. It is 0 without them."""
        return np.sqrt(self._decisions(X).variance)

    def predict_proba(self, X: Any) -> Array:
        """The softmax of the decisions over `temperature_`.

        That is fitted on held-out rows if the encoding was learned. Otherwise it is 1/`sharpness`,
        as the logistic loss trains it.
        """
        return probabilities(self.decision_function(X), self.temperature_)

    def plan(self, X: Any, y: Any = None) -> Plan:
        """The cost of predicting X, or with y of fitting, if every step is taken. Nothing runs."""
        if y is None:
            readouts = self._readouts(X)
            return readouts.plan(self.theta_.reshape(1, -1), len(readouts.inputs))
        rows, _, target = clone(self)._training_data(X, y, None, reset=True)
        trainer = self._trainer()
        is_prepared = self.feature_map is None and not trainer.backend.exact
        if is_prepared or (self.warm_start and hasattr(self, "model_")):
            trainer = replace(trainer, n_starts=1)
        model = self._blank_model(rows, target)
        return trainer.plan(model.at(model.random_point(True, generator(0))), rows)

    def pauli_labels(self) -> list[str]:
        """The Pauli strings P_α, in the order of `pauli_weights` and `pauli_features`."""
        check_is_fitted(self)
        return hyperplane.labels(self.model_.ansatz.n_qubits)

    def pauli_weights(self) -> Array:
        """w_α = Tr(W† f W P_α), so that the exact decision is 2⁻ⁿ·Σ w_α·Φ_α(x) + b.

        Shape (4ⁿ,) for two classes, else (classes, 4ⁿ).
        """
        check_is_fitted(self)
        weights = hyperplane.weights(self.model_)
        return weights[0] if len(weights) == 1 else weights

    def pauli_features(self, X: Any) -> Array:
        """The exact Φ_α(x) = <Φ(x)|P_α|Φ(x)>.

        Shape (rows, 4ⁿ), or (rows, classes, 4ⁿ) where each class has learned its own encoding.
        """
        rows = new_rows(self, X)
        features = hyperplane.features(self.model_.for_rows(rows), rows)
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

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Array, Array, Target]:
        """The rows that have any weight, the classes, and the rows' target."""
        rows, y = training_rows(self, X, y, reset=reset)
        weights = row_weights(rows, y, sample_weight, self.class_weight)
        if not weights.any():
            raise ValueError("Every row has a weight of zero, so there is nothing to learn from.")
        if self.feature_map is not None:
            self.feature_map.for_rows(rows)  # it may refuse a row by its number in X
        kept = np.flatnonzero(weights)
        encode_labels(y[kept])
        classes, codes = encode_labels(y)
        target = Target.of(codes, len(classes), weights, self.loss, self.sharpness)
        return rows[kept], classes, target.of_rows(kept)

    def _trainer(self) -> Trainer:
        backend, name = self._part("backend"), self.optimizer
        backend._validate_params()
        if name == "auto":
            name = "spsa" if not backend.exact else "adam" if self.batch_size else "lbfgs"
        optimizer = Optimizer(name, self.max_iter, self.tol, self.learning_rate, self.callback)
        return Trainer(backend, optimizer, max(1, self.n_restarts), self.batch_size, self.bias)

    def _ansatz(self, n_qubits: int) -> Ansatz:
        return Ansatz.of(n_qubits, self.depth, self.entanglement, self.readout)

    def _blank_model(self, rows: Array, target: Target) -> CircuitModel:
        if self.feature_map is None:
            return encoding.linear_layer_model(rows, target, self._ansatz(encoding.N_QUBITS))
        feature_map = clone(self.feature_map).for_rows(rows)
        ansatz = self._ansatz(feature_map.checked_encode(rows[:1]).n_qubits)
        return CircuitModel.blank(feature_map, ansatz, target.signs.shape[1])

    def _continued_model(self, rows: Array, classes: Array, target: Target) -> CircuitModel:
        last = self.model_
        model = last if self.feature_map is None else self._blank_model(rows, target)
        ansatz = self._ansatz(model.ansatz.n_qubits)
        if not np.array_equal(classes, self.classes_) or ansatz.shape != last.ansatz.shape:
            raise ValueError(
                f"A warm start needs the classes {self.classes_.tolist()}, depth "
                f"{last.ansatz.depth} and {last.ansatz.n_qubits} qubits of the last fit; got "
                f"{classes.tolist()}, {ansatz.depth} and {ansatz.n_qubits}. Set warm_start=False."
            )
        return replace(model, ansatz=ansatz, theta=last.theta, bias=last.bias)

    def _readouts(self, X: Any) -> MeasuredReadouts:
        rows = new_rows(self, X)
        return MeasuredReadouts(self._part("backend"), self.model_.for_rows(rows), rows)

    def _decisions(self, X: Any) -> Estimate:
        return self._readouts(X).decisions()
