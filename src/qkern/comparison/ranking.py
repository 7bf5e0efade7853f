"""The contestants' scores, and the gap between the two sides."""

from collections.abc import Sequence

import numpy as np

from qkern._utils.remarks import Remark
from qkern._utils.wording import quoted
from qkern.comparison import notes
from qkern.comparison.contestants import ABLATION_SUFFIX, MATRIX, Contestant
from qkern.comparison.verdict import CLASSICAL, QUANTUM, Gap
from qkern.evaluation.cross_validate import cross_validate, held_out_outputs
from qkern.evaluation.intervals import Score, Scorer
from qkern.evaluation.metrics import Metric
from qkern.evaluation.splits import Split

_TIE_DECIMALS = 12
"""Scores that agree to 12 decimals differ only by rounding, and are a tie."""


class Ranking:
    """Runs the contestants, and the ablation of each quantum one that the verdict would rest on."""

    def __init__(
        self, contestants: Sequence[Contestant], splits: Sequence[Split], metric: Metric, label: str
    ) -> None:
        self.splits = list(splits)
        self.metric = metric
        self.label = label
        self.contestants: list[Contestant] = []
        self.scores: dict[str, Score] = {}
        self.remarks: list[Remark] = []
        self._without_ablation: set[str] = set()
        self._add(contestants)
        self._add_ablations()

    @property
    def scorer(self) -> Scorer:
        return self.scores[self.contestants[0].name].scorer

    def ranked(self, family: str | None = None) -> list[Contestant]:
        """The contestants of one side, or of both, with the best first."""

        def rank(contestant: Contestant) -> float:
            return -round(self.scores[contestant.name].value / self.metric.unit, _TIE_DECIMALS)

        return sorted(
            (each for each in self.contestants if family in (None, each.family)), key=rank
        )

    def gap(self) -> Gap:
        """The quantum side's lead. Its rows and columns are in the order of `ranked`."""
        quantum = [self.scores[each.name] for each in self.ranked(QUANTUM)]
        classical = [self.scores[each.name] for each in self.ranked(CLASSICAL)]
        return Gap.between(quantum, classical)

    def add_splits(self, splits: Sequence[Split]) -> None:
        """Run all contestants on further rounds, and score them on the old and the new together."""
        self.splits += splits
        scorer = Scorer.of_splits(self.splits, self.metric)
        further = held_out_outputs(self.contestants, splits, self.metric, self.label)
        for contestant, outputs in zip(self.contestants, further, strict=True):
            earlier = self.scores[contestant.name].outputs
            self.scores[contestant.name] = scorer.score(np.concatenate([earlier, outputs]))
        self._add_ablations()

    def _add(self, contestants: Sequence[Contestant]) -> None:
        """Cross-validate further contestants on all the splits."""
        # The user's own stand last and run first, as it is they that may fail.
        scores = cross_validate(contestants[::-1], self.splits, self.metric, self.label)[::-1]
        for contestant, score in zip(contestants, scores, strict=True):
            if not np.isfinite(score.value):
                raise ValueError(
                    f"{self.metric.name} is undefined for {quoted(contestant.name)} on the "
                    "held-out rows, which may lack a class. Choose another metric, or other folds."
                )
            contestant.settle_family()
            self.contestants.append(contestant)
            self.scores[contestant.name] = score

    def _add_ablations(self) -> None:
        """Ablate quantum models one by one. Each ablation joins the classical side."""
        while contestant := self._next_to_ablate():
            try:
                self._add([contestant.ablation()])
            except ValueError as error:
                self._without_ablation.add(contestant.name)
                self.remarks.append(notes.AblationFailed(str(error)))

    def _next_to_ablate(self) -> Contestant | None:
        """The best quantum model that can have an ablation, or any that still beats all others."""
        is_best = True
        for contestant, lead in zip(self.ranked(QUANTUM), self.gap().least_leads(), strict=True):
            if contestant.kind == MATRIX or contestant.name in self._without_ablation:
                continue
            if (is_best or lead > 0) and contestant.name + ABLATION_SUFFIX not in self.scores:
                return contestant
            is_best = False
        return None
