"""Remarks on how a comparison held rows out, and on what it left undone."""

from dataclasses import dataclass

from qkern._utils.remarks import Remark, setting
from qkern._utils.wording import counted, quoted
from qkern.tables.table import ChosenCells


@dataclass(frozen=True)
class ScoredOnTestSet(Remark):
    """There were no folds."""

    n_rows: int

    def __str__(self) -> str:
        return (
            f"Each model was fitted once, and scored on the {counted(self.n_rows, 'row')} of the "
            "test set. The intervals are for those fitted models, and not for a new fit."
        )


@dataclass(frozen=True)
class LinkedRowsKeptTogether(Remark):
    """Copies of a row, and any groups, were dealt to the folds as wholes."""

    n_sets: int
    has_groups: bool

    def __str__(self) -> str:
        what = "Groups and duplicate rows" if self.has_groups else "Duplicate rows"
        return f"{what} stay on one side of each split: {self.n_sets:,} sets in all."


@dataclass(frozen=True)
class FoldsGiven(Remark):
    """The folds are the user's."""

    n_folds: int
    splitter: str | None

    def __str__(self) -> str:
        source = "" if self.splitter is None else f" of {quoted(self.splitter)}"
        return f"The {counted(self.n_folds, 'fold')}{source} were given."


@dataclass(frozen=True)
class RankingScope(Remark):
    """Which rows a metric of rankings sets against each other."""

    is_within_folds: bool

    def __str__(self) -> str:
        if self.is_within_folds:
            return (
                "Rows are ranked within each fold, and the score is a weighted mean of the folds'."
            )
        return "Too few folds hold every class, so the rows of all are ranked together."


@dataclass(frozen=True)
class GivenFoldsLeak(Remark):
    """The user's folds allow what qkern's own would not."""

    trains_on_future: bool
    """Otherwise they part rows that belong together."""

    def __str__(self) -> str:
        if self.trains_on_future:
            fault = "train on rows that are later than some which they test"
        else:
            fault = "part rows that share a group or their values"
        return (
            f"The folds that were given {fault}, so the scores may be flattered. Leave out cv to "
            "see."
        )


@dataclass(frozen=True)
class FoldsRedrawn(Remark):
    """A close call got further rounds."""

    n_rounds: int

    def __str__(self) -> str:
        return f"The call was close, so the folds were drawn {self.n_rounds} times."


@dataclass(frozen=True)
class AblationFailed(Remark):
    """A quantum model's unentangled copy could not be made or run."""

    error: str

    def __str__(self) -> str:
        return f"{self.error} So what entanglement adds there is unknown."


@dataclass(frozen=True)
class OnTestSet(Remark):
    """A remark that is about the test set, and not the training table."""

    remark: Remark

    def __str__(self) -> str:
        return f"Test set: {self.remark}"


@dataclass(frozen=True)
class TooManyWildTargets(Remark):
    """So many test targets are far off that they are part of the distribution."""

    cells: ChosenCells

    def __str__(self) -> str:
        return (
            f"Far from what the other rows predict, but too many to leave out: {self.cells}. "
            "If they stand for missing values, drop those rows."
        )


@dataclass(frozen=True)
class WithTrainingRows(Remark):
    """A remark that is about the test rows and the training rows together."""

    remark: Remark

    def __str__(self) -> str:
        return f"With the training rows, {self.remark}"


@dataclass(frozen=True)
class CopiesCountOnce(Remark):
    """Some test rows are copies of others."""

    n_distinct: int
    n_rows: int

    def __str__(self) -> str:
        return f"Copies count as one observation: {self.n_distinct:,} in {self.n_rows:,} rows."


@dataclass(frozen=True)
class TestRowsNotNew(Remark):
    """The counts of test rows that are less new to a model than those of a fold would be."""

    in_known_groups: int
    not_later: int
    copies: int

    def __str__(self) -> str:
        kinds = (
            (self.in_known_groups, "a group of the training rows"),
            (self.not_later, "a time no later than the last training row's"),
            (self.copies, "the values of a training row"),
        )
        parts = [f"{count:,} with {what}" for count, what in kinds if count]
        return f"The test rows include {' and '.join(parts)}, so the scores may be flattered."


@dataclass(frozen=True, kw_only=True)
class WorkCut(Remark):
    """What the work budget left out. A limit is None where it cut nothing."""

    n_rows: int
    n_columns: int
    training_rows: int | None
    tested_rows: int | None
    columns: int | None
    boosting_rounds: int | None

    def __str__(self) -> str:
        cuts = []
        if self.training_rows is not None:
            cuts.append(
                f"trained on stratified samples of {self.training_rows:,} of the "
                f"{self.n_rows:,} rows"
            )
        if self.tested_rows is not None:
            cuts.append(f"tested on {self.tested_rows:,} of them")
        if self.columns is not None:
            cuts.append(f"kept each fold's best {self.columns} of {self.n_columns:,} columns")
        if self.boosting_rounds is not None:
            cuts.append(f"gave boosting {self.boosting_rounds} rounds and one inner fold")
        return f"To stay within the work budget ({setting('budget')}), it {'; '.join(cuts)}."


@dataclass(frozen=True)
class RidgeInPlaceOfSVM(Remark):
    """The training rows are too many for an SVM."""

    def __str__(self) -> str:
        return (
            "An exact kernel matrix would not fit in memory, so kernel ridge models "
            "(QuantumRidgeClassifier, QuantumRidge) stream the rows past landmarks."
        )
