"""What the classifiers with product-state weights share: all but the training of θ."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from qkern._utils.config import config_context, get_config
from qkern._utils.params import Auto, NonNegative, between, parametrized
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.backends.jobs import Job
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import one_vs_one, one_vs_one_std
from qkern.learning.scoring import Trial
from qkern.learning.select import ALWAYS_WINS, Family, Proposer, best_of
from qkern.learning.splitting import generator
from qkern.models.base import ClassWeight
from qkern.models.matrices import TrainingMatrices
from qkern.models.mixins import Classifier
from qkern.models.rbf.arrangement import PENALTIES, Arrangement, PairNetwork
from qkern.models.rbf.basis import RBFModel
from qkern.models.rbf.exchange import MOST_CENTERS
from qkern.models.rbf.pairs import OutputLayer, PairOutputs, pair_problems
from qkern.models.rbf.validation import FoldNetworks, ProductValidation, validation_folds

_ARRANGING_ROUNDS = 10
"""The rounds that order the final centres. Half or twice changed no score on six public tables."""
_FEWEST_THREADED_ROWS = 500
"""Not tuned. With fewer rows, the search is mostly Python code, for which threads only queue."""

# The number of centres. Not tuned: more fit a finer pattern, in quadratic time and memory.
_CENTERS_A_COLUMN_AND_CLASS = 512
_ROWS_A_CENTER = 32
_CENTER_LIMITS = (2048, 6144)

# How the centres are picked from more rows. Not tuned.
_EVEN_SHARE = 4
"""The number of centres for each one drawn from all the rows. The others lie near the boundary."""
_UNSURE_LEADS = (0.5, 1)
"""A row is near the boundary if its class leads by less than a draw from this range."""
_SCANNED_ROWS = 1024
"""The rows that are classified at once, until enough have been found."""


class _TuningStage(NamedTuple):
    """The size of one stage of tuning. Not tuned: the sizes only bound its time."""

    n_rows: int
    most_trained: int
    """How many of those rows a single fold trains on."""


_FIRST_STAGE = _TuningStage(n_rows=3000, most_trained=1200)
_SECOND_STAGE = _TuningStage(n_rows=7000, most_trained=4200)
_FEWEST_CENTERS_TO_RETUNE = 3 * _FIRST_STAGE.most_trained
"""For several thousand centres, the first stage chooses too smooth a model."""


class ArrangedPair(NamedTuple):
    """A pair of classes whose centres are in order, ready for training."""

    network: PairNetwork
    gram: Array
    weights: Array
    """The weight of each centre as a training row."""


class _CentersByClass(TrainingMatrices):
    """Training rows that are all centres, sorted by class as the pairs' layout needs."""

    copies = 3  # an estimate: the matrix, a pair's part of it, and the arrangement's own copy
    remedy = "Lower max_centers."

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

    _most_classes = 128  # not tuned; a fit then takes minutes

    @abstractmethod
    def _train(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> PairNetwork:
        """An arranged network, trained on the Gram matrix of its centres."""

    def _normalizes(self) -> bool:
        """Whether a network divides each row's basis values by their norm."""
        return False

    def _shot_noise(self, network: PairNetwork) -> float:
        """The standard deviation that the model's own shots would add to the network's output."""
        return 0.0

    def fit_job(self, data: TrainingData) -> Job[object]:
        centers = self._first_centers(data)

        def fit(given: Kernel | None) -> None:
            with serial_blas():
                pairs = self._tune_and_arrange(data, given, centers)
                self._store(self._train_all(pairs))

        return self._given_kernel_job(data, centers).then(fit)

    def _first_centers(self, data: TrainingData) -> _CentersByClass:
        """All the rows, or an even sample of `max_centers`, which tuning may later improve on."""
        most = self.max_centers
        if most == "auto":
            for_shape = _CENTERS_A_COLUMN_AND_CLASS * data.X.shape[1] * data.n_classes
            most = int(np.clip(max(for_shape, len(data) / _ROWS_A_CENTER), *_CENTER_LIMITS))
        if most < data.n_classes:
            raise ValueError(f"max_centers={most} is too few for {data.n_classes} classes.")
        return _CentersByClass(data.take(data.subsample(most, generator(self.random_state))))

    def _tune_and_arrange(
        self, data: TrainingData, given: Kernel | None, centers: _CentersByClass
    ) -> Iterator[ArrangedPair]:
        """Set the basis function, C and the centres. Each pair is arranged when it is asked for."""
        rng = generator(self.random_state)
        best = self._tune(data, given, centers, rng)
        self.kernel_ = best.fitted.kernel
        self.C_ = best.params["C"]
        self.temperature_ = best.temperature()
        n_centers = len(centers.data)
        if n_centers < len(data) and self.C_ > 0 and self.kernel_.exact:
            rows = _informative_rows(data, n_centers, best.fitted, self._normalizes(), rng)
            centers = _CentersByClass(data.take(rows))
        self.centers_ = centers.centers
        self.center_classes_ = centers.data.y
        return _arranged_pairs(centers.gram(self.kernel_).matrix, centers.data, self.C_)

    def _tune(
        self,
        data: TrainingData,
        given: Kernel | None,
        centers: _CentersByClass,
        rng: np.random.Generator,
    ) -> Trial:
        """Choose the basis function and C: screen untrained networks, and train the leaders."""
        if self.C == "auto":
            penalties = np.divide(PENALTIES, data.sample_weight.mean()).tolist()
        else:
            penalties = [self.C]

        def validation_for(stage: _TuningStage) -> ProductValidation:
            if given is None:
                sample = _CentersByClass(data.take(data.subsample(stage.n_rows, rng)))
            else:  # a given kernel is tuned among the centres, whose matrix the fit needs anyway
                sample = centers
            folds = validation_folds(sample.data, stage.most_trained, rng)
            return ProductValidation(self, sample.data, sample, folds)

        first = validation_for(_FIRST_STAGE)

        def propose() -> Proposer:
            screened = yield from self._propose_bases(
                centers.data, data.X, given, centers.centers, rng
            )
            trained = yield first.finalists(screened)
            if self._tunes_width() and len(centers.data) >= _FEWEST_CENTERS_TO_RETUNE:
                second = validation_for(_SECOND_STAGE)
                yield from _propose_finer(second, best_of(trained), penalties)

        is_light = given is None and len(data) < _FEWEST_THREADED_ROWS
        with config_context(n_threads=1 if is_light else get_config().n_threads):
            return self._select(propose(), partial(first.screen, penalties=penalties))

    def _train_all(self, pairs: Iterable[ArrangedPair]) -> list[PairNetwork]:
        """The final network of each pair of classes."""
        return [self._train(pair.network, pair.gram, pair.weights, self.C_) for pair in pairs]

    def _store(self, networks: list[PairNetwork]) -> None:
        """Set the fitted attributes that come from the pairs' trained networks."""
        thetas = [network.theta for network in networks]
        have_one_length = len({len(theta) for theta in thetas}) == 1
        self.theta_ = np.array(thetas) if have_one_length else thetas
        self.slots_ = [network.slots for network in networks]
        self.scale_ = np.array([network.scale for network in networks])
        layer = OutputLayer.of(networks, self.center_classes_, self._normalizes())
        self.dual_coef_ = layer.coef
        self.intercept_ = layer.bias
        self.normalized_ = layer.normalized
        curves = [network.losses for network in networks]
        self.n_iter_ = max(len(curve) for curve in curves)
        # A pair that stopped early stays at its last loss.
        padded = [curve + curve[-1:] * (self.n_iter_ - len(curve)) for curve in curves]
        self.loss_curve_ = np.mean(padded, axis=0).tolist()

    def _outputs(self, rows: Array) -> Array:
        class_of = self.center_classes_.take
        blocks = []
        for part, outputs in self._pair_outputs(rows):
            decisions = one_vs_one(outputs.decisions, len(self.classes_))
            blocks.append(self._defer_to_nearest(rows[part], outputs.totals, decisions, class_of))
        return np.concatenate(blocks)

    def _output_std(self, rows: Array) -> Array:
        n_classes = len(self.classes_)
        layer = self._output_layer()
        kernel_variance = partial(self.kernel_.dot_variance, Y=self.centers_)
        blocks = []
        for part, outputs in self._pair_outputs(rows):
            if self.kernel_.exact:  # any shots are those of the network's own circuits
                pair_stds = outputs.gains * outputs.variances**0.5
                blocks.append(one_vs_one_std(outputs.decisions, pair_stds, n_classes))
            else:  # the shots are the kernel's
                gains = one_vs_one_std(outputs.decisions, outputs.gains, n_classes)
                blocks.append(gains * layer.std(outputs.decisions, rows[part], kernel_variance))
        return np.concatenate(blocks)

    def _output_layer(self) -> OutputLayer:
        """The fitted weights of all pairs, as a function of the basis values."""
        counts = np.bincount(self.center_classes_)
        return OutputLayer(self.dual_coef_, counts, self.intercept_, self.normalized_)

    def _exact_outputs(self, X: Array) -> Iterator[tuple[slice, Array, PairOutputs]]:
        """For one slice of the rows after another: its basis, and the pairs' outputs by formula."""
        layer = self._output_layer()
        for rows, basis in layer.short_blocks(self._basis(X).blocks()):
            with serial_blas():
                outputs = layer(basis)
            yield rows, basis, outputs

    def _pair_outputs(self, X: Array) -> Iterator[tuple[slice, PairOutputs]]:
        """For one slice of the rows after another, the pairs' outputs that predictions use."""
        for rows, _, outputs in self._exact_outputs(X):
            yield rows, outputs


def _propose_finer(validation: ProductValidation, best: Trial, penalties: list[float]) -> Proposer:
    """Try the best width and half of it on more rows, which may show a finer pattern.

    That may want a greater C too, but hardly one that is over a step of the grid smaller.
    """
    kernel = best.fitted.kernel
    kernels = [kernel, kernel.but(sigma=kernel.sigma / 2)]
    grid_step = 10.01  # tenfold, and a little more for rounding
    worth_trying = [C for C in penalties if best.params["C"] <= grid_step * C]
    screen = partial(validation.screen, penalties=worth_trying)
    screened = yield Family(kernels, min_gain=ALWAYS_WINS, validate=screen)
    yield validation.finalists(screened)


def _arranged_pairs(gram: Array, centers: TrainingData, C: float) -> Iterator[ArrangedPair]:
    """Each pair of classes in turn, with its centres in the order that widens the margin."""
    for pair_gram, n_first, weights in track(pair_problems(gram, centers), "Pairs of classes"):
        network = Arrangement(pair_gram, n_first, weights).network(C, _ARRANGING_ROUNDS)
        yield ArrangedPair(network, pair_gram, weights)


def _informative_rows(
    data: TrainingData, most: int, best: FoldNetworks, normalized: bool, rng: np.random.Generator
) -> Array:
    """The numbers of at most `most` centres, for a table that has more rows.

    A quarter are drawn evenly. The rest are drawn where the tuning sample's classifier is unsure.
    That choice is blind to a row's label, so it leaves the odds of the classes at each place alone.
    """
    train = best.validation.trains[0]
    layer = OutputLayer.of(best.networks[0], train.y, normalized)
    chosen = data.subsample(max(most // _EVEN_SHARE, data.n_classes), rng)
    others = rng.permutation(np.delete(np.arange(len(data)), chosen))
    for start in range(0, len(others), _SCANNED_ROWS):
        if len(chosen) >= most:
            break
        rows = others[start : start + _SCANNED_ROWS]
        outputs = layer(best.kernel(data.X[rows], train.X))
        decisions = one_vs_one(outputs.decisions, data.n_classes)
        leads = np.abs(decisions) if decisions.ndim == 1 else decisions.max(axis=1)
        unsure_rows = rows[leads < rng.uniform(*_UNSURE_LEADS, len(rows))]
        chosen = np.append(chosen, unsure_rows[: most - len(chosen)])
    return chosen
