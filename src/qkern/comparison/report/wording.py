"""The sentences and cells that the page, the LaTeX table and a notebook share."""

from typing import Any, NamedTuple

from qkern._utils.wording import counted
from qkern.evaluation.scoring import CLASSICAL, QUANTUM


class TableRow(NamedTuple):
    name: str
    rows: str
    metric: str
    quantum: str
    classical: str
    gap: str
    low: str
    high: str
    call: str


def table_rows(results: Any) -> list[TableRow]:
    return [
        TableRow._make(
            [
                name,
                f"{result.n_rows:,}",
                result.metric_name,
                *(result.number(result.leader(side).score) for side in (QUANTUM, CLASSICAL)),
                *(result.number(each, "+") for each in result.gap),
                call,
            ]
        )
        for (name, result), call in zip(results.results.items(), results.table["call"], strict=True)
    ]


def held_out(result: Any) -> str:
    """Which rows the scores are of."""
    tested = counted(result.n_rows_tested, "row")
    if result.has_test_set:
        return f"a test set of {tested}"
    rounds, folds = result.fold_scores["round"].nunique(), len(result.fold_scores)
    return f"{tested} held out in {counted(folds, 'fold')}" + f" ({rounds} rounds)" * (rounds > 1)


def paired_test(result: Any) -> str:
    text = "The gap's interval is paired, and corrected for each side having several tries"
    if result.has_test_set:
        return f"{text} (Bonferroni). It is for these fitted models, and not for a new fit."
    return f"{text} (Bonferroni) and for the luck of the training rows (Nadeau and Bengio)."


def signed_ranks(results: Any) -> str:
    text = (
        "A gap is the best quantum score less the best classical one, on held-out rows, with a "
        "paired 99% interval. The test across tables takes each table as one observation."
    )
    if any(result.unit != 1 for result in results.results.values()):
        text += " There, a gap in an error counts as a share of the error of predicting the mean."
    return text
