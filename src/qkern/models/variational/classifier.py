"""The variational classifier."""

from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import Positive, one_of, parametrized
from qkern._utils.rows import Array
from qkern.learning.calibration import probabilities
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.models.base import ClassWeight
from qkern.models.mixins import Classifier
from qkern.models.variational.base import VariationalModel
from qkern.models.variational.losses import LOSSES, RowLosses


@parametrized
class VariationalClassifier(Classifier, VariationalModel):
    """Decides by the sign of <Φ(x)|W(θ)† f W(θ)|Φ(x)> + b. More classes get a circuit each.

    Parameters
    ----------
    feature_map : prepares |Φ(x)> from X, untouched. With None, X may be any raw columns: a
        trained linear layer turns them into RY angles, on four qubits or on those of the ansatz.
    ansatz : W, as a Qiskit circuit whose parameters are θ. It is as wide as the feature map.
    depth : with no ansatz, W is `depth` + 1 layers of RY and RZ on each qubit, with CZ gates
        between them. None is 3.
    entanglement : the pairs of those CZ gates: "linear", "circular", "full" or a list.
    readout : f. "parity", "first" (Z of qubit 0), a truth table over the outcomes, or a function
        of the outcome's number. True counts for the later class.
    bias : whether b is trained, or stays 0.
    loss : "logistic", log(1 + exp(−s·y·decision)), or the paper's "sigmoid" with R = 2s².
    sharpness : s.
    optimizer : "lbfgs", "adam", "spsa" or "cobyla". "auto" is SPSA under shots or noise, else Adam
        with a `batch_size`, else L-BFGS.
    max_iter, tol : the most steps of each start, and the relative fall in loss that is progress.
    n_restarts : how many random starts to take the best of. There is always at least one.
    initial_point : θ for a single start, in place of random ones: for all circuits, or for each.
    batch_size : rows for each step of Adam and SPSA. The other two always use every row.
    learning_rate : about how far an angle moves in the first steps of Adam and SPSA.
    callback : called with a `Step` after each step. It ends the fit by returning True.
    warm_start : whether `fit` goes on from the last fit, in one start.
    class_weight : a dict of weights, or "balanced".
    backend : where the circuits run. Setting it on a fitted model moves prediction there.
    scoring : what chooses the encoding: a scorer, or its name. None is the Brier score.

    Attributes
    ----------
    feature_map_, scaling_ : the encoding. The scaling is None if the map sees X as it is.
    cv_results_, best_index_ : the encodings that were tried, if no map was given.
    theta_ : of shape (circuits, parameters), in the order of `ansatz.parameters`; or, with no
        ansatz, (circuits, depth + 1, qubits, 2).
    bias_ : of shape (circuits,).
    temperature_ : of `predict_proba`'s softmax. It is fitted on held-out rows if the encoding was
        learned. Otherwise it is 1/`sharpness`, as the logistic loss trains it.
    n_iter_, loss_curve_ : of the best start.
    """

    _: KW_ONLY
    bias: bool = True
    loss: Annotated[str, one_of(*LOSSES)] = "logistic"
    sharpness: Positive = 10.0
    class_weight: ClassWeight = None

    _most_classes = 128  # not tuned; a fit then takes minutes
    _decays = (30.0, 3.0, 0.3)  # not tuned; all are tried, as the score has several peaks
    _tuning_tol = 4e-2  # not tuned; it trades tuning's time against how well it ranks

    def decision_function(self, X: ArrayLike) -> Array:
        """<f> + b: shape (rows,) for two classes, positive for the later, else (rows, classes)."""
        return self._outputs(self._new_rows(X))

    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses:
        return LOSSES[self.loss](means, bias, targets, self.sharpness)

    def _row_scores(self, outputs: Array, data: TrainingData) -> Array:
        """Minus the Brier loss, which varies less than accuracy, and forgives a confident miss."""
        errors = probabilities(outputs, 1 / self.sharpness)
        errors[np.arange(len(errors)), data.y] -= 1
        return -np.square(errors).sum(axis=1)

    def _calibrate(self, held_out: Trial | None) -> None:
        self.temperature_ = 1 / self.sharpness if held_out is None else held_out.temperature()
