"""One outer fold: everything fitted sees its training rows and no others."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.feature_selection import f_classif, f_regression

from qkern._utils.rows import Array
from qkern.study.compare import baselines
from qkern.study.compare.lineup import Entrant, Lineup
from qkern.study.compare.splitting import Rows, assign_folds, strata_of
from qkern.tables.preparing.encoder import TableEncoder
from qkern.tables.table import Table

OUTER_FOLDS = 5


class Fold(NamedTuple):
    rows: Rows
    encoder: TableEncoder
    columns: Array
    """Those of the encoder's columns that the budget allows."""
    X_test: Array

    def fit(self, entrant: Entrant) -> Any:
        varies = np.ptp(self.rows.y) and np.ptp(self.rows.X, axis=0).any()
        return entrant.fit(self.rows) if varies else baselines.floor(self.rows)


@dataclass(frozen=True)
class Arena:
    """The rows of a comparison. A classification's `y` holds class numbers."""

    table: Table
    encoder: TableEncoder
    y: Array
    groups: Array
    classifies: bool
    balanced: bool
    lineup: Lineup
    seed: int

    def draw_folds(self, rng: np.random.Generator) -> Array:
        return assign_folds(self.groups, strata_of(self.y, self.classifies), OUTER_FOLDS, rng)

    def fold(self, held_out: Array) -> Fold:
        """Prepare the columns from the rows that are not held out."""
        train = np.flatnonzero(~held_out)
        encoder = clone(self.encoder).fit(self.table.take(train))
        X, y = encoder.transform(self.table), self.y[train]
        columns = np.arange(X.shape[1])
        if len(columns) > self.lineup.n_columns:
            test = f_classif if self.classifies else f_regression
            strengths = np.nan_to_num(test(rankdata(X[train], axis=0), y)[0])
            columns = np.sort(np.argsort(-strengths, kind="stable")[: self.lineup.n_columns])
        X = np.ascontiguousarray(X[:, columns])
        settings = (self.classifies, self.balanced, self.seed, self.lineup.n_tuning_rows)
        return Fold(Rows(X[train], y, self.groups[train], *settings), encoder, columns, X[held_out])
