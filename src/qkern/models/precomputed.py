"""A precomputed kernel matrix as a kernel over row numbers, so that it needs no fit of its own."""

from dataclasses import replace
from typing import Final, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import FormulaJob, Kernel
from qkern.kernels.measured.checks import first_twins, require_kernel
from qkern.learning.columns import principal_components
from qkern.learning.data import TrainingData
from qkern.learning.splitting import linked_rows

PRECOMPUTED: Final = "precomputed"
# Not tuned. The principal components only tell which rows are near, so rough ones do.
_MOST_LANDMARKS = 200
"""The matrix's columns from which the principal components are found."""
_MOST_COMPONENTS = 20
_EXPLAINED_VARIANCE = 0.99
_MEAN_DECIMALS = 10
"""Rows whose mean values differ only by rounding errors tie."""


class MatrixKernel(Kernel):
    """K(x, y) = matrix[order[x₀], order[y₀]]: a row's first column is its number."""

    exact = False  # so a model repairs it, if it needs that

    def __init__(self, matrix: Array, order: Array) -> None:
        self.matrix = matrix
        self.order = order

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return _kept_local(FormulaJob(self._entries, X, Y))

    def __sklearn_clone__(self) -> Self:
        return self  # nothing changes it, and a copy of the matrix would be large

    def __repr__(self, *_: object) -> str:
        return repr(PRECOMPUTED)

    def _entries(self, X: Array, Y: Array) -> Array:
        rows = self.order[X[:, 0].astype(int)]
        columns = self.order[Y[:, 0].astype(int)]
        return self.matrix[np.ix_(rows, columns)]


def amplitude_of(kernel: object) -> float:
    """The typical k(x, x), to which penalties are relative. It is 1 for all but a given matrix."""
    if not isinstance(kernel, MatrixKernel):
        return 1.0
    median = float(np.median(kernel.matrix.diagonal()))
    return median if median > 0 else 1.0


def numbered(data: TrainingData) -> tuple[MatrixKernel, TrainingData]:
    """From data whose rows are a training matrix's: the kernel, and the data with rows for it.

    A row is its number and its principal components, which serve whatever asks for nearby rows:
    the search for outliers, and for neighbouring classes. Rows that repeat share a group.
    """
    K = data.X
    if len(K) < K.shape[1]:  # rows of weight 0 are gone, so their columns must go too
        K = K[:, data.positions]
    require_kernel(K)
    if not np.array_equal(K, K.T):
        K = (K + K.T) / 2
    # Rows are numbered by their content, so that their order decides nothing.
    row_means = K.mean(axis=1) / (np.abs(K).max() or 1)
    order = np.lexsort((data.targets[:, 0], row_means.round(_MEAN_DECIMALS)))
    numbers = np.argsort(order)
    landmarks = order[:: 1 + len(K) // _MOST_LANDMARKS]
    rows = np.column_stack([numbers, _leading_coordinates(K[:, landmarks])])
    twins = first_twins(K)
    if 1 < len(np.unique(twins)) < len(twins):
        # Two equal columns, since the values of a lone one would all pass for levels.
        twin_numbers = rows[twins][:, [0, 0]]
        data = replace(data, groups=linked_rows(twin_numbers, data.groups))
    return MatrixKernel(K, order), data.with_rows(rows)


def columns_job(K: Array, columns: Array) -> MatrixJob:
    """The job that gives these columns of new rows' matrix K."""
    return _kept_local(FormulaJob(lambda rows, chosen: rows[:, chosen[:, 0]], K, columns[:, None]))


def _kept_local(job: MatrixJob) -> MatrixJob:
    """The job, barred from a cluster: sending the matrix would take longer than reading it."""
    job.distributable = False
    return job


def _leading_coordinates(values: Array) -> Array:
    """The rows' coordinates along the few directions that hold nearly all of their variance."""
    centred = (values - values.mean(axis=0)) / (np.abs(values).max() or 1)
    variances, directions = principal_components(centred)
    explained = np.cumsum(variances)
    n_needed = int(np.searchsorted(explained, _EXPLAINED_VARIANCE * variances.sum())) + 1
    return centred @ directions[:, : min(n_needed, _MOST_COMPONENTS)]
