"""What a rehearsal found: a model for the budget, its score, and what other budgets give."""

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

import pandas as pd

from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.wording import text_of_sections, wrapped_lines
from qkern.backends.plan import Plan
from qkern.evaluation.entanglement import unentangled
from qkern.evaluation.intervals import Interval, Score
from qkern.evaluation.metric_names import metric_label, score_text
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Scoring
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.budget import BudgetPlanner
from qkern.rehearsal.designs import DeviceDesign
from qkern.rehearsal.device import NO_CAPS, TYPICAL_NOISE, Allowance, Device, with_device_time
from qkern.rehearsal.scoring import DesignScorer, rows_key
from qkern.rehearsal.spending import Spending
from qkern.tables.model import TableModel
from qkern.tables.problem import Problem

_CURVE_MULTIPLES = (0.03, 0.1, 0.3, 1, 3, 10)
"""The multiples of the budget at which the curve has points, two to each factor of ten."""


def expected_score_text(
    *,
    minutes: float,
    device: str,
    metric_name: str,
    interval: Interval,
    unit: float,
    n_predict: int,
) -> str:
    """The sentence on what a budget will score. `unit` is the metric's."""
    score, low, high = (score_text(each, unit) for each in interval)
    covered = f" for {n_predict:,} new rows" if n_predict else ""
    return (
        f"In {minutes:g} minutes on {device}, expect {metric_name} {score} "
        f"(95% interval{covered}: {low} to {high})."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class Rehearsal:
    """The result of `rehearse`. Print it for the summary. Scores are computed when first read."""

    minutes: float
    """The budget: what was asked for, or less if the backend's own cap leaves less."""
    device: Device
    n_predict: int
    _problem: Problem
    _planner: BudgetPlanner
    _designs: list[DeviceDesign]
    _scorer: DesignScorer
    _interval_by_minutes: dict[float, Interval | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Size each design to the budget, and choose one on all the sampled rows."""
        spendings = self._spendings_at(self.minutes, self.device.left, range(len(self._designs)))
        if not spendings:
            raise self._planner.too_small_error(self._designs, self.minutes)
        self._models = {number: spending.model for number, spending in spendings.items()}
        """By the number of its design, each model that fits the budget."""
        sample = self._scorer.splits[0].data
        self.design, self._simulated = spendings[self._scorer.choose(self._models, sample)]
        self.estimator = self.device.model_on_device(self._simulated, self.minutes)
        self.model = TableModel.for_problem(self.estimator, self._problem)
        self.simulated = TableModel.for_problem(self._simulated, self._problem)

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
    def metric(self) -> Scoring:
        return self._scorer.metric.scoring

    @property
    def metric_name(self) -> str:
        return metric_label(self._scorer.metric.name)

    @cached_property
    def held_out_score(self) -> Score:
        """The cross-validation from which `score`, `low` and `high` come."""
        return self._score(lambda number, _: self._models[number])

    @cached_property
    def exact_score(self) -> float:
        """The score of the same kernel with no budget, shots or noise."""
        return self._score(
            lambda number, _: self._designs[number].exact(self._models[number])
        ).value

    @cached_property
    def unentangled_score(self) -> float:
        """The score of the same design on the same device, with its entangling gates left out."""
        return self._score(lambda number, X: unentangled(self._models[number], X)).value

    @cached_property
    def curve(self) -> pd.DataFrame:
        """`minutes`, `score`, `low` and `high`, for budgets around this one that are of use."""
        points = []
        for multiple in track(_CURVE_MULTIPLES, "Budgets"):
            minutes = self.minutes if multiple == 1 else float(f"{self.minutes * multiple:.3g}")
            if interval := self.at(minutes):
                points.append((minutes, *interval))
        return pd.DataFrame(points, columns=["minutes", "score", "low", "high"], dtype=float)

    @cached_property
    def plan(self) -> Plan:
        """The fit and `n_predict` predictions together, less what the device's store holds."""
        data = self._problem.data
        fit_plan = with_device_time(self.estimator.plan(data.X, data.labels))
        return fit_plan + self._planner.predict_plan(self.estimator)

    @property
    def minutes_after_fit(self) -> float:
        """What the fit leaves of the budget, at least."""
        plan = self._planner.fit_plan(self.device.model_without_store(self._simulated))
        return self.minutes - (plan.device_seconds or 0) / 60

    def at(self, minutes: float) -> Interval | None:
        """The score and its interval for another budget, or None if that is too small.

        Each split keeps the design that it chose for the rehearsal's own budget.
        """
        if minutes == self.minutes:
            return self._interval
        if minutes not in self._interval_by_minutes:
            chosen = set(self._choices.values())
            spendings = self._spendings_at(minutes, NO_CAPS, chosen)
            interval = None
            if spendings.keys() == chosen:
                score = self._score(lambda number, _: spendings[number].model)
                interval = score.interval(self.n_predict)
            self._interval_by_minutes[minutes] = interval
        return self._interval_by_minutes[minutes]

    def expectation(self) -> str:
        """The score and its interval in a sentence."""
        return expected_score_text(
            minutes=self.minutes,
            device=self.device.name,
            metric_name=self.metric_name,
            interval=self._interval,
            unit=self._scorer.metric.unit,
            n_predict=self.n_predict,
        )

    def __str__(self) -> str:
        number = partial(score_text, unit=self._scorer.metric.unit)
        summary = [
            self.expectation(),
            f"With no shots or noise it scores {number(self.exact_score)}. On the device with no "
            f"entangling gates it scores {number(self.unentangled_score)}.",
            f"The design is {self.design}.",
        ]
        if self.device.is_typical:
            summary.append(TYPICAL_NOISE)
        curve = ["minutes   score (95% interval)"]
        for minutes, score, low, high in self.curve.to_numpy():
            curve.append(f"{minutes:>7g}   {number(score)} ({number(low)} to {number(high)})")
        plan = [f"The fit and {self.n_predict:,} predictions:", str(self.plan)]
        return text_of_sections(wrapped_lines(summary), curve, plan)

    def __repr__(self) -> str:
        return f"<Rehearsal: {self.expectation()}>"

    def _repr_html_(self) -> str:
        """A notebook's summary. It has no curve, which takes long."""
        text = html.escape(f"{self.expectation()} The design is {self.design}.")
        return f'<p class="tex2jax_ignore mathjax_ignore">{text}</p>'

    @cached_property
    def _interval(self) -> Interval:
        return self.held_out_score.interval(self.n_predict)

    @cached_property
    def _choices(self) -> dict[bytes, int]:
        """The number of each split's design, by the `rows_key` of its training rows."""
        return self._scorer.choose_in_each_split(self._models)

    def _spendings_at(
        self, minutes: float, caps: Allowance, numbers: Iterable[int]
    ) -> dict[int, Spending]:
        """The designs with these `numbers`, each sized to the `minutes`, if it can be."""
        spendings = {k: self._planner.spending(self._designs[k], minutes, caps) for k in numbers}
        return {number: each for number, each in spendings.items() if each is not None}

    def _score(self, model_of: Callable[[int, Array], SelfTuningMachine]) -> Score:
        """Cross-validate. `model_of` is given the number of a split's design, and its rows."""
        choices = self._choices

        def model_for(train: TrainingData) -> SelfTuningMachine:
            return model_of(choices[rows_key(train)], train.X)

        return self._scorer.score(model_for)
