"""A kernel matrix that is given whole, as a kernel on rows that stand for its own."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import FormulaJob, Kernel
from qkern.kernels.measured.checks import first_twins, require_kernel
from qkern.learning.data import TrainingData
from qkern.learning.splitting import linked_rows

PRECOMPUTED = "precomputed"
_LANDMARKS, _MOST_COORDINATES, _EXPLAINED = 200, 20, 0.99


class MatrixKernel(Kernel):
    """K(x, y) = matrix[order[x₀], order[y₀]]: a row's first column is its number."""

    exact = False  # so a model repairs it, if it needs that

    def __init__(self, matrix: Array, order: Array) -> None:
        self.matrix, self.order = matrix, order

    @property
    def amplitude(self) -> float:
        return max(float(np.median(self.matrix.diagonal())), 0) or 1.0

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return _local(FormulaJob(self._entries, X, Y))

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self, *_: Any) -> str:
        return repr(PRECOMPUTED)

    def _entries(self, X: Array, Y: Array) -> Array:
        return self.matrix[np.ix_(*(self.order[rows[:, 0].astype(int)] for rows in (X, Y)))]


def numbered(data: TrainingData) -> tuple[MatrixKernel, TrainingData]:
    """From data whose rows are a training matrix's: the kernel, and the data with rows for it.

    A row is its number and its principal components, which serve whatever asks for nearby rows:
    the search for outliers, and for neighbouring classes. Rows that repeat share a group.
    """
    K = data.X if len(data) == data.X.shape[1] else data.X[:, data.positions]
    require_kernel(K)
    K = K if np.array_equal(K, K.T) else (K + K.T) / 2
    # Numbered by content, so that the order of the rows decides nothing.
    order = np.lexsort((data.targets[:, 0], (K.mean(axis=1) / (np.abs(K).max() or 1)).round(10)))
    landmarks = order[:: 1 + len(K) // _LANDMARKS]
    rows = np.column_stack([np.argsort(order), _components(K[:, landmarks])])
    twins = first_twins(K)
    if 1 < len(np.unique(twins)) < len(twins):
        # Two equal columns, since the values of a lone one would all pass for levels.
        sets = linked_rows(rows[twins][:, [0, 0]], data.groups)
        data = replace(data, groups=sets)
    return MatrixKernel(K, order), data.with_rows(rows)


def columns_job(K: Array, columns: Array) -> MatrixJob:
    """The job that gives these columns of new rows' matrix."""
    return _local(FormulaJob(lambda rows, chosen: rows[:, chosen[:, 0]], K, columns[:, None]))


def _local(job: MatrixJob) -> MatrixJob:
    job.distributable = False  # sending the matrix would take longer than reading it
    return job


def _components(columns: Array) -> Array:
    centred = (columns - columns.mean(axis=0)) / (np.abs(columns).max() or 1)
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(centred.T @ centred))
    count = np.searchsorted(np.cumsum(variances.clip(0)), _EXPLAINED * variances.sum()) + 1
    return centred @ directions[:, : min(count, _MOST_COORDINATES)]
