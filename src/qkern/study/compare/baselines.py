"""The models from scikit-learn. Each tries 20 candidates or more, as a kernel does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.models.targets import with_scaled_target, without_outliers
from qkern.selection.data import TrainingData
from qkern.selection.scoring import Trial, row_scores
from qkern.selection.select import Family, select
from qkern.selection.splitting import generator

TREE_STEP = 8
_TUNING_ROWS, _FOLDS = 1000, 3


@dataclass
class _Baseline:
    """A subclass has `fitted(data, shape, value)`, and `path`, which predicts for all values."""

    task: str
    class_weight: str | None
    random_state: int
    n_folds: int = _FOLDS
    """How many of the folds tuning uses."""

    shapes: ClassVar[Sequence[Any]]
    values: ClassVar[Sequence[float]]
    fitted: ClassVar[Any]
    path: ClassVar[Any]

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        """It also chooses its columns' scaling, and whether to scale a target as our models do."""
        data = TrainingData.of(X, y, self.task, None, groups, self.class_weight)
        data, rng = without_outliers(data.sorted()), generator(self.random_state)
        sample = data.take(rows := data.subsample(_TUNING_ROWS, rng))
        folds = [f for f in sample.folds(rng, _FOLDS)[: self.n_folds] if np.ptp(sample.y[f[0]])]
        targets = [data] if (scaled := with_scaled_target(data)) is data else [data, scaled]
        candidates = list(product(self.scalings(data.X), targets, self.shapes))

        def validate(candidate: tuple[Scaling, TrainingData, Any]) -> Iterator[Trial]:
            scaling, target, shape = candidate
            own = replace(target.take(rows), X=scaling(sample.X))
            paths = [[*self.path(own.take(a), shape, own.X[b])] for a, b in folds]
            held_out = sample.take(np.concatenate([test for _, test in folds]))
            for value, guesses in zip(self.values, own.unscaled(np.hstack(paths)), strict=True):
                outputs = np.eye(data.n_classes)[guesses] if data.classifies else guesses
                scores = row_scores(outputs, held_out)
                yield Trial({"value": value}, held_out, outputs, scores, candidate)

        best = select([Family(candidates)], validate).best if folds else None
        self.scaling, target, shape = best.fitted if best else candidates[0]
        value = best.params["value"] if best else self.values[0]
        self.model = self.fitted(replace(target, X=self.scaling(data.X)), shape, value)
        self.classes, self.unscaled = data.classes, target.unscaled
        return self

    def predict(self, X: Array) -> Array:
        guesses = self.model.predict(self.scaling(X))
        return self.unscaled(guesses) if self.classes is None else self.classes[guesses]

    def scalings(self, X: Array) -> list[Scaling]:
        return [Scaling.robust(X)]


class Linear(_Baseline):
    shapes, values = [None], np.geomspace(1e3, 1e-4, 20).tolist()

    def scalings(self, X: Array) -> list[Scaling]:
        """Drawing in a tail tames outliers, but bends a line."""
        robust = Scaling.robust(X)
        return [Scaling.standard(X), *([] if robust.knots is None else [robust])]

    def fitted(self, data: TrainingData, shape: None, value: float) -> Any:
        model = LogisticRegression(C=1 / value, max_iter=500) if data.classifies else Ridge(value)
        return model.fit(data.X, data.y, sample_weight=data.weights)

    def path(self, data: TrainingData, shape: None, X: Array) -> Iterator[Array]:
        warm = LogisticRegression(warm_start=True, max_iter=60)
        for penalty in self.values:
            model = warm.set_params(C=1 / penalty) if data.classifies else Ridge(penalty)
            yield model.fit(data.X, data.y, sample_weight=data.weights).predict(X)


@dataclass
class Boosting(_Baseline):
    """Trees of two sizes, in up to 10·`step` rounds. Under TREE_STEP, they learn faster."""

    step: int = TREE_STEP
    shapes, values = (4, 24), range(1, 11)

    def fitted(self, data: TrainingData, shape: int, value: int) -> Any:
        kind = HistGradientBoostingClassifier if data.classifies else HistGradientBoostingRegressor
        model = kind(
            learning_rate=0.2 if self.step >= TREE_STEP else 0.35,
            max_iter=value * self.step,
            max_leaf_nodes=shape,
            min_samples_leaf=min(10, 2 + len(data) // 50),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=self.random_state,
        )
        # Weights make scikit-learn's binning many times slower.
        return model.fit(data.X, data.y, sample_weight=data.weights if self.class_weight else None)

    def path(self, data: TrainingData, shape: int, X: Array) -> Iterator[Array]:
        stages = self.fitted(data, shape, len(self.values)).staged_predict(X)
        return islice(stages, self.step - 1, None, self.step)
