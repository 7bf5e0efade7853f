"""The hidden layer of every RBF model: a Gaussian of some width, or any kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.base import clone

from qkern._utils.params import POSITIVE, Configurable, one_of
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.backends.plan import Plan
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.scaling import Scaling
from qkern.models.base import new_rows, training_rows
from qkern.models.multiclass import DecidingClassifier, probabilities
from qkern.selection.splitting import median_distance

Result = TypeVar("Result")
REACH = 1e-4
"""A row whose Gaussians sum to less is out of reach: over 4.29σ from every centre."""
_WIDEST, _NARROWEST = 3, -7  # as powers of two of the median distance


class RBFModel(Configurable, ABC):
    """What the models share: `sigma` or `kernel` says what the basis function is."""

    sigma: Any
    kernel: Kernel | None
    kernel_: Kernel
    centers_: Array

    _parameter_constraints = {
        "sigma": [one_of("auto", "paper"), POSITIVE],
        "kernel": [Kernel, None],
        "random_state": ["random_state"],
    }

    @property
    def sigma_(self) -> float | None:
        """The Gaussian's width, in the units of `kernel_.scaling`. None for another kernel."""
        return width(self.kernel_)

    def plan(self, X: Any, y: Any = None) -> Plan:
        """What the basis function takes to predict X or, at most, to fit (X, y). Nothing runs."""
        if y is None:
            return self.kernel_.plan(new_rows(self, X), self.centers_)
        return self._plan_fit(self.kernel or GaussianKernel(), *training_rows(clone(self), X, y))

    @abstractmethod
    def _plan_fit(self, kernel: Kernel, X: Array, y: Array) -> Plan: ...

    def _session(self, X: Any, y: Any) -> AbstractContextManager[None]:
        """Lets a kernel's device check the cost of a whole fit before its first job."""
        self._validate_params()
        return (self.kernel or GaussianKernel()).session(lambda: self.plan(X, y))

    def _record_tuning(self, params: list[dict[str, Any]], scores: Array, **more: Array) -> None:
        ranks = rankdata(-scores, method="min")
        self.cv_results_ = {"params": params, "mean_test_score": scores, "rank_test_score": ranks}
        self.cv_results_ |= more

    def _given_basis(self, X: Array, y: Array) -> Kernel | None:
        """The basis that the parameters fix for these rows, or None if it is to be tuned."""
        if self.kernel is not None:
            if self.sigma != "auto":
                raise ValueError("A kernel takes the Gaussian's place: give it or sigma, not both.")
            return clone(self.kernel).fit(X, y)
        if self.sigma == "auto":
            return None
        return GaussianKernel(paper_width(X) if self.sigma == "paper" else self.sigma)


class RBFClassifier(DecidingClassifier, RBFModel):
    """What the classifiers share: probabilities, and a rule for rows far from every centre."""

    temperature_: float

    def predict_proba(self, X: Any) -> Array:
        """A softmax of the decisions, whose temperature was fitted on held-out rows."""
        return probabilities(self.decision_function(X), self.temperature_)

    @abstractmethod
    def _classes_of_centers(self, numbers: Array) -> Array: ...

    def _defer_to_nearest(self, X: Array, totals: Array, decisions: Array) -> Array:
        """Give a row that is out of reach its nearest centre's class, by a slight margin.

        Its basis values have vanished, so the bias or a rounding error would decide otherwise.
        `totals` is each row's sum of basis values.
        """
        far = np.flatnonzero(self._out_of_reach(totals))
        if len(far):
            rows, centers = scaled(self.kernel_, X[far]), scaled(self.kernel_, self.centers_)
            nearest = self._classes_of_centers(nearest_centers(rows, centers))
            if decisions.ndim == 1:
                decisions[far] = REACH * (2 * nearest - 1)
            else:
                decisions[far] = REACH * np.eye(decisions.shape[1])[nearest]
        return decisions

    def _out_of_reach(self, totals: Array) -> Array:
        return (totals < REACH) & (self.sigma_ is not None)


def faded(bias: Array, totals: Array) -> Array:
    """A classifier's bias, scaled down where the basis values sum to under 1.

    Each training row sees its own centre, and new rows do not. Under a narrow width, the whole bias
    would outvote their few small basis values.
    """
    return bias * np.minimum(np.maximum(totals, 0), 1)


def width(kernel: Kernel) -> float | None:
    return kernel.sigma if isinstance(kernel, GaussianKernel) else None


def scaled(kernel: Kernel, X: Array) -> Array:
    return X if kernel.scaling is None else kernel.scaling(X)


def paper_width(X: Array) -> float:
    """The greatest distance between rows, over √(2M)."""
    diameter = max(cdist(X[rows], X[rows.start :]).max() for rows in spans(len(X), 256))
    if not 0 < diameter < np.inf:
        raise ValueError(
            f'sigma="paper" is set by the greatest distance between rows, which is {diameter:g} '
            f'here (n_samples={len(X)}). Give a number, or "auto".'
        )
    return float(diameter / np.sqrt(2 * len(X)))


def nearest_centers(X: Array, centers: Array) -> Array:
    """The number of each row's nearest centre, right even where ‖x‖² would swamp the rest."""
    origin = centers.mean(axis=0)
    offsets = centers - origin
    halves = np.square(offsets).sum(axis=1) / 2
    X = np.clip(X - origin, -1e150, 1e150)
    pieces = (X[rows] for rows in spans(len(X), 2**21 // len(centers)))
    return np.concatenate([(halves - piece @ offsets.T).argmin(axis=1) for piece in pieces])


def robust_scaling(X: Array) -> Scaling:
    """A Gaussian does not wrap round as an angle does, so far values can stay far."""
    return Scaling.robust(X).but(bounds=None)


def search_widths(
    X: Array,
    scaling: Scaling,
    rng: np.random.Generator,
    try_basis: Callable[[Kernel], Result],
    score: Callable[[Result], float],
) -> list[Result]:
    """Try Gaussians whose widths are the median distance times powers of two.

    It starts from 1, ½, ¼ and twice the distance between neighbours, where a fine pattern
    would show. It goes on while a width next to the best is untried.
    """
    rows = scaling(X)
    unit = median_distance(rows, rng)
    distances = cdist(rows[:: 1 + len(rows) // 100], rows)
    spacing = np.median(np.min(distances, axis=1, where=distances > 0, initial=unit))
    tried: dict[int, Result] = {}
    powers = sorted({0, -1, -2, int(np.clip(np.log2(2 * spacing / unit), _NARROWEST, 0))})
    while powers:
        kernels = [GaussianKernel(unit * 2.0**power, scaling=scaling) for power in powers]
        tried |= zip(powers, parallel_map(try_basis, kernels), strict=True)
        best = max(tried, key=lambda power: score(tried[power]))
        powers = [p for p in (best - 1, best + 1) if p not in tried and _NARROWEST <= p <= _WIDEST]
    return list(tried.values())


def canonical_order(X: Array, y: Array) -> Array:
    """Row numbers by target and then by value, so that no fit depends on the order of its rows."""
    return np.lexsort((*X.T, y))


def require_distinct_rows(X: Array) -> None:
    if not np.ptp(X, axis=0).any():
        raise ValueError(
            f"All {len(X)} rows are identical, so nothing tells the classes apart. "
            "Check that X holds the right columns."
        )
