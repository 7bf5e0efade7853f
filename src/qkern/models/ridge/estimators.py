"""Kernel ridge models: exact on few rows, and streamed past landmarks on many."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np
from sklearn.base import MultiOutputMixin

from qkern._utils.params import POSITIVE, Auto, Count, between, parametrized
from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.training.weights import TargetNoise
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.splitting import Fold, generator
from qkern.models.base import ClassWeight
from qkern.models.many_classes import near_classes
from qkern.models.mixins import Classifier, Regressor
from qkern.models.ridge.landmarks import (
    LandmarkRidge,
    LeaveOneOut,
    given_ridge,
    own_ridges,
    usable_ridges,
)
from qkern.models.ridge.learned_landmarks import LEARNED_LANDMARKS, LearnedLandmarks
from qkern.models.self_tuning import SelfTuningMachine, learns_weights
from qkern.models.tuning import Settings, Validation

ALPHA_GRID = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
_MOST_EXACT_ROWS, _LANDMARKS = 4000, 1000
_TUNING_ROWS, _TUNING_CLASSES = 800, 150
_FACTORS = (20, 4, 1, 0.25, 0.04, 0.004)


@parametrized
class _KernelRidge(SelfTuningMachine):
    _: KW_ONLY
    alpha: Annotated[Any, POSITIVE, "array-like"] | Auto = "auto"
    n_landmarks: Count | Auto = "auto"
    learn_landmarks: bool = False
    fit_shots: Annotated[int, between(2, None, "left")] | None = None
    repair: bool = True

    def _matrices(self, data: TrainingData) -> LandmarkRidge | LearnedLandmarks:
        if self.learn_landmarks:
            count = LEARNED_LANDMARKS if isinstance(self.n_landmarks, str) else self.n_landmarks
            rng = generator(self.random_state)
            return LearnedLandmarks(data, self.kernel, count, self.fit_shots, rng)
        if self.fit_shots:
            raise ValueError("fit_shots needs learn_landmarks=True. Otherwise set it to None.")
        auto = len(data) if len(data) <= _MOST_EXACT_ROWS else _LANDMARKS
        count = auto if isinstance(self.n_landmarks, str) else self.n_landmarks
        return LandmarkRidge(data, data.subsample(count, generator(self.random_state)), self.repair)

    def _settings(self, data: TrainingData) -> Settings:
        if not isinstance(self.alpha, str):
            return [{"alpha": given_ridge("alpha", self.alpha, data, positive=True)}]
        unit = float(data.weights.mean()) * self._amplitude()
        return [
            {"alpha": unit * alpha} for alpha in usable_ridges(ALPHA_GRID, self.kernel).tolist()
        ]

    def _validation(
        self, data: TrainingData, matrices: Any, rng: np.random.Generator
    ) -> Validation:
        # A given kernel is tuned among the landmarks, whose matrix the fit needs anyway.
        is_fixed = (
            self.kernel is not None and not self.learn_landmarks and not learns_weights(self.kernel)
        )
        return _RidgeValidation(
            data.take(matrices.own) if is_fixed else data, self._settings(data), rng
        )

    def _validate(self, validation: Any, matrices: Any, kernel: Kernel) -> Any:
        if not self.learn_landmarks:
            return validation.validate(kernel, matrices.block(kernel, validation.among_all))
        # Few landmarks make it cheap to tune on many rows, whose values the fit needs anyway.
        alphas = [setting["alpha"] for setting in validation.settings()]
        held_out = LeaveOneOut(matrices.sample, alphas, _row_scores)
        features = matrices.features(kernel)[matrices.sampled]
        return held_out.trials(held_out.of_features(features), "alpha", kernel=kernel)

    def _fit(self, data: TrainingData, given: list[Kernel], matrices: Any) -> None:
        self.kernel_, self.alpha_ = self._choose(data, given, matrices).values()
        coef, self.intercept_ = matrices.solve(self.kernel_, self.alpha_)
        self.support_, self.support_vectors_, coef = matrices.support(coef)
        self.dual_coef_ = coef[:, 0] if coef.shape[1] == 1 else coef


class _RidgeValidation(Validation):
    """By leave-one-out. The folds only say which rows a kernel's weights have not seen."""

    def __init__(self, data: TrainingData, grid: Settings, rng: np.random.Generator) -> None:
        near, self.pool = near_classes(data, _TUNING_CLASSES, rng)
        self.rows = self.pool.subsample(_TUNING_ROWS, rng)
        self.sample, self.among_all = self.pool.take(self.rows), near[self.rows]
        self.grid, self.folds = grid, self.sample.folds(rng, 3)

    def settings(self, noise: TargetNoise | None = None) -> Settings:
        return self.grid

    def settings_around(self, noise: TargetNoise) -> tuple[Settings, int]:
        if len(self.grid) == 1:
            return self.grid, 0
        alpha = noise.ridge * float(self.pool.weights.mean())
        return [{"alpha": factor * alpha} for factor in _FACTORS], _FACTORS.index(1)

    def held_out(self, gram: Array, settings: Settings, folds: Sequence[Fold]) -> Array:
        alphas = [setting["alpha"] for setting in settings]
        outputs = LeaveOneOut(self.sample, alphas, _row_scores).of_gram(gram)
        if len(folds) == 1:
            outputs[:, np.delete(np.arange(len(self.sample)), folds[0][1])] = 0
        return outputs[..., 0] if outputs.shape[2] == 1 else outputs

    def trials(self, kernel: Kernel, settings: Settings, outputs: Array) -> Iterator[Trial]:
        yield from super().trials(kernel, settings, outputs)
        for alphas, own in own_ridges([each["alpha"] for each in settings], outputs, self.sample):
            yield Trial({"kernel": kernel, "alpha": alphas}, self.sample, own, self.row_scores(own))

    def row_scores(self, outputs: Array) -> Array:
        return _row_scores(outputs, self.sample)


def _row_scores(outputs: Array, data: TrainingData) -> Array:
    """For classes, one less the squared hinge loss, which is smoother than accuracy."""
    if not data.classifies:
        return row_scores(outputs, data)
    shortfalls = np.maximum(1 - data.targets * outputs.reshape(data.targets.shape), 0)
    return 1 - np.square(shortfalls).mean(axis=1)


@parametrized
class QuantumRidge(MultiOutputMixin, Regressor, _KernelRidge):
    """Minimises Σ w_i·(f(x_i) − y_i)² + α·‖f − b‖², in the kernel's norm.

    y may have a column for each of several outputs, which share the kernel and its matrix. Tuning
    may give each its own α.

    Parameters
    ----------
    kernel : used exactly as given, or a list to choose from. With None, the model scales the
        columns and chooses among its own. "precomputed" is as in `QuantumSVC`.
    alpha : used exactly as given, or "auto" to choose it by leave-one-out on a subsample. Several
        outputs may have one each.
    n_landmarks : the rows that f is built from. With no more rows than that the fit is exact.
        Otherwise the rows stream past, in time and memory linear in their number. "auto" is exact
        up to 4,000 rows, and then takes 1,000.
    learn_landmarks : for a `FidelityKernel` with few shots. The landmarks, 12 by default, are then
        no rows, but the points where shots tell most about the target. The penalty is α·‖c‖².
    fit_shots : with learned landmarks, the shots for each circuit of a fit. Predictions take the
        backend's.
    max_rows : if there are more rows, only a stratified sample of so many is used, and measured.
    repair : whether a sampled, noisy or precomputed training matrix is made positive semidefinite.
    scoring : what tuning maximises: a scorer of scikit-learn's, or its name. None is R².
    random_state : seeds the landmarks and the subsample.
    robust_target : whether to leave out far targets that held-out rows do not explain, and to learn
        a skewed target on a logarithmic scale if that predicts better. "auto" does so unless both
        the kernel and the penalty are given.

    Attributes
    ----------
    kernel_, alpha_, cv_results_, best_index_ : what was chosen, and from what.
    support_, support_vectors_, dual_coef_, intercept_ : the landmarks, and the solution.
    outliers_, target_scaling_ : the rows that were left out, and the target's scale or None.
    """


@parametrized
class QuantumRidgeClassifier(Classifier, _KernelRidge):
    """`QuantumRidge` on targets of +1 for a row's class and −1 for the others.

    It is the classifier for more rows than an SVM's matrix allows. `class_weight` and
    `probability` are those of `QuantumSVC`. With no `scoring`, it tunes by the squared hinge loss.
    """

    _: KW_ONLY
    class_weight: ClassWeight = None
    probability: bool = False

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`; for more classes, a score for each."""
        return self._outputs(X)
