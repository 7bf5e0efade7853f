"""Support vector machines on a given Gram matrix, solved by scikit-learn's libsvm."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern.models.multiclass import class_pairs, class_scores, one_vs_one
from qkern.models.selection import Fold
from qkern.support.rows import Array

_TOLERANCE = 1e-3


class Solution(NamedTuple):
    """Coefficients in libsvm's layout, signed so that a pair's second class is positive.

    The support is sorted by class. For classes a < b, those of class a have their coefficients in
    row b − 1, and those of class b in row a. A regression has one row.
    """

    support: Array
    dual_coef: Array
    intercept: Array
    n_support: Array
    n_iter: Array


class Margin(NamedTuple):
    """The tube of a regression, and the size of the targets that the tolerance is relative to."""

    epsilon: float
    unit: float


def solve(gram: Array, y: Array, weights: Array, C: float, margin: Margin | None) -> Solution:
    """Classify the class numbers y or, with a margin, regress on y."""
    svm = (
        SVC(kernel="precomputed", C=C, random_state=0)
        if margin is None
        else SVR(kernel="precomputed", C=C, epsilon=margin.epsilon, tol=_TOLERANCE * margin.unit)
    )
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        svm.fit(gram, y, sample_weight=weights)
    sign = -1 if len(svm.dual_coef_) > 1 else 1
    signed = sign * svm.dual_coef_, sign * svm.intercept_
    return Solution(svm.support_, *signed, svm.n_support_, svm.n_iter_)


def pair_decisions(block: Array, dual_coef: Array, n_support: Array, intercept: Array) -> Array:
    """From kernel values against the support, a column for each pair of classes."""
    if len(dual_coef) == 1:
        return block @ dual_coef.T + intercept
    ends = np.cumsum(n_support)
    by_class = [
        block[:, a:b] @ dual_coef[:, a:b].T for a, b in zip(ends - n_support, ends, strict=True)
    ]
    sums, (first, second) = np.stack(by_class, axis=1), np.triu_indices(len(n_support), 1)
    return sums[:, first, second - 1] + sums[:, second, first] + intercept


def pair_entries(dual_coef: Array, n_support: Array) -> Iterator[tuple[Array, Array]]:
    """For each pair of classes, the rows and columns of its coefficients in `dual_coef`."""
    if len(dual_coef) == 1:
        yield np.zeros(dual_coef.shape[1], int), np.arange(dual_coef.shape[1])
        return
    owners = np.repeat(np.arange(len(n_support)), n_support)
    for a, b in class_pairs(len(n_support)):
        columns = np.flatnonzero((owners == a) | (owners == b))
        yield np.where(owners[columns] == a, b - 1, a), columns


def held_out(
    gram: Array,
    y: Array,
    weights: Array,
    folds: Sequence[Fold],
    Cs: Sequence[float],
    margin: Margin | None = None,
) -> Array:
    """Each row's output from the fold that leaves it out, for each of the rising Cs.

    The shape is (Cs, rows) for a regression, and (Cs, rows, classes) for class scores.
    """
    shape = () if margin else (y.max() + 1,)
    outputs = np.zeros((len(Cs), len(y), *shape))
    for train, test in folds:
        seen = np.unique(y[train])
        if margin is None and len(seen) == 1:
            outputs[:, test, seen[0]] = 1
            continue
        square, block = (gram.take(rows, 0).take(train, 1) for rows in (train, test))
        for index, C in enumerate(Cs):
            fit = solve(square, y[train], weights[train], C, margin)
            values = pair_decisions(
                block[:, fit.support], fit.dual_coef, fit.n_support, fit.intercept
            )
            if margin:
                outputs[index:, test] = values[:, 0]
            else:
                scores = class_scores(one_vs_one(values, len(seen)))
                # A class that this fold has not seen scores below all others.
                outputs[index:, test] = scores.min(axis=1, keepdims=True) - 1
                outputs[index:, test[:, None], seen] = scores
            # If no coefficient has reached its bound, every larger C has the same solution.
            if (np.abs(fit.dual_coef) < 0.999 * C * weights[train][fit.support]).all():
                break
    return outputs


def row_scores(outputs: Array, y: Array) -> Array:
    """For `held_out` outputs: 1 for a right class and 0 for a wrong one, or each row's share of R²."""
    if outputs.ndim == 3:
        return (outputs.argmax(axis=2) == y).astype(float)
    return 1 - np.square((outputs - y) / (y.std() or 1))
