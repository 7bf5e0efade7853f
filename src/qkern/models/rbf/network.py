"""The classical RBF network (Shao, section I.A): a free weight for each centre."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from qkern._utils.memory import require_memory
from qkern._utils.params import COUNT, NON_NEGATIVE, one_of
from qkern._utils.rows import Array, as_rows
from qkern.backends.plan import Plan
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.models.base import encode_labels, new_rows, training_rows
from qkern.models.least_squares import LeastSquares
from qkern.models.multiclass import class_scores, fit_temperature
from qkern.models.rbf.basis import (
    RBFClassifier,
    RBFModel,
    canonical_order,
    faded,
    require_distinct_rows,
    width,
)
from qkern.models.rbf.design import RIDGES, Design, class_margins, cluster_means
from qkern.models.rbf.tuning import margin_score
from qkern.selection.splitting import generator, quantile_strata, subsample

_TUNING_ROWS, _TUNING_CENTERS = 1500, 600
_WARM_UP_ROWS = 4096


class LeastSquaresNetwork(RBFModel):
    """Chooses a hidden layer, and streams the rows through it into a ridge problem."""

    centers: Any
    n_centers: Any
    ridge: Any
    random_state: Any
    coef_: Array
    intercept_: Array

    _weighs_columns = False
    _parameter_constraints = RBFModel._parameter_constraints | {
        "centers": [one_of("auto", "samples", "kmeans"), "array-like"],
        "n_centers": [one_of("auto"), COUNT],
        "ridge": [one_of("auto"), NON_NEGATIVE],
    }

    @abstractmethod
    def _targets(self, y: Array) -> Array:
        """Shape (rows, outputs)."""

    @abstractmethod
    def _strata(self, y: Array) -> Array: ...

    @abstractmethod
    def _score(self, predictions: Array, targets: Array) -> Array:
        """For each ridge, from predictions of shape (ridges, rows, outputs). Higher is better."""

    def _calibrate(self, held_out: Array, y: Array) -> None:
        """Learn what else the chosen leave-one-out predictions tell."""

    def _choose_hidden_layer(self, X: Array, y: Array) -> None:
        rng, count = generator(self.random_state), self._n_centers(X)
        require_memory(48 * count**2, f"Least squares on {count:,} centres", "Lower n_centers.")

        def sample(most: int) -> tuple[Array, Array]:
            rows = subsample(self._strata(y), most, rng)
            rows = rows[canonical_order(X[rows], y[rows])]
            return X[rows], y[rows]

        X, y = sample(max(8 * count, _TUNING_ROWS))
        clusters = isinstance(self.centers, str) and self.centers != "samples" and count < len(X)
        if clusters:
            centers = cluster_means(X, count, rng)
        else:
            centers = sample(count)[0] if isinstance(self.centers, str) else self._given_centers(X)
        given = self._given_basis(X if self.kernel else centers, y)
        X, y = sample(_TUNING_ROWS)
        landmarks = centers[np.sort(rng.permutation(len(centers))[:_TUNING_CENTERS])]
        ridges = RIDGES if self.ridge == "auto" else np.array([max(self.ridge, 1e-10)])
        design = Design(X, self._targets(y), landmarks, ridges, self._score)
        sweeps = [design.sweep(given)] if given else design.search(rng, self._weighs_columns)
        best = max(sweeps, key=lambda sweep: sweep.best)
        self.kernel_, self.centers_ = best.kernel, centers
        self.ridge_ = float(ridges[best.scores.argmax()] if self.ridge == "auto" else self.ridge)
        params = [
            {"sigma": width(sweep.kernel), "ridge": float(ridge)}
            for sweep in sweeps
            for ridge in ridges
        ]
        self._record_tuning(params, np.concatenate([sweep.scores for sweep in sweeps]))
        self._calibrate(best.predictions[best.scores.argmax()], y)

    def _n_centers(self, X: Array) -> int:
        if not isinstance(self.centers, str):
            return len(self.centers)
        if self.n_centers != "auto":
            return min(self.n_centers, len(X))
        most = 2048 if self.centers == "samples" else np.clip(128 * X.shape[1], 512, 1024)
        wanted = min(len(X) / 2, 8 * len(X) ** 0.5) if self.centers == "kmeans" else len(X)
        return int(np.clip(wanted, 1, most))

    def _given_centers(self, X: Array) -> Array:
        centers = as_rows(self.centers, "centers").copy()
        if centers.shape[1] != X.shape[1]:
            raise ValueError(f"centers has {centers.shape[1]} columns, and X has {X.shape[1]}.")
        return centers

    def _least_squares(self, X: Array, y: Array) -> LeastSquares:
        targets = self._targets(y)
        rows = LeastSquares.empty(len(self.centers_), targets.shape[1])
        return rows.add_blocks(self.kernel_.blocks(X, self.centers_), targets)

    def decision_std(self, X: Any) -> Array:
        """The standard error that a kernel's shots give each decision or prediction."""
        X = new_rows(self, X)
        return _squeezed(np.sqrt(self.kernel_.dot_variance(X, self.centers_, self.coef_)))

    def _plan_fit(self, kernel: Kernel, X: Array, y: Array) -> Plan:
        centers = X[np.arange(self._n_centers(X)) % len(X)]
        landmarks = centers[:_TUNING_CENTERS]
        tuning = kernel.plan(landmarks) + kernel.plan(X[:_TUNING_ROWS], landmarks)
        return tuning + kernel.plan(centers) + kernel.plan(X, centers)


class FreeWeightNetwork(LeastSquaresNetwork):
    """Σ_t w_t·k(x, c_t) + b, where w minimises ‖Φw + b − y‖² + ridge·wᵀk(c, c)w.

    Parameters
    ----------
    sigma : "auto" scales the columns and tunes the Gaussian's width. A number is a width in the
        data's own units, and "paper" is the greatest distance between centres over √(2M).
    kernel : any qkern kernel, in place of the Gaussian.
    centers : "samples", "kmeans", or a matrix of them. "auto" takes the samples if they are few.
    n_centers : the most centres. "auto" is up to 1,024, or 2,048 for "samples".
    ridge : a number, or "auto" to choose by leave-one-out. With 0, the samples are interpolated.
    random_state : seeds the samples and K-means. None is a fixed seed.

    Attributes
    ----------
    centers_, coef_, intercept_ : c, w of shape (centres, outputs), and b.
    kernel_, sigma_, ridge_, cv_results_ : what tuning chose, and what it tried.
    """

    def __init__(
        self,
        sigma: Any = "auto",
        *,
        kernel: Kernel | None = None,
        centers: Any = "auto",
        n_centers: Any = "auto",
        ridge: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.sigma = sigma
        self.kernel = kernel
        self.centers = centers
        self.n_centers = n_centers
        self.ridge = ridge
        self.random_state = random_state

    def _fit(self, X: Array, y: Array) -> Self:
        self._choose_hidden_layer(X, y)
        self.whitening_ = inverse_root(self.kernel_(self.centers_))
        self.least_squares_ = self._least_squares(X, y)
        self.warm_up_: tuple[Array, Array] | None = None
        return self._solve()

    def _partial_fit(self, X: Array, y: Array) -> Self:
        """Recursive least squares. While the rows are few they are kept, to choose the layer anew.

        Otherwise a first batch of one row, or of one class, would fix the centres for good.
        """
        if not hasattr(self, "coef_"):
            self._fit(X, y)
            is_open = isinstance(self.centers, str) or self.ridge == "auto"
            if is_open or (self.sigma == "auto" and self.kernel is None):
                self.warm_up_ = (X.copy(), y.copy()) if len(X) < _WARM_UP_ROWS else None
            return self
        if self.warm_up_ is not None:
            seen = np.vstack([self.warm_up_[0], X]), np.concatenate([self.warm_up_[1], y])
            # Choosing anew for every tiny batch would take quadratic time.
            grown = int(np.log2(len(seen[1]))) > int(np.log2(len(self.warm_up_[1])))
            if grown or len(X) >= max(8, len(seen[1]) / 32):
                self._fit(*seen)
                self.warm_up_ = seen if len(seen[1]) < _WARM_UP_ROWS else None
                return self
            self.warm_up_ = seen
        self.least_squares_.add_blocks(self.kernel_.blocks(X, self.centers_), self._targets(y))
        return self._solve()

    def _solve(self) -> Self:
        # Without a penalty there is nothing for the whitening to do but lose directions.
        whitening = self.whitening_ if self.ridge_ else None
        self.coef_, self.intercept_ = self.least_squares_.solve(self.ridge_, whitening)
        return self


class NetworkRegression(RegressorMixin, LeastSquaresNetwork):
    """What the two regressors share. Their default basis has a scale for each column."""

    _weighs_columns = True

    def predict(self, X: Any) -> Array:
        """Shape (rows,). Far from all centres it is the bias."""
        X = new_rows(self, X)
        return self.kernel_.dot(X, self.centers_, self.coef_[:, 0]) + self.intercept_

    def _targets(self, y: Array) -> Array:
        return y[:, None]

    def _strata(self, y: Array) -> Array:
        return quantile_strata(y)

    def _score(self, predictions: Array, targets: Array) -> Array:
        """R²."""
        size = np.abs(targets).max() or 1.0  # squares of the raw values could overflow
        errors = np.square((predictions - targets) / size).mean(axis=(1, 2))
        return 1 - errors / (np.var(targets / size) or 1.0)


class RBFNetworkRegressor(NetworkRegression, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X, of shape (rows, columns), and their targets y."""
        with self._session(X, y):
            return self._fit(*training_rows(self, X, y))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from more rows, by recursive least squares."""
        return self._partial_fit(*training_rows(self, X, y, reset=not hasattr(self, "coef_")))


class RBFNetworkClassifier(RBFClassifier, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X, of shape (rows, columns), and their labels y."""
        rows, labels = training_rows(self, X, y)
        self.classes_, codes = encode_labels(labels)
        require_distinct_rows(rows)
        with self._session(X, y):
            return self._fit(rows, codes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from more rows, by recursive least squares. The first call names all `classes`."""
        is_first = not hasattr(self, "coef_")
        X, y = training_rows(self, X, y, reset=is_first)
        if is_first:
            self.classes_ = encode_labels(y if classes is None else np.asarray(classes))[0]
        known = self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes={classes!r} is not the same as at first, {known.tolist()}.")
        if unknown := set(y.tolist()) - set(known.tolist()):
            raise ValueError(
                f"y holds {sorted(unknown)}, which the classes {known.tolist()} lack. "
                "Name them all in the first call, with classes=."
            )
        return self._partial_fit(X, np.searchsorted(known, y))

    def decision_function(self, X: Any) -> Array:
        """Shape (rows,) for two classes, positive for `classes_[1]`. Else (rows, classes)."""
        X = new_rows(self, X)
        with_ones = np.column_stack([self.coef_, np.ones(len(self.coef_))])
        sums = self.kernel_.dot(X, self.centers_, with_ones)
        decisions = _squeezed(sums[:, :-1] + faded(self.intercept_, sums[:, -1:]))
        return self._defer_to_nearest(X, sums[:, -1], decisions)

    def _classes_of_centers(self, numbers: Array) -> Array:
        outputs = self.kernel_.dot(self.centers_[numbers], self.centers_, self.coef_)
        return class_scores(_squeezed(outputs + self.intercept_)).argmax(axis=1)

    def _targets(self, y: Array) -> Array:
        n_classes = len(self.classes_)
        return 2.0 * (y[:, None] == np.arange(int(n_classes == 2), n_classes)) - 1

    def _strata(self, y: Array) -> Array:
        return y

    def _score(self, predictions: Array, targets: Array) -> Array:
        return np.array([margin_score(m[:, None]) for m in class_margins(predictions, targets)])

    def _calibrate(self, held_out: Array, y: Array) -> None:
        self.temperature_ = fit_temperature(_squeezed(held_out), y)


def _squeezed(outputs: Array) -> Array:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
