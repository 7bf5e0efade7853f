"""A fold of a table, whose medians and levels are learnt from its training rows alone."""

from typing import NamedTuple, Self

from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.tables.encoder import TableEncoder
from qkern.tables.table import Table


class Split(NamedTuple):
    train: TrainingData
    X_test: Array
    encoder: TableEncoder | None = None

    @classmethod
    def of(cls, table: Table, encoder: TableEncoder, data: TrainingData, *fold: Array) -> Self:
        """`data` has the targets of the table's rows, and `fold` the rows to train and to test."""
        return cls.between(encoder, data.take(fold[0]), *map(table.take, fold))

    @classmethod
    def between(cls, encoder: TableEncoder, data: TrainingData, train: Table, test: Table) -> Self:
        """`data` has the targets of `train`."""
        encoder = encoder.refit(train)
        return cls(data.with_rows(encoder.encode(train)[0]), encoder.encode(test)[0], encoder)
