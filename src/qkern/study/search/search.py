"""A budgeted search for the quantum kernel that suits a table."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_scalar

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.rows import Array, as_rows
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel
from qkern.kernels.training.criteria import is_continuous, target_vector
from qkern.kernels.training.trained import TrainedKernel
from qkern.models import svm_solver, tuning
from qkern.models.base import encode_labels, row_weights
from qkern.models.svm import C_GRID, QuantumSVC, QuantumSVR
from qkern.selection import splitting as selection
from qkern.simulation.mps import UnderflowWarning
from qkern.study.search.space import Design, Space

_TRAINED_ROWS, _TRAINED_STEPS = 300, 25
_RAW_ZZ = Design(graph="full", reps=2, on_raw_angles=True)
_PROJECTED_WIDTHS = (0.5, 1.0, 2.0, 4.0, 8.0)


class Candidate(NamedTuple):
    description: str
    kernel: Kernel
    C: float
    score: float
    """The cross-validated accuracy, or R²."""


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
    budget: int = 80,
    max_rows: int = 1000,
    class_weight: Any = None,
    random_state: Any = None,
) -> SearchResult:
    """Search fidelity and projected kernels by cross-validating an SVM on (X, y).

    It tries the kernels of `QuantumSVC`, projected kernels and trained bandwidths, and then changes
    the Pauli terms, graph, depth or readout of the best design so far, one at a time.

    `budget` counts kernels, not seconds, so equal calls give equal results. The trained kernel
    counts once for each fold and once more. Larger tables are judged on a sample of `max_rows`.
    y may be labels or a continuous target.
    """
    check_scalar(budget, "budget", Integral, min_val=1)
    check_scalar(max_rows, "max_rows", Integral, min_val=2)
    rows = as_rows(X)
    judge = _Judge(rows, target_vector(y, len(rows)), max_rows, class_weight, random_state)
    with (
        progress("Searching", budget) as advance,
        config_context(client=None),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", UnderflowWarning)  # such a kernel simply scores badly
        search = _Search(judge, budget, advance)
        search.run()
    choice = tuning.choose(
        search.families, "C", judge.Cs, lambda k: search.trials[id(k)].merits, judge.weights
    )
    candidates = [trial.candidate for trial in search.trials.values()]
    winner, C = search.trials[id(choice.kernel)], float(choice.value)
    model = (
        QuantumSVR(choice.kernel, C=C)
        if judge.margin
        else QuantumSVC(choice.kernel, C=C, class_weight=class_weight)
    )
    score = float(winner.scores[judge.Cs.index(choice.value)])
    return SearchResult(winner.candidate.description, choice.kernel, C, score, candidates, model)


class _Trial(NamedTuple):
    candidate: Candidate
    scores: Array
    """For each C."""
    merits: Array
    """What the choice goes by, for each C and row."""
    merit: float


class _Judge:
    """Cross-validates kernels on the same folds of a sample of the rows."""

    def __init__(
        self, X: Array, y: Array, max_rows: int, class_weight: Any, random_state: Any
    ) -> None:
        rng, weights = selection.generator(random_state), row_weights(X, y, None, class_weight)
        self.margin = None
        if is_continuous(y):
            y, strata = y.astype(float), selection.quantile_strata(y)
            self.margin = svm_solver.Margin(0.1 * y.std(), y.std())
        else:
            y = strata = encode_labels(y)[1]
        self.space, self.families = Space(X, weights), tuning.default_families(X, weights)
        sample = selection.subsample(strata, max_rows, rng)
        self.X, self.y, self.weights = X[sample], y[sample], weights[sample]
        self.folds = selection.folds(self.X, strata[sample], selection.fold_count(len(sample)), rng)
        unit = (self.margin.unit if self.margin else 1) / weights.mean()
        self.Cs = [unit * C for C in C_GRID]

    def plain(self, description: str, kernel: Kernel) -> _Trial:
        return self._trial(description, kernel, self._held_out(kernel, self.folds))

    def trained(self, description: str, kernel: Kernel) -> _Trial:
        """Each fold trains its own bandwidths, as those of all rows would flatter the kernel."""

        def learned(rows: Any) -> Kernel:
            objective = TrainedKernel(kernel, max_rows=_TRAINED_ROWS, max_iter=_TRAINED_STEPS)
            return objective.fit(self.X[rows], self.y[rows]).kernel_

        outputs = parallel_map(lambda fold: self._held_out(learned(fold[0]), [fold]), self.folds)
        return self._trial(description, learned(slice(None)), np.sum(outputs, axis=0))

    def _held_out(self, kernel: Kernel, folds: Sequence[selection.Fold]) -> Array:
        gram = kernel(self.X)
        return svm_solver.held_out(gram, self.y, self.weights, folds, self.Cs, self.margin)

    def _trial(self, description: str, kernel: Kernel, outputs: Array) -> _Trial:
        row_scores = svm_solver.row_scores(outputs, self.y)
        merits = row_scores if self.margin else _soft_hits(outputs, self.y)
        scores, means = (np.average(a, 1, self.weights) for a in (row_scores, merits))
        scores, best = scores.round(5) + 0.0, int(means.argmax())  # less the tie-breaking term
        candidate = Candidate(description, kernel, float(self.Cs[best]), float(scores[best]))
        return _Trial(candidate, scores, merits, float(means[best]))


def _soft_hits(class_scores: Array, y: Array) -> Array:
    """Accuracy in which a near miss or near hit counts about half, which steadies the choice."""
    is_true = y[:, None] == np.arange(class_scores.shape[2])
    margins = class_scores[:, is_true] - np.where(is_true, -np.inf, class_scores).max(axis=2)
    return expit(margins / (0.15 * np.abs(margins).mean(axis=1, keepdims=True) + 1e-300))


class _Search:
    def __init__(self, judge: _Judge, budget: int, advance: Any) -> None:
        self.judge, self.left, self.advance = judge, budget, advance
        self.families: list[tuning.Family] = []
        self.trials: dict[int, _Trial] = {}
        """By the id of the kernel."""
        self.seen: set[Design] = set()
        self.open: dict[Design, tuple[float, float]] = {}
        """The designs whose neighbours are yet to be tried, with their best merit and width."""

    def run(self) -> None:
        judge = self.judge
        for family in judge.families:
            if family.kernels[0].scaling is None:  # the ZZ map, as the values look like angles
                self._try_design(_RAW_ZZ, [1.0], family.handicap)
            else:
                self._try([(_describe(k), k) for k in family.kernels], family.handicap)
        for turn in (0.3, 0.7):
            self._try_design(Design(turn=turn), _PROJECTED_WIDTHS, handicap=0)
        if judge.space.n_qubits > 1 and judge.folds and self.left > len(judge.folds):
            middle = judge.families[0].kernels[tuning.BANDWIDTHS.index(1)]
            trial = judge.trained("fidelity, IQP, linear, trained bandwidths", middle)
            self._record([trial], handicap=1, cost=len(judge.folds) + 1)
        self._try_design(Design(), (0.5, 1.0, 2.0), handicap=1)
        for design, width in self._frontier():
            self._try_design(design, [width, width / 2, width * 2], handicap=1)

    def _frontier(self) -> Iterator[tuple[Design, float]]:
        while self.open and self.left:
            # On raw angles a near miss scores no better than chance, so that start has its turn.
            best = max(self.open, key=lambda design: self.open[design][0])
            parent = _RAW_ZZ if _RAW_ZZ in self.open else best
            _, width = self.open.pop(parent)
            yield from ((design, width) for design in self.judge.space.neighbours(parent))

    def _try_design(self, design: Design, widths: Sequence[float], handicap: float) -> None:
        space = self.judge.space
        if not self.left or not space.is_affordable(design) or space.identity(design) in self.seen:
            return
        self.seen.add(space.identity(design))
        widths = widths if design.has_width else widths[:1]
        names = [f"{design}, width {w:g}" if design.has_width else str(design) for w in widths]
        kernels = [space.kernel(design, width) for width in widths]
        trials = self._try(list(zip(names, kernels, strict=True)), handicap)
        best = int(np.argmax([trial.merit for trial in trials]))
        self.open[design] = trials[best].merit, widths[best]

    def _try(self, kernels: list[tuple[str, Kernel]], handicap: float) -> list[_Trial]:
        trials = parallel_map(lambda named: self.judge.plain(*named), kernels[: self.left])
        if trials:
            self._record(trials, handicap, cost=len(trials))
        return trials

    def _record(self, trials: list[_Trial], handicap: float, cost: int) -> None:
        self.trials |= {id(trial.candidate.kernel): trial for trial in trials}
        self.families.append(tuning.Family([trial.candidate.kernel for trial in trials], handicap))
        self.left -= cost
        self.advance(cost)


def _describe(kernel: Any) -> str:
    design = "IQP, linear" if kernel.scaling.projection is None else "RY angles, repeated columns"
    return f"fidelity, {design}, bandwidth {kernel.feature_map.bandwidth:.2g}"
