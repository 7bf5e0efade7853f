"""Linear models and trees. scikit-learn fits them, and they are kept as plain arrays."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice, product
from typing import Any, ClassVar, Literal

import numpy as np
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
from qkern.learning.splitting import generator
from qkern.models.base import ClassWeight, Estimator
from qkern.models.classical.trees import Trees
from qkern.models.targets import with_scaled_target, without_outliers

TREE_STEP = 8
_TUNING_ROWS, _FOLDS, _FOREST_TREES, _NEWTON_WEIGHTS = 1000, 3, 100, 150


def _classifies(model: "_Baseline") -> bool:
    return model.task == CLASSIFICATION


@parametrized
class _Baseline(Estimator):
    """It chooses a shape and a value along a path, its columns' scaling, and a target's scale."""

    task: Literal["classification", "regression"] = "classification"
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_folds: Count = _FOLDS
    """How many of the folds tuning uses."""

    shapes: ClassVar[Sequence[Any]] = [None]
    values: ClassVar[Sequence[Any]] = [None]

    @abstractmethod
    def _fitted(self, data: TrainingData, shape: Any, value: Any) -> Any:
        """A function from scaled rows to outputs: shape (rows, 1), or (rows, classes)."""

    def _path(self, data: TrainingData, shape: Any, X: Array) -> Iterator[Array]:
        """The outputs for X at each of `values`."""
        return (self._fitted(data, shape, value)(X) for value in self.values)

    def _scalings(self, X: Array) -> list[Scaling]:
        return [Scaling.robust(X)]

    def fit_job(self, data: TrainingData) -> Job[Any]:
        return CompositeJob(lambda: self._fit(without_outliers(data)))

    def predict_job(self, X: Array) -> Job[Any]:
        return CompositeJob(lambda: _squeezed(self.function_(self.scaling_(X))))

    def predict(self, X: Any) -> Array:
        outputs = self.predict_job(self._new_rows(X)).run()
        if _classifies(self):
            return self.classes_[class_scores(outputs).argmax(axis=1)]
        return self.target_scaling_.inverse(outputs) if self.target_scaling_ else outputs

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Array:
        return probabilities(self.predict_job(self._new_rows(X)).run())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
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
        rng = generator(self.random_state)
        sample = data.take(rows := data.subsample(_TUNING_ROWS, rng))
        folds = [f for f in sample.folds(rng, _FOLDS)[: self.n_folds] if np.ptp(sample.y[f[0]])]
        targets = [data] if (scaled := with_scaled_target(data)) is data else [data, scaled]
        candidates = list(product(self._scalings(data.X), targets, self.shapes))

        def validate(candidate: tuple[Scaling, TrainingData, Any]) -> Iterator[Trial]:
            scaling, target, shape = candidate
            own = replace(target.take(rows), X=scaling(sample.X))
            paths = [
                [
                    _for_all_classes(each, own.take(a))
                    for each in self._path(own.take(a), shape, own.X[b])
                ]
                for a, b in folds
            ]
            held_out = sample.take(np.concatenate([test for _, test in folds]))
            for value, outputs in zip(self.values, own.unscaled(np.hstack(paths)), strict=True):
                scores = row_scores(outputs, held_out)
                yield Trial({"shape": shape, "value": value}, held_out, outputs, scores, candidate)

        has_choice = folds and len(candidates) * len(self.values) > 1
        best = self._select([Family(candidates)], validate) if has_choice else None
        self.scaling_, target, shape = best.fitted if best else candidates[0]
        value = best.params["value"] if best else self.values[len(self.values) // 2]
        self.function_ = self._fitted(replace(target, X=self.scaling_(data.X)), shape, value)
        self.target_scaling_ = target.target_scaling


def _squeezed(outputs: Array) -> Array:
    outputs = outputs.reshape(len(outputs), -1)
    if outputs.shape[1] > 2:
        return outputs
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]


def _for_all_classes(outputs: Array, train: TrainingData) -> Array:
    return among_classes(_squeezed(outputs), np.unique(train.y), train.n_classes)


@dataclass
class Hyperplanes:
    coef: Array
    intercept: Array

    def __call__(self, X: Array) -> Array:
        return X @ self.coef.T + self.intercept


@parametrized
class Linear(_Baseline):
    """Logistic regression, or ridge."""

    values = np.geomspace(1e3, 1e-4, 11).tolist()

    def _scalings(self, X: Array) -> list[Scaling]:
        """Drawing in a tail tames outliers, but bends a line."""
        robust = Scaling.robust(X)
        return [Scaling.standard(X), *([] if robust.knots is None else [robust])]

    def _fitted(self, data: TrainingData, shape: None, value: float) -> Hyperplanes:
        return self._solved(self._solver(data, 500), data, value)

    def _path(self, data: TrainingData, shape: None, X: Array) -> Iterator[Array]:
        solver = self._solver(data, 60)
        return (self._solved(solver, data, penalty)(X) for penalty in self.values)

    def _solver(self, data: TrainingData, most_steps: int) -> Any:
        if not data.classifies:
            return Ridge()
        is_small = data.X.shape[1] * data.targets.shape[1] <= _NEWTON_WEIGHTS
        solver = "newton-cholesky" if is_small else "lbfgs"
        return LogisticRegression(solver=solver, warm_start=True, max_iter=most_steps)

    def _solved(self, solver: Any, data: TrainingData, penalty: float) -> Hyperplanes:
        # Lighter rows give the same fit as a heavier penalty. The parameter for the penalty stays
        # at 1, since logistic regression calls it C up to scikit-learn 1.9, and alpha after.
        solver.fit(data.X, data.y, sample_weight=data.weights / penalty)
        return Hyperplanes(np.array(solver.coef_, ndmin=2), np.array(solver.intercept_))


@parametrized
class Boosting(_Baseline):
    """Trees of two sizes, in up to 10·`step` rounds. Under TREE_STEP, they learn faster."""

    _: KW_ONLY
    step: Count = TREE_STEP

    shapes, values = (4, 24), range(1, 11)

    def _fitted(self, data: TrainingData, shape: int, value: int) -> Trees:
        return Trees.of_boosting(self._solved(data, shape, value))

    def _path(self, data: TrainingData, shape: int, X: Array) -> Iterator[Array]:
        model = self._solved(data, shape, len(self.values))
        stages = model.staged_decision_function(X) if data.classifies else model.staged_predict(X)
        return islice(map(np.copy, stages), self.step - 1, None, self.step)

    def _solved(self, data: TrainingData, shape: int, value: int) -> Any:
        kind = HistGradientBoostingClassifier if data.classifies else HistGradientBoostingRegressor
        model = kind(
            learning_rate=0.2 if self.step >= TREE_STEP else 0.35,
            max_iter=value * self.step,
            max_leaf_nodes=shape,
            min_samples_leaf=min(10, 2 + len(data) // 50),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=self.random_state or 0,
        )
        if not np.ptp(data.weights):
            return model.fit(data.X, data.y)
        # With weights, scikit-learn's own binning would take ten times as long as the trees.
        X = np.column_stack([_binned(column, model.max_bins) for column in data.X.T])
        return model.fit(X, data.y, sample_weight=data.weights)


def _binned(column: Array, count: int) -> Array:
    """Each value as the nearest of so many quantiles. Trees split halfway between those too."""
    if len(np.unique(column)) <= count:
        return column
    levels = np.unique(np.quantile(column, np.linspace(0, 1, count), method="nearest"))
    return levels[(levels[1:] / 2 + levels[:-1] / 2).searchsorted(column)]


@dataclass
class Votes:
    """A forest's shares as logarithms, with a tenth of a vote more for each class."""

    trees: Trees

    def __call__(self, X: Array) -> Array:
        return np.log(self.trees(X) + 0.1 / len(self.trees.roots))


@parametrized
class Forest(_Baseline):
    """A random forest, with Breiman's share of the columns for each split."""

    def _fitted(self, data: TrainingData, shape: None, value: None) -> Any:
        kind = RandomForestClassifier if data.classifies else RandomForestRegressor
        share = "sqrt" if data.classifies else -(-data.X.shape[1] // 3)
        forest = kind(_FOREST_TREES, max_features=share, random_state=self.random_state or 0)
        weights = data.weights if np.ptp(data.weights) else None
        trees = Trees.of_forest(forest.fit(data.X, data.y, sample_weight=weights))
        return Votes(trees) if data.classifies else trees
