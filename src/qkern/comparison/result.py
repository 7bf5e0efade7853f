"""What a comparison found, as fields, as sentences and as JSON."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from qkern._utils.files import atomic_write
from qkern._utils.remarks import Remark
from qkern._utils.wording import text_of_sections, wrapped_lines
from qkern.comparison.baselines import WEIGHTED_LAPLACE
from qkern.comparison.contestants import FLOOR, MATRIX
from qkern.comparison.cost import KernelCost
from qkern.comparison.refit import BestModel
from qkern.comparison.verdict import CLASSICAL, NO_DIFFERENCE, QUANTUM
from qkern.evaluation.intervals import Interval
from qkern.evaluation.metric_names import metric_label, score_text
from qkern.rehearsal.device import TYPICAL_NOISE
from qkern.rehearsal.result import expected_score_text

_HEADLINES = {
    QUANTUM: "A quantum kernel helps on this table.",
    CLASSICAL: "A classical model does better on this table.",
    NO_DIFFERENCE: "This table is too close to call.",
}
_NOT_IN_JSON = ("remarks", "predictions", "model", "winner", "best")


class ComparisonRemarks(NamedTuple):
    """The remarks of a comparison, by topic. `Comparison` gives each list in words."""

    notes: Sequence[Remark]
    folds: Sequence[Remark]
    leaks: Sequence[Remark]
    cuts: Sequence[Remark]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. Print it for the summary."""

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
    remarks: ComparisonRemarks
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
    model: BaseEstimator = field(compare=False)
    """The best quantum model. It takes raw rows, and gives the target's own labels."""
    winner: BaseEstimator = field(compare=False)
    """Likewise, the best of either side."""
    best: BestModel = field(compare=False)

    @property
    def notes(self) -> list[str]:
        """How the table was read and prepared."""
        return [str(remark) for remark in self.remarks.notes]

    @property
    def folds(self) -> list[str]:
        """How rows were held out, and why."""
        return [str(remark) for remark in self.remarks.folds]

    @property
    def leaks(self) -> list[str]:
        """What may flatter the scores: a column that restates the target, `cv` or `test`."""
        return [str(remark) for remark in self.remarks.leaks]

    @property
    def cuts(self) -> list[str]:
        """What the work budget left out."""
        return [str(remark) for remark in self.remarks.cuts]

    @property
    def winner_name(self) -> str:
        """The name of `winner`: the best model that can predict new rows."""
        return next(model.name for model in self.models if model.kind not in (FLOOR, MATRIX))

    def leader(self, family: str) -> Bunch:
        """The best model of one side."""
        return next(model for model in self.models if model.family == family)

    @property
    def headline(self) -> str:
        if self.equivalent:
            return f"The two sides are equivalent within the margin of {self.margin_text}."
        return _HEADLINES[self.verdict]

    @property
    def margin_text(self) -> str:
        """The margin to two digits."""
        return f"{float(f'{self.margin:.2g}'):,g}"

    @property
    def metric_name(self) -> str:
        return metric_label(self.metric)

    def number(self, score: float, sign: str = "") -> str:
        """A score of this comparison, as `score_text` writes it."""
        return score_text(score, self.unit, sign)

    def with_interval(self, interval: Interval) -> str:
        """A difference of scores and its 99% interval, for a sentence."""
        value, low, high = (self.number(each, "+") for each in interval)
        return f"{value}, with a 99% interval from {low} to {high}"

    def evidence(self) -> str:
        """Sentences on the two leaders, the gap between them, and what would settle the call."""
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
            rows = "test rows" if self.has_test_set else "rows"
            sentences.append(
                f"If the gap stayed as it is, about {self.rows_needed:,} {rows} would settle "
                f"whether one side is ahead or both are within {self.margin_text} of each other."
            )
        return " ".join(sentences)

    def on_entanglement(self) -> str:
        """Sentences on what the entangling gates add, and on what the learned weights do alone."""
        by_name = {model.name: model for model in self.models}
        weighted = next(model for model in self.models if model.kind == WEIGHTED_LAPLACE)
        score = self.number(weighted.score)
        text = f"With learned weights and no circuit, {weighted.name} scores {score}."
        found = self.entanglement
        if found is None:
            return text
        gain = self.with_interval(Interval(found["value"], found["low"], found["high"]))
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
        """Two paragraphs on what a device would score, and with which design."""
        run = Bunch(**self.device)
        if run.minutes_needed is None:
            needed = f"Not even {100 * run.minutes:,g} minutes come within a point of that."
        else:
            needed = (
                "To get within a point of the exact score takes about "
                f"{run.minutes_needed:,g} min, in steps of ten times."
            )
        expected = expected_score_text(
            minutes=run.minutes,
            device=run.backend,
            metric_name=self.metric_name,
            interval=Interval(run.score, run.low, run.high),
            unit=self.unit,
            n_predict=run.n_test,
        )
        expectation = (
            f"{expected} It trains on {run.n_train:,} rows. With no shots or noise, the same "
            f"design scores {self.number(run.exact_score)} on the same held-out rows. {needed}"
        )
        design = [f"The design is {run.design}."]
        if run.typical_noise:
            design.append(TYPICAL_NOISE)
        design.append("This does not enter the verdict. `qkern rehearse` gives the whole curve.")
        return [expectation, " ".join(design)]

    def __str__(self) -> str:
        explanations = [self.evidence(), self.on_entanglement(), self.on_learning()]
        return text_of_sections(
            wrapped_lines(self.notes + self.folds + self.cuts),
            self._table_lines(),
            wrapped_lines([f"Verdict: {self.verdict}. {self.headline}", *self.leaks]),
            wrapped_lines(explanations),
            wrapped_lines(self.kernel.sentences() + self.on_device()),
        )

    __repr__ = __str__

    def _table_lines(self) -> list[str]:
        """The table of the models' scores, as plain text."""
        width = max(len(model.name) for model in self.models) + 2
        lines = [f"{'model':<{width}}{'family':<11}{self.metric_name} (95% interval)"]
        for model in self.models:
            score, low, high = map(self.number, (model.score, model.low, model.high))
            lines.append(f"{model.name:<{width}}{model.family:<11}{score} ({low} to {high})")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The content of the JSON, as plain values."""
        names = [each.name for each in fields(self) if each.name not in _NOT_IN_JSON]
        return {name: getattr(self, name) for name in names} | {
            "models": [dict(model) for model in self.models],
            "gap": self.gap._asdict(),
            "kernel": asdict(self.kernel),
            "fold_scores": records(self.fold_scores),
            "learning_curve": records(self.learning_curve),
            "notes": self.notes,
            "folds": self.folds,
            "leaks": self.leaks,
            "cuts": self.cuts,
            "headline": self.headline,
        }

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
    """A table's rows as dicts for JSON, with None for a value that is undefined."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def write_json(content: dict[str, Any], path: str | os.PathLike[str]) -> None:
    write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", path)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 text, replacing any older file only once the new one is whole."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))
