"""What a model keeps of each column that it uses, and the numbers that it makes of one."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from qkern._utils.columns import normalize_name
from qkern._utils.rows import Array
from qkern.tables.inference.levels import UNKNOWN, level_codes, level_of
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.number_reader import is_word
from qkern.tables.numbers import GAPS
from qkern.tables.table import Column

MOST_CATEGORIES = 100
"""The levels of a column that get a feature each. Not tuned: it bounds a table's width."""
_LEAST_INDICATED_SHARE = 0.05
"""The share of missing values from which they get a 0/1 indicator feature. Not tuned: rarer ones
teach little, and each feature may cost a qubit."""
_FEWEST_FOR_SIZE = 20
"""The values whose median tells a column's size. Not tuned: with fewer, a few unusual rows would be
taken for another unit."""
_OTHER_MISSING = ""
"""In `NumericField.marked`, this stands for every missing value that has no word of its own."""


class Encoded(NamedTuple):
    """One column as a model's features."""

    features: list[Array]
    is_absent: Array
    """Whether each row lacks a number, or has a value that is no category."""
    numbers: Array | None = None
    """A numeric column's values before any missing one was filled in."""


def typical_size(values: Array) -> float | None:
    """The median magnitude of the values that are not 0, or None if they are too few to tell."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) >= _FEWEST_FOR_SIZE else None


@dataclass(frozen=True)
class NumericField:
    """A column of numbers, whose missing values get the median.

    A word that recurs in place of a number, such as "trace", gets a 0/1 indicator feature. All
    other missing values share one more, if they are common.
    """

    notation: Notation
    median: float = 0.0
    marked: tuple[str, ...] = ()
    """What each indicator feature stands for: a word or, last, `_OTHER_MISSING`.

    ("trace", "") gives a column "x" the further features "x is trace" and "x is missing".
    """
    size: float | None = None
    """The column's `typical_size`, which another unit would change."""

    def learn(self, column: Column) -> Self:
        """A copy with the range, the median and the indicator features of these training rows."""
        values = self.notation.read(column)
        finite = values[np.isfinite(values)]
        is_absent = np.isnan(values)
        word_counts = pd.Series(
            self._words_for_missing(column, is_absent)[is_absent]
        ).value_counts()
        marked = sorted(word for word, count in word_counts.items() if word and count > 1)
        n_other_missing = word_counts.drop(marked).sum()
        if n_other_missing >= _LEAST_INDICATED_SHARE * len(values):
            marked.append(_OTHER_MISSING)
        return replace(
            self,
            notation=self.notation.spanning(values),
            median=float(np.median(finite)) if len(finite) else 0.0,
            size=typical_size(values),
            marked=tuple(marked),
        )

    def encode(self, column: Column) -> Encoded:
        """The column as finite numbers, and then an indicator for each entry of `marked`."""
        values = self.notation.read(column)
        has_range = np.isfinite(self.notation.low)  # without one, infinity has no place either
        is_absent = np.isnan(values) if has_range else ~np.isfinite(values)
        features = [self._made_finite(np.where(is_absent, self.median, values))]
        if self.marked:
            words = self._words_for_missing(column, is_absent)
            words[~np.isin(words, self.marked)] = _OTHER_MISSING
            features += [is_absent & (words == word) for word in self.marked]
        return Encoded(features, is_absent, values)

    def feature_names(self, name: str) -> list[str]:
        return [name, *(f"{name} is {word or 'missing'}" for word in self.marked)]

    def _made_finite(self, values: Array) -> Array:
        """The values, with an infinite one put a tenth of the training range past its end."""
        if not np.isinf(values).any():
            return values
        low, high = self.notation.low, self.notation.high
        step = high / 10 - low / 10  # high - low might overflow
        if step == 0:
            step = 1.0
        return np.nan_to_num(values, posinf=high + step, neginf=low - step)

    def _words_for_missing(self, column: Column, is_absent: Array) -> Array:
        """For each row, the word that stands in place of its number, or else `_OTHER_MISSING`."""
        if column.is_typed or not is_absent.any():
            return np.full(len(is_absent), _OTHER_MISSING, object)
        codes, texts = column.distinct
        words = np.full(len(texts), _OTHER_MISSING, object)
        for code in np.unique(codes[is_absent]):
            word = normalize_name(texts[code])
            # "None" may be a missing value, or an answer. A saved model may have a feature for
            # "$-".
            if is_word(texts[code]) or word == "none" or word in self.marked:
                words[code] = word
        return words[codes]


@dataclass(frozen=True)
class CategoricalField:
    """A column of categories, with a 0/1 feature for each level, or a single feature for two."""

    levels: tuple[str, ...] = ()
    neither: float = 0.5
    """The feature of a value that is neither of two levels."""

    def learn(self, column: Column) -> Self:
        """A copy whose levels are the commonest values that recur in these training rows."""
        level_of_text = [level_of(text) for text in column.distinct.texts]
        counts = pd.Series(column.counts).groupby(level_of_text).sum()
        counts = counts.sort_values(ascending=False, kind="stable")
        if (counts > 1).sum() > 1:  # otherwise no two would be left to tell apart
            counts = counts[counts > 1]
        levels = sorted(counts.index[:MOST_CATEGORIES], key=lambda level: (level.lower(), level))
        return replace(self, levels=tuple(levels))

    def encode(self, column: Column) -> Encoded:
        """The column one-hot. A value that is no level counts as absent."""
        codes = level_codes(column, self.levels)
        is_unknown = codes == UNKNOWN
        if len(self.levels) == 2:
            return Encoded([np.where(is_unknown, self.neither, codes)], is_unknown)
        return Encoded([codes == code for code in range(len(self.levels))], is_unknown)

    def feature_names(self, name: str) -> list[str]:
        levels = self.levels[1:] if len(self.levels) == 2 else self.levels
        return [f"{name} = {level}" if level else f"{name} is missing" for level in levels]


Field = NumericField | CategoricalField


def text_taken_as_missing(column: Column, encoded: Encoded) -> Array:
    """Whether each cell of a numeric column holds text that was taken as missing."""
    if column.is_typed or not encoded.is_absent.any():
        return np.zeros(len(encoded.is_absent), bool)
    return encoded.is_absent & ~column.where(GAPS.__contains__)
