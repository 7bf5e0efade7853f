"""A budgeted search for the quantum kernel that suits a table."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_scalar

from qkern._utils.rows import Array, as_rows
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.trained import TrainedKernel
from qkern.learning.calibration import margins
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.select import Family, Proposer, best_index, best_of, select
from qkern.learning.splitting import generator
from qkern.models.defaults import (
    BANDWIDTHS,
    RAW,
    default_kernels,
    look_like_angles,
    projected_kernel,
)
from qkern.models.many_classes import near_classes
from qkern.models.svm.estimators import QuantumSVC, QuantumSVR
from qkern.models.svm.solver import TUNING_CLASSES, SVMSolver
from qkern.models.svm.validation import CrossValidation
from qkern.models.targets import robust_targets
from qkern.search.space import Design, Space
from qkern.simulation.mps import UnderflowWarning

_TRAINED_ROWS, _TRAINED_STEPS = 300, 25
_RAW_ZZ = Design(graph="full", reps=2, on_raw_angles=True)
_TRAINED = "fidelity, IQP, linear, trained bandwidths"
_WEIGHTED = "projected, IQP, linear, learned weights"
_PROJECTED_WIDTHS = (0.5, 1.0, 2.0, 4.0, 8.0)


class Candidate(NamedTuple):
    description: str
    kernel: Kernel
    C: float
    score: float
    """The cross-validated accuracy or R², or else the `scoring`."""


@dataclass(frozen=True)
class SearchResult:
    """The winner, and every candidate in the order tried. Kernels take raw rows.

    `score` chose the winner, so it flatters it. Judge `model` on rows that the search never saw.
    """

    description: str
    kernel: Kernel
    C: float
    score: float
    candidates: list[Candidate]
    model: QuantumSVC | QuantumSVR
    """Unfitted, with that kernel and C."""

    def __repr__(self) -> str:
        return (
            f"<SearchResult: {self.description}, C={self.C:.3g}; cross-validated score "
            f"{self.score:.3f}, of {len(self.candidates)} candidates>"
        )


def search_kernel(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    order: Any = None,
    scoring: Any = None,
    budget: int = 80,
    max_rows: int = 1000,
    class_weight: Any = None,
    random_state: Any = None,
) -> SearchResult:
    """Search fidelity and projected kernels by cross-validating an SVM on (X, y).

    It tries the kernels of `QuantumSVC`, projected kernels and trained bandwidths, and then changes
    the Pauli terms, graph, depth or readout of the best design so far, one at a time.

    `budget` counts kernels, not seconds, so equal calls give equal results. Trained
    bandwidths count once for each fold and once more. Larger tables are judged on `max_rows` rows.
    `task` and `groups` are as in `compare`, and `order` and `scoring` as in `QuantumSVC`.
    """
    check_scalar(budget, "budget", Integral, min_val=1)
    check_scalar(max_rows, "max_rows", Integral, min_val=2)
    data = TrainingData.of(as_rows(X), y, task, sample_weight, groups, class_weight, order=order)
    data.require_two_classes()
    search = _Search(robust_targets(data.sorted()), max_rows, budget, generator(random_state))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnderflowWarning)  # such a kernel simply scores badly
        selection = select(search.propose(), search.validate, scoring)

    def candidate(trial: Trial) -> Candidate:
        return Candidate(**trial.params, score=trial.fitted if scoring is None else trial.score)

    best, candidates = candidate(selection.best), map(candidate, search.leaders(selection.trials))
    model = (
        QuantumSVC(class_weight=class_weight) if data.classifies else QuantumSVR(robust_target=True)
    )
    return SearchResult(*best, list(candidates), model.set_params(kernel=best.kernel, C=best.C))


class _Search:
    """Proposes (description, kernel), and cross-validates all on the same folds of a sample."""

    def __init__(
        self, data: TrainingData, max_rows: int, budget: int, rng: np.random.Generator
    ) -> None:
        self.space, self.defaults = Space(data.X, data.weights), default_kernels(data)
        self.solver, (_, data) = SVMSolver.of(data), near_classes(data, TUNING_CLASSES, rng)
        self.data = data.take(data.subsample(max_rows, rng))
        self.folds, self.left = self.data.folds(rng), budget
        self.validation = CrossValidation(self.solver, self.data, self.folds)
        self.seen: set[Design] = set()
        self.open: dict[Design, tuple[float, float]] = {}
        """The designs whose neighbours are yet to be tried, with their best score and width."""

    def propose(self) -> Proposer:
        for kernels, min_gain, name, _ in self.defaults:
            if name == RAW:
                yield from self._design(_RAW_ZZ, [1.0], min_gain)
            else:
                names = [
                    f"fidelity, {name}, bandwidth {k.feature_map.bandwidth:.2g}" for k in kernels
                ]
                yield self._family(names, kernels, min_gain)
        if self.folds and self.left:
            self.left -= 1
            yield Family([(_WEIGHTED, _with_weights)], validate=self._validate_learned)
        for turn in (0.3, 0.7):
            yield from self._design(Design(turn=turn), _PROJECTED_WIDTHS, min_gain=0)
        if self.space.n_qubits > 1 and self.folds and self.left > len(self.folds):
            self.left -= len(self.folds) + 1
            middle = self.defaults[0].candidates[BANDWIDTHS.index(1)]
            candidate = _TRAINED, partial(_with_bandwidths, middle)
            yield Family([candidate], min_gain=1, validate=self._validate_learned)
        yield from self._design(Design(), (0.5, 1.0, 2.0), min_gain=1)
        while self.open and self.left:
            # On raw angles a near miss scores no better than chance, so that start has its turn.
            best = max(self.open, key=lambda design: self.open[design][0])
            parent = _RAW_ZZ if _RAW_ZZ in self.open and look_like_angles(self.data.X) else best
            _, width = self.open.pop(parent)
            for design in self.space.neighbours(parent):
                yield from self._design(design, [width, width / 2, width * 2], min_gain=1)

    def validate(self, candidate: tuple[str, Kernel]) -> Iterator[Trial]:
        return self._trials(*candidate, self.validation.held_out(candidate[1](self.data.X)))

    def leaders(self, trials: list[Trial]) -> list[Trial]:
        """The trial of each kernel's best C."""
        step = len(self.solver.Cs)
        return [best_of(trials[start : start + step]) for start in range(0, len(trials), step)]

    def _validate_learned(self, candidate: tuple[str, Any]) -> Iterator[Trial]:
        """Each fold learns its own kernel, as that of all rows would be flattered."""
        description, learned = candidate

        def held_out(fold: tuple[Array, Array]) -> Array:
            gram = learned(self.data.take(fold[0]))(self.data.X)
            return CrossValidation(self.solver, self.data, [fold]).held_out(gram)

        outputs = np.sum(parallel_map(held_out, self.folds), axis=0)
        return self._trials(description, learned(self.data), outputs)

    def _trials(self, description: str, kernel: Kernel, path: Array) -> Iterator[Trial]:
        for C, outputs in zip(self.solver.Cs, path, strict=True):
            scores = merits = row_scores(outputs, self.data)
            if self.data.classifies:  # a near miss or hit counts about half, for a steadier choice
                leads = margins(outputs, self.data.y)
                merits = expit(leads / (0.15 * np.abs(leads).mean() + 1e-300))
            score = float(np.average(scores, weights=self.data.weights))
            params = {"description": description, "kernel": kernel, "C": C}
            yield Trial(params, self.data, outputs, merits, score)

    def _design(self, design: Design, widths: Sequence[float], min_gain: float) -> Proposer:
        space = self.space
        if not self.left or not space.is_affordable(design) or space.identity(design) in self.seen:
            return
        self.seen.add(space.identity(design))
        widths = widths if design.has_width else widths[:1]
        names = [f"{design}, width {w:g}" if design.has_width else str(design) for w in widths]
        trials = yield self._family(names, [space.kernel(design, w) for w in widths], min_gain)
        best = best_index(trials)
        self.open[design] = trials[best].score, widths[best // len(self.solver.Cs)]

    def _family(self, names: list[str], kernels: Sequence[Kernel], min_gain: float) -> Family:
        candidates = list(zip(names, kernels, strict=True))[: self.left]
        self.left -= len(candidates)
        return Family(candidates, min_gain)


def _with_bandwidths(kernel: Kernel, data: TrainingData) -> Kernel:
    trained = TrainedKernel(kernel, max_rows=_TRAINED_ROWS, max_iter=_TRAINED_STEPS)
    return trained.fit_job(data).run().kernel_


def _with_weights(data: TrainingData) -> Kernel:
    kernel = projected_kernel(data, Scaling.robust(data.X, data.weights)).fit_job(data).run()
    return kernel.but(**kernel.outer_params())
