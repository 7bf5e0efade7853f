"""Columns that restate the target, so that every model scores well and has learnt nothing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator
from qkern.tables.inference.roles import are_whole
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.numbers import MISSING
from qkern.tables.table import Table

_FEWEST_ROWS, _MOST_ROWS = 20, 3000
_COVERED, _WRONG = 0.7, 0.02
_ROWS_PER_LEVEL, _FEWEST_STEPS, _SAME_RANKS = 3, 4, 0.9995


def restating_columns(table: Table, schema: Mapping[str, Field], data: TrainingData) -> list[str]:
    """A sentence for each. `data` holds the table's rows, or those of them that have weight."""
    if len(schema) < 2 or len(data) < _FEWEST_ROWS:
        return []
    data = data.take(data.subsample(_MOST_ROWS, generator(0)))
    sentences, units = [], data.clusters() if data.groups is not None else None
    for column in (column for column in table.columns if column.name in schema):
        if is_numeric := isinstance(field := schema[column.name], NumericField):
            values = field.notation.read(column)[data.positions]
        else:
            values = np.where(column.where(MISSING.__contains__), np.nan, column.distinct[0])
            values = values[data.positions]
        # A gap may be a slip, or what marks a class.
        ways = [values, np.nan_to_num(values, nan=-1)][: 1 + np.isnan(values).any()]
        if data.classifies and any(_gives_classes(way, data.y, units, is_numeric) for way in ways):
            how = "each of its values goes with one class"
        elif is_numeric and not data.classifies and _is_monotone(values, data.y):
            how = "it ranks the rows just as the target does"
        else:
            continue
        name = quoted(column.name)
        sentences.append(
            f"Column {name} restates the target: {how}, so a high score proves nothing. "
            f"Unless it is known before the target is, leave it out with --drop {name}."
        )
    return sentences


def _gives_classes(values: Array, y: Array, units: Array | None, is_numeric: bool) -> bool:
    """Whether its values recur, each within one class. A measurement that parts them is no code."""
    is_known, sizes = ~np.isnan(values), np.bincount(y)
    codes, levels = pd.factorize(values[is_known])
    n_units = len(codes) if units is None else len(np.unique(units[is_known]))
    if not 1 < len(levels) <= n_units / _ROWS_PER_LEVEL:
        return False
    if is_numeric and len(levels) > len(sizes) * (4 if are_whole(levels) else 1):
        return False
    counts = pd.Series(codes * len(sizes) + y[is_known]).value_counts()
    n_right = counts.groupby(counts.index // len(sizes)).max().sum()
    # Guessing the commonest class gets most rows of a skewed target right, so the others count.
    n_others = np.count_nonzero(y[is_known] != sizes.argmax())
    is_covered = n_others >= max(_COVERED * (len(y) - sizes.max()), _FEWEST_ROWS / 4)
    return bool(
        is_covered and is_known.mean() >= _COVERED and len(codes) - n_right <= _WRONG * n_others
    )


def _is_monotone(values: Array, y: Array) -> bool:
    """Whether it rises or falls with the target, to within rounding."""
    is_known = ~np.isnan(values)
    values, y = values[is_known], y[is_known]
    if (
        is_known.mean() < _COVERED
        or min(len(pd.unique(each)) for each in (values, y)) < _FEWEST_STEPS
    ):
        return False
    correlation = np.corrcoef(pd.DataFrame({0: values, 1: y}).rank().T)[0, 1]
    values = values[np.argsort(y, kind="stable")] * np.sign(correlation)
    return bool(abs(correlation) > _SAME_RANKS or (values[1:] >= values[:-1]).all())
