"""The models' scores, the gap between the two sides, and the tables that show how they came."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.comparison.models import MATRIX, UNENTANGLED, ModelSpec
from qkern.comparison.nested_cv import NestedCV
from qkern.evaluation.entanglement import unentangled
from qkern.evaluation.metrics import DECIDE, PREDICT
from qkern.evaluation.scoring import CLASSICAL, QUANTUM, Estimate
from qkern.learning.data import TrainingData

KEYS = ROW, ROUND, FOLD = "row", "round", "fold"
TWIN = ", unentangled"
_CURVE_SHARES, _FEWEST_CURVE_ROWS = (1 / 4, 1 / 2), 8


class Ranking:
    """Runs the models, and the twin of each quantum one that the verdict would rest on."""

    def __init__(self, nested: NestedCV, specs: Sequence[ModelSpec]) -> None:
        self.nested = nested
        self.scorer = nested.splits.scorer(nested.settings.metric)
        self.specs: list[ModelSpec] = []
        self.outputs: dict[str, Array] = {}
        self.estimates: dict[str, Estimate] = {}
        self.notes: list[str] = []
        self._without_twin: set[str] = set()
        self._add(specs)
        self._add_twins()

    def add_rounds(self, count: int, rng: np.random.Generator) -> None:
        nested, done = self.nested, len(self.nested.splits.folds)
        nested.splits = nested.splits.with_more_rounds(count, rng)
        self.scorer = nested.splits.scorer(nested.settings.metric)
        more = nested.outputs(self.specs, nested.splits.folds[done:])
        for spec, outputs in zip(self.specs, more, strict=True):
            self._record(spec, np.concatenate([self.outputs[spec.name], outputs]))
        self._decide()
        self._add_twins()

    def ranked(self, family: str | None = None) -> list[ModelSpec]:
        specs = [spec for spec in self.specs if family in (None, spec.family)]
        unit = self.nested.settings.metric.unit
        return sorted(specs, key=lambda spec: -round(self.estimates[spec.name].value / unit, 12))

    def models(self) -> list[Bunch]:
        def describe(spec: ModelSpec) -> Bunch:
            score, low, high = self.scorer.interval(self.estimates[spec.name])
            scores = {"score": score, "low": low, "high": high}
            return Bunch(
                name=spec.name, family=spec.family, **scores, about=spec.about, kind=spec.kind
            )

        return [*map(describe, self.ranked())]

    def entanglement(self) -> dict[str, Any] | None:
        """What the best quantum model that has a twin gains on it."""
        for name, *_ in self.ranked(QUANTUM):
            if twin := self.estimates.get(name + TWIN):
                gain = self.scorer.gap([self.estimates[name]], [twin]).interval()
                return {"model": name, "twin": name + TWIN} | gain._asdict()
        return None

    def predictions(self, classes: Array | None) -> pd.DataFrame:
        splits, metric = self.nested.splits, self.nested.settings.metric
        keys, sizes = self._keys(), [len(test) for _, test in splits.folds]
        rows = splits.test.positions[np.concatenate([test for _, test in splits.folds])]
        columns = {ROW: rows} | {name: np.repeat(each, sizes) for name, each in keys.items()}
        for name, *_ in self.ranked():
            outputs = self.outputs[name]
            if outputs.ndim == 2:
                assert classes is not None
                columns[name] = classes[outputs.argmax(axis=1)]
                columns |= {f"{name}: {c}": own for c, own in zip(classes, outputs.T, strict=True)}
            elif classes is not None and metric.response == PREDICT:
                columns[name] = classes[outputs]
            else:
                is_share = metric.response != DECIDE or ((outputs >= 0) & (outputs <= 1)).all()
                columns[name] = (
                    outputs if classes is None or metric.positive else is_share - outputs
                )
        return pd.DataFrame(columns).sort_values([ROUND, ROW], ignore_index=True)

    def fold_scores(self) -> pd.DataFrame:
        scores = {spec.name: self.estimates[spec.name].by_fold for spec in self.ranked()}
        return pd.DataFrame(self._keys() | scores)

    def learning_curve(self, rng: np.random.Generator) -> pd.DataFrame:
        """Of each side's leader, tuned afresh on parts of the first round's training rows."""
        leaders = [self.ranked(side)[0] for side in (QUANTUM, CLASSICAL)]
        whole = replace(self.nested.splits, rounds=self.nested.splits.rounds[:1])
        scorer, points = whole.scorer(self.nested.settings.metric), []
        for share in _CURVE_SHARES:
            part = whole.sampled(lambda size, share=share: int(np.ceil(share * size)), rng)
            if part.n_train < _FEWEST_CURVE_ROWS:
                continue
            with suppress(ValueError):  # a model may need more rows
                found = zip(leaders, self.nested.outputs(leaders, part.folds), strict=True)
                points += [
                    (spec.name, round(part.n_train), *scorer.interval(scorer.estimate([outputs])))
                    for spec, outputs in found
                ]
        for name, *_ in leaders:
            points.append((name, round(whole.n_train), *self.scorer.interval(self.estimates[name])))
        curve = pd.DataFrame(points, columns=["model", "n_train", "score", "low", "high"])
        return curve.dropna(ignore_index=True)

    def _keys(self) -> dict[str, Array]:
        sizes = [len(folds) for folds in self.nested.splits.rounds]
        folds = np.concatenate([np.arange(size) for size in sizes])
        return {ROUND: np.repeat(np.arange(len(sizes)), sizes), FOLD: folds}

    def _add(self, specs: Sequence[ModelSpec]) -> None:
        # The user's own come first, as it is they that may fail.
        found = self.nested.outputs(specs[::-1], self.nested.splits.folds)[::-1]
        for spec, outputs in zip(specs, found, strict=True):
            side = QUANTUM if spec.name in self.nested.entangling else CLASSICAL
            self._record(spec, outputs)
            self.specs.append(spec._replace(family=spec.family or side))
        self._decide()

    def _record(self, spec: ModelSpec, outputs: Array) -> None:
        estimate = self.scorer.estimate(self.nested.splits.by_round(outputs))
        if not np.isfinite(estimate.value):
            raise ValueError(
                f"{self.scorer.metric.name} is undefined for {quoted(spec.name)} on the held-out "
                "rows, which may lack a class. Choose another metric, or other folds."
            )
        self.outputs[spec.name], self.estimates[spec.name] = outputs, estimate

    def _decide(self) -> None:
        quantum, classical = (
            [self.estimates[s.name] for s in self.ranked(side)] for side in (QUANTUM, CLASSICAL)
        )
        self.gap = self.scorer.gap(quantum, classical)

    def _add_twins(self) -> None:
        """For the best that can have one, and for any that still beats all classical models."""
        while True:
            pairs = zip(self.ranked(QUANTUM), self.gap.lows(), strict=True)
            able = [(spec, low) for spec, low in pairs if self._can_have_twin(spec)]
            wanted = [spec for place, (spec, low) in enumerate(able) if place == 0 or low > 0]
            if not (wanted := [s for s in wanted if s.name + TWIN not in self.estimates]):
                return
            try:
                self._add([self._twin(wanted[0])])
            except ValueError as error:
                self._without_twin.add(wanted[0].name)
                self.notes.append(f"{error} So what entanglement adds there is unknown.")

    def _can_have_twin(self, spec: ModelSpec) -> bool:
        return spec.name not in self._without_twin and spec.kind != MATRIX

    def _twin(self, spec: ModelSpec) -> ModelSpec:
        def make(train: TrainingData) -> Any:
            return unentangled(self.nested.make(spec, train), train.X)

        about = "the same, tuned alike, with no entangling gates"
        return ModelSpec(spec.name + TWIN, CLASSICAL, about, make, spec.inputs, UNENTANGLED)
