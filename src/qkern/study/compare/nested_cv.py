"""The outer folds: everything fitted sees a fold's training rows and no others."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.feature_selection import f_classif, f_regression
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from qkern._utils.notices import collecting
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.selection.data import TrainingData
from qkern.study.compare.budget import Allocation, ModelSpec, dummy
from qkern.tables.preparing.encoder import TableEncoder
from qkern.tables.table import Table

OUTER_FOLDS = 5


class OuterFold(NamedTuple):
    train: TrainingData
    X: Array
    """All rows, as prepared from those to train on."""
    names: Array


def varies(data: TrainingData) -> bool:
    return bool(np.ptp(data.y) and np.ptp(data.X, axis=0).any())


@dataclass(frozen=True)
class NestedCV:
    """`data` has the table's targets and groups. Each fold learns its own medians and levels."""

    table: Table
    encoder: TableEncoder
    data: TrainingData
    class_weight: str | None
    allocation: Allocation
    seed: int

    def prepare(self, rows: Array) -> OuterFold:
        encoder, data = self.encoder.refit(self.table.take(rows)), self.data.take(rows)
        X, names = encoder.encode(self.table)[0], encoder.get_feature_names_out()
        if len(names) > self.allocation.n_columns:
            test = f_classif if data.classifies else f_regression
            strengths = np.nan_to_num(test(rankdata(X[rows], axis=0), data.y)[0])
            columns = np.sort(np.argsort(-strengths, kind="stable")[: self.allocation.n_columns])
            X, names = np.ascontiguousarray(X[:, columns]), names[columns]
        groups = data.groups if data.groups is not None and np.ptp(data.groups) else None
        train = TrainingData.of(X[rows], data.y, data.task, None, groups, self.class_weight)
        return OuterFold(train, X, names)

    def fit(self, spec: ModelSpec, data: TrainingData) -> Any:
        model = (spec.make if varies(data) else dummy)(data, self.class_weight, self.seed)
        groups = {"groups": data.groups} if has_fit_parameter(model, "groups") else {}
        return model.fit(data.X, data.labels, **groups)

    def predictions(self, rng: np.random.Generator) -> Array:
        """One round: each model's prediction for each row, from the fold that holds the row out."""
        models, splits = self.allocation.models, self.data.folds(rng, OUTER_FOLDS)
        folds = [(self.prepare(train), test) for train, test in splits]
        out = np.empty((len(models), len(self.data)), self.data.y.dtype)
        openmp = ThreadpoolController().select(user_api="openmp")

        def run(task: tuple[int, OuterFold, Array]) -> None:
            index, fold, test = task
            with openmp.limit(limits=1), collecting():  # the tasks already fill the cores
                out[index, test] = self.fit(models[index], fold.train).predict(fold.X[test])
            advance()

        with progress("Comparing", len(folds) * len(models)) as advance:
            parallel_map(run, [(index, *fold) for fold in folds for index in range(len(models))])
        return out
