"""What the classifiers with product-state weights share: all but the training of θ."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from qkern._utils.config import config_context, get_config
from qkern._utils.memory import require_memory
from qkern._utils.params import COUNT_OR_ZERO, NON_NEGATIVE, between, one_of
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, serial_blas, spans
from qkern.backends.plan import Plan
from qkern.kernels.base import Kernel
from qkern.models.base import CLASS_WEIGHT, encode_labels, new_rows, row_weights, training_rows
from qkern.models.multiclass import class_scores, fit_temperature, one_vs_one, one_vs_one_std
from qkern.models.rbf.arrangement import PENALTIES, Arrangement, Network
from qkern.models.rbf.basis import (
    RBFClassifier,
    canonical_order,
    require_distinct_rows,
    robust_scaling,
    search_widths,
    width,
)
from qkern.models.rbf.exchange import MOST_CENTERS
from qkern.models.rbf.pairs import OutputLayer, Outputs, pair_problems
from qkern.models.rbf.tuning import Trial, Validation, top_score, training_matrix
from qkern.selection.splitting import generator, subsample

_ROUNDS = 10
_MOST_CLASSES = 128
_FEW_ROWS = 500
"""Tuning on fewer is mostly Python's own work, for which threads would only queue."""


class _Sample(NamedTuple):
    """The rows to tune on, and how many of them a single split trains on."""

    rows: int
    trained: int


_FIRST_LOOK, _SECOND_LOOK = _Sample(3000, 1200), _Sample(7000, 4200)


class PairBlock(NamedTuple):
    """Some rows, their outputs, and the variance that shots give the outputs' sums."""

    rows: slice
    outputs: Outputs
    variances: Array | float


class ProductClassifier(RBFClassifier):
    """Tunes on a sample, picks and arranges the centres, and trains each pair of classes."""

    C: Any
    max_centers: Any
    class_weight: Any
    random_state: Any

    _parameter_constraints = RBFClassifier._parameter_constraints | {
        "max_centers": [one_of("auto"), between(2, MOST_CENTERS)],
        "max_iter": [COUNT_OR_ZERO],
        "tol": [NON_NEGATIVE],
        "class_weight": CLASS_WEIGHT,
    }

    @abstractmethod
    def _train(self, network: Network, gram: Array, weights: Array, C: float) -> Network:
        """An arranged network, trained on the Gram matrix of its centres."""

    def _normalizes(self) -> bool:
        return False

    def _blur(self, network: Network) -> float:
        return 0.0

    def _arrange(self, X: Any, y: Any) -> Iterator[tuple[Network, Array, Array]]:
        """Tune, and choose the centres. Then each pair's network, Gram matrix and row weights."""
        X, y = training_rows(self, X, y)
        self.classes_, codes = encode_labels(y)
        require_distinct_rows(X)
        # A weight of 0 would make the class's ridge infinite.
        weights = np.maximum(row_weights(X, y, None, self.class_weight), 1e-12)
        rng = generator(self.random_state)
        most = self._most_centers(X, len(self.classes_))
        if len(self.classes_) > _MOST_CLASSES:
            raise ValueError(
                f"The target has {len(self.classes_):,} classes, and a network for each pair of "
                f"them is limited to {_MOST_CLASSES}. Use RBFNetworkClassifier, or a regressor."
            )
        if most < len(self.classes_):
            raise ValueError(f"max_centers={most} is too few for {len(self.classes_)} classes.")
        require_memory(20 * min(most, len(X)) ** 2, "The centres' matrix", "Lower max_centers.")

        def ordered(rows: Array) -> Array:
            return rows[canonical_order(X[rows], codes[rows])]

        def draw(count: int) -> Array:
            return ordered(subsample(codes, count, rng))

        chosen = draw(most)

        def validate(size: _Sample) -> Validation:
            rows = chosen if len(chosen) == min(len(X), size.rows) else draw(size.rows)
            return Validation(X[rows], codes[rows], weights[rows], rng, self._blur, size.trained)

        is_light = self.kernel is None and len(X) < _FEW_ROWS
        with config_context(n_threads=1 if is_light else get_config().n_threads):
            validation, best = self._tune(validate, X[chosen], y[chosen], rng)
        self.kernel_, self.C_ = kernel, C = best.recipe
        if len(chosen) < len(X) and C > 0:
            chosen = ordered(_informative_rows(X, codes, most, validation, best, rng))
        self.centers_, self.center_classes_ = X[chosen], codes[chosen]
        is_known = np.array_equal(self.centers_, validation.X)
        gram = validation.gram(kernel) if is_known else training_matrix(kernel, self.centers_)
        problems = track(pair_problems(gram, codes[chosen], weights[chosen]), "Pairs of classes")
        return (
            (Arrangement(matrix, split, own).network(C, _ROUNDS), matrix, own)
            for matrix, split, own in problems
        )

    def _most_centers(self, X: Array, n_classes: int) -> int:
        if self.max_centers == "auto":
            return int(np.clip(max(512 * X.shape[1] * n_classes, len(X) / 32), 2048, 6144))
        return self.max_centers

    def _plan_fit(self, kernel: Kernel, X: Array, y: Array) -> Plan:
        most, sample = self._most_centers(X, len(np.unique(y))), X[: _FIRST_LOOK.rows]
        plan = kernel.plan(sample)
        if len(X) > min(most, len(sample)):
            plan += kernel.plan(X[:most])
        return plan + kernel.plan(X, sample) if len(X) > most else plan

    def decision_function(self, X: Any) -> Array:
        """Shape (rows,) for two classes, positive for `classes_[1]`. Else (rows, classes)."""
        X, parts = new_rows(self, X), []
        for rows, outputs, _ in self._pair_blocks(X, with_variance=False):
            decisions = one_vs_one(outputs.decisions, len(self.classes_))
            parts.append(self._defer_to_nearest(X[rows], outputs.totals, decisions))
        return np.concatenate(parts)

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision. It is 0 without them."""
        parts = [
            one_vs_one_std(outputs.decisions, outputs.gains * variances**0.5, len(self.classes_))
            for _, outputs, variances in self._pair_blocks(new_rows(self, X), with_variance=True)
        ]
        return np.concatenate(parts)

    def _classes_of_centers(self, numbers: Array) -> Array:
        return self.center_classes_[numbers]

    def _bases(self, X: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of basis values, short enough that a value for each pair of classes fits too."""
        for rows, basis in self.kernel_.blocks(X, self.centers_):
            for part in spans(len(basis), 2**21 // len(self.classes_) ** 2):
                yield slice(rows.start + part.start, rows.start + part.stop), basis[part]

    def _pair_blocks(self, X: Array, with_variance: bool) -> Iterator[PairBlock]:
        layer, kernel = self.output_layer_, self.kernel_
        for rows, basis in self._bases(X):
            variances: Array | float = 0.0
            if with_variance and not kernel.exact:
                variances = kernel.dot_variance(X[rows], self.centers_, layer.pair_weights())
            with serial_blas():
                outputs = layer(basis)
            yield PairBlock(rows, outputs, variances)

    def _tune(
        self,
        validate: Callable[[_Sample], Validation],
        X: Array,
        y: Array,
        rng: np.random.Generator,
    ) -> tuple[Validation, Trial]:
        """The best trial for a model with the centres X, and the rows that it won on."""
        penalties = PENALTIES if self.C == "auto" else (self.C,)
        validation, given = validate(_FIRST_LOOK), self._given_basis(X, y)
        screen = partial(validation.screen, penalties=penalties)
        if given is not None:
            screened = [screen(given)]
        else:
            screened = search_widths(X, robust_scaling(X), rng, screen, top_score)
        trials, best = validation.finish(screened, self._train, self._normalizes())
        if given is None and len(X) >= 3 * _FIRST_LOOK.trained:
            # More rows may show a finer pattern, which wants a narrower width or a greater C.
            validation, (kernel, C) = validate(_SECOND_LOOK), best.recipe
            narrower = clone(kernel).set_params(sigma=kernel.get_params()["sigma"] / 2)
            screen = partial(validation.screen, penalties=[c for c in penalties if c >= C / 10])
            screened = parallel_map(screen, [kernel, narrower])
            later, best = validation.finish(screened, self._train, self._normalizes())
            trials += later
        self._record_tuning(
            [{"sigma": width(trial.recipe.kernel), "C": trial.recipe.C} for trial in trials],
            np.array([trial.score for trial in trials]),
            n_held_out=np.array([len(trial.decisions) for trial in trials]),
        )
        self.temperature_ = fit_temperature(best.decisions, validation.codes[validation.held_out])
        return validation, best

    def _record(self, networks: list[Network]) -> Self:
        thetas = [network.theta for network in networks]
        self.theta_ = np.array(thetas) if len(set(map(len, thetas))) == 1 else thetas
        self.slots_ = [network.slots for network in networks]
        self.scale_ = np.array([network.scale for network in networks])
        self.output_layer_ = OutputLayer.of(networks, self.center_classes_, self._normalizes())
        self.intercept_ = self.output_layer_.bias
        curves = [network.losses for network in networks]
        self.n_iter_ = max(map(len, curves))
        padded = [curve + curve[-1:] * (self.n_iter_ - len(curve)) for curve in curves]
        self.loss_curve_ = np.mean(padded, axis=0).tolist()
        return self


def _informative_rows(
    X: Array, codes: Array, most: int, validation: Validation, best: Trial, rng: np.random.Generator
) -> Array:
    """At most `most` centres for a table that has more rows.

    A quarter are drawn evenly. The rest are drawn where the tuning sample's classifier is unsure.
    That choice is blind to a row's label, so it leaves the odds of the classes at each place alone.
    """
    train = validation.folds[0][0]
    layer = OutputLayer.of(best.networks[0], validation.codes[train], best.normalized)
    kept = subsample(codes, max(most // 4, codes.max() + 1), rng)
    rest = rng.permutation(np.delete(np.arange(len(X)), kept))
    for start in range(0, len(rest), 1024):
        if len(kept) >= most:
            break
        rows = rest[start : start + 1024]
        decisions = layer(best.recipe.kernel(X[rows], validation.X[train])).decisions
        guesses = class_scores(one_vs_one(decisions, layer.coef.shape[1])).argmax(axis=1)
        unsure = layer.margins(decisions, guesses).min(axis=1) < rng.uniform(0.5, 1, len(rows))
        kept = np.append(kept, rows[unsure][: most - len(kept)])
    return kept
