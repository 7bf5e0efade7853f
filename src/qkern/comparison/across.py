"""`compare_tables`: one verdict across several tables."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
import pandas as pd

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed, quoted, text_of_sections, wrapped_lines
from qkern.comparison.contestants import FLOOR
from qkern.comparison.notes import LinkedRowsKeptTogether
from qkern.comparison.report.wording import table_rows
from qkern.comparison.result import Comparison, p_text, records, write_json, write_text
from qkern.comparison.run import compare_problem, given_test_set, read_arguments
from qkern.comparison.signed_rank import SignedRank, fewest_pairs
from qkern.comparison.verdict import CLASSICAL, LEVEL, NO_DIFFERENCE, QUANTUM, TOO_CLOSE, Rule
from qkern.evaluation.intervals import Interval
from qkern.evaluation.metrics import Metric
from qkern.tables.encoder import ROLES
from qkern.tables.notes import RandomFolds
from qkern.tables.problem import Problem

_READING_OPTIONS = ("groups", "order", "task", *ROLES)
"""The keywords of `compare` that say how a table is read."""


@dataclass(frozen=True, repr=False)
class Comparisons:
    """The result of `compare_tables`. Print it for the summary."""

    verdict: str
    equivalent: bool
    margin: float
    gap: Interval
    """The typical gap, with its 99% interval. An end is infinite if there are too few tables."""
    p_value: float
    results: dict[str, Comparison]
    """Each table's own."""
    table: pd.DataFrame = field(compare=False)
    """A row for each table. `p_holm` is its p-value, corrected for the number of tables."""

    @property
    def headline(self) -> str:
        tables = counted(len(self.results), "table")
        if self.equivalent:
            return (
                f"Across {tables}, the sides are equivalent within the margin of {self.margin:.2g}."
            )
        if self.verdict == NO_DIFFERENCE:
            return f"Across {tables}, it is too close to call."
        side = "quantum kernels help" if self.verdict == QUANTUM else "classical models do better"
        return f"Across {tables}, {side}."

    def evidence(self) -> str:
        """Sentences on the typical gap, and on the tables that each side wins by itself."""
        value, low, high = self.gap
        text = (
            f"The typical gap is {value:+.3f} ({p_text(self.p_value)}, by Wilcoxon's signed ranks)."
        )
        if math.isfinite(low) and math.isfinite(high):
            text += f" Its 99% interval is from {low:+.3f} to {high:+.3f}."
        else:
            n_rivals = len(_scores_by_kind(self.results))
            text += (
                f" A verdict across tables needs {fewest_pairs(LEVEL / 2)} of them for the quantum "
                f"side, and {fewest_pairs(LEVEL / 2 / n_rivals)} for the other."
            )
        significant = self.table[self.table["p_holm"] < LEVEL]
        for side in (QUANTUM, CLASSICAL):
            wins = significant["table"][significant["verdict"] == side].tolist()
            text += f" After Holm's correction the {side} side wins on {listed(wins) or 'none'}."
        return text

    def __str__(self) -> str:
        rows = [["table", "rows", "metric", "quantum", "classical", "gap (99% interval)", "call"]]
        for row in table_rows(self):
            gap = f"{row.gap} ({row.low} to {row.high})"
            rows.append([row.name, row.rows, row.metric, row.quantum, row.classical, gap, row.call])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        verdict = [f"Verdict: {self.verdict}. {self.headline}", *self.leaks, self.evidence()]
        return text_of_sections(wrapped_lines(self.remarks()), lines, wrapped_lines(verdict))

    __repr__ = __str__

    def remarks(self) -> list[str]:
        """What a table's row does not show: folds that are not plainly random."""
        return [
            f"{name}: {remark}"
            for name, result in self.results.items()
            for remark in result.remarks.folds
            if not _is_routine(remark)
        ]

    @property
    def leaks(self) -> list[str]:
        return [f"{name}: {leak}" for name, each in self.results.items() for leak in each.leaks]

    def to_dict(self) -> dict[str, Any]:
        """The content of the JSON, which has None for an infinite end of the interval."""
        gap = {key: end if math.isfinite(end) else None for key, end in self.gap._asdict().items()}
        results = {name: result.to_dict() for name, result in self.results.items()}
        parts = {"gap": gap, "table": records(self.table), "results": results}
        return vars(self) | parts | {"headline": self.headline, "leaks": self.leaks}

    def to_json(self, path: str | os.PathLike[str]) -> None:
        write_json(self.to_dict(), path)

    def to_html(self, path: str | os.PathLike[str], title: str = "several tables") -> None:
        """Write the report: one page that needs no network. `title` names the data."""
        from qkern.comparison.report import page

        write_text(page.of_several_tables(self, str(title)), path)

    def to_latex(self, path: str | os.PathLike[str] | None = None) -> str:
        """The gaps as a booktabs table, which is also written to `path` if that is given."""
        from qkern.comparison.report import latex

        table = latex.of_several_tables(self)
        if path is not None:
            write_text(table, path)
        return table

    def _repr_html_(self) -> str:
        from qkern.comparison.report.templates import filled

        return filled("notebook", result=self)


def compare_tables(tables: Mapping[str, Any], **options: Any) -> Comparisons:
    """`compare` on each table, and one test across them.

    Parameters
    ----------
    tables : from a name to (X, y), or to (X, y, options) with a dict for that table alone.
    options : those of `compare`, for all tables.
    """
    if not isinstance(tables, Mapping) or not tables:
        raise ValueError('tables is a dict from names to (X, y), as in {"iris": (X, y)}.')
    studies = {}
    for name, table in tables.items():
        is_pair = isinstance(table, tuple | list) and len(table) in (2, 3)
        if not is_pair or not all(isinstance(own, Mapping) for own in table[2:]):
            raise ValueError(
                f"The table {quoted(name)} must be (X, y), or (X, y, a dict of options)."
            )
        X, y, *own_options = table
        keywords = options | dict(*own_options)
        reading = {key: keywords.pop(key) for key in _READING_OPTIONS if key in keywords}
        with naming(str(name)):
            problem = read_arguments(X, y, scoring=keywords.get("scoring"), **reading)
            keywords["test"] = given_test_set(problem, keywords.get("test"))
        studies[str(name)] = problem, keywords
    return compare_problems(studies)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Within this block, an error says which table it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def compare_problems(studies: Mapping[str, tuple[Problem, dict[str, Any]]]) -> Comparisons:
    """`compare_tables`, on problems that each come with their keywords for `compare_problem`."""
    # What can be refused is refused before any long work.
    name_by_content: dict[str, str] = {}
    for name, (problem, keywords) in studies.items():
        first = name_by_content.setdefault(joblib.hash([problem.data.X, problem.data.y]), name)
        if first != name:
            raise ValueError(
                f"The tables {quoted(first)} and {quoted(name)} have the same rows, and the test "
                "across tables would count them as independent. Give each table once."
            )
        if keywords.get("scoring"):
            with naming(name):
                Metric.of(keywords["scoring"], problem.data)
    results = {}
    for number, (name, (problem, keywords)) in enumerate(studies.items(), 1):
        with naming(name):
            label = f"Table {number} of {len(studies)}"
            results[name] = compare_problem(problem, **keywords, label=label)
    return across(results)


def across(results: dict[str, Comparison]) -> Comparisons:
    """One verdict from the comparisons of several tables, by Wilcoxon's signed ranks.

    Each end of the interval is the cautious one. The best of many classical scores is flattered, so
    the gaps to it bound the quantum side's gain from below. The gaps to one kind of classical
    model, on all tables, bound it from above.
    """
    units = np.array([result.unit for result in results.values()])
    quantum_scores = np.array([result.leader(QUANTUM).score for result in results.values()])
    against_best = SignedRank(np.array([result.gap.value for result in results.values()]) / units)
    against_kinds = [
        SignedRank((quantum_scores - scores) / units)
        for scores in _scores_by_kind(results).values()
    ]
    # The kinds of classical model share their side's level (Bonferroni).
    high = min(each.high(LEVEL / 2 / len(against_kinds)) for each in against_kinds)
    p_classical_ahead = len(against_kinds) * min(each.p_below for each in against_kinds)
    gap = Interval(against_best.center, against_best.low(LEVEL / 2), max(high, against_best.center))
    rule = Rule(float(np.median([result.margin / result.unit for result in results.values()])))
    table = pd.DataFrame([_summary_row(name, result) for name, result in results.items()])
    table["p_holm"] = _holm_adjusted(table["p_value"].to_numpy())
    return Comparisons(
        verdict=rule.verdict(gap),
        equivalent=rule.equivalent(gap),
        margin=rule.margin,
        gap=gap,
        p_value=min(1.0, 2 * min(against_best.p_above, p_classical_ahead)),
        results=results,
        table=table,
    )


def _is_routine(remark: Remark) -> bool:
    """Whether a remark on folds only says that they are random, with copies kept together."""
    if isinstance(remark, LinkedRowsKeptTogether):
        return not remark.has_groups
    return isinstance(remark, RandomFolds)


def _scores_by_kind(results: dict[str, Comparison]) -> dict[str, Array]:
    """For each kind of classical model that all tables have, its score on each table."""
    # In reverse, so that of several models of one kind the best is kept.
    scores = [
        {model.kind: model.score for model in reversed(result.models) if model.family == CLASSICAL}
        for result in results.values()
    ]
    frame = pd.DataFrame(scores).dropna(axis=1).drop(columns=FLOOR)
    return {kind: column.to_numpy() for kind, column in frame.items()}


def _summary_row(name: str, result: Comparison) -> dict[str, object]:
    """One table's row in `Comparisons.table`."""
    call = result.verdict
    if call == NO_DIFFERENCE:
        call = "equivalent" if result.equivalent else TOO_CLOSE
    return {
        "table": name,
        "n_rows": result.n_rows,
        "metric": result.metric,
        QUANTUM: result.leader(QUANTUM).score,
        CLASSICAL: result.leader(CLASSICAL).score,
        "best_classical": result.leader(CLASSICAL).name,
        "gap": result.gap.value,
        "low": result.gap.low,
        "high": result.gap.high,
        "verdict": result.verdict,
        "call": call,
        "p_value": result.p_value,
    }


def _holm_adjusted(p_values: Array) -> Array:
    """Holm's correction for several tests: the k-th smallest of n is multiplied by n − k + 1."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
