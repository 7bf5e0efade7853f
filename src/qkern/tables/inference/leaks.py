"""Columns that restate the target, so that every model scores well and has learnt nothing.

Finding one only gives a warning. The bounds are not tuned. They trade a missed leak against a
warning about a feature that is merely strong.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.splitting import generator
from qkern.tables.inference.notes import TargetRestated
from qkern.tables.inference.roles import are_whole
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table

_FEWEST_ROWS = 20
"""With fewer rows, a column may match the target by chance."""
_FEWEST_MINORITY_ROWS = 5
"""The same bound, for the rows outside the commonest class."""
_SAMPLE_ROWS = 3000
"""The rows that are looked at, which bounds the time."""
_LEAST_FILLED_SHARE = 0.7
"""A column that is filled in fewer of the rows does not give the target away."""
_MOST_WRONG_SHARE = 0.02
"""The slips that a restated class may have, as a share of the rows outside the commonest class."""
_FEWEST_CASES_PER_VALUE = 3
"""Values that hardly recur go with one class each, whatever they mean."""
_MOST_CODES_PER_CLASS = 4
"""Whole numbers with more values than this to a class are a measurement, and no code."""
_FEWEST_RANKS = 4
"""With fewer different values, two columns may be in the same order by chance."""
_LEAST_RANK_CORRELATION = 0.9995
"""Spearman's correlation above which a column is the target, but for rounding."""


def restating_columns(
    table: Table, schema: Mapping[str, Field], data: TrainingData
) -> list[Remark]:
    """A remark for each feature that restates the target.

    `data` holds the table's rows, or those of them that have weight.
    """
    if len(schema) < 2 or len(data) < _FEWEST_ROWS:
        return []
    data = data.take(data.subsample(_SAMPLE_ROWS, generator(0)))
    cluster_ids = None if data.groups is None else data.clusters()
    remarks: list[Remark] = []
    for column in table.columns:
        if column.name not in schema:
            continue
        field = schema[column.name]
        is_numeric = isinstance(field, NumericField)
        values = _numbers_or_codes(column, field)[data.positions]
        if data.classifies:
            if _gives_classes(values, data.y, cluster_ids, is_numeric):
                remarks.append(TargetRestated(column.name, CLASSIFICATION))
        elif is_numeric and _is_monotone(values, data.y):
            remarks.append(TargetRestated(column.name, REGRESSION))
    return remarks


def _numbers_or_codes(column: Column, field: Field) -> Array:
    """A column's numbers, or a code for each of its categories, with NaN for a missing value."""
    if isinstance(field, NumericField):
        return field.notation.read(column)
    return np.where(column.where(MISSING.__contains__), np.nan, column.distinct.codes)


def _gives_classes(values: Array, y: Array, cluster_ids: Array | None, is_numeric: bool) -> bool:
    """Whether a column is a code for the class. Missing values may be slips, or mark a class."""
    if _is_class_code(values, y, cluster_ids, is_numeric):
        return True
    if not np.isnan(values).any():
        return False
    with_missing_as_value = np.nan_to_num(values, nan=-1)
    return _is_class_code(with_missing_as_value, y, cluster_ids, is_numeric)


def _is_class_code(values: Array, y: Array, cluster_ids: Array | None, is_numeric: bool) -> bool:
    """Whether the values recur, each within one class. A measurement that parts them is no code."""
    is_filled = ~np.isnan(values)
    class_sizes = np.bincount(y)
    n_classes = len(class_sizes)
    codes, levels = pd.factorize(values[is_filled])
    n_cases = len(codes) if cluster_ids is None else len(np.unique(cluster_ids[is_filled]))
    if not 1 < len(levels) <= n_cases / _FEWEST_CASES_PER_VALUE:
        return False
    if is_numeric:
        codes_per_class = _MOST_CODES_PER_CLASS if are_whole(levels) else 1
        if len(levels) > codes_per_class * n_classes:
            return False

    # Guessing the commonest class gets most rows of a skewed target right, so the others count.
    n_minority = len(y) - class_sizes.max()
    n_filled_minority = np.count_nonzero(y[is_filled] != class_sizes.argmax())
    if is_filled.mean() < _LEAST_FILLED_SHARE:
        return False
    if n_filled_minority < max(_LEAST_FILLED_SHARE * n_minority, _FEWEST_MINORITY_ROWS):
        return False

    # A row is right if it has the class that is commonest for its value.
    pair_counts = pd.Series(codes * n_classes + y[is_filled]).value_counts()
    n_right = pair_counts.groupby(pair_counts.index // n_classes).max().sum()
    return bool(len(codes) - n_right <= _MOST_WRONG_SHARE * n_filled_minority)


def _is_monotone(values: Array, y: Array) -> bool:
    """Whether the values rise or fall with the target, to within rounding."""
    is_filled = ~np.isnan(values)
    if is_filled.mean() < _LEAST_FILLED_SHARE:
        return False
    values = values[is_filled]
    y = y[is_filled]
    if min(len(pd.unique(values)), len(pd.unique(y))) < _FEWEST_RANKS:
        return False
    ranks = pd.DataFrame({"values": values, "target": y}).rank()
    correlation = np.corrcoef(ranks.T)[0, 1]
    if abs(correlation) > _LEAST_RANK_CORRELATION:
        return True
    # A target that was cut into bands has many ties, and so a lower correlation.
    rising = values[np.argsort(y, kind="stable")] * np.sign(correlation)
    return bool((rising[1:] >= rising[:-1]).all())
