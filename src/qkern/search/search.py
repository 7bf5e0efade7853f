"""A budgeted search for the quantum kernel that suits a table."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import check_scalar

from qkern._utils.rows import Array, as_rows
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.trained import TrainedKernel
from qkern.learning.calibration import margins
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Scoring, Trial, row_scores
from qkern.learning.select import Family, Proposer, best_index, best_of, select
from qkern.learning.splitting import Fold, generator
from qkern.models.defaults import (
    BANDWIDTHS,
    RAW,
    default_kernels,
    look_like_angles,
    projected_kernel,
)
from qkern.models.many_classes import near_classes
from qkern.models.svm.estimators import QuantumSVC, QuantumSVR
from qkern.models.svm.grid import SVMGrid
from qkern.models.svm.validation import TUNING_CLASSES, CrossValidation
from qkern.models.targets import robust_targets
from qkern.search.space import KernelDesign, SearchSpace
from qkern.simulation.mps import UnderflowWarning

# These are not tuned. On five small tables, half or twice the steps changed no winner's score, and
# half or twice the soft margin moved their mean by at most 0.012.
_TRAINED_ROWS = 300
"""The rows that bandwidths are trained on, once for each fold."""
_TRAINED_STEPS = 25
"""The steps of each such training."""
_SOFT_MARGIN = 0.15
"""A row whose margin is under about this share of the mean counts as half right."""

_RAW_ZZ = KernelDesign(graph="full", reps=2, on_raw_angles=True)
_TRAINED = "fidelity, IQP, linear, trained bandwidths"
_WEIGHTED = "projected, IQP, linear, learned weights"

# The starts of the search. Widths go in factors of 2, about the default kernel's width of 1.
_PROJECTED_TURNS = (0.3, 0.7)
_PROJECTED_WIDTHS = (0.5, 1.0, 2.0, 4.0, 8.0)
_FIDELITY_WIDTHS = (0.5, 1.0, 2.0)

LearnKernel = Callable[[TrainingData], Kernel]
"""Makes a kernel that has learned from these rows' targets."""


class TriedKernel(NamedTuple):
    """A kernel that the search tried, with the SVM's best C for it."""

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

    best: TriedKernel
    candidates: list[TriedKernel]
    model: QuantumSVC | QuantumSVR
    """An unfitted SVM with the winning kernel and C."""

    @property
    def description(self) -> str:
        return self.best.description

    @property
    def kernel(self) -> Kernel:
        return self.best.kernel

    @property
    def C(self) -> float:
        return self.best.C

    @property
    def score(self) -> float:
        return self.best.score

    def __repr__(self) -> str:
        return (
            f"<SearchResult: {self.description}, C={self.C:.3g}; cross-validated score "
            f"{self.score:.3f}, of {len(self.candidates)} candidates>"
        )


def search_kernel(
    X: ArrayLike,
    y: ArrayLike,
    *,
    task: str | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    order: ArrayLike | bool | None = None,
    scoring: Scoring | None = None,
    budget: int = 80,
    max_rows: int = 1000,
    class_weight: dict[Any, float] | Literal["balanced"] | None = None,
    random_state: int | np.random.RandomState | None = None,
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
    search = _KernelSearch(robust_targets(data.sorted()), max_rows, budget, generator(random_state))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnderflowWarning)  # such a kernel simply scores badly
        selection = select(search.propose(), search.validate, scoring)

    best = _as_candidate(selection.best, scoring)
    model: QuantumSVC | QuantumSVR
    if data.classifies:
        model = QuantumSVC(kernel=best.kernel, C=best.C, class_weight=class_weight)
    else:
        model = QuantumSVR(kernel=best.kernel, C=best.C, robust_target=True)
    return SearchResult(
        best=best,
        candidates=[_as_candidate(t, scoring) for t in search.best_of_each(selection.trials)],
        model=model,
    )


def _as_candidate(trial: Trial, scoring: Scoring | None) -> TriedKernel:
    """A trial as the user sees it. Without a scorer, its `fitted` holds the accuracy or R²."""
    return TriedKernel(**trial.params, score=trial.fitted if scoring is None else trial.score)


class _BestWidth(NamedTuple):
    """The width at which a design scored best, and that score."""

    width: float
    score: float


class _KernelSearch:
    """A best-first search over designs, which cross-validates all on the same folds of a sample.

    Its candidates are pairs of a description and a kernel, or of a description and a `LearnKernel`.
    """

    def __init__(
        self, data: TrainingData, max_rows: int, budget: int, rng: np.random.Generator
    ) -> None:
        self.space = SearchSpace(data.X, data.weights)
        self.defaults = default_kernels(data)
        self.grid = SVMGrid.of(data)
        _, data = near_classes(data, TUNING_CLASSES, rng)
        self.data = data.take(data.subsample(max_rows, rng))
        self.folds = self.data.folds(rng)
        self.validation = CrossValidation(self.grid, self.data, self.folds)
        self.budget_left = budget
        self.tried: set[KernelDesign] = set()
        self.frontier: dict[KernelDesign, _BestWidth] = {}
        """The designs that have been scored, but whose neighbours have not."""

    def propose(self) -> Proposer:
        """Every family of candidates in turn, until the budget or the designs run out.

        A `min_gain` of 1 makes a more flexible kind of kernel win by a standard error.
        """
        yield from self._default_kernels()
        yield from self._learned_weights()
        for turn in _PROJECTED_TURNS:
            yield from self._design(KernelDesign(turn=turn), _PROJECTED_WIDTHS, min_gain=0)
        yield from self._trained_bandwidths()
        yield from self._design(KernelDesign(), _FIDELITY_WIDTHS, min_gain=1)
        while self.frontier and self.budget_left:
            parent = self._next_parent()
            width = self.frontier.pop(parent).width
            for design in self.space.neighbours(parent):
                yield from self._design(design, [width, width / 2, width * 2], min_gain=1)

    def validate(self, candidate: tuple[str, Kernel]) -> Iterator[Trial]:
        """A trial of a fixed kernel for each C."""
        description, kernel = candidate
        return self._trials(description, kernel, self.validation.held_out(kernel(self.data.X)))

    def best_of_each(self, trials: list[Trial]) -> list[Trial]:
        """From all the search's trials, the one with the best C for each kernel."""
        n_Cs = len(self.grid.Cs)
        return [best_of(trials[start : start + n_Cs]) for start in range(0, len(trials), n_Cs)]

    def _default_kernels(self) -> Proposer:
        """Propose the fidelity kernels of `QuantumSVC()`. The raw one joins the frontier."""
        for family in self.defaults:
            if family.name == RAW:
                yield from self._design(_RAW_ZZ, [1.0], family.min_gain)
                continue
            descriptions = [
                f"fidelity, {family.name}, bandwidth {kernel.feature_map.bandwidth:.2g}"
                for kernel in family.candidates
            ]
            yield self._within_budget(descriptions, family.candidates, family.min_gain)

    def _learned_weights(self) -> Proposer:
        """Propose the projected kernel with learned weights, which counts as one kernel."""
        if self.folds and self.budget_left:
            self.budget_left -= 1
            yield Family([(_WEIGHTED, _with_weights)], validate=self._validate_learned)

    def _trained_bandwidths(self) -> Proposer:
        """Propose the default fidelity kernel with a trained bandwidth for each column."""
        cost = len(self.folds) + 1
        if self.space.n_qubits > 1 and self.folds and self.budget_left >= cost:
            self.budget_left -= cost
            start = self.defaults[0].candidates[BANDWIDTHS.index(1)]
            candidate = _TRAINED, partial(_with_bandwidths, start)
            yield Family([candidate], min_gain=1, validate=self._validate_learned)

    def _design(self, design: KernelDesign, widths: Sequence[float], min_gain: float) -> Proposer:
        """Propose a design at these widths, if it is new and affordable, and note its best."""
        if not self.budget_left or not self.space.is_affordable(design):
            return
        canonical = self.space.canonical(design)
        if canonical in self.tried:
            return
        self.tried.add(canonical)
        if design.has_width:
            descriptions = [f"{design}, width {width:g}" for width in widths]
        else:
            descriptions, widths = [str(design)], widths[:1]
        kernels = [self.space.kernel(design, width) for width in widths]
        trials = yield self._within_budget(descriptions, kernels, min_gain)
        best = best_index(trials)
        best_width = widths[best // len(self.grid.Cs)]  # each kernel has a trial for each C
        self.frontier[design] = _BestWidth(width=best_width, score=trials[best].score)

    def _next_parent(self) -> KernelDesign:
        """The design whose neighbours are tried next: as a rule, the best of the frontier."""
        # On raw angles a near miss scores no better than chance, so that start has its turn.
        if _RAW_ZZ in self.frontier and look_like_angles(self.data.X):
            return _RAW_ZZ
        return max(self.frontier, key=lambda design: self.frontier[design].score)

    def _within_budget(
        self, descriptions: list[str], kernels: Sequence[Kernel], min_gain: float
    ) -> Family:
        """A family of as many of these kernels as the budget allows, which is charged for them."""
        candidates = list(zip(descriptions, kernels, strict=True))[: self.budget_left]
        self.budget_left -= len(candidates)
        return Family(candidates, min_gain)

    def _validate_learned(self, candidate: tuple[str, LearnKernel]) -> Iterator[Trial]:
        """A trial for each C, of a kernel that learns from the target.

        Each fold learns its own kernel, since one that had seen all rows would be flattered.
        """
        description, learn = candidate

        def held_out(fold: Fold) -> Array:
            train, _ = fold
            kernel = learn(self.data.take(train))
            return CrossValidation(self.grid, self.data, [fold]).held_out(kernel(self.data.X))

        # A fold's outputs are 0 but for its own held-out rows.
        outputs = np.sum(parallel_map(held_out, self.folds), axis=0)
        return self._trials(description, learn(self.data), outputs)

    def _trials(self, description: str, kernel: Kernel, outputs_by_C: Array) -> Iterator[Trial]:
        """A kernel's held-out outputs as a trial for each C."""
        for C, outputs in zip(self.grid.Cs, outputs_by_C, strict=True):
            plain_scores = row_scores(outputs, self.data)
            yield Trial(
                params={"description": description, "kernel": kernel, "C": C},
                data=self.data,
                outputs=outputs,
                row_scores=_soft_hits(outputs, self.data) if self.data.classifies else plain_scores,
                fitted=float(np.average(plain_scores, weights=self.data.weights)),
            )


def _soft_hits(decisions: Array, data: TrainingData) -> Array:
    """1 for a clear hit, 0 for a clear miss, and about 1/2 for a near one of either.

    Their mean changes less by luck than the accuracy does, which makes for a steadier choice.
    """
    leads = margins(decisions, data.y)
    return expit(leads / (_SOFT_MARGIN * np.abs(leads).mean() + np.finfo(float).tiny))


def _with_bandwidths(kernel: Kernel, data: TrainingData) -> Kernel:
    """The kernel with a bandwidth for each column, trained on these rows."""
    trained = TrainedKernel(kernel, max_rows=_TRAINED_ROWS, max_iter=_TRAINED_STEPS)
    return trained.fit_job(data).run().kernel_


def _with_weights(data: TrainingData) -> Kernel:
    """The default projected kernel, with the weights that it learns from these rows fixed."""
    kernel = projected_kernel(data, Scaling.robust(data.X, data.weights)).fit_job(data).run()
    return kernel.but(**kernel.outer_params())
