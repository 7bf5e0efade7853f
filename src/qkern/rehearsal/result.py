"""What a rehearsal found: a model for the budget, its score, and what other budgets give."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from qkern._utils.progress import track
from qkern._utils.threads import parallel_map
from qkern._utils.wording import printable, wrapped
from qkern.backends.plan import Plan
from qkern.evaluation.entanglement import unentangled
from qkern.evaluation.metrics import metric_label
from qkern.evaluation.scoring import Interval
from qkern.rehearsal.budget import Budget
from qkern.rehearsal.designs import Design
from qkern.rehearsal.device import NO_CAPS, TYPICAL_NOISE, Allowance, Device, timed
from qkern.rehearsal.held_out import HeldOut
from qkern.rehearsal.spending import Spending

_CURVE = (0.03, 0.1, 0.3, 1, 3, 10)
"""Multiples of the budget."""


@dataclass(eq=False, repr=False)
class Rehearsal:
    """Print it for the summary. Each score is computed when it is first read."""

    minutes: float
    """The budget: what was asked for, or less if the backend's own cap leaves less."""
    device: Device
    _budget: Budget
    _designs: list[Design]
    _held_out: HeldOut
    _sample: Any
    _for_raw_rows: Callable[[Any], Any]
    _scores: dict[float, Interval | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        spendings = self._spendings_at(self.minutes, self.device.left)
        if not spendings:
            raise self._budget.too_small(self._designs, self.minutes)
        self._spendings = spendings
        self.design, self._simulated = spendings[self._choose(self._sample)]
        self.estimator = self.device.running(self._simulated, self.minutes)
        self.model = self._for_raw_rows(self.estimator)
        self.simulated = self._for_raw_rows(self._simulated)

    @property
    def score(self) -> float:
        """Expected on new rows, on the device."""
        return self._interval.value

    @property
    def low(self) -> float:
        """The score of `n_predict` new rows falls from `low` to `high` 19 times in 20."""
        return self._interval.low

    @property
    def high(self) -> float:
        return self._interval.high

    @property
    def metric(self) -> Any:
        return self._held_out.scoring

    @property
    def metric_name(self) -> str:
        return metric_label(str(getattr(self.metric, "__name__", self.metric)))

    @cached_property
    def exact_score(self) -> float:
        """Of the same kernel with no budget, shots or noise."""
        return self._score_of(lambda k, _: self._designs[k].exact(self._spendings[k].model)).value

    @cached_property
    def unentangled_score(self) -> float:
        """Of the same design on the same device, with its entangling gates left out."""
        return self._score_of(lambda k, X: unentangled(self._spendings[k].model, X)).value

    @cached_property
    def curve(self) -> pd.DataFrame:
        """`minutes`, `score`, `low` and `high`, for budgets around this one that are of use."""
        budgets = [self.minutes * share for share in _CURVE]
        budgets = [each if each == self.minutes else float(f"{each:.3g}") for each in budgets]
        points = [(each, *found) for each in track(budgets, "Budgets") if (found := self.at(each))]
        return pd.DataFrame(points, columns=["minutes", "score", "low", "high"], dtype=float)

    @cached_property
    def plan(self) -> Plan:
        """The fit and `n_predict` predictions together, less what the device's store holds."""
        data, model = self._budget.data, self.estimator
        return timed(model.plan(data.X, data.labels)) + self._budget.predicting(model)

    @property
    def minutes_after_fit(self) -> float:
        """What the fit leaves of the budget, at least."""
        plan = self._budget.fitting(self.device.unstored(self._simulated))
        return self.minutes - (plan.device_seconds or 0) / 60

    def at(self, minutes: float) -> Interval | None:
        """The score and its interval for another budget, or None if that is too small."""
        if minutes == self.minutes:
            return self._interval
        if minutes not in self._scores:
            found = self._spendings_at(minutes, NO_CAPS, set(self._choices))
            self._scores[minutes] = None
            if found.keys() >= set(self._choices):
                self._scores[minutes] = self._score_of(lambda k, _: found[k].model)
        return self._scores[minutes]

    def expectation(self) -> str:
        count = self._held_out.n_predict
        covered = f" for {count:,} new rows" if count else ""
        return (
            f"In {self.minutes:g} minutes on {self.device.name}, expect {self.metric_name} "
            f"{self.score:.3f} (95% interval{covered}: {self.low:.3f} to {self.high:.3f})."
        )

    def __str__(self) -> str:
        summary = [
            self.expectation(),
            f"With no shots or noise it scores {self.exact_score:.3f}. On the device with no "
            f"entangling gates it scores {self.unentangled_score:.3f}.",
            f"The design is {self.design}.",
            *[TYPICAL_NOISE] * self.device.is_typical,
        ]
        curve = ["minutes   score (95% interval)"] + [
            f"{minutes:>7g}   {score:.3f} ({low:.3f} to {high:.3f})"
            for minutes, score, low, high in self.curve.to_numpy()
        ]
        plan = [f"The fit and {self._held_out.n_predict:,} predictions:", str(self.plan)]
        paragraphs = [[*map(wrapped, summary)], curve, plan]
        return printable("\n\n".join("\n".join(lines) for lines in paragraphs))

    def __repr__(self) -> str:
        return f"<Rehearsal: {self.expectation()}>"

    def _repr_html_(self) -> str:
        """Without the curve, which takes long."""
        text = html.escape(f"{self.expectation()} The design is {self.design}.")
        return f'<p class="tex2jax_ignore mathjax_ignore">{text}</p>'

    @cached_property
    def _interval(self) -> Interval:
        return self._score_of(lambda k, _: self._spendings[k].model)

    @cached_property
    def _choices(self) -> list[int]:
        """Each split chooses its design from its own training rows."""
        return parallel_map(lambda split: self._choose(split.train), self._held_out.splits)

    def _choose(self, data: Any) -> int:
        models = [spending.model for spending in self._spendings.values()]
        return list(self._spendings)[self._held_out.choose(models, data)]

    def _spendings_at(
        self, minutes: float, caps: Allowance, among: set[int] | None = None
    ) -> dict[int, Spending]:
        """By the number of the design, for those that fit."""
        numbers = range(len(self._designs)) if among is None else among
        found = {k: self._budget.spending(self._designs[k], minutes, caps) for k in numbers}
        return {k: spending for k, spending in found.items() if spending}

    def _score_of(self, model: Callable[[int, Any], Any]) -> Interval:
        """`model` is given the number of a split's design, and its test rows."""
        choices, splits = self._choices, self._held_out.splits
        return self._held_out.interval(lambda k: model(choices[k], splits[k].X_test))
