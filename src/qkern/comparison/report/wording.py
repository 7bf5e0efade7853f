"""The sentences and cells that the page, the LaTeX table and a notebook share."""

from typing import NamedTuple

from qkern._utils.wording import counted
from qkern.comparison.report.protocols import OneTableResult, SeveralTablesResult
from qkern.comparison.verdict import CLASSICAL, QUANTUM


class TableRow(NamedTuple):
    """One table's line in a report on several tables, with its numbers already formatted."""

    name: str
    rows: str
    metric: str
    quantum: str
    """The best quantum score."""
    classical: str
    """The best classical score."""
    gap: str
    low: str
    high: str
    call: str
    """The side that wins, "equivalent", or "too close to call"."""


def table_rows(several: SeveralTablesResult) -> list[TableRow]:
    """A line of the report for each table that was compared."""
    calls = several.table["call"]
    return [
        TableRow(
            name=name,
            rows=f"{result.n_rows:,}",
            metric=result.metric_name,
            quantum=result.number(result.leader(QUANTUM).score),
            classical=result.number(result.leader(CLASSICAL).score),
            gap=result.number(result.gap.value, "+"),
            low=result.number(result.gap.low, "+"),
            high=result.number(result.gap.high, "+"),
            call=call,
        )
        for (name, result), call in zip(several.results.items(), calls, strict=True)
    ]


def scored_rows(result: OneTableResult) -> str:
    """A phrase for the rows that the scores are of, such as "200 rows held out in 5 folds"."""
    rows = counted(result.n_rows_tested, "row")
    if result.has_test_set:
        return f"a test set of {rows}"
    phrase = f"{rows} held out in {counted(len(result.fold_scores), 'fold')}"
    n_rounds = result.fold_scores["round"].nunique()
    if n_rounds > 1:
        phrase += f" ({n_rounds} rounds)"
    return phrase


def method_for_one_table(result: OneTableResult) -> str:
    """The sentences that say how the interval of one table's gap was made."""
    text = "The gap's interval is paired, and corrected for each side having several tries"
    if result.has_test_set:
        return f"{text} (Bonferroni). It is for these fitted models, and not for a new fit."
    return f"{text} (Bonferroni) and for the luck of the training rows (Nadeau and Bengio)."


def method_across_tables(several: SeveralTablesResult) -> str:
    """The sentences that say what a gap is, and how the tables' gaps are tested together."""
    text = (
        "A gap is the best quantum score less the best classical one, on held-out rows, with a "
        "paired 99% interval. The test across tables takes each table as one observation."
    )
    if has_scores_in_units(several):
        text += " There, a gap in an error counts as a share of the error of predicting the mean."
    return text


def has_scores_in_units(several: SeveralTablesResult) -> bool:
    """Whether some table is scored by an error in its target's own units, as by the MAE."""
    return any(result.unit != 1 for result in several.results.values())
