"""What the classifiers with product-state weights share: all but the training of θ."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Any

import numpy as np

from qkern._utils.config import config_context, get_config
from qkern._utils.params import Auto, NonNegative, between, parametrized
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import one_vs_one, one_vs_one_std
from qkern.learning.select import ALWAYS_WINS, Family, Proposer, best_of
from qkern.learning.splitting import generator
from qkern.models.base import ClassWeight
from qkern.models.matrices import TrainingMatrices
from qkern.models.mixins import Classifier
from qkern.models.rbf.arrangement import PENALTIES, Arrangement, PairNetwork
from qkern.models.rbf.basis import RBFModel
from qkern.models.rbf.exchange import MOST_CENTERS
from qkern.models.rbf.pairs import OutputLayer, Outputs, pair_problems
from qkern.models.rbf.validation import FoldNetworks, Validation, validation_folds

Arranged = tuple[PairNetwork, Array, Array]
"""A pair's network before training, its Gram matrix and its row weights."""
_ROUNDS = 10
_FEW_ROWS = 500
"""Tuning on fewer is mostly Python's own work, for which threads would only queue."""
_STAGE_1, _STAGE_2 = (3000, 1200), (7000, 4200)
"""The rows to tune on, and how many of them a single fold trains on."""


class _Centers(TrainingMatrices):
    copies, remedy = 3, "Lower max_centers."

    def __init__(self, data: TrainingData) -> None:
        self.data = data.take(np.argsort(data.y, kind="stable"))
        super().__init__(self.data.X)


@parametrized
class ProductClassifier(Classifier, RBFModel):
    """Tunes on a sample, picks and arranges the centres, and trains each pair of classes."""

    _: KW_ONLY
    C: NonNegative | Auto = "auto"
    max_centers: Annotated[int, between(2, MOST_CENTERS)] | Auto = "auto"
    class_weight: ClassWeight = None

    _most_classes = 128

    @abstractmethod
    def _train(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> PairNetwork:
        """An arranged network, trained on the Gram matrix of its centres."""

    def _normalizes(self) -> bool:
        return False

    def _shot_noise(self, network: PairNetwork) -> float:
        """The standard deviation that the model's own shots would add to the network's output."""
        return 0.0

    def decision_function(self, X: Any) -> Array:
        """Shape (rows,) for two classes, positive for `classes_[1]`. Else (rows, classes)."""
        X, parts, classes = self._new_rows(X), [], self.center_classes_
        for rows, outputs in self._pair_outputs(X):
            decisions = one_vs_one(outputs.decisions, len(self.classes_))
            parts.append(self._defer_to_nearest(X[rows], outputs.totals, decisions, classes.take))
        return np.concatenate(parts)

    def _output_std(self, rows: Array) -> Array:
        layer, parts = self._output_layer(), []
        variance = partial(self.kernel_.dot_variance, Y=self.centers_)
        for part, each in self._pair_outputs(rows):
            stds = each.gains * (each.variances**0.5 if self.kernel_.exact else 1)
            parts.append(one_vs_one_std(each.decisions, stds, len(self.classes_)))
            if not self.kernel_.exact:
                parts[-1] = parts[-1] * layer.std(each.decisions, rows[part], variance)
        return np.concatenate(parts)

    def _matrices(self, data: TrainingData) -> _Centers:
        auto = int(np.clip(max(512 * data.X.shape[1] * data.n_classes, len(data) / 32), 2048, 6144))
        most = auto if self.max_centers == "auto" else self.max_centers
        if most < data.n_classes:
            raise ValueError(f"max_centers={most} is too few for {data.n_classes} classes.")
        return _Centers(data.take(data.subsample(most, generator(self.random_state))))

    def _fit(self, data: TrainingData, given: list[Kernel], matrices: _Centers) -> None:
        with serial_blas():
            self._record(self._train_all(self._arrange(data, given, matrices)))

    def _train_all(self, arranged: Iterator[Arranged]) -> list[PairNetwork]:
        return [self._train(*pair, self.C_) for pair in arranged]

    def _arrange(
        self, data: TrainingData, given: list[Kernel], centers: _Centers
    ) -> Iterator[Arranged]:
        """Tune, and choose the centres."""
        rng, grid = generator(self.random_state), np.divide(PENALTIES, data.sample_weight.mean())
        penalties = grid.tolist() if self.C == "auto" else [self.C]

        def validation(n_rows: int, most_trained: int) -> Validation:
            # A given kernel is tuned among the centres, whose matrix the fit needs anyway.
            sample = centers if given else _Centers(data.take(data.subsample(n_rows, rng)))
            folds = validation_folds(sample.data, most_trained, rng)
            return Validation(self, sample.data, sample, folds)

        def propose() -> Proposer:
            screened = yield from self._bases(centers.data, data.X, given, centers.centers, rng)
            best = best_of((yield first.finalists(screened)))
            if self.sigma == "auto" and not given and len(centers.data) >= 3 * _STAGE_1[1]:
                # More rows may show a finer pattern, which wants a narrower width or a greater C.
                second, kernel = validation(*_STAGE_2), best.fitted.kernel
                higher = [C for C in penalties if best.params["C"] <= 10.01 * C]
                screen = partial(second.screen, penalties=higher)
                kernels = [kernel, kernel.but(sigma=kernel.sigma / 2)]
                yield second.finalists((yield Family(kernels, ALWAYS_WINS, validate=screen)))

        first, is_light = validation(*_STAGE_1), not given and len(data) < _FEW_ROWS
        with config_context(n_threads=1 if is_light else get_config().n_threads):
            best = self._select(propose(), partial(first.screen, penalties=penalties))
        self.kernel_, self.C_ = best.fitted.kernel, best.params["C"]
        self.temperature_ = best.temperature()
        if len(centers.data) < len(data) and self.C_ > 0 and self.kernel_.exact:
            rows = _informative_rows(data, len(centers.data), best.fitted, self._normalizes(), rng)
            centers = _Centers(data.take(rows))
        self.centers_, self.center_classes_ = centers.centers, centers.data.y
        problems = pair_problems(centers.gram(self.kernel_).matrix, centers.data)
        return (
            (Arrangement(matrix, split, weights).network(self.C_, _ROUNDS), matrix, weights)
            for matrix, split, weights in track(problems, "Pairs of classes")
        )

    def _record(self, networks: list[PairNetwork]) -> None:
        thetas = [network.theta for network in networks]
        self.theta_ = np.array(thetas) if len(set(map(len, thetas))) == 1 else thetas
        self.slots_ = [network.slots for network in networks]
        self.scale_ = np.array([network.scale for network in networks])
        layer = OutputLayer.of(networks, self.center_classes_, self._normalizes())
        self.dual_coef_, self.intercept_ = layer.coef, layer.bias
        self.normalized_ = layer.normalized
        curves = [network.losses for network in networks]
        self.n_iter_ = max(map(len, curves))
        padded = [curve + curve[-1:] * (self.n_iter_ - len(curve)) for curve in curves]
        self.loss_curve_ = np.mean(padded, axis=0).tolist()

    def _output_layer(self) -> OutputLayer:
        counts = np.bincount(self.center_classes_)
        return OutputLayer(self.dual_coef_, counts, self.intercept_, self.normalized_)

    def _exact_outputs(self, X: Array) -> Iterator[tuple[slice, Array, Outputs]]:
        layer = self._output_layer()
        for rows, basis in layer.short_blocks(self._basis(X).blocks()):
            with serial_blas():
                outputs = layer(basis)
            yield rows, basis, outputs

    def _pair_outputs(self, X: Array) -> Iterator[tuple[slice, Outputs]]:
        return ((rows, outputs) for rows, _, outputs in self._exact_outputs(X))


def _informative_rows(
    data: TrainingData, most: int, best: FoldNetworks, normalized: bool, rng: np.random.Generator
) -> Array:
    """At most `most` centres for a table that has more rows.

    A quarter are drawn evenly. The rest are drawn where the tuning sample's classifier is unsure.
    That choice is blind to a row's label, so it leaves the odds of the classes at each place alone.
    """
    train = best.validation.trains[0]
    layer = OutputLayer.of(best.networks[0], train.y, normalized)
    kept = data.subsample(max(most // 4, data.n_classes), rng)
    rest = rng.permutation(np.delete(np.arange(len(data)), kept))
    for start in range(0, len(rest), 1024):
        if len(kept) >= most:
            break
        rows = rest[start : start + 1024]
        decisions = one_vs_one(layer(best.kernel(data.X[rows], train.X)).decisions, data.n_classes)
        leads = np.abs(decisions) if decisions.ndim == 1 else decisions.max(axis=1)
        kept = np.append(kept, rows[leads < rng.uniform(0.5, 1, len(rows))][: most - len(kept)])
    return kept
