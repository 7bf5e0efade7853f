"""Remarks on a table's target, and on the columns that give it away."""

from dataclasses import dataclass

from qkern._utils.remarks import Remark, setting
from qkern._utils.wording import counted, joined, listed, quoted
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.tables.table import ChosenCells


@dataclass(frozen=True)
class TargetOfClasses(Remark):
    """The target is a column of labels."""

    name: str
    class_sizes: tuple[tuple[str | int, int], ...]
    """Each label with its number of rows, the commonest first."""
    may_be_regression: bool
    """Whether the task was guessed, and the other one would make sense too."""

    def __str__(self) -> str:
        shown = [f"{quoted(label, 45)}: {size:,}" for label, size in self.class_sizes[:6]]
        if len(shown) < len(self.class_sizes):
            shown.append("…")
        classes = f"{counted(len(self.class_sizes), 'class')} ({', '.join(shown)})"
        words = f"Target: {quoted(self.name)}, {classes}, so the task is {CLASSIFICATION}."
        if self.may_be_regression:
            words += f" To change that, use {setting('task', REGRESSION)}."
        return words


@dataclass(frozen=True)
class TargetOfNumbers(Remark):
    """The target is a column of numbers."""

    name: str
    low: float
    high: float
    may_be_classification: bool
    """Whether the task was guessed, and the other one would make sense too."""

    def __str__(self) -> str:
        numbers = f"numbers from {self.low:.6g} to {self.high:.6g}"
        words = f"Target: {quoted(self.name)}, {numbers}, so the task is {REGRESSION}."
        if self.may_be_classification:
            words += f" To change that, use {setting('task', CLASSIFICATION)}."
        return words


@dataclass(frozen=True)
class TargetUnit(Remark):
    """The target's numbers are written with a unit."""

    unit: str

    def __str__(self) -> str:
        return f"The target is in {self.unit}, and so are predictions."


@dataclass(frozen=True)
class RowsWithoutTarget(Remark):
    """Some rows were left out, as their target is missing."""

    cells: ChosenCells

    def __str__(self) -> str:
        return f"Left out the rows with no target: {self.cells}."


@dataclass(frozen=True)
class LabelsRespelled(Remark):
    """Some labels were taken for slips, and joined a commoner class."""

    spellings: tuple[tuple[str, str], ...]
    """Each stray spelling with the usual one."""

    def __str__(self) -> str:
        pairs = (f"{quoted(stray)} as {quoted(usual)}" for stray, usual in self.spellings)
        return f"Stray spellings of a label count as its class: {joined(pairs, 6)}."


@dataclass(frozen=True)
class LabelsAlike(Remark):
    """Some labels differ only in case or a full stop, but are too common to be slips."""

    labels: tuple[str, ...]

    def __str__(self) -> str:
        return f"These labels look alike but count as different classes: {listed(self.labels)}."


@dataclass(frozen=True)
class TargetRestated(Remark):
    """A feature is the target in another form."""

    column: str
    task: str

    def __str__(self) -> str:
        if self.task == CLASSIFICATION:
            how = "each of its values goes with one class"
        else:
            how = "it ranks the rows just as the target does"
        return (
            f"Column {quoted(self.column)} restates the target: {how}, so a high score proves "
            "nothing. Unless it is known before the target is, leave it out with "
            f"{setting('drop', self.column)}."
        )
