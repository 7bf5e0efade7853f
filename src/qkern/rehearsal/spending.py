"""Ways to spend a number of shots on a model with a given fidelity kernel."""

import math
from typing import Any, NamedTuple

from sklearn.base import clone, is_classifier

from qkern.backends.device.errors import MOST_EXECUTIONS
from qkern.backends.mitigation import Mitigation
from qkern.kernels.fidelity import FidelityKernel
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.ridge.learned_landmarks import LEARNED_LANDMARKS, pilot_rows
from qkern.models.svm.estimators import QuantumSVC, QuantumSVR

LANDMARKS = LEARNED_LANDMARKS, 32, 4
"""Numbers of landmarks. Many classes need many, and few shots go further on few."""
_FEWEST_SHOTS = 2
"""For a circuit. One shot would not show its own variance."""
_MOST_RATIO = 10


class Spending(NamedTuple):
    description: str
    model: Any
    """Unfitted, with the given map, scaling and mitigation. Its penalty is left to tuning."""


def spendings(model: Any, n_rows: int, n_predict: int, total_shots: int) -> list[Spending]:
    """The most promising first. Each fits n_rows and predicts n_predict within total_shots.

    The last, if the shots reach, is the model itself at equal shots on all pairs. The others are
    ridge models, since an SVM needs all pairs.
    """
    sizes = n_rows, n_predict, int(total_shots)
    learned = dict.fromkeys(min(count, n_rows) for count in LANDMARKS)
    found = [on_learned_landmarks(model, count, *sizes) for count in learned]
    return [spending for spending in (*found, on_all_pairs(model, *sizes)) if spending]


def on_all_pairs(model: Any, n_rows: int, n_predict: int, total: int) -> Spending | None:
    circuits = _Circuits(_mitigation(model), n_rows, n_predict).on_all_pairs()
    whole = (
        clone(model).set_params(C="auto")
        if hasattr(model, "C")
        else _as_ridge(model).set_params(n_landmarks=n_rows)
    )
    return _equally(whole, "all pairs", circuits, total)


class _Circuits(NamedTuple):
    """How many a fit and its predictions take at most, with those of mitigation."""

    mitigation: Mitigation
    n_rows: int
    n_predict: int

    def on_learned(self, count: int) -> tuple[int, int]:
        """Those of the fit, and those of the predictions."""
        fit = self._among(pilot_rows(self.n_rows, count)) + self._between(self.n_rows, count)
        return fit, self._between(self.n_predict, count)

    def on_all_pairs(self) -> int:
        """Under shots, every row may be a support vector."""
        return self._among(self.n_rows) + self._between(self.n_predict, self.n_rows)

    def _among(self, count: int) -> int:
        return self._mitigated(count * (count + 1) // 2)

    def _between(self, n_rows: int, count: int) -> int:
        survivals = self.mitigation.depolarizing * (n_rows + count)
        return self._mitigated(n_rows * count + survivals) if n_rows else 0

    def _mitigated(self, circuits: int) -> int:
        """A job may also run a probe row, and calibrate the readout at each scale."""
        readout, scales, _, bit_flip = self.mitigation
        return len(scales) * (circuits + (bit_flip or len(scales) > 2) + 2 * readout)


def on_learned_landmarks(
    model: Any, count: int, n_rows: int, n_predict: int, total: int
) -> Spending | None:
    counts, count = _Circuits(_mitigation(model), n_rows, n_predict), min(count, n_rows)
    ridge = _as_ridge(model).set_params(learn_landmarks=True, n_landmarks=count)
    name, (fit, predict) = f"{count} learned landmarks", counts.on_learned(count)
    # The errors of training rows average out, and those of a new row do not.
    ratio = min(3 * math.sqrt(counts.n_rows / max(counts.n_predict, 1)), _MOST_RATIO)
    fit_shots = max(int(total / (fit + ratio * predict)), _FEWEST_SHOTS)
    spare = (total - fit * fit_shots) // max(predict, 1)
    shots = min(spare, _MOST_RATIO * fit_shots, MOST_EXECUTIONS)
    if counts.mitigation != Mitigation() or shots <= fit_shots:
        return _equally(ridge, name, fit + predict, total)
    return Spending(
        f"{name}, at {fit_shots:,} shots a circuit to fit and {shots:,} to predict",
        ridge.set_params(fit_shots=fit_shots, kernel__backend__shots=shots),
    )


def _equally(model: Any, name: str, circuits: int, total: int) -> Spending | None:
    if (shots := min(int(total) // circuits, MOST_EXECUTIONS)) < _FEWEST_SHOTS:
        return None
    description = f"{name}, at {shots:,} shots a circuit"
    return Spending(description, model.set_params(kernel__backend__shots=shots))


def _as_ridge(model: Any) -> Any:
    """With the model's settings, but for those of its penalty and its spending."""
    ridge = QuantumRidgeClassifier() if is_classifier(model) else QuantumRidge()
    given = clone(model).get_params(deep=False)
    chosen = {"alpha", "n_landmarks", "learn_landmarks", "fit_shots"}
    kept = given.keys() & ridge.get_params(deep=False).keys() - chosen
    return ridge.set_params(**{name: given[name] for name in kept})


def _mitigation(model: Any) -> Mitigation:
    kinds = QuantumSVC, QuantumSVR, QuantumRidge, QuantumRidgeClassifier
    if not isinstance(model, kinds) or not isinstance(model.kernel, FidelityKernel):
        raise ValueError(
            "Spending is chosen for a QuantumSVC, QuantumSVR, QuantumRidge or "
            f"QuantumRidgeClassifier with one FidelityKernel as its kernel; got {model!r}."
        )
    backend = model.kernel._part("backend")
    return Mitigation.parse(backend.mitigation, backend.zne_scales)
