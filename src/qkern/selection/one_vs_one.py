"""One binary problem for each pair of classes, and the decisions that they give together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from qkern._utils.rows import Array


def class_pairs(n_classes: int) -> Array:
    """(0, 1), (0, 2), and so on: shape (pairs, 2)."""
    return np.argwhere(np.arange(n_classes)[:, None] < np.arange(n_classes))


def pair_rows(codes: Array, pairs: Array | None = None) -> Iterator[tuple[Array, Array]]:
    """The rows of each pair of classes, by default all that occur, and their signs: −, then +."""
    seen = np.unique(codes if pairs is None else pairs)
    pairs = seen[class_pairs(len(seen))] if pairs is None else pairs
    members = {code: np.flatnonzero(codes == code) for code in seen.tolist()}
    for a, b in pairs.tolist():
        signs = np.repeat([-1, 1], [len(members[a]), len(members[b])])
        yield np.concatenate([members[a], members[b]]), signs


@dataclass(frozen=True)
class OneVsOne:
    """A weighted sum over centres for each of `class_pairs`, positive for its second class.

    The layout is libsvm's. The centres are sorted by class, with `counts` of each. For classes
    a < b, those of a have their coefficients in row b − 1, and those of b in row a.
    """

    coef: Array
    counts: Array

    @classmethod
    def zeros(cls, counts: Array) -> Self:
        return cls(np.zeros((len(counts) - 1, counts.sum())), counts)

    @cached_property
    def pairs(self) -> Array:
        return class_pairs(len(self.counts))

    @cached_property
    def spans(self) -> list[slice]:
        """The centres of each class."""
        return [slice(*edge) for edge in pairwise([0, *np.cumsum(self.counts).tolist()])]

    @cached_property
    def entries(self) -> list[tuple[Array, Array]]:
        """For each pair, the rows of its coefficients in `coef`, and their centres."""
        codes = np.repeat(np.arange(len(self.counts)), self.counts)
        pairs = zip(self.pairs.tolist(), pair_rows(codes, self.pairs), strict=True)
        return [(np.where(signs < 0, b - 1, a), rows) for (a, b), (rows, signs) in pairs]

    def sums(self, block: Array) -> Array:
        """From kernel values of shape (rows, centres), a column for each pair."""
        if len(self.counts) == 2:
            return block @ self.coef.T
        table = np.stack([block[:, own] @ self.coef[:, own].T for own in self.spans], axis=1)
        first, second = self.pairs.T
        return table[:, first, second - 1] + table[:, second, first]

    def weights(self) -> Array:
        """The coefficients with a column for each pair: shape (centres, pairs)."""
        weights = np.zeros((self.coef.shape[1], len(self.pairs)))
        for pair, entries in enumerate(self.entries):
            weights[entries[1], pair] = self.coef[entries]
        return weights


def one_vs_one(pair_decisions: Array, n_classes: int) -> Array:
    """Combine a column for each of `class_pairs`, positive for its second class, into decisions.

    A class's score is its margin against its closest rival, so only a class that beats all others
    is positive. Where none does, the class with the most votes takes the highest of the scores.
    """
    return pair_decisions[:, 0] if n_classes == 2 else _deciding_pairs(pair_decisions, n_classes)[0]


def one_vs_one_std(pair_decisions: Array, pair_stds: Array, n_classes: int) -> Array:
    """The standard errors of `one_vs_one`: each is that of the pair that sets the score."""
    if n_classes == 2:
        return pair_stds[:, 0]
    return np.take_along_axis(pair_stds, _deciding_pairs(pair_decisions, n_classes)[1], axis=1)


def _deciding_pairs(pair_decisions: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's score, and the pair that it comes from."""
    ends, rows = class_pairs(n_classes), np.arange(len(pair_decisions))
    scores = np.empty((len(rows), n_classes))
    pairs, votes = np.empty((2, len(rows), n_classes), int)
    for own in range(n_classes):
        columns, is_second = np.nonzero(ends == own)
        margins = pair_decisions[:, columns] * (2 * is_second - 1)
        closest = margins.argmin(axis=1)
        scores[:, own], pairs[:, own] = margins[rows, closest], columns[closest]
        votes[:, own] = np.where(is_second, margins > 0, margins >= 0).sum(axis=1)
    elected, highest = votes.argmax(axis=1), scores.argmax(axis=1)
    for table in (scores, pairs):
        table[rows, elected], table[rows, highest] = table[rows, highest], table[rows, elected]
    return scores, pairs
