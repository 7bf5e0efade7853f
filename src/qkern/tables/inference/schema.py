"""What a model keeps of each column that it uses, and the numbers that it makes of one."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from qkern._utils.columns import normalize_name
from qkern._utils.rows import Array
from qkern.tables.inference.levels import UNKNOWN, level_codes, level_of
from qkern.tables.inference.notation import Notation, is_word
from qkern.tables.numbers import GAPS
from qkern.tables.table import Column

MOST_CATEGORIES = 100
_MARKED_SHARE, _FEWEST_SIZED = 0.05, 20


class Encoded(NamedTuple):
    features: list[Array]
    is_absent: Array
    """Whether each row lacks a number, or has a value that is no category."""
    numbers: Array | None = None
    """As read."""


def typical_size(values: Array) -> float | None:
    """The median magnitude of those that are not 0, if they are enough to tell."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) >= _FEWEST_SIZED else None


@dataclass(frozen=True)
class NumericField:
    """The number, or else the median. Gaps that are common, and words that recur, are marked."""

    notation: Notation
    median: float = 0.0
    marked: tuple[str, ...] = ()
    """The words that have a 0/1 column. "" stands for all other missing values."""
    size: float | None = None
    """Its `typical_size`, which another unit would change."""

    def learn(self, column: Column) -> Self:
        values = self.notation.read(column)
        finite, is_absent = values[np.isfinite(values)], np.isnan(values)
        words = pd.Series(self._words(column, is_absent)[is_absent]).value_counts()
        marked = sorted(word for word, count in words.items() if word and count > 1)
        marked += [""] * bool(words.drop(marked).sum() >= _MARKED_SHARE * len(values))
        median = float(np.median(finite)) if len(finite) else 0.0
        return replace(
            self,
            notation=self.notation.spanning(values),
            median=median,
            size=typical_size(values),
            marked=tuple(marked),
        )

    def encode(self, column: Column) -> Encoded:
        values, low, high = self.notation.read(column), self.notation.low, self.notation.high
        is_absent = np.isnan(values) if np.isfinite(low) else ~np.isfinite(values)
        features = [np.where(is_absent, self.median, values)]
        if np.isinf(features[0]).any():  # just past all the other values
            step = high / 10 - low / 10 or 1.0
            features = [np.nan_to_num(features[0], posinf=high + step, neginf=low - step)]
        if self.marked:
            words = self._words(column, is_absent)
            words[~np.isin(words, self.marked)] = ""
            features += [is_absent & (words == word) for word in self.marked]
        return Encoded(features, is_absent, values)

    def feature_names(self, name: str) -> list[str]:
        return [name, *(f"{name} is {word or 'missing'}" for word in self.marked)]

    def _words(self, column: Column, is_absent: Array) -> Array:
        if column.is_typed or not is_absent.any():
            return np.full(len(is_absent), "", object)
        codes, texts = column.distinct
        words = np.full(len(texts), "", object)
        for code in np.unique(codes[is_absent]):
            name = normalize_name(texts[code])
            # "None" may be a gap, or an answer. A saved model may have marked "$-".
            if is_word(texts[code]) or name == "none" or name in self.marked:
                words[code] = name
        return words[codes]


@dataclass(frozen=True)
class CategoricalField:
    """A 0/1 column for each level, or a single one for two."""

    levels: tuple[str, ...] = ()
    neither: float = 0.5
    """What a value that is neither of two levels gets."""

    def learn(self, column: Column) -> Self:
        """The commonest values that recur."""
        counts = pd.Series(column.counts).groupby([*map(level_of, column.distinct[1])]).sum()
        counts = counts.sort_values(ascending=False, kind="stable")
        recurring = counts[counts > 1] if (counts > 1).sum() > 1 else counts
        levels = sorted(recurring.index[:MOST_CATEGORIES], key=lambda level: (level.lower(), level))
        return replace(self, levels=tuple(levels))

    def encode(self, column: Column) -> Encoded:
        codes = level_codes(column, self.levels)
        if len(self.levels) == 2:
            return Encoded([np.where(codes == UNKNOWN, self.neither, codes)], codes == UNKNOWN)
        return Encoded([codes == code for code in range(len(self.levels))], codes == UNKNOWN)

    def feature_names(self, name: str) -> list[str]:
        return [f"{name} = {level}" for level in self.levels[len(self.levels) == 2 :]]


Field = NumericField | CategoricalField


def unread(column: Column, encoded: Encoded) -> Array:
    """Whether each cell of a numeric column holds text that was taken as missing."""
    if column.is_typed or not encoded.is_absent.any():
        return np.zeros(len(encoded.is_absent), bool)
    return encoded.is_absent & ~column.where(GAPS.__contains__)
