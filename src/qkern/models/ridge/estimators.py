"""Kernel ridge models: exact on few rows, and streamed past landmarks on many."""

from dataclasses import KW_ONLY, field
from typing import Annotated, cast

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from qkern._utils.params import POSITIVE, Auto, Count, between, parametrized
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator
from qkern.models.base import ClassWeight
from qkern.models.mixins import Classifier, Regressor
from qkern.models.ridge.penalties import Ridge
from qkern.models.ridge.solver import LearnedLandmarkSolver, RidgeSolution, RidgeSolver
from qkern.models.self_tuning import SelfTuningMachine
from qkern.models.solver import GivenKernel, Solution, Solver


@parametrized
class _KernelRidge(SelfTuningMachine):
    """The parameters that the regressor and the classifier share, and their solver."""

    _: KW_ONLY
    alpha: Annotated[ArrayLike, POSITIVE, "array-like"] | Auto = "auto"
    n_landmarks: Count | Auto = "auto"
    learn_landmarks: bool = False
    fit_shots: Annotated[int, between(2, None, "left")] | None = None
    repair: bool = True
    alpha_: Ridge = field(init=False)

    def _store_solution(self, solution: Solution) -> None:
        super()._store_solution(solution)
        self.alpha_ = cast(RidgeSolution, solution).alpha

    def _is_fully_given(self) -> bool:
        return self._has_one_kernel() and not isinstance(self.alpha, str)

    def _solver(self, data: TrainingData, kernel: GivenKernel) -> Solver:
        rng = generator(self.random_state)
        if self.learn_landmarks:
            return LearnedLandmarkSolver(
                data,
                kernel,
                alpha=self.alpha,
                n_landmarks=self.n_landmarks,
                fit_shots=self.fit_shots,
                rng=rng,
            )
        if self.fit_shots is not None:
            raise ValueError("fit_shots needs learn_landmarks=True. Otherwise set it to None.")
        return RidgeSolver(
            data,
            kernel,
            alpha=self.alpha,
            n_landmarks=self.n_landmarks,
            repair=self.repair,
            rng=rng,
        )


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
    max_rows : if there are more rows, only a stratified sample of `max_rows` is used, and measured.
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

    def _calibrates(self) -> bool:
        return self.probability
