"""The one loop that chooses among candidates. Models only propose them, and validate one."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.learning.scoring import Scoring, Trial, score, standard_error

Validate: TypeAlias = Callable[[Any], Iterable[Trial]]
"""From a candidate to its trials: several if a path, such as that of C, comes at once."""
ALWAYS_WINS = -np.inf
"""The `min_gain` of a later stage, whose best is taken whatever the earlier ones scored."""
_TIE = 1e-12
"""Scores that are this near differ only by rounding."""
_NEGLIGIBLE_GAIN = 1e-5
"""Near-perfect scores have next to no standard error, so a `min_gain` also asks for this much. It
is a round number, far below the digits in which scores are reported."""


class Family(NamedTuple):
    """Candidates that are tried together. Smoother ones should come first, as they win ties."""

    candidates: Sequence[Any]
    min_gain: float = 0.0
    """The standard errors by which its best must beat the best of the families before it."""
    name: str = ""
    validate: Validate | None = None
    """The family's own way to validate a candidate, in place of the one that `select` is given."""


Proposer: TypeAlias = Generator[Family, list[Trial], Any]
"""Yields one family after another, and is sent the scored trials of each."""


@dataclass
class Selection:
    """Every trial so far, in the order of their candidates, and which of them is the choice."""

    trials: list[Trial] = field(default_factory=list)
    best_index: int = 0

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]

    def admit(self, trials: list[Trial], min_gain: float, scoring: Scoring | None) -> None:
        """Add one family's trials. Its best becomes the choice if it gains enough on the last."""
        if not trials:
            return
        leader = best_index(trials)
        if not self.trials or _beats(trials[leader], self.best, min_gain, scoring):
            self.best_index = len(self.trials) + leader
        self.trials += trials

    def cv_results(self) -> dict[str, Any]:
        """The trials as a model's `cv_results_`, with scikit-learn's keys."""
        scores = np.array([trial.score for trial in self.trials])
        return {
            "params": [trial.params for trial in self.trials],
            "mean_test_score": scores,
            "rank_test_score": ranks(scores, self.best_index),
            "n_held_out": np.array([len(trial.data) for trial in self.trials]),
        }


def ranks(scores: Array, best_index: int) -> Array:
    """Each score's rank. The choice has rank 1, even if another gains on it by under `min_gain`."""
    losses = -np.asarray(scores, float)
    losses[best_index] = -np.inf
    return rankdata(losses, method="min")


def best_index(trials: Sequence[Trial]) -> int:
    """The position of the trial with the highest score. Ties go to the earlier trial."""
    scores = np.array([trial.score for trial in trials])
    return int(np.argmax(scores >= scores.max() - _TIE))


def best_of(trials: Sequence[Trial]) -> Trial:
    return trials[best_index(trials)]


def select(
    families: Sequence[Family] | Proposer, validate: Validate, scoring: Scoring | None = None
) -> Selection:
    """Try the candidates on threads, and choose by `scoring`, or else by the trials' row scores.

    A list of families is tried all at once. A `Proposer` is asked for one family at a time.
    """
    selection = Selection()

    def try_candidate(task: tuple[Family, object]) -> list[Trial]:
        family, candidate = task
        own_validate = validate if family.validate is None else family.validate
        trials = [_scored(trial, scoring) for trial in own_validate(candidate)]
        advance()
        return _without_losers_outputs(trials)

    def try_families(batch: Sequence[Family]) -> list[Trial]:
        """Try and admit these families, and give the trials of the last."""
        tasks = [(family, candidate) for family in batch for candidate in family.candidates]
        results = iter(parallel_map(try_candidate, tasks))
        for family in batch:
            trials = list(chain.from_iterable(islice(results, len(family.candidates))))
            selection.admit(trials, family.min_gain, scoring)
        return trials

    n_candidates = None
    if not isinstance(families, Generator):
        n_candidates = sum(len(family.candidates) for family in families)
    # These matrices are too small to be worth a trip to a cluster.
    with progress("Tuning", n_candidates) as advance, config_context(client=None):
        if isinstance(families, Generator):
            with suppress(StopIteration):  # by which the proposer says that it has no more
                family = next(families)
                while True:
                    family = families.send(try_families([family]))
        else:
            try_families(families)
    if scoring is not None and selection.best.score == -np.inf:
        raise ValueError(f"scoring={scoring!r} is undefined on the held-out rows. Choose another.")
    return selection


def _scored(trial: Trial, scoring: Scoring | None) -> Trial:
    """The trial with its score. One that is undefined counts as the worst."""
    value = score(trial, scoring)
    return trial._replace(score=-np.inf if np.isnan(value) else value)


def _without_losers_outputs(trials: list[Trial]) -> list[Trial]:
    """One candidate's trials, with empty outputs for all but the best.

    With many classes the outputs are large, and only a winner's are needed again.
    """
    winning_score = max(trial.score for trial in trials) - _TIE
    kept = []
    for trial in trials:
        if trial.score < winning_score:
            trial = trial._replace(outputs=trial.outputs[:0].copy())  # a view would hold them all
        kept.append(trial)
    return kept


def _beats(challenger: Trial, best: Trial, min_gain: float, scoring: Scoring | None) -> bool:
    """Whether a trial gains on the best so far by over `min_gain` standard errors."""
    if min_gain == ALWAYS_WINS:
        return True
    gain = challenger.score - best.score
    if not gain > _TIE:  # it is NaN if both scores are undefined
        return False
    if min_gain == 0:
        return True
    return gain > min_gain * standard_error(challenger, best, scoring) + _NEGLIGIBLE_GAIN
