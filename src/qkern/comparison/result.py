"""What a comparison found, as fields, as sentences and as JSON."""

import json
import math
import os
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from qkern._utils.files import atomic_write
from qkern._utils.rows import Array
from qkern._utils.wording import printable, wrapped
from qkern.comparison.cost import KernelCost
from qkern.comparison.models import FLOOR, MATRIX
from qkern.evaluation.metrics import metric_label
from qkern.evaluation.scoring import CLASSICAL, NO_DIFFERENCE, QUANTUM, Interval
from qkern.rehearsal.device import TYPICAL_NOISE

HEADLINES = {
    QUANTUM: "A quantum kernel helps on this table.",
    CLASSICAL: "A classical model does better on this table.",
}
_NOT_IN_JSON = ("predictions", "model", "winner", "best")


@dataclass(frozen=True)
class BestModel:
    """The best model with a quantum kernel, refitted on the rows that were used, as prepared."""

    model: Any
    columns: Array
    """The names of the columns of X."""
    X: Array
    y: Array
    name: str


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the summary. The fields but the last four are those of the JSON."""

    verdict: str
    """"quantum", "classical" or "no difference"."""
    equivalent: bool
    """Whether the gap's whole interval lies within the `margin` of 0."""
    margin: float
    unit: float
    """1, or for an error in the target's units that of always predicting the mean."""
    gap: Interval
    """The best quantum score less the best classical one, with its 99% interval."""
    p_value: float
    rows_needed: int | None
    """The rows that would settle a call that is too close, if the gap stayed as it is."""
    metric: str
    models: list[Bunch]
    """Best first. Each has `name`, `family`, `score`, `low`, `high`, `about` and `kind`."""
    entanglement: dict[str, Any] | None
    """What the best quantum `model` gains on its `twin`: `value`, and the 99% `low` and `high`."""
    task: str
    n_rows: int
    n_rows_used: int
    n_rows_tested: int
    n_folds: int
    has_test_set: bool
    kernel: KernelCost
    notes: list[str]
    """How the table was read and prepared."""
    folds: list[str]
    """How rows were held out, and why."""
    leaks: list[str]
    """What may flatter the scores: a column that restates the target, `cv` or `test`."""
    cuts: list[str]
    """What the work budget left out."""
    device: dict[str, Any]
    """What ten minutes on a device would give the whole table, by a short rehearsal."""
    seed: int
    versions: dict[str, str]
    fold_scores: pd.DataFrame = field(compare=False)
    """round, fold, and a column for each model."""
    learning_curve: pd.DataFrame = field(compare=False)
    """model, n_train, score, low and high, for the leader of each side."""
    predictions: pd.DataFrame = field(compare=False)
    """row (its position, from 0), round, fold, and a column for each model."""
    model: Any = field(compare=False)
    """The best quantum model. It takes raw rows, and gives the target's own labels."""
    winner: Any = field(compare=False)
    """Likewise, the best of either side."""
    best: BestModel = field(compare=False)

    @property
    def winner_name(self) -> str:
        return next(model.name for model in self.models if model.kind not in (FLOOR, MATRIX))

    def leader(self, family: str) -> Bunch:
        return next(model for model in self.models if model.family == family)

    @property
    def headline(self) -> str:
        if self.equivalent:
            return f"The two sides are equivalent within the margin of {self.margin_text}."
        return HEADLINES.get(self.verdict, "This table is too close to call.")

    @property
    def margin_text(self) -> str:
        return f"{float(f'{self.margin:.2g}'):,g}"

    @property
    def metric_name(self) -> str:
        return metric_label(self.metric)

    def number(self, score: float, sign: str = "") -> str:
        """To a thousandth of the metric's unit."""
        decimals = max(0, 3 - math.floor(math.log10(self.unit)))
        return f"{round(score, decimals) + 0.0:{sign},.{decimals}f}"

    def with_interval(self, interval: Any) -> str:
        value, low, high = (self.number(each, "+") for each in interval)
        return f"{value}, with a 99% interval from {low} to {high}"

    def evidence(self) -> str:
        quantum, classical = self.leader(QUANTUM), self.leader(CLASSICAL)
        sentences = [
            f"The best quantum model ({quantum.name}) scores {self.number(quantum.score)} and the "
            f"best classical one ({classical.name}) {self.number(classical.score)}. The gap is "
            f"{self.with_interval(self.gap)} ({p_text(self.p_value)})."
        ]
        if self.verdict == NO_DIFFERENCE and self.gap.high > 0:
            sentences.append(
                f"So the quantum kernels that were tried gain at most {self.number(self.gap.high)}."
            )
        if quantum.kind == MATRIX:
            sentences.append(
                f"{quantum.name} is a matrix, which counts as quantum unless `families` says not, "
                "and has no twin without entanglement."
            )
        if self.rows_needed:
            sentences.append(
                f"If the gap stayed as it is, about {self.rows_needed:,} "
                f"{'test ' * self.has_test_set}rows would settle whether one side is ahead or both "
                f"are within {self.margin_text} of each other."
            )
        return " ".join(sentences)

    def on_entanglement(self) -> str:
        by_name = {model.name: model for model in self.models}
        weighted = next(model for model in self.models if model.kind == "weighted laplace")
        score = self.number(weighted.score)
        text = f"With learned weights and no circuit, {weighted.name} scores {score}."
        if not (found := self.entanglement):
            return text
        gain = self.with_interval([found[key] for key in Interval._fields])
        return (
            f"Entanglement added {gain}: with no entangling gates, {found['model']} scores "
            f"{self.number(by_name[found['twin']].score)}. {text}"
        )

    def on_learning(self) -> str:
        """The learning curve in a sentence, or nothing if it has one point."""
        sizes = self.learning_curve["n_train"].unique()
        if len(sizes) < 2:
            return ""
        curves = [
            f"{name} scores {', '.join(map(self.number, points['score']))}"
            for name, points in self.learning_curve.groupby("model", sort=False)
        ]
        return f"Trained on {', '.join(f'{n:,}' for n in sizes)} rows, {', and '.join(curves)}."

    def on_device(self) -> list[str]:
        run = Bunch(**self.device)
        score, low, high, exact = map(self.number, (run.score, run.low, run.high, run.exact_score))
        if run.minutes_needed is None:
            needed = f"Not even {100 * run.minutes:,g} minutes come within a point of that."
        else:
            needed = (
                f"Of budgets in tenfold steps, {run.minutes_needed:,g} min is the least that comes "
                "within a point of that."
            )
        return [
            f"In {run.minutes:g} minutes on {run.backend}, to train on {run.n_train:,} rows and "
            f"predict {run.n_test:,} new ones, expect {self.metric_name} {score} (95% interval "
            f"{low} to {high}). With no shots or noise, the same design scores {exact} on the "
            f"same held-out rows. {needed}",
            " ".join(
                [
                    f"The design is {run.design}.",
                    *[TYPICAL_NOISE] * run.typical_noise,
                    "This does not enter the verdict. `qkern rehearse` gives the whole curve.",
                ]
            ),
        ]

    def __str__(self) -> str:
        width = max(len(model.name) for model in self.models) + 2
        table = [f"{'model':<{width}}{'family':<11}{self.metric_name} (95% interval)"] + [
            f"{m.name:<{width}}{m.family:<11}{self.number(m.score)} "
            f"({self.number(m.low)} to {self.number(m.high)})"
            for m in self.models
        ]
        paragraphs = [
            [*map(wrapped, self.notes + self.folds + self.cuts)],
            table,
            [*map(wrapped, [f"Verdict: {self.verdict}. {self.headline}", *self.leaks])],
            [
                *map(
                    wrapped,
                    filter(None, [self.evidence(), self.on_entanglement(), self.on_learning()]),
                )
            ],
            [*map(wrapped, self.kernel.sentences() + self.on_device())],
        ]
        return printable("\n\n".join("\n".join(lines) for lines in paragraphs))

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_IN_JSON}
        parts = {"models": [*map(dict, self.models)], "gap": self.gap._asdict()}
        frames = {name: records(plain[name]) for name in ("fold_scores", "learning_curve")}
        return plain | parts | frames | {"kernel": asdict(self.kernel), "headline": self.headline}

    def to_json(self, path: str | os.PathLike[str]) -> None:
        write_json(self.to_dict(), path)

    def to_html(self, path: str | os.PathLike[str], title: str = "a table") -> None:
        """Write the report: one page that needs no network. `title` names the data."""
        from qkern.comparison.report import page

        write_text(page.of_one_table(self, str(title)), path)

    def to_latex(self, path: str | os.PathLike[str] | None = None) -> str:
        """The scores as a booktabs table, which is also written to `path` if that is given."""
        from qkern.comparison.report import latex

        table = latex.of_one_table(self)
        if path is not None:
            write_text(table, path)
        return table

    def _repr_html_(self) -> str:
        from qkern.comparison.report.templates import filled

        return filled("notebook", result=self)


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for a value that is undefined."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def write_json(content: dict[str, Any], path: str | os.PathLike[str]) -> None:
    write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", path)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))
