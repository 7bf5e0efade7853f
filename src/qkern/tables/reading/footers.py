"""Whether a table's last row is a total or a footnote. A word alone makes it neither."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.numbers import is_number
from qkern.tables.reading.grid import RawRow
from qkern.tables.reading.layout import PROSE, Expected, Layout, is_lone_number
from qkern.tables.table import Table

Statistic = Callable[[Array], float]

_SUM = re.compile(r"((grand |sub)?totals?|sum(me|ma)?|gesamt|合計|合计):?", re.I)
_STATISTICS: dict[str, Statistic] = {
    **dict.fromkeys(["mean", "average", "avg"], np.mean),
    **dict.fromkeys(["sd", "std", "stdev", "standard deviation"], np.std),
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "count": len,
    "n": len,
}
_ROUNDING_OF_VALUE = 0.005
"""The share by which a number changes, at most, when it is rounded to three digits."""
_ROUNDING_OF_SPREAD = 0.02
"""Further slack, in standard deviations of the column, for a statistic near 0. Not tuned: it trades
a missed footer against a lost row."""


@dataclass(frozen=True)
class FooterTest:
    """Tells the totals and footnotes at the end of one table from its data.

    In each method, `is_data` is a mask of the table's other rows of data.
    """

    table: Table
    layout: Layout
    expected: Expected | None
    """Set if these are rows to predict, of which none is dropped on a guess."""

    def is_footer(self, row: RawRow, line_above: int, is_data: Array) -> bool:
        """Whether the last row is no data. Its first filled cell is taken as its label."""
        label = next(filter(None, row.cells), None)
        if label is None or self.layout.shape.width == 1:
            return False
        if self.expected is not None and label in self.expected.levels:
            return False
        if is_lone_number(label):
            return self._is_unlabelled_total(row, is_data)
        position = min(row.cells.index(label), self.layout.shape.width - 1)
        if _SUM.fullmatch(label) or _statistic_named(label):
            return self._is_summary(row, label, position, is_data)
        return self._is_footnote(row, label, position, line_above)

    def _is_unlabelled_total(self, row: RawRow, is_data: Array) -> bool:
        """Whether a row with some empty cells has the sum of its column in each of the others."""
        if self.expected is not None or self.layout.shape.is_ragged(row.cells):
            return False
        n_filled = sum(map(bool, row.cells))
        if not 2 <= n_filled < len(row.cells):
            return False
        return is_data.sum() > 2 and all(self._agreements(row, is_data, np.sum))

    def _is_summary(self, row: RawRow, label: str, position: int, is_data: Array) -> bool:
        """Whether a row with a label such as "Total" or "Mean" is what that label says."""
        labels = self.table.columns[position]
        if labels.where(lambda text: text == label)[is_data].any():
            return False  # the word is a value of its column
        is_data = is_data & ~labels.where(lambda text: text.lower() in _STATISTICS)
        statistics: list[Statistic] = []
        if _SUM.fullmatch(label):
            self._refuse_subtotals(row, is_data)
            statistics.append(np.sum)
        # Among rows to predict, an ordinary one may well be the mean of a few others.
        if self.expected is None:
            statistics.append(_statistic_named(label) or np.mean)  # a "total" may hold means
        if is_data.sum() > 1 and any(self._mostly_agrees(row, is_data, s) for s in statistics):
            return True
        return self.layout.shape.is_ragged(row.cells) or self._is_out_of_place(position)

    def _refuse_subtotals(self, total: RawRow, is_data: Array) -> None:
        """Subtotals count each value twice. Two groups with theirs are at least five rows."""
        if is_data.sum() > 4 and self._mostly_agrees(total, is_data, lambda x: x.sum() / 2):
            raise ValueError(
                f"Line {total.line} is half of the sum above it. Remove all subtotals."
            )

    def _is_footnote(self, row: RawRow, label: str, position: int, line_above: int) -> bool:
        """Whether a row is a few words that stand apart from the table, or do not fill a row."""
        layout = self.layout
        is_prose = PROSE.search(label) is not None and layout.counts[position][label] < 2
        if not is_prose or not layout.is_caption(row.cells):
            return False
        follows_blank_line = row.line > line_above + 1
        if follows_blank_line or self._is_out_of_place(position):
            return True
        return layout.shape.is_ragged(row.cells) and not layout.count_cells(row.cells).numbers

    def _is_out_of_place(self, position: int) -> bool:
        """Whether a label stands in a column of numbers. In rows to predict, it may be a slip."""
        return self.layout.numeric[position] and self.expected is None

    def _mostly_agrees(self, row: RawRow, is_data: Array, statistic: Statistic) -> bool:
        """Whether over half of the row's numbers are this statistic of their columns."""
        agreements = list(self._agreements(row, is_data, statistic))
        return 2 * sum(agreements) > len(agreements)

    def _agreements(self, row: RawRow, is_data: Array, statistic: Statistic) -> Iterator[bool]:
        """For each number of the row, whether it is this statistic of its column.

        Each takes a pass over a column, so they are computed only as they are asked for.
        """
        index = np.searchsorted(self.table.source.lines, row.line)
        for cell, column in zip(row.cells, self.table.columns, strict=False):
            if is_number(cell):
                yield _is_statistic(column.numbers[index], column.numbers[is_data], statistic)


def _statistic_named(label: str) -> Statistic | None:
    return _STATISTICS.get(label.lower().rstrip(".:"))


def _is_statistic(value: float, others: Array, statistic: Statistic) -> bool:
    """Whether a value is this statistic of the others, but for rounding. A 0 proves nothing."""
    others = others[np.isfinite(others)]
    if not len(others) or value == 0:
        return False
    share_of_spread = _ROUNDING_OF_SPREAD
    if statistic is np.std:  # it may have been divided by n or by n − 1
        share_of_spread += 1 / len(others)
    slack = _ROUNDING_OF_VALUE * abs(value) + share_of_spread * np.std(others)
    return bool(abs(statistic(others) - value) <= slack)
