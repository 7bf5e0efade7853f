"""Linear models and trees. scikit-learn fits them, and they are kept as plain arrays."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice, product
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from qkern._utils.params import Count, parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.kernels.scaling import Scaling
from qkern.learning.calibration import among_classes, class_scores, probabilities
from qkern.learning.data import CLASSIFICATION, TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.select import Family
from qkern.learning.splitting import Fold, generator
from qkern.models.base import ClassWeight, Estimator
from qkern.models.classical.trees import GradientBoosting, Trees
from qkern.models.targets import with_scaled_target, without_outliers

# Not tuned: these trade time against accuracy. On five small tables, halving or doubling the path's
# steps or a leaf's rows moved the mean score by under 0.001. Half the learning rate lost 0.004, and
# twice the rate 0.015.
TREE_STEP = 8
"""The rounds of boosting between two of the ten lengths that tuning tries."""
_TUNING_ROWS = 1000
"""The number of rows in the sample on which a larger table is tuned."""
_FOLDS = 3
_FOREST_TREES = 100
"""scikit-learn's default."""
_MOST_NEWTON_WEIGHTS = 150
"""Newton's method factors a matrix with a row for each weight. For more, L-BFGS takes over."""
_FINAL_STEPS = 500
"""The most steps of the final logistic regression, which starts from 0."""
_PATH_STEPS = 60
"""The most steps for each penalty in tuning, which starts from the fit of the penalty before."""
_LEARNING_RATE = 0.2
"""Twice scikit-learn's default, as there are no more than 80 rounds."""
_SHORT_LEARNING_RATE = 0.35
"""The rate when `step` allows fewer rounds still."""
_LEAF_ROWS = 10
"""The rows that a boosted leaf must hold. A small table's leaves need 2, and 2% of the table."""
_PRIOR_VOTES = 0.1
"""Each class gets this much of a vote beside the trees', so that no probability is 0."""

ScaledModel = Callable[[Array], Array]
"""A fitted function from scaled rows to outputs, of shape (rows, 1) or (rows, classes)."""


def _classifies(model: "_Baseline") -> bool:
    return model.task == CLASSIFICATION


class _Setup(NamedTuple):
    """A candidate of tuning, which is tried with every one of a model's `values`."""

    scaling: Scaling
    data: TrainingData
    """The training data with its target as it was given, or on another scale."""
    shape: int | None


@parametrized
class _Baseline(Estimator):
    """A classical model that tunes itself by cross-validation.

    It chooses its columns' scaling, its target's scale, one of `shapes` and one of `values`.
    """

    task: Literal["classification", "regression"] = "classification"
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_folds: Count = _FOLDS
    """How many of the folds tuning uses."""

    shapes: ClassVar[Sequence[int | None]] = [None]
    """The settings that each need a fit of their own, such as the sizes of trees."""
    values: ClassVar[Sequence[Any]] = [None]
    """The settings that one fit passes through, such as penalties or numbers of rounds."""

    @abstractmethod
    def _fitted(self, data: TrainingData, shape: Any, value: Any) -> ScaledModel:
        """The model with this shape and value, fitted to data whose rows are scaled."""

    def _path(self, data: TrainingData, shape: Any, X: Array) -> Iterator[Array]:
        """The outputs for X of a model fitted to the data, at each of `values`."""
        return (self._fitted(data, shape, value)(X) for value in self.values)

    def _class_weight(self) -> ClassWeight:
        return self.class_weight

    def _scalings(self, X: Array) -> list[Scaling]:
        """The scalings of the columns that tuning chooses among."""
        return [Scaling.robust(X)]

    def fit_job(self, data: TrainingData) -> Job[None]:
        return CompositeJob(lambda: self._fit(without_outliers(data)))

    def predict_job(self, X: Array) -> Job[Array]:
        return CompositeJob(lambda: _as_decisions(self.function_(self.scaling_(X))))

    def predict(self, X: ArrayLike) -> Array:
        outputs = self.predict_job(self._new_rows(X)).run()
        if _classifies(self):
            return self.classes_[class_scores(outputs).argmax(axis=1)]
        if self.target_scaling_ is None:
            return outputs
        return self.target_scaling_.inverse(outputs)

    @available_if(_classifies)
    def predict_proba(self, X: ArrayLike) -> Array:
        return probabilities(self.predict_job(self._new_rows(X)).run())

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or R² in a regression."""
        metric = accuracy_score if _classifies(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if _classifies(self):
            return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    def _input_scaling(self) -> Scaling:
        return self.scaling_

    def _fit(self, data: TrainingData) -> None:
        setup, value = self._tune(data)
        self.scaling_ = setup.scaling
        scaled = setup.data.with_rows(setup.scaling(data.X))
        self.function_ = self._fitted(scaled, setup.shape, value)
        self.target_scaling_ = setup.data.target_scaling

    def _tune(self, data: TrainingData) -> tuple[_Setup, float | None]:
        """The best setup and value. With nothing to go by, the first setup and the middle value."""
        rng = generator(self.random_state)
        rows = data.subsample(_TUNING_ROWS, rng)
        sample = data.take(rows)
        folds = sample.folds(rng, _FOLDS)[: self.n_folds]
        folds = [(train, test) for train, test in folds if np.ptp(sample.y[train]) > 0]
        setups = self._setups(data)
        if not folds or len(setups) * len(self.values) == 1:
            return setups[0], self.values[len(self.values) // 2]

        held_out = sample.take(np.concatenate([test for _, test in folds]))

        def validate(setup: _Setup) -> Iterator[Trial]:
            scaled = setup.data.take(rows).with_rows(setup.scaling(sample.X))
            paths = [self._held_out_path(scaled, fold, setup.shape) for fold in folds]
            # Outputs go back to the target's own units, in which all setups can be compared.
            outputs_by_value = scaled.unscaled(np.hstack(paths))
            for value, outputs in zip(self.values, outputs_by_value, strict=True):
                params = {"shape": setup.shape, "value": value}
                yield Trial(params, held_out, outputs, row_scores(outputs, held_out), fitted=setup)

        best = self._select([Family(setups)], validate)
        return best.fitted, best.params["value"]

    def _setups(self, data: TrainingData) -> list[_Setup]:
        """Every combination of a scaling, a scale of the target, and a shape."""
        targets = [data]
        rescaled = with_scaled_target(data)
        if rescaled is not data:
            targets.append(rescaled)
        return [_Setup(*choice) for choice in product(self._scalings(data.X), targets, self.shapes)]

    def _held_out_path(self, data: TrainingData, fold: Fold, shape: int | None) -> list[Array]:
        """The decisions for one fold's held-out rows, at each of `values`."""
        train_rows, test_rows = fold
        train = data.take(train_rows)
        seen_classes = np.unique(train.y)
        return [
            among_classes(_as_decisions(outputs), seen_classes, train.n_classes)
            for outputs in self._path(train, shape, data.X[test_rows])
        ]


def _as_decisions(outputs: Array) -> Array:
    """Outputs as one value a row for a regression or two classes, and else a column a class."""
    outputs = outputs.reshape(len(outputs), -1)
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    if outputs.shape[1] == 2:
        return outputs[:, 1] - outputs[:, 0]
    return outputs


@dataclass
class Hyperplanes:
    """A fitted linear model, with a row of coefficients for each output."""

    coef: Array
    intercept: Array

    def __call__(self, X: Array) -> Array:
        return X @ self.coef.T + self.intercept


@parametrized
class Linear(_Baseline):
    """Logistic regression, or ridge."""

    values = np.geomspace(1e3, 1e-4, 11).tolist()  # penalties, each a fifth of the last

    def _scalings(self, X: Array) -> list[Scaling]:
        """Both the standard and the robust one: drawing in a tail tames it, but bends a line."""
        scalings = [Scaling.standard(X)]
        robust = Scaling.robust(X)
        if robust.knots is not None:
            scalings.append(robust)
        return scalings

    def _fitted(self, data: TrainingData, shape: None, value: float) -> Hyperplanes:
        return _solve_linear(_linear_solver(data, _FINAL_STEPS), data, penalty=value)

    def _path(self, data: TrainingData, shape: None, X: Array) -> Iterator[Array]:
        solver = _linear_solver(data, _PATH_STEPS)
        return (_solve_linear(solver, data, penalty)(X) for penalty in self.values)


def _linear_solver(data: TrainingData, most_steps: int) -> Ridge | LogisticRegression:
    """scikit-learn's model for this task. Each fit of a classifier starts from the last."""
    if not data.classifies:
        return Ridge()
    n_weights = data.X.shape[1] * data.targets.shape[1]
    method = "newton-cholesky" if n_weights <= _MOST_NEWTON_WEIGHTS else "lbfgs"
    return LogisticRegression(solver=method, warm_start=True, max_iter=most_steps)


def _solve_linear(
    solver: Ridge | LogisticRegression, data: TrainingData, penalty: float
) -> Hyperplanes:
    """Fit the solver with this penalty, and copy its coefficients out."""
    # Lighter rows give the same fit as a heavier penalty. The parameter for the penalty stays at 1,
    # since logistic regression calls it C up to scikit-learn 1.9, and alpha after.
    solver.fit(data.X, data.y, sample_weight=data.weights / penalty)
    return Hyperplanes(coef=np.array(solver.coef_, ndmin=2), intercept=np.array(solver.intercept_))


@parametrized
class Boosting(_Baseline):
    """Trees of two sizes, in up to 10·`step` rounds. Under TREE_STEP, they learn faster."""

    _: KW_ONLY
    step: Count = TREE_STEP

    shapes = (4, 24)  # the leaves of a tree: for nearly additive targets, and for interactions
    values = range(1, 11)  # the rounds, in steps

    def _fitted(self, data: TrainingData, shape: int, value: int) -> Trees:
        return Trees.of_boosting(self._boost(data, n_leaves=shape, n_steps=value))

    def _path(self, data: TrainingData, shape: int, X: Array) -> Iterator[Array]:
        model = self._boost(data, n_leaves=shape, n_steps=len(self.values))
        rounds = model.staged_decision_function(X) if data.classifies else model.staged_predict(X)
        # scikit-learn yields the same array after each round.
        return map(np.copy, islice(rounds, self.step - 1, None, self.step))

    def _boost(self, data: TrainingData, n_leaves: int, n_steps: int) -> GradientBoosting:
        """scikit-learn's histogram boosting, fitted for n_steps·`step` rounds."""
        kind = HistGradientBoostingClassifier if data.classifies else HistGradientBoostingRegressor
        model = kind(
            learning_rate=_LEARNING_RATE if self.step >= TREE_STEP else _SHORT_LEARNING_RATE,
            max_iter=n_steps * self.step,
            max_leaf_nodes=n_leaves,
            min_samples_leaf=min(_LEAF_ROWS, 2 + len(data) // 50),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=self.random_state or 0,
        )
        if np.ptp(data.weights) == 0:
            return model.fit(data.X, data.y)
        # With weights, scikit-learn's own binning would take ten times as long as the trees.
        X = np.column_stack([_binned(column, model.max_bins) for column in data.X.T])
        return model.fit(X, data.y, sample_weight=data.weights)


def _binned(column: Array, count: int) -> Array:
    """Each value as the nearest of `count` quantiles. Trees split halfway between those too."""
    if len(np.unique(column)) <= count:
        return column
    levels = np.unique(np.quantile(column, np.linspace(0, 1, count), method="nearest"))
    midpoints = levels[1:] / 2 + levels[:-1] / 2  # a sum could overflow
    return levels[midpoints.searchsorted(column)]


@dataclass
class Votes:
    """A forest's shares of the votes as logarithms, whose softmax is the probabilities."""

    trees: Trees

    def __call__(self, X: Array) -> Array:
        return np.log(self.trees(X) + _PRIOR_VOTES / len(self.trees.roots))


@parametrized
class Forest(_Baseline):
    """A random forest, with Breiman's share of the columns for each split."""

    def _fitted(self, data: TrainingData, shape: None, value: None) -> Votes | Trees:
        seed = self.random_state or 0
        if data.classifies:
            forest = RandomForestClassifier(_FOREST_TREES, max_features="sqrt", random_state=seed)
        else:
            a_third = math.ceil(data.X.shape[1] / 3)
            forest = RandomForestRegressor(_FOREST_TREES, max_features=a_third, random_state=seed)
        weights = data.weights if np.ptp(data.weights) > 0 else None
        trees = Trees.of_forest(forest.fit(data.X, data.y, sample_weight=weights))
        return Votes(trees) if data.classifies else trees
