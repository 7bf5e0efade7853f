"""Support vector machines on a given Gram matrix: the fit, by libsvm, and its cross-validation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern._utils.threads import interruptibly
from qkern.models.multiclass import class_pairs, class_scores, one_vs_one
from qkern.models.svm_path import TOLERANCE, solve_path
from qkern.selection.splitting import Fold

_QUICK_ROWS = 1000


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
        else SVR(kernel="precomputed", C=C, epsilon=margin.epsilon, tol=TOLERANCE * margin.unit)
    )

    def fit() -> None:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(gram, y, sample_weight=weights)

    if len(y) > _QUICK_ROWS:
        interruptibly(fit)
    else:
        fit()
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
    n_classes = 0 if margin else y.max() + 1
    outputs = np.zeros((len(Cs), len(y), n_classes) if n_classes else (len(Cs), len(y)))

    def path(train: Array, test: Array, targets: Array, epsilon: float, unit: float) -> Array:
        limits = weights[train]
        lower, upper = (-limits, limits) if margin else np.sort([0 * limits, targets * limits], 0)
        square, block = (_submatrix(gram, rows, train) for rows in (train, test))
        coefficients, biases = solve_path(
            square, targets, lower, upper, epsilon, np.divide(Cs, unit)
        )
        return coefficients @ block.T + biases[:, None]

    for train, test in folds:
        if margin:
            mean, unit = y[train].mean(), margin.unit
            values = path(train, test, (y[train] - mean) / unit, margin.epsilon / unit, unit)
            outputs[:, test] = mean + unit * values
            continue
        seen = np.unique(y[train])
        if len(seen) == 1:
            outputs[:, test, seen[0]] = 1
            continue
        members, pairs = [train[y[train] == label] for label in seen], []
        for a, b in class_pairs(len(seen)):
            signs = np.repeat([-1.0, 1.0], [len(members[a]), len(members[b])])
            pairs.append(
                path(np.concatenate([members[a], members[b]]), test, signs, 0.0, 1.0).ravel()
            )
        scores = class_scores(one_vs_one(np.transpose(pairs), len(seen))).reshape(
            len(Cs), len(test), -1
        )
        # A class that this fold has not seen scores below all others.
        outputs[:, test] = scores.min(axis=2, keepdims=True) - 1
        outputs[:, test[:, None], seen] = scores
    return outputs


@compiled
def _submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = matrix[rows[i], columns[j]]
    return out


def row_scores(outputs: Array, y: Array) -> Array:
    """For `held_out` outputs: each row's share of R², or 1 for a right class and 0 for a wrong one.

    Equal accuracies are common, so a millionth of the hinge loss is taken off to break ties.
    """
    if outputs.ndim == 2:
        return 1 - np.square((outputs - y) / (y.std() or 1))
    margins = outputs[:, np.arange(len(y)), y] * (2 if outputs.shape[2] == 2 else 1)
    return (outputs.argmax(axis=2) == y) - 1e-6 * np.clip(1 - margins, 0, 2)
