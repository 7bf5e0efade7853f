"""One binary problem for each pair of classes, and the decisions that they give together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern._utils.threads import spans

_BLOCK_ENTRIES = 2**22
"""The most values that are held at once for rows or centres against pairs, which take 32 MB."""


def class_pairs(n_classes: int) -> Array:
    """(0, 1), (0, 2), and so on: shape (pairs, 2)."""
    return np.argwhere(np.arange(n_classes)[:, None] < np.arange(n_classes))


def pair_rows(codes: Array, pairs: Array | None = None) -> Iterator[tuple[Array, Array]]:
    """The rows of each pair of classes, by default all that occur, and their signs: −, then +."""
    if pairs is None:
        seen = np.unique(codes)
        pairs = seen[class_pairs(len(seen))]
    members = {code: np.flatnonzero(codes == code) for code in np.unique(pairs).tolist()}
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
        """The layout for the `counts` of centres in each class, with every coefficient 0."""
        return cls(np.zeros((len(counts) - 1, counts.sum())), counts)

    @cached_property
    def pairs(self) -> Array:
        return class_pairs(len(self.counts))

    @cached_property
    def spans(self) -> list[slice]:
        """For each class, the slice of the centres that belong to it."""
        edges = [0, *np.cumsum(self.counts).tolist()]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def entries(self) -> list[tuple[Array, Array]]:
        """For each pair, the rows of its coefficients in `coef`, and their centres."""
        codes = np.repeat(np.arange(len(self.counts)), self.counts)
        centers_of_pairs = pair_rows(codes, self.pairs)
        entries = []
        for (a, b), (centers, signs) in zip(self.pairs.tolist(), centers_of_pairs, strict=True):
            coef_rows = np.where(signs < 0, b - 1, a)
            entries.append((coef_rows, centers))
        return entries

    def sums(self, block: Array) -> Array:
        """Each pair's weighted sum, as a column, from kernel values of shape (rows, centres)."""
        if len(self.counts) == 2:
            return block @ self.coef.T
        # table[i, c, r] is the sum over the centres of class c, with the coefficients of row r.
        table = np.stack([block[:, own] @ self.coef[:, own].T for own in self.spans], axis=1)
        first, second = self.pairs.T
        return table[:, first, second - 1] + table[:, second, first]

    def short_blocks(self, blocks: Iterable[tuple[slice, Array]]) -> Iterator[tuple[slice, Array]]:
        """Blocks of kernel values, cut so that a value for each row and pair fits in memory too."""
        for rows, block in blocks:
            for part in spans(len(block), _BLOCK_ENTRIES // len(self.counts) ** 2):
                yield slice(rows.start + part.start, rows.start + part.stop), block[part]

    def weights(self, pairs: Array) -> Array:
        """The coefficients of the pairs with these numbers: shape (centres, pairs)."""
        weights = np.zeros((self.coef.shape[1], len(pairs)))
        for column, (a, b) in enumerate(self.pairs[pairs].tolist()):
            weights[self.spans[a], column] = self.coef[b - 1, self.spans[a]]
            weights[self.spans[b], column] = self.coef[a, self.spans[b]]
        return weights

    def std(self, pair_decisions: Array, X: Array, variance: Callable[..., Array]) -> Array:
        """`one_vs_one_std`, from the `variance(rows, weights=)` of only the pairs that decide.

        The weights of all pairs at once would grow as the cube of the classes.
        """
        n_classes = len(self.counts)
        n_centers = self.coef.shape[1]
        _, deciding = _deciding_pairs(pair_decisions, n_classes)
        all_pairs_fit = len(self.pairs) <= max(n_classes, _BLOCK_ENTRIES // n_centers)
        rows_at_once = len(X) if all_pairs_fit else _BLOCK_ENTRIES // self.coef.size
        blocks = []
        for rows in spans(len(X), rows_at_once):
            pairs = np.unique(deciding[rows])
            variances = variance(X[rows], weights=self.weights(pairs))
            column_of_class = pairs.searchsorted(deciding[rows])
            blocks.append(np.take_along_axis(variances, column_of_class, axis=1))
        stds = np.sqrt(np.concatenate(blocks))
        return stds[:, 0] if n_classes == 2 else stds


def one_vs_one(pair_decisions: Array, n_classes: int) -> Array:
    """Combine a column for each of `class_pairs`, positive for its second class, into decisions.

    A class's score is its margin against its closest rival, so only a class that beats all others
    is positive. Where none does, the class with the most votes takes the highest of the scores.
    """
    if n_classes == 2:
        return pair_decisions[:, 0]
    scores, _ = _deciding_pairs(pair_decisions, n_classes)
    return scores


def one_vs_one_std(pair_decisions: Array, pair_stds: Array, n_classes: int) -> Array:
    """The standard errors of `one_vs_one`: each is that of the pair that sets the score."""
    if n_classes == 2:
        return pair_stds[:, 0]
    _, deciding = _deciding_pairs(pair_decisions, n_classes)
    return np.take_along_axis(pair_stds, deciding, axis=1)


def _deciding_pairs(pair_decisions: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's score, and the pair that it comes from."""
    if pair_decisions.shape[1] != n_classes * (n_classes - 1) // 2:  # the loop checks no bounds
        raise ValueError(f"{pair_decisions.shape[1]} pairs cannot be those of {n_classes} classes.")
    scores = np.full((len(pair_decisions), n_classes), np.inf)
    pairs = np.zeros(scores.shape, np.int64)
    votes = np.zeros(scores.shape, np.int64)
    _count_votes(np.ascontiguousarray(pair_decisions, float), scores, pairs, votes)
    # The class with the most votes swaps with the highest scorer, which is most often itself.
    rows = np.arange(len(scores))
    elected = votes.argmax(axis=1)
    highest = scores.argmax(axis=1)
    for table in (scores, pairs):
        table[rows, elected], table[rows, highest] = table[rows, highest], table[rows, elected]
    return scores, pairs


@compiled
def _count_votes(pair_decisions: Array, scores: Array, pairs: Array, votes: Array) -> None:
    """For each row and class, fill in its least margin, that margin's pair, and its wins."""
    for row, decisions in enumerate(pair_decisions):
        pair = 0
        for first in range(scores.shape[1]):
            for second in range(first + 1, scores.shape[1]):
                margin = decisions[pair]
                votes[row, second if margin > 0 else first] += 1
                if -margin < scores[row, first]:
                    scores[row, first] = -margin
                    pairs[row, first] = pair
                if margin < scores[row, second]:
                    scores[row, second] = margin
                    pairs[row, second] = pair
                pair += 1
