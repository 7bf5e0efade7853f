"""Making do with fewer columns: the strongest ones, or the principal components."""

from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.learning.data import TrainingData

# These three only keep rounding errors, of about 1e-16, from deciding anything.
_CONSTANT_NORM = 1e-12
"""A centred column with a smaller norm is constant, where the table's largest value is 1."""
_LEAST_RELEVANCE = 1e-12
"""Among columns that tell nothing about the target, this leaves the choice to their novelty."""
_MERIT_DECIMALS = 14
"""The number of decimals to which merits are compared. The earlier column wins a tie."""


def ranked_columns(X: Array, data: TrainingData, count: int) -> Array:
    """The numbers of the `count` strongest columns of X, with the strongest first.

    X holds the rows of `data`, scaled or ranked so that outliers do not decide. This is a greedy
    choice for relevance and against redundancy: each step takes the column with the largest
    product of the two merits below.

    - Relevance is the squared correlation of the targets with the column, or with its square if
      that is larger.
    - Novelty is the share of the column's variance that no single chosen column explains.
    """
    columns = _normalised(X)
    squares = _normalised(np.square(X - X.mean(axis=0)))
    targets = _normalised(data.targets)
    linear_relevance = np.square(targets.T @ columns).sum(axis=0)
    quadratic_relevance = np.square(targets.T @ squares).sum(axis=0)
    relevance = np.maximum(linear_relevance, quadratic_relevance) + _LEAST_RELEVANCE
    novelty = columns.any(axis=0).astype(float)  # a constant column has none

    chosen: list[int] = []
    for _ in range(min(count, X.shape[1])):
        merits = (relevance * novelty).round(_MERIT_DECIMALS)
        merits[chosen] = -np.inf
        best = int(np.argmax(merits))
        chosen.append(best)
        unexplained = np.maximum(1 - np.square(columns[:, best] @ columns), 0)
        novelty = np.minimum(novelty, unexplained)
    return np.array(chosen, int)


class PrincipalComponents(NamedTuple):
    """The principal axes of some rows, in the order of falling variance."""

    variances: Array
    directions: Array
    """A column of length 1 for each component."""


def principal_components(X: Array, weights: Array | None = None) -> PrincipalComponents:
    """All the principal components of the rows X. `X @ directions` gives their coordinates.

    Without `weights` the variances are unbiased. With them, they are weighted mean squares.
    """
    covariance = np.cov(X.T, aweights=weights, ddof=1 if weights is None else 0)
    variances, directions = np.linalg.eigh(np.atleast_2d(covariance))
    variances, directions = variances[::-1], directions[:, ::-1]
    # An eigenvector's sign is arbitrary, so its largest entry is made positive.
    largest_entries = directions[np.abs(directions).argmax(axis=0), np.arange(len(variances))]
    return PrincipalComponents(variances.clip(min=0), directions * np.sign(largest_entries))


def _normalised(columns: Array) -> Array:
    """The columns with mean 0 and norm 1, so that their dot products are correlations.

    A constant column becomes all zeros.
    """
    columns = columns / (np.abs(columns).max() or 1.0)  # squares of raw values could overflow
    columns -= columns.mean(axis=0)
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > _CONSTANT_NORM, norms, np.inf)
