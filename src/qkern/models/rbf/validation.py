"""Cross-validation of a product-state classifier's basis and C."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import one_vs_one, one_vs_one_std
from qkern.learning.scoring import Trial
from qkern.learning.select import ALWAYS_WINS, Family
from qkern.learning.splitting import Fold, merged
from qkern.models.matrices import TrainingMatrices
from qkern.models.rbf.arrangement import Arrangement, PairNetwork
from qkern.models.rbf.basis import soft_accuracy, width
from qkern.models.rbf.pairs import OutputLayer, PairProblem, pair_problems

# These are not tuned. Halving or doubling the rounds, the finalists or the penalty moved the mean
# accuracy on three small tables by under 0.004.
_SCREENING_ROUNDS = 3
"""The rounds of an arrangement that is only made to be scored."""
_FINALISTS = 3
"""The best of the untrained candidates that are trained, and scored again."""
_MANY_PAIRS = 200
"""With more pairs, from 21 classes on, only the leader is trained, as each has a fixed cost."""
_NORM_PENALTY = 0.003
"""The score that a candidate loses for each tenfold of its weights' size."""

# Of three folds, two are enough once they hold out 667 rows.
_MOST_ROWS_OF_THREE_FOLDS = 1000
_MOST_ROWS_OF_TWO_FOLDS = 1500
_MOST_TRAINED_SHARE = 0.7
"""On more rows there is one fold, which holds out at least the rest of them."""


class PairTrainer(Protocol):
    """What validation asks of a `ProductClassifier`."""

    def _train(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> PairNetwork:
        """An arranged network, trained on the Gram matrix of its centres."""

    def _normalizes(self) -> bool:
        """Whether a trained network divides its basis values by their norm."""

    def _shot_noise(self, network: PairNetwork) -> float:
        """The standard deviation that the model's own shots would add to the network's output."""


class FoldNetworks(NamedTuple):
    """What a trial keeps in its `fitted`, so that its networks can be trained or used later."""

    kernel: Kernel
    networks: Sequence[Sequence[PairNetwork]]
    """A network for each fold and pair."""
    validation: "ProductValidation"


class ProductValidation:
    """Trials of a `ProductClassifier`, on rows that are sorted by class.

    Scores allow for the model's shots, which steers one for a device towards strong signals.
    """

    def __init__(
        self, model: PairTrainer, data: TrainingData, matrices: TrainingMatrices, folds: list[Fold]
    ) -> None:
        self.model = model
        self.data = data
        self.matrices = matrices
        self.folds = folds
        self.trains = [data.take(train) for train, _ in folds]
        self.held_out = data.take(np.concatenate([test for _, test in folds]))

    def screen(self, kernel: Kernel, penalties: Sequence[float]) -> Iterator[Trial]:
        """A trial of the arranged but untrained networks, for each of the rising values of C."""
        networks: list[list[list[PairNetwork]]] = [[[] for _ in self.folds] for _ in penalties]
        for fold in range(len(self.folds)):
            for problem in self._problems(kernel, fold):
                arrangement = Arrangement(problem.gram, problem.split, problem.weights)
                for of_C, C in zip(networks, penalties, strict=True):
                    of_C[fold].append(arrangement.network(C, _SCREENING_ROUNDS))
        bases = self._held_out_bases(kernel)
        for of_C, C in zip(networks, penalties, strict=True):
            yield self._trial(kernel, C, of_C, bases, normalized=False)

    def finalists(self, screened: list[Trial]) -> Family:
        """The best of the screened trials, to be trained. Each kernel's best goes first."""
        leaders: dict[Kernel, Trial] = {}
        runners_up = []
        for trial in sorted(screened, key=lambda trial: -trial.score):
            if trial.fitted.kernel in leaders:
                runners_up.append(trial)
            else:
                leaders[trial.fitted.kernel] = trial
        ranked = [*leaders.values(), *runners_up]
        n_pairs = len(ranked[0].fitted.networks[0])
        count = 1 if n_pairs > _MANY_PAIRS else _FINALISTS
        return Family(ranked[:count], ALWAYS_WINS, validate=self._trained)

    def _trained(self, screened: Trial) -> Iterator[Trial]:
        """The one trial of a screened trial's networks after training."""
        kernel = screened.fitted.kernel
        C = screened.params["C"]
        networks = []
        for fold, arranged in enumerate(screened.fitted.networks):
            trained = [
                self.model._train(network, problem.gram, problem.weights, C)
                for network, problem in zip(arranged, self._problems(kernel, fold), strict=True)
            ]
            networks.append(trained)
        bases = self._held_out_bases(kernel)
        yield self._trial(kernel, C, networks, bases, normalized=self.model._normalizes())

    def _problems(self, kernel: Kernel, fold: int) -> Iterator[PairProblem]:
        """The problem of each pair of classes, among one fold's training rows."""
        train, _ = self.folds[fold]
        return pair_problems(self.matrices.block(kernel, train, train), self.trains[fold])

    def _held_out_bases(self, kernel: Kernel) -> list[Array]:
        """For each fold, the kernel values of its held-out rows against its training rows."""
        return [self.matrices.block(kernel, test, train) for train, test in self.folds]

    def _trial(
        self,
        kernel: Kernel,
        C: float,
        networks: list[list[PairNetwork]],
        bases: list[Array],
        normalized: bool,
    ) -> Trial:
        """Score each fold's networks on its held-out rows."""
        fold_decisions, fold_stds = [], []
        for train, of_fold, basis in zip(self.trains, networks, bases, strict=True):
            outputs = OutputLayer.of(of_fold, train.y, normalized)(basis)
            fold_decisions.append(outputs.decisions)
            fold_stds.append(outputs.gains * [self.model._shot_noise(each) for each in of_fold])
        pair_decisions = np.vstack(fold_decisions)
        decisions = one_vs_one(pair_decisions, self.held_out.n_classes)
        noise = self._noise_of_own_class(pair_decisions, fold_stds)

        # Among near equals, smaller weights generalise as well, and need fewer shots on a device.
        size = np.mean([abs(network.scale) for of_fold in networks for network in of_fold])
        scores = soft_accuracy(decisions, self.held_out, noise) - _NORM_PENALTY * np.log10(1 + size)
        return Trial(
            params={"sigma": width(kernel), "C": C},
            data=self.held_out,
            outputs=decisions,
            row_scores=scores,
            fitted=FoldNetworks(kernel, networks, self),
        )

    def _noise_of_own_class(self, pair_decisions: Array, fold_stds: list[Array]) -> Array:
        """The standard error that shots would give each held-out row's score for its own class."""
        if not any(stds.any() for stds in fold_stds):
            return np.zeros(1)
        noise = one_vs_one_std(pair_decisions, np.vstack(fold_stds), self.held_out.n_classes)
        if noise.ndim == 1:  # two classes have one decision
            return noise
        return noise[np.arange(len(noise)), self.held_out.y]


def validation_folds(data: TrainingData, most_trained: int, rng: np.random.Generator) -> list[Fold]:
    """The folds to tune on. The more rows there are, the fewer it takes to hold out enough.

    On many rows there is one, which trains on at most about `most_trained`.
    """
    if len(data) <= _MOST_ROWS_OF_THREE_FOLDS:
        folds = data.folds(rng, 3)
    elif len(data) <= _MOST_ROWS_OF_TWO_FOLDS:
        folds = data.folds(rng, 3)[:2]
    else:
        tenths = data.folds(rng, 10)
        trained_share = min(most_trained / len(data), _MOST_TRAINED_SHARE)
        held_out = tenths[max(1, int(len(tenths) * trained_share)) :]
        folds = [merged(held_out)] if held_out else []
    if not folds:  # no rows can be split off, so all are trained on, and tested on
        everything = np.arange(len(data))
        return [(everything, everything)]
    return [(_with_every_class(train, data.y), test) for train, test in folds]


def _with_every_class(train: Array, codes: Array) -> Array:
    """The training rows, joined by any class that they lack, since a network needs its centres."""
    is_of_absent_class = ~np.isin(codes, codes[train])
    return np.union1d(train, np.flatnonzero(is_of_absent_class))
