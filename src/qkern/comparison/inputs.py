"""The forms in which the models of a comparison take a fold's rows."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.feature_selection import f_classif, f_regression

from qkern._utils.rows import Array
from qkern.evaluation.folds import Split
from qkern.learning.data import TrainingData
from qkern.tables.encoder import TableEncoder
from qkern.tables.model import TableModel
from qkern.tables.table import Table


class Inputs(Protocol):
    def split(self, train: TrainingData, test: Array) -> Split:
        """`train.positions` and `test` are positions in what the user gave."""

    def for_raw_rows(self, model: Any, split: Split) -> Any:
        """A fitted model that takes rows as the user has them, or None if there can be none."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """Numbers, with the medians and levels of the fold's training rows."""

    table: Table
    test_table: Table
    encoder: TableEncoder
    most_columns: float = np.inf

    def split(self, train: TrainingData, test: Array) -> Split:
        tables = self.table.take(train.positions), self.test_table.take(test)
        encoder = self.encoder
        if len(encoder.get_feature_names_out()) > self.most_columns:
            encoder = self._strongest(Split.between(encoder, train, tables[0], tables[0].take([0])))
        return Split.between(encoder, train, *tables)

    def for_raw_rows(self, model: Any, split: Split) -> TableModel:
        encoder: Any = split.encoder
        whole = TableModel(clone(model), encoder=clone(encoder))
        whole.model_, whole.encoder_ = model, encoder
        return whole

    def _strongest(self, split: Split) -> TableEncoder:
        """With only the columns that an F test on ranks likes best, one at a time."""
        train, encoder = split.train, copy(split.encoder or self.encoder)
        test = f_classif if train.classifies else f_regression
        strengths, places = (
            np.nan_to_num(test(rankdata(train.X, axis=0), train.y)[0]),
            encoder.places(),
        )
        names = sorted(places, key=lambda name: -strengths[places[name]].max())
        count = np.searchsorted(
            np.cumsum([len(places[n]) for n in names]), self.most_columns, "right"
        )
        kept = set(names[: max(1, int(count))])
        encoder.schema_ = {name: each for name, each in encoder.schema_.items() if name in kept}
        encoder.drop = [*np.atleast_1d(encoder.drop).tolist(), *names[len(kept) :]]
        return encoder


@dataclass(frozen=True, eq=False)
class Precomputed:
    """A kernel matrix of the rows, and that of the rows to test against them."""

    gram: Array
    test_gram: Array

    def split(self, train: TrainingData, test: Array) -> Split:
        own = train.positions
        return Split(
            train.with_rows(self.gram[np.ix_(own, own)]), self.test_gram[np.ix_(test, own)]
        )

    def for_raw_rows(self, model: Any, split: Split) -> None:
        return None
