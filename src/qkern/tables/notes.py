"""Remarks on what became of a table's columns and cells, and on how its rows are related."""

from collections import defaultdict
from dataclasses import dataclass

from qkern._utils.remarks import Remark, setting
from qkern._utils.rows import RowsOutsideRange
from qkern._utils.wording import counted, joined, listed, quoted
from qkern.tables.table import ChosenCells

_SHOWN_COLUMNS = 5
"""The most columns that a remark names. It counts the rest, to stay within about two lines."""


def _by_column(parts: tuple[object, ...]) -> str:
    """A list of findings, one for each column."""
    return joined(map(str, parts), _SHOWN_COLUMNS, "those of {} more columns")


@dataclass(frozen=True)
class BuiltInSetRead(Remark):
    """The table is one of qkern's own data sets."""

    name: str
    n_rows: int
    n_columns: int

    def __str__(self) -> str:
        size = f"{self.n_rows:,} rows and {self.n_columns} columns"
        return f"Read {size} from the built-in set {self.name}."


@dataclass(frozen=True)
class FeaturesUsed(Remark):
    """The columns that a model learns from."""

    n_numeric: int
    categorical: tuple[str, ...]

    def __str__(self) -> str:
        kinds = []
        if self.n_numeric:
            kinds.append(f"{self.n_numeric} numeric")
        if self.categorical:
            kinds.append(f"{len(self.categorical)} of categories ({listed(self.categorical)})")
        return f"Features: {' and '.join(kinds)}."


@dataclass(frozen=True)
class ColumnsLeftOut(Remark):
    """The columns that are no features."""

    reasons: tuple[tuple[str, str], ...]
    """Each column's name, with why it is left out."""

    def __str__(self) -> str:
        names_by_reason = defaultdict(list)
        for name, reason in self.reasons:
            names_by_reason[reason].append(name)
        parts = [f"{listed(names, 12)} ({reason})" for reason, names in names_by_reason.items()]
        return f"Left out: {'; '.join(parts)}."


@dataclass(frozen=True)
class RunningNumbersUsed(Remark):
    """Some features count up from row to row, as an id would."""

    columns: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"Used as a measurement, though each row has the next number: {listed(self.columns)}. "
            f"If that is an id, use {setting('drop')}."
        )


@dataclass(frozen=True)
class MixedUnitsAsCategories(Remark):
    """Some columns hold amounts in several units, and so became categories."""

    columns: tuple[str, ...]

    def __str__(self) -> str:
        return (
            "Used as categories, as the amounts are not numbers in one unit: "
            f"{listed(self.columns)}. To use their sizes, write each as a number in one unit."
        )


@dataclass(frozen=True)
class NumberReading:
    """How the cells of one column were read: by an example, or else by the unit assumed."""

    column: str
    unit: str | None = None
    cell: str | None = None
    value: float | None = None

    def __str__(self) -> str:
        if self.cell is None:
            return f"{quoted(self.column)} (taken to be in {self.unit})"
        return f"{quoted(self.column)} ({quoted(self.cell)} as {self.value:.6g})"


@dataclass(frozen=True)
class ReadAsNumbers(Remark):
    """Some cells had a unit, a bound or a suffix."""

    readings: tuple[NumberReading, ...]

    def __str__(self) -> str:
        return f"Read as numbers: {_by_column(self.readings)}."


@dataclass(frozen=True)
class WordsTakenAsMissing(Remark):
    """Some cells of numeric columns hold words."""

    cells: tuple[ChosenCells, ...]

    def __str__(self) -> str:
        return f"Taken as missing, being no number: {_by_column(self.cells)}."


@dataclass(frozen=True)
class InfinitiesBounded(Remark):
    """Some cells are infinite, which no model takes."""

    cells: tuple[ChosenCells, ...]

    def __str__(self) -> str:
        return f"Put just past the finite values: {_by_column(self.cells)}."


@dataclass(frozen=True)
class CellsWithoutCategory(Remark):
    """Some cells of categorical columns match no category that the encoder learned."""

    cells: tuple[ChosenCells, ...]
    are_training_rows: bool

    def __str__(self) -> str:
        why = "too rare" if self.are_training_rows else "new or rare"
        return f"Given no category, being {why}: {_by_column(self.cells)}."


@dataclass(frozen=True)
class UnknownCategories(Remark):
    """Some cells match no category of the scikit-learn encoders within a model."""

    cells: tuple[ChosenCells, ...]

    def __str__(self) -> str:
        return f"Not among the categories that the model knows: {_by_column(self.cells)}."


@dataclass(frozen=True)
class MissingValuesFilled(Remark):
    """Missing numbers were replaced."""

    count: int
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"Filled {counted(self.count, 'missing value')} with the training median, "
            f"in {listed(self.columns, _SHOWN_COLUMNS)}."
        )


@dataclass(frozen=True)
class RowsWithoutValues(Remark):
    """Some new rows have no usable cell at all."""

    count: int
    line_word: str
    first_line: int

    def __str__(self) -> str:
        return (
            f"No value that the model knows is in {counted(self.count, 'row')} "
            f"({self.line_word} {self.first_line}), so each gets the prediction for a typical one."
        )


@dataclass(frozen=True)
class OtherSizeThanTraining(Remark):
    """Some columns of new rows are typically far larger or smaller than in training."""

    ratios: tuple[tuple[str, float], ...]
    """Each column's name, with its new size over its old one."""

    def __str__(self) -> str:
        parts = (f"{quoted(name)} ({ratio:.3g} times)" for name, ratio in self.ratios)
        return (
            f"Of another size than in training, so check the unit: {joined(parts, _SHOWN_COLUMNS)}."
        )


@dataclass(frozen=True)
class CellsOutsideRange(Remark):
    """Some new rows lie outside the training range of the table's own columns."""

    rows: RowsOutsideRange

    def __str__(self) -> str:
        return (
            f"{self.rows}. A model that scales its own columns gives such a row the answer at "
            "the edge."
        )


@dataclass(frozen=True)
class MatchedWithoutNames(Remark):
    """The model's columns or the table's have no names to match."""

    by_numbered_names: bool
    """Whether the table's names are 0, 1, 2 and so on, which then give the positions."""

    def __str__(self) -> str:
        how = "the numbers in their names" if self.by_numbered_names else "position"
        return f"Columns are matched by {how}."


@dataclass(frozen=True)
class RowLabelsSkipped(Remark):
    """The first column is the index that pandas writes."""

    def __str__(self) -> str:
        return "The first column has no name, and is taken to label the rows."


@dataclass(frozen=True)
class ExtraColumnIsTarget(Remark):
    """Columns go by position, and there is one more than the model's features."""

    column: str

    def __str__(self) -> str:
        return f"The extra one, {quoted(self.column)}, is taken to be the target."


@dataclass(frozen=True)
class GroupFound(Remark):
    """No group was named, and an id repeats."""

    column: str

    def __str__(self) -> str:
        return (
            f"The id {quoted(self.column)} repeats, so it is the group. "
            f"{setting('groups', False)} ignores it."
        )


@dataclass(frozen=True)
class RowsWithoutGroup(Remark):
    """The group's column has missing values."""

    count: int

    def __str__(self) -> str:
        return f"Each row with no group ({self.count:,} in all) is a group of its own."


@dataclass(frozen=True)
class ValuesForOtherRows(Remark):
    """A `TableModel` holds a group or a time for each row of another table."""

    parameter: str
    n_values: int

    def __str__(self) -> str:
        return (
            f"The model's {self.parameter} are for {self.n_values:,} other rows, so they are not "
            f"used for these. Give {setting(self.parameter)} to fit."
        )


@dataclass(frozen=True)
class SearchPartsGroups(Remark):
    """The user's search has folds that take no groups, on a table that has some."""

    search: str

    def __str__(self) -> str:
        return (
            f"The rows come in groups, which the folds of the {self.search} part, so it may favour "
            "settings that recall them. Give it cv=GroupKFold()."
        )


@dataclass(frozen=True)
class GroupColumnAbsent(Remark):
    """A test set lacks the column that held the training table's groups."""

    name: str

    def __str__(self) -> str:
        return (
            f"The training rows were grouped by {quoted(self.name)}, which these rows lack. If "
            "they come in groups too, their intervals are too narrow without it."
        )


@dataclass(frozen=True)
class RandomFolds(Remark):
    """The folds follow no order."""

    is_asked: bool

    def __str__(self) -> str:
        if self.is_asked:
            return self.without_advice()
        return f"{self._facts()} ({setting('order')} makes them follow a column of time)."

    def without_advice(self) -> str:
        return f"{self._facts()}."

    def _facts(self) -> str:
        why = "as asked" if self.is_asked else "as no row was found to depend on its neighbours"
        return f"The folds are random, {why}"


@dataclass(frozen=True)
class OrderedFolds(Remark):
    """Each fold tests later rows than it trains on."""

    column: str | None
    """The column of times, or None for the order of the rows."""
    is_newest_first: bool
    is_within_classes: bool
    is_asked: bool
    gap: int
    """The rows between training and testing that are used for neither."""

    def __str__(self) -> str:
        if self.is_asked:
            return self.without_advice()
        return f"{self._facts()} ({setting('order', False)} makes them random)."

    def without_advice(self) -> str:
        return f"{self._facts()}."

    def _facts(self) -> str:
        if self.column is not None:
            order = f"the order of {quoted(self.column)}"
        elif self.is_newest_first:
            order = "the rows from the last to the first"
        else:
            order = "the order of the rows"
        if self.is_within_classes:
            order += " within each class"
        why = "as asked" if self.is_asked else "as neighbours there give away each other's targets"
        words = f"The folds follow {order}, {why}: each tests later rows than it trains on"
        if self.gap:
            words += f", after a gap of {counted(self.gap, 'row')}"
        return words


@dataclass(frozen=True)
class GroupsKeptTogether(Remark):
    """The folds keep each group's rows together."""

    column: str

    def __str__(self) -> str:
        return (
            f"Rows that share {quoted(self.column)} never straddle a split, so the score is that "
            "of new ones."
        )


@dataclass(frozen=True)
class WildTargetsNotScored(Remark):
    """Some targets are so far off that they alone would decide every R²."""

    cells: ChosenCells

    def __str__(self) -> str:
        return f"Not scored, being far from what the other rows predict: {self.cells}."


@dataclass(frozen=True)
class TrueValuesColumn(Remark):
    """The column of a test set that the predictions are compared with."""

    column: str

    def __str__(self) -> str:
        return f"True values: {quoted(self.column)}."


@dataclass(frozen=True)
class UnseenClasses(Remark):
    """Some rows of a test set have a label that no training row had."""

    cells: ChosenCells
    count_as_wrong: bool = True

    def __str__(self) -> str:
        if self.count_as_wrong:
            return f"Wrong, being no class of the model: {self.cells}."
        return f"Not scored, as no model has seen the class: {self.cells}."
