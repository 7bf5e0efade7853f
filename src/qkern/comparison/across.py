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

from qkern._utils.wording import counted, listed, printable, quoted, wrapped
from qkern.comparison.models import FLOOR
from qkern.comparison.result import Comparison, p_text, records, write_json, write_text
from qkern.comparison.rows import Rows
from qkern.comparison.run import compare_rows, rows_of
from qkern.comparison.signed_rank import SignedRank, fewest_pairs
from qkern.evaluation.metrics import Metric, implied_task
from qkern.evaluation.scoring import CLASSICAL, LEVEL, NO_DIFFERENCE, QUANTUM, Interval, Rule

_OF_ROWS = ("test", "groups", "order", "task", "drop", "keep")


@dataclass(frozen=True, repr=False)
class Comparisons:
    """Print it for the summary. `results` has each table's own `Comparison`."""

    verdict: str
    equivalent: bool
    margin: float
    gap: Interval
    """The typical gap, with its 99% interval. An end is infinite if there are too few tables."""
    p_value: float
    results: dict[str, Comparison]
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
        value, low, high = self.gap
        text = (
            f"The typical gap is {value:+.3f} ({p_text(self.p_value)}, by Wilcoxon's signed ranks)."
        )
        if math.isfinite(low) and math.isfinite(high):
            text += f" Its 99% interval is from {low:+.3f} to {high:+.3f}."
        else:
            text += (
                f" A verdict across tables needs {fewest_pairs(LEVEL / 2)} of them for the quantum "
                f"side, and {fewest_pairs(LEVEL / 2 / len(_kinds(self.results)))} for the other."
            )
        for side in (QUANTUM, CLASSICAL):
            table = self.table
            wins = table["table"][(table["verdict"] == side) & (table["p_holm"] < LEVEL)].tolist()
            text += f" After Holm's correction the {side} side wins on {listed(wins) or 'none'}."
        return text

    def __str__(self) -> str:
        rows = [["table", "rows", "metric", "quantum", "classical", "gap (99% interval)", "call"]]
        for (name, result), call in zip(self.results.items(), self.table["call"], strict=True):
            scores = (result.number(result.leader(side).score) for side in (QUANTUM, CLASSICAL))
            gap = "{} ({} to {})".format(*(result.number(each, "+") for each in result.gap))
            rows.append([name, f"{result.n_rows:,}", result.metric_name, *scores, gap, call])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        verdict = [f"Verdict: {self.verdict}. {self.headline}", *self.leaks, self.evidence()]
        paragraphs = [*map(wrapped, self.remarks())], lines, [*map(wrapped, verdict)]
        return printable("\n\n".join("\n".join(each) for each in paragraphs if each))

    __repr__ = __str__

    def remarks(self) -> list[str]:
        """What a table's row does not show: folds that are not plainly random."""
        return [
            f"{name}: {sentence}"
            for name, result in self.results.items()
            for sentence in result.folds
            if not sentence.startswith(("The folds are random", "Duplicate rows"))
        ]

    @property
    def leaks(self) -> list[str]:
        return [f"{name}: {leak}" for name, each in self.results.items() for leak in each.leaks]

    def to_dict(self) -> dict[str, Any]:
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
    given = {}
    for name, table in tables.items():
        is_pair = isinstance(table, tuple | list) and len(table) in (2, 3)
        if not is_pair or not all(isinstance(own, Mapping) for own in table[2:]):
            raise ValueError(
                f"The table {quoted(name)} must be (X, y), or (X, y, a dict of options)."
            )
        own = options | dict(*table[2:])
        own["task"] = own.get("task") or implied_task(own.get("scoring"))
        with naming(str(name)):
            rows = rows_of(*table[:2], **{key: own.pop(key) for key in _OF_ROWS if key in own})
        given[str(name)] = rows, own
    return compare_all(given)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """An error then says which table it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def compare_all(tables: Mapping[str, tuple[Rows, dict[str, Any]]]) -> Comparisons:
    """Each table comes with the keywords of its comparison."""
    seen: dict[str, str] = {}
    for name, (rows, options) in tables.items():  # before any long work
        data = rows.problem.data
        if (first := seen.setdefault(joblib.hash([data.X, data.y]), name)) != name:
            raise ValueError(
                f"The tables {quoted(first)} and {quoted(name)} have the same rows, and the test "
                "across tables would count them as independent. Give each table once."
            )
        with naming(name):
            if options.get("scoring"):
                Metric.of(options["scoring"], rows.problem.data)
    results = {}
    for place, (name, (rows, options)) in enumerate(tables.items(), 1):
        with naming(name):
            results[name] = compare_rows(rows, **options, label=f"Table {place} of {len(tables)}")
    return across(results)


def across(results: dict[str, Comparison]) -> Comparisons:
    """Each end of the interval is the cautious one.

    The best of many classical scores is flattered, so the gaps to it bound the quantum side's gain
    from below. The gaps to one kind of classical model, on all tables, bound it from above.
    """
    units = np.array([result.unit for result in results.values()])
    quantum = np.array([result.leader(QUANTUM).score for result in results.values()])
    leaders = SignedRank(np.array([result.gap.value for result in results.values()]) / units)
    rivals = [SignedRank((quantum - scores) / units) for scores in _kinds(results).values()]
    high = min(rival.high(LEVEL / 2 / len(rivals)) for rival in rivals)
    gap = Interval(leaders.center, leaders.low(LEVEL / 2), max(high, leaders.center))
    tails = leaders.p_above, len(rivals) * min(rival.p_below for rival in rivals)
    rule = Rule(float(np.median([result.margin / result.unit for result in results.values()])))
    table = pd.DataFrame([_row(*each) for each in results.items()])
    table["p_holm"] = _holm(table["p_value"].to_numpy())
    p_value = min(1.0, 2 * min(tails))
    return Comparisons(
        rule.verdict(gap), rule.equivalent(gap), rule.margin, gap, p_value, results, table
    )


def _kinds(results: dict[str, Comparison]) -> dict[str, Any]:
    """The scores of each kind of classical model that all tables have."""
    scores = [
        {model.kind: model.score for model in result.models[::-1] if model.family == CLASSICAL}
        for result in results.values()
    ]
    frame = pd.DataFrame(scores).dropna(axis=1).drop(columns=FLOOR)
    return {kind: column.to_numpy() for kind, column in frame.items()}


def _row(name: str, result: Comparison) -> dict[str, Any]:
    call = "equivalent" if result.equivalent else "too close to call"
    return {
        "table": name,
        "n_rows": result.n_rows,
        "metric": result.metric,
        **{side: result.leader(side).score for side in (QUANTUM, CLASSICAL)},
        "best_classical": result.leader(CLASSICAL).name,
        **dict(zip(("gap", "low", "high"), result.gap, strict=True)),
        "verdict": result.verdict,
        "call": call if result.verdict == NO_DIFFERENCE else result.verdict,
        "p_value": result.p_value,
    }


def _holm(p_values: Any) -> Any:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
