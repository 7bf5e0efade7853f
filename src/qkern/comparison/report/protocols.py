"""What the report's code reads from a result. The templates read more.

The results import the report to write themselves, so it cannot name their classes.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import pandas as pd
from sklearn.utils import Bunch

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern.evaluation.intervals import Interval
from qkern.models.kernel_machine import KernelMachine


class RefittedModel(Protocol):
    """A `BestModel`: the best model with a quantum kernel, and the rows that it was fitted on."""

    @property
    def model(self) -> KernelMachine: ...
    @property
    def columns(self) -> Array: ...
    @property
    def X(self) -> Array: ...
    @property
    def y(self) -> Array: ...


class RemarksByTopic(Protocol):
    """The `ComparisonRemarks`."""

    @property
    def folds(self) -> Sequence[Remark]: ...


class ResultWithVerdict(Protocol):
    """The conclusion that a result has, whether it is of one table or of several."""

    @property
    def verdict(self) -> str: ...
    @property
    def headline(self) -> str: ...
    @property
    def gap(self) -> Interval: ...
    @property
    def leaks(self) -> Sequence[str]: ...
    def evidence(self) -> str: ...


class OneTableResult(ResultWithVerdict, Protocol):
    """A `Comparison`, which documents these."""

    @property
    def models(self) -> Sequence[Bunch]: ...
    @property
    def best(self) -> RefittedModel: ...
    @property
    def metric_name(self) -> str: ...
    @property
    def unit(self) -> float: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_rows_tested(self) -> int: ...
    @property
    def has_test_set(self) -> bool: ...
    @property
    def remarks(self) -> RemarksByTopic: ...
    @property
    def fold_scores(self) -> pd.DataFrame: ...
    @property
    def seed(self) -> int: ...
    @property
    def versions(self) -> Mapping[str, str]: ...
    def leader(self, family: str) -> Bunch: ...
    def number(self, score: float, sign: str = "") -> str: ...
    def on_learning(self) -> str: ...


class SeveralTablesResult(ResultWithVerdict, Protocol):
    """A `Comparisons`, which documents these."""

    @property
    def results(self) -> Mapping[str, OneTableResult]: ...
    @property
    def table(self) -> pd.DataFrame: ...
