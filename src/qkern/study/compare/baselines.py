"""The entrants from scikit-learn. Each tries 20 candidates, as a kernel does at its least."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.study.compare.splitting import Rows

_PENALTIES = np.geomspace(1e3, 1e-4, 20).tolist()
_TREE_SIZES, _TREE_COUNTS = (4, 24), 10
TREE_STEP = 8


def floor(rows: Rows) -> Any:
    return (DummyClassifier() if rows.classifies else DummyRegressor()).fit(rows.X, rows.y)


def _best(
    rows: Rows, X: Array, predictions: Callable[..., Iterator[Array]], most_folds: int | None = None
) -> int:
    """The candidate of least held-out loss. `predictions(X, y, weights, X_test)` runs them all."""
    chosen, folds = rows.tuning
    losses = np.zeros(1)
    for fold in folds[:most_folds]:
        train, test = (chosen[part] for part in fold)
        if np.ptp(rows.y[train]):
            guesses = np.array(
                [*predictions(X[train], rows.y[train], rows.weights[train], X[test])]
            )
            errors = guesses != rows.y[test] if rows.classifies else (guesses - rows.y[test]) ** 2
            losses = losses + errors @ rows.weights[test]
    return int(losses.argmin())


def linear(rows: Rows) -> Any:
    scaling = Scaling.standard(rows.X)
    X = scaling(rows.X)

    def new_model() -> Any:
        return LogisticRegression(warm_start=True, max_iter=60) if rows.classifies else Ridge()

    def penalised(model: Any, penalty: float) -> Any:
        return model.set_params(**({"C": 1 / penalty} if rows.classifies else {"alpha": penalty}))

    def predictions(X: Array, y: Array, weights: Array, X_test: Array) -> Iterator[Array]:
        model = new_model()
        for penalty in _PENALTIES:
            yield penalised(model, penalty).fit(X, y, sample_weight=weights).predict(X_test)

    model = penalised(new_model(), _PENALTIES[_best(rows, X, predictions)])
    model.set_params(max_iter=500).fit(X, rows.y, sample_weight=rows.weights)
    return make_pipeline(FunctionTransformer(scaling), model)


def boosting(rows: Rows, *, step: int) -> Any:
    """Up to 10·`step` rounds. Under TREE_STEP, they learn faster and are tuned on one fold."""

    def fitted(size: int, steps: int, X: Array, y: Array, weights: Array) -> Any:
        kind = HistGradientBoostingClassifier if rows.classifies else HistGradientBoostingRegressor
        model = kind(
            learning_rate=0.2 if step >= TREE_STEP else 0.35,
            max_iter=steps * step,
            max_leaf_nodes=size,
            min_samples_leaf=min(10, 2 + len(X) // 50),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=rows.seed,
        )
        # Weights make scikit-learn's binning many times slower.
        return model.fit(X, y, sample_weight=weights if rows.balanced else None)

    def predictions(X: Array, y: Array, weights: Array, X_test: Array) -> Iterator[Array]:
        for size in _TREE_SIZES:
            stages = fitted(size, _TREE_COUNTS, X, y, weights).staged_predict(X_test)
            yield from islice(stages, step - 1, None, step)

    size, steps = divmod(
        _best(rows, rows.X, predictions, None if step >= TREE_STEP else 1), _TREE_COUNTS
    )
    return fitted(_TREE_SIZES[size], steps + 1, rows.X, rows.y, rows.weights)
