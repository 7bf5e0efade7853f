"""Cross-validation of a product-state classifier's basis and C."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
from qkern.models.rbf.pairs import OutputLayer, pair_problems

_FOLDED_ROWS = 1500
_ROUNDS = 3
_FINALISTS = 3
_MANY_PAIRS = 200  # beyond these only the leader is trained, as each pair has a fixed cost
_NORM_PENALTY = 0.003


class FoldNetworks(NamedTuple):
    kernel: Kernel
    networks: Sequence[Sequence[PairNetwork]]
    """For each fold and pair."""
    validation: "Validation"


class Validation:
    """Trials of a `ProductClassifier`, on rows that are sorted by class.

    Scores allow for the model's shots, which steers one for a device towards strong signals.
    """

    def __init__(
        self, model: Any, data: TrainingData, matrices: TrainingMatrices, folds: list[Fold]
    ) -> None:
        self.model, self.data, self.matrices, self.folds = model, data, matrices, folds
        self.trains = [data.take(train) for train, _ in folds]
        self.held_out = data.take(np.concatenate([test for _, test in folds]))

    def screen(self, kernel: Kernel, penalties: Sequence[float]) -> Iterator[Trial]:
        """A trial of the untrained networks for each C."""
        paths = []
        for problems in self._problems(kernel):
            arrangements = (Arrangement(*problem) for problem in problems)
            paths.append([[each.network(C, _ROUNDS) for C in penalties] for each in arrangements])
        bases = self._bases(kernel)
        for k, C in enumerate(penalties):
            yield self._trial(kernel, C, [[path[k] for path in fold] for fold in paths], bases)

    def finalists(self, screened: list[Trial]) -> Family:
        """The best trials, of different widths if there are enough, to be trained."""
        ranked = sorted(screened, key=lambda trial: -trial.score)
        leaders = {trial.fitted.kernel: trial for trial in reversed(ranked)}
        ranked.sort(key=lambda trial: trial is not leaders[trial.fitted.kernel])
        count = 1 if len(ranked[0].fitted.networks[0]) > _MANY_PAIRS else _FINALISTS
        return Family(ranked[:count], ALWAYS_WINS, validate=self._trained)

    def _trained(self, trial: Trial) -> Iterator[Trial]:
        (kernel, arranged, _), C, train = trial.fitted, trial.params["C"], self.model._train
        networks = [
            [train(n, gram, w, C) for n, (gram, _, w) in zip(of_fold, problems, strict=True)]
            for of_fold, problems in zip(arranged, self._problems(kernel), strict=True)
        ]
        yield self._trial(kernel, C, networks, self._bases(kernel), self.model._normalizes())

    def _problems(self, kernel: Kernel) -> Iterator[Iterator[tuple[Array, int, Array]]]:
        for (train, _), data in zip(self.folds, self.trains, strict=True):
            yield pair_problems(self.matrices.block(kernel, train, train), data)

    def _bases(self, kernel: Kernel) -> list[Array]:
        return [self.matrices.block(kernel, test, train) for train, test in self.folds]

    def _trial(
        self, kernel: Kernel, C: float, networks: Any, bases: list[Array], normalized: bool = False
    ) -> Trial:
        pairs, stds, held_out = [], [], self.held_out
        for train, of_fold, basis in zip(self.trains, networks, bases, strict=True):
            outputs = OutputLayer.of(of_fold, train.y, normalized)(basis)
            pairs.append(outputs.decisions)
            stds.append(outputs.gains * [self.model._shot_noise(network) for network in of_fold])
        decisions, noise = one_vs_one(np.vstack(pairs), held_out.n_classes), np.zeros(1)
        if any(map(np.any, stds)):
            noise = one_vs_one_std(np.vstack(pairs), np.vstack(stds), held_out.n_classes)
            noise = noise if noise.ndim == 1 else noise[np.arange(len(noise)), held_out.y]
        # Among near equals, smaller weights generalise as well, and need fewer shots on a device.
        size = np.mean([abs(network.scale) for of_fold in networks for network in of_fold])
        scores = soft_accuracy(decisions, held_out, noise) - _NORM_PENALTY * np.log10(1 + size)
        params = {"sigma": width(kernel), "C": C}
        return Trial(params, held_out, decisions, scores, FoldNetworks(kernel, networks, self))


def validation_folds(data: TrainingData, most_trained: int, rng: np.random.Generator) -> list[Fold]:
    """The more rows there are, the fewer folds it takes to hold out enough of them.

    On many rows there is one, which trains on at most about `most_trained`.
    """
    everything, y = np.arange(len(data)), data.y
    if len(data) <= _FOLDED_ROWS:
        folds = data.folds(rng, 3)[: 3 if len(data) <= 1000 else 2]
    else:
        tenths = data.folds(rng, 10)
        held = tenths[max(1, int(len(tenths) * min(most_trained / len(data), 0.7))) :]
        folds = [merged(held)] if held else []
    # A class that a fold would hold out whole is trained on as well: it has to be recalled.
    return [
        (np.union1d(train, np.flatnonzero(~np.isin(y, y[train]))), test)
        for train, test in folds or [(everything[:0], everything)]
    ]
