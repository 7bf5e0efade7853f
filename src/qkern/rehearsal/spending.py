"""Two ways to spend a number of shots on a fidelity kernel: all pairs, or learned landmarks."""

import math
from typing import NamedTuple, cast

from sklearn.base import clone, is_classifier

from qkern.backends.device.errors import MOST_EXECUTIONS
from qkern.backends.mitigation import Mitigation
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.ridge.learned_landmarks import LEARNED_LANDMARKS, pilot_rows
from qkern.models.self_tuning import SelfTuningMachine
from qkern.models.svm.estimators import QuantumSVC, QuantumSVR

LANDMARKS = (LEARNED_LANDMARKS, 32, 4)
"""The numbers of landmarks that a rehearsal tries: the default, and about three times more and
fewer. Many classes need many, and few shots go further on few."""
_FEWEST_SHOTS = 2
"""The fewest shots for a circuit. One shot would not show its own variance."""
_PREDICTION_SHOT_RATIO = 3
"""A prediction's shots over a training circuit's, for as many new rows as training rows. On
Friedman's first problem, half or twice this moves R² by under 0.02."""
_MOST_PREDICTION_SHOT_RATIO = 10
"""The bound on that ratio where new rows are few, so that the fit keeps most of the shots. On the
same problem, half or twice this moves R² by under 0.02."""


class Spending(NamedTuple):
    """A model whose shots are set to fit a budget, and a phrase that says how they are spent."""

    description: str
    model: SelfTuningMachine
    """Unfitted, with the user's map, scaling and mitigation. Its penalty is left to tuning."""


def kernel_of(model: SelfTuningMachine) -> FidelityKernel | ProjectedKernel:
    """The kernel of a model that is being rehearsed, which is of one of these two kinds."""
    return cast(FidelityKernel | ProjectedKernel, model.kernel)


def is_svm(model: SelfTuningMachine) -> bool:
    """Whether the model is a support vector machine, and not a ridge model."""
    return isinstance(model, QuantumSVC | QuantumSVR)


def on_all_pairs(
    model: SelfTuningMachine, n_rows: int, n_predict: int, total_shots: int
) -> Spending | None:
    """The model with equal shots for every pair of rows, or None if the shots are too few.

    The shots cover a fit on `n_rows` rows and `n_predict` predictions.
    """
    counter = _CircuitCounter.of(model)
    # Under shots, every training row may become a support vector.
    n_circuits = counter.gram_matrix(n_rows) + counter.cross_matrix(n_predict, n_rows)
    if is_svm(model):
        model = clone(model).set_params(C="auto")
    else:
        model = _as_ridge(model).set_params(n_landmarks=n_rows)
    return _with_equal_shots(model, "all pairs", n_circuits, total_shots)


def on_learned_landmarks(
    model: SelfTuningMachine, n_landmarks: int, n_rows: int, n_predict: int, total_shots: int
) -> Spending | None:
    """A ridge model that measures rows only against a few landmarks, or None if shots are too few.

    An SVM becomes a ridge model too, since it would need all pairs. The shots cover a fit on
    `n_rows` rows and `n_predict` predictions.
    """
    n_landmarks = min(n_landmarks, n_rows)
    ridge = _as_ridge(model).set_params(learn_landmarks=True, n_landmarks=n_landmarks)
    name = f"{n_landmarks} learned landmarks"
    counter = _CircuitCounter.of(model)
    pilot_circuits = counter.gram_matrix(pilot_rows(n_rows, n_landmarks))
    fit_circuits = pilot_circuits + counter.cross_matrix(n_rows, n_landmarks)
    predict_circuits = counter.cross_matrix(n_predict, n_landmarks)

    # Predictions get more shots: the errors of training rows average out, and a new row's do not.
    ratio = _PREDICTION_SHOT_RATIO * math.sqrt(n_rows / max(n_predict, 1))
    ratio = min(ratio, _MOST_PREDICTION_SHOT_RATIO)
    fit_shots = max(int(total_shots / (fit_circuits + ratio * predict_circuits)), _FEWEST_SHOTS)
    shots_left = total_shots - fit_circuits * fit_shots
    predict_shots = min(
        shots_left // max(predict_circuits, 1),
        _MOST_PREDICTION_SHOT_RATIO * fit_shots,
        MOST_EXECUTIONS,
    )

    # Mitigation is calibrated for one number of shots.
    is_mitigated = counter.mitigation != Mitigation()
    if is_mitigated or predict_shots <= fit_shots:
        return _with_equal_shots(ridge, name, fit_circuits + predict_circuits, total_shots)
    return Spending(
        description=(
            f"{name}, at {fit_shots:,} shots a circuit to fit and {predict_shots:,} to predict"
        ),
        model=ridge.set_params(fit_shots=fit_shots, kernel__backend__shots=predict_shots),
    )


class _CircuitCounter(NamedTuple):
    """Counts the most circuits that a fidelity kernel's matrix takes, with those of mitigation."""

    mitigation: Mitigation

    @classmethod
    def of(cls, model: SelfTuningMachine) -> "_CircuitCounter":
        """The counter for the mitigation of this model's backend."""
        backend = kernel_of(model)._part("backend")
        return cls(Mitigation.parse(backend.mitigation, backend.zne_scales))

    def gram_matrix(self, n_rows: int) -> int:
        """The circuits for some rows against themselves: one triangle, with the diagonal."""
        return self._with_mitigation(n_rows * (n_rows + 1) // 2)

    def cross_matrix(self, n_rows: int, n_centres: int) -> int:
        """The circuits for some rows against other rows, the centres."""
        if n_rows == 0:
            return 0
        n_circuits = n_rows * n_centres
        if self.mitigation.depolarizing:  # it measures each row's overlap with itself
            n_circuits += n_rows + n_centres
        return self._with_mitigation(n_circuits)

    def _with_mitigation(self, n_circuits: int) -> int:
        """The circuits of one job, once mitigation has added its own and repeated them all."""
        n_noise_scales = len(self.mitigation.scales)
        if self.mitigation.bit_flip or n_noise_scales > 2:
            n_circuits += 1  # a probe row
        if self.mitigation.readout:
            n_circuits += 2  # to calibrate the readout of 0 and of 1
        return n_noise_scales * n_circuits


def _with_equal_shots(
    model: SelfTuningMachine, name: str, n_circuits: int, total_shots: int
) -> Spending | None:
    """Share the shots equally among the model's circuits. It is None if each would get too few."""
    shots = min(total_shots // n_circuits, MOST_EXECUTIONS)
    if shots < _FEWEST_SHOTS:
        return None
    return Spending(
        description=f"{name}, at {shots:,} shots a circuit",
        model=model.set_params(kernel__backend__shots=shots),
    )


def _as_ridge(model: SelfTuningMachine) -> QuantumRidge | QuantumRidgeClassifier:
    """A new ridge model with this model's settings, except its penalty, landmarks and shots."""
    ridge = QuantumRidgeClassifier() if is_classifier(model) else QuantumRidge()
    settings = clone(model).get_params(deep=False)
    common_names = settings.keys() & ridge.get_params(deep=False).keys()
    kept_names = common_names - {"alpha", "n_landmarks", "learn_landmarks", "fit_shots"}
    return ridge.set_params(**{name: settings[name] for name in kept_names})
