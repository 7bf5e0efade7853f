"""The one loop that chooses among candidates. Models only propose them, and validate one."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.learning.scoring import Trial, score, standard_error

Validate: TypeAlias = Callable[[Any], Iterable[Trial]]
"""From a candidate to its trials: several if a path, such as that of C, comes at once."""
ALWAYS_WINS = -np.inf
"""The `min_gain` of a later stage, whose best is taken whatever the earlier ones scored."""
_TIE, _NEGLIGIBLE = 1e-12, 1e-5


class Family(NamedTuple):
    """Smoother candidates should come first, as they win ties."""

    candidates: Sequence[Any]
    min_gain: float = 0.0
    """The standard errors by which its best must beat the best of the families before it."""
    name: str = ""
    validate: Validate | None = None
    """In place of the one that `select` is given."""


Proposer: TypeAlias = Generator[Family, list[Trial], Any]
"""Yields one family after another, and is sent the scored trials of each."""


@dataclass
class Selection:
    trials: list[Trial] = field(default_factory=list)
    best_index: int = 0

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]

    def cv_results(self) -> dict[str, Any]:
        scores = np.array([trial.score for trial in self.trials])
        return {
            "params": [trial.params for trial in self.trials],
            "mean_test_score": scores,
            "rank_test_score": ranks(scores, self.best_index),
            "n_held_out": np.array([len(trial.data) for trial in self.trials]),
        }


def ranks(scores: Array, best_index: int) -> Array:
    """Rank 1 is the choice, even if another gains on it by under its `min_gain`."""
    return rankdata(np.where(np.arange(len(scores)) == best_index, -np.inf, -scores), method="min")


def best_index(trials: Sequence[Trial]) -> int:
    """Ties go to the earlier trial."""
    scores = np.array([trial.score for trial in trials])
    return int(np.argmax(scores >= scores.max() - _TIE))


def best_of(trials: Sequence[Trial]) -> Trial:
    return trials[best_index(trials)]


def select(
    families: Sequence[Family] | Proposer, validate: Validate, scoring: Any = None
) -> Selection:
    """Try the candidates on threads, and choose by `scoring`, or else by the trials' row scores."""
    selection = Selection()

    def run(task: tuple[Family, Any]) -> list[Trial]:
        family, candidate = task
        trials = [_scored(trial, scoring) for trial in (family.validate or validate)(candidate)]
        advance()
        # With many classes the outputs are large, and only those of a winner are needed again.
        least = max(trial.score for trial in trials) - _TIE
        return [t if t.score >= least else t._replace(outputs=t.outputs[:0].copy()) for t in trials]

    def try_all(batch: Sequence[Family]) -> list[Trial]:
        results = iter(parallel_map(run, [(f, c) for f in batch for c in f.candidates]))
        for family in batch:
            trials = [trial for _ in family.candidates for trial in next(results)]
            _admit(selection, trials, family.min_gain, scoring)
        return trials

    total = None if isinstance(families, Generator) else sum(len(f.candidates) for f in families)
    # These matrices are too small to be worth a trip to a cluster.
    with progress("Tuning", total) as advance, config_context(client=None):
        if isinstance(families, Generator):
            with suppress(StopIteration):
                family = next(families)
                while True:
                    family = families.send(try_all([family]))
        else:
            try_all(families)
    if scoring is not None and selection.best.score == -np.inf:
        raise ValueError(f"scoring={scoring!r} is undefined on the held-out rows. Choose another.")
    return selection


def _scored(trial: Trial, scoring: Any) -> Trial:
    value = score(trial, scoring)
    return trial._replace(score=-np.inf if np.isnan(value) else value)


def _admit(selection: Selection, trials: list[Trial], min_gain: float, scoring: Any) -> None:
    if not trials:
        return
    leader = best_index(trials)
    wins = not selection.trials or min_gain == ALWAYS_WINS
    if not wins and (gain := trials[leader].score - selection.best.score) > _TIE:
        error = min_gain and standard_error(trials[leader], selection.best, scoring)
        wins = not min_gain or gain > min_gain * error + _NEGLIGIBLE
    if wins:
        selection.best_index = len(selection.trials) + leader
    selection.trials += trials
