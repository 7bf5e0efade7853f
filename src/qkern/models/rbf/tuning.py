"""Cross-validation of a product-state classifier's width and C."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.repair import Repair
from qkern.models.multiclass import one_vs_one
from qkern.models.rbf.arrangement import Arrangement, Network
from qkern.models.rbf.pairs import OutputLayer, Problem, pair_problems
from qkern.selection.splitting import Fold, folds

_FOLDED_ROWS = 1500
_ROUNDS = 3
_FINALISTS = 3
_MANY_PAIRS = 200  # beyond these only the leader is trained, as each pair has a fixed cost
_SOFTNESS = 0.2
_THRIFT = 0.003


class Recipe(NamedTuple):
    kernel: Kernel
    C: float


@dataclass(frozen=True)
class Trial:
    """A recipe, its networks on each fold, and how they did on the held-out rows."""

    recipe: Recipe
    networks: Sequence[Sequence[Network]]
    decisions: Array
    normalized: bool
    score: float


Train = Callable[[Network, Array, Array, float], Network]
"""Trains an arranged network, given its Gram matrix, row weights and C."""


class Validation:
    """Held-out scores on rows that are sorted by class.

    `blur` gives the standard deviation that shots would add to a network's output. Scores allow
    for it, which steers a model that will run on a device towards strong signals.
    """

    def __init__(
        self,
        X: Array,
        codes: Array,
        weights: Array,
        rng: np.random.Generator,
        blur: Callable[[Network], float],
        split_rows: int,
    ) -> None:
        self.X, self.codes, self.weights, self.blur = X, codes, weights, blur
        self.folds = _folds(X, codes, split_rows, rng)
        self.held_out = np.concatenate([test for _, test in self.folds])
        self._kept: dict[Kernel, Array] = {}

    def gram(self, kernel: Kernel) -> Array:
        """Of all rows. It is kept, so that no circuit runs twice."""
        if kernel not in self._kept:
            self._kept[kernel] = training_matrix(kernel, self.X)
        return self._kept[kernel]

    def screen(self, kernel: Kernel, penalties: Sequence[float]) -> list[Trial]:
        """A trial of the untrained networks for each C."""
        paths, bases = [], []
        for problems, basis in self._matrices(kernel):
            arrangements = (Arrangement(*problem) for problem in problems)
            paths.append([[each.network(C, _ROUNDS) for C in penalties] for each in arrangements])
            bases.append(basis)
        return [
            self._judge(Recipe(kernel, C), [[path[k] for path in fold] for fold in paths], bases)
            for k, C in enumerate(penalties)
        ]

    def finish(
        self, by_kernel: list[list[Trial]], train: Train, normalized: bool
    ) -> tuple[list[Trial], Trial]:
        """Train the best trials, of different widths if there are enough, and judge them again.

        Returns every trial at its latest, and the best of those that were trained.
        """
        screened = [trial for trials in by_kernel for trial in trials]
        ranked = sorted(screened, key=lambda trial: -trial.score)
        leaders = {trial.recipe.kernel: trial for trial in reversed(ranked)}
        ranked.sort(key=lambda trial: trial is not leaders[trial.recipe.kernel])

        def retry(trial: Trial) -> Trial:
            networks, bases = [], []
            matrices = self._matrices(trial.recipe.kernel)
            for arranged, (problems, basis) in zip(trial.networks, matrices, strict=True):
                pairs = zip(arranged, problems, strict=True)
                networks.append([train(n, gram, w, trial.recipe.C) for n, (gram, _, w) in pairs])
                bases.append(basis)
            return self._judge(trial.recipe, networks, bases, normalized)

        finalists = ranked[: 1 if len(ranked[0].networks[0]) > _MANY_PAIRS else _FINALISTS]
        trained = {trial.recipe: trial for trial in parallel_map(retry, finalists)}
        best = max(trained.values(), key=lambda trial: trial.score)
        return [trained.get(trial.recipe, trial) for trial in screened], best

    def _matrices(self, kernel: Kernel) -> Iterator[tuple[Iterator[Problem], Array]]:
        """For each fold: the problem of each pair, and the basis values of the held-out rows."""
        for train, test in self.folds:
            gram, basis = (self._block(kernel, rows, train) for rows in (train, test))
            yield pair_problems(gram, self.codes[train], self.weights[train]), basis

    def _block(self, kernel: Kernel, rows: Array, columns: Array) -> Array:
        if isinstance(kernel, GaussianKernel):  # cheaper to compute than to keep and gather
            return kernel(self.X[rows], self.X[columns])
        return self.gram(kernel)[np.ix_(rows, columns)]

    def _judge(
        self,
        recipe: Recipe,
        networks: Sequence[Sequence[Network]],
        bases: Sequence[Array],
        normalized: bool = False,
    ) -> Trial:
        decisions, margins, blurs = [], [], []
        for (train, test), of_fold, basis in zip(self.folds, networks, bases, strict=True):
            layer = OutputLayer.of(of_fold, self.codes[train], normalized)
            outputs = layer(basis)
            own = layer.pairs_of(self.codes[test])
            blur = np.array([self.blur(network) for network in of_fold]) * outputs.gains
            blurs.append(np.take_along_axis(blur, own, axis=1))
            margins.append(layer.margins(outputs.decisions, self.codes[test]))
            decisions.append(one_vs_one(outputs.decisions, layer.coef.shape[1]))
        score = margin_score(np.vstack(margins), np.vstack(blurs), self.weights[self.held_out])
        # Among near equals, smaller weights generalise as well, and need fewer shots on a device.
        size = np.mean([abs(network.scale) for of_fold in networks for network in of_fold])
        score -= _THRIFT * np.log10(1 + size)
        return Trial(recipe, networks, np.concatenate(decisions), normalized, score)


def top_score(trials: list[Trial]) -> float:
    return max(trial.score for trial in trials)


def _folds(X: Array, codes: Array, split_rows: int, rng: np.random.Generator) -> list[Fold]:
    """The more rows there are, the fewer splits it takes to hold out enough of them.

    A single split trains on at most about `split_rows`.
    """
    everything = np.arange(len(X))
    if len(X) <= _FOLDED_ROWS:
        splits = folds(X, codes, 3, rng)[: 3 if len(X) <= 1000 else 2]
    else:
        tenths = [test for _, test in folds(X, codes, 10, rng)]
        held = tenths[max(1, int(len(tenths) * min(split_rows / len(X), 0.7))) :]
        splits = []
        if held:
            test = np.sort(np.concatenate(held))
            splits.append((np.delete(everything, test), test))
    # A class that a fold would hold out whole is trained on as well: it has to be recalled.
    return [
        (np.union1d(train, np.flatnonzero(~np.isin(codes, codes[train]))), test)
        for train, test in splits or [(everything, everything)]
    ]


def training_matrix(kernel: Kernel, X: Array) -> Array:
    """The Gram matrix, repaired if it was measured."""
    if isinstance(kernel, GaussianKernel):
        return kernel(X, X)  # computing both triangles is faster than mirroring one
    return kernel(X) if kernel.exact else Repair(kernel(X)).matrix


def margin_score(margins: Array, blur: Array | float = 0.0, weights: Array | None = None) -> float:
    """The accuracy, averaged with a smooth form of it that breaks ties by the margins.

    A row is right if all its margins are positive, after noise of standard deviation `blur`.
    """
    accuracy, smooth = (
        float(np.average(ndtr((margins / np.hypot(blur, width)).min(axis=1)), weights=weights))
        for width in (1e-100, _SOFTNESS)
    )
    return (accuracy + smooth) / 2
