"""Ids that repeat, such as a patient's. Their rows belong together."""

import re

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table

_ENTITY_NAME = re.compile(
    r"(patient|pat|pt|u?subj(ect)?|participant|user|cust(omer)?|client|person|individual|speaker"
    r"|student|respondent|volunteer|donor|animal|mouse|rat|specimen|account|household|employee"
    r"|player|driver|author|writer|member)[\W_]*(id|no\.?|nr|num(ber)?|code|key|name|ref|#)?"
    r"|[psu]id|mrn",
    re.I,
)
_CATEGORY_NAME = re.compile(
    r"zip|post|type|class|categ|region|area|county|district|model|product|dep(ar)?t|diag|icd|grade"
    r"|level|route",
    re.I,
)
_ENTITY_PREFIX = re.compile(rf"([psu]|id|sub|{_ENTITY_NAME.pattern})[\W_]*", re.I)
_CODE = re.compile(r"([^\W\d]+[-_ #]?)\d+")

# These are rules of thumb. Their bounds are not tuned.
_FEWEST_NAMED = 6
"""The different values that an id needs if its name says what it is."""
_FEWEST_UNNAMED = 21
"""The different values that any other id needs. Fewer are categories."""
_MOST_COLUMNS = 50
"""In a wider table, only the first column is searched for near copies, to bound the time."""
_ROWS_OF_A_LEVEL = 10
"""Codes with more rows each than this can be learnt as categories."""
_TRIED_VALUES = 1000
_TRIED_ROWS = 2000
_TRIED_COLUMNS = 20
_MOST_VARIANCE_WITHIN = 0.2
"""The share of a column's variance that is left among the rows of one id, if they are copies."""
_LEAST_VARIANCE_BETWEEN = 0.6
"""The share of it between one id and the next. A measurement's neighbours are more alike."""


def repeats(count: int, n_rows: int) -> bool:
    """Whether, with `count` different values, a fifth of the rows share an earlier one's."""
    return count <= 0.8 * n_rows


def count_values(column: Column) -> int:
    """The number of different values, with each missing value as a further one."""
    if column.is_typed:
        return len(pd.unique(column.cells)) + int(pd.isna(column.cells).sum())
    return len(column.counts) + int(column.where(MISSING.__contains__).sum())


def is_repeating_id(column: Column, table: Table) -> bool:
    """Whether a column is an id that several rows share.

    That shows in its name, in codes such as P017, or in rows that it marks as near copies.
    """
    is_named = bool(_ENTITY_NAME.fullmatch(column.name))
    if not is_named and (column.declared or _CATEGORY_NAME.search(column.name)):
        return False
    if column.is_typed:
        return _is_repeating_number(column, table, is_named)
    return _is_repeating_text(column, table, is_named)


def _is_repeating_number(column: Column, table: Table, is_named: bool) -> bool:
    """`is_repeating_id` for numbers. `is_named` is for a name such as "patient"."""
    is_tried = is_named or len(table.columns) <= _MOST_COLUMNS or column is table.columns[0]
    if not is_tried or (np.nan_to_num(column.numbers[:_TRIED_VALUES]) % 1).any():
        return False
    count = len(pd.unique(column.cells))
    fewest = _FEWEST_NAMED if is_named else _FEWEST_UNNAMED
    if count < fewest or not repeats(count, len(table)):
        return False
    return is_named or _marks_copies(column, table)


def _is_repeating_text(column: Column, table: Table, is_named: bool) -> bool:
    """`is_repeating_id` for text. `is_named` is for a name such as "patient"."""
    texts = [text for text in column.distinct.texts if text not in MISSING]
    if len(texts) < _FEWEST_NAMED or not repeats(count_values(column), len(table)):
        return False
    if is_named:  # a few words are a category, as school subjects are
        return len(texts) >= _FEWEST_UNNAMED or all(re.search(r"\d", text) for text in texts)
    prefix = _shared_prefix(texts[:_TRIED_VALUES])
    if len(texts) < _FEWEST_UNNAMED or prefix is None:
        return False
    if _ENTITY_PREFIX.fullmatch(prefix):
        return True
    # "week 3" is a level. So is C03, if it has rows enough to be learnt.
    is_padded = any(re.fullmatch(r".[-_]?\d+|\D+(0\d+|\d{4,})", text) for text in texts)
    return is_padded and len(table) <= _ROWS_OF_A_LEVEL * len(texts)


def _shared_prefix(texts: list[str]) -> str | None:
    """The letters in front of the digits, if all texts are codes that have the same ones."""
    prefixes = {code[1] if code else None for code in map(_CODE.fullmatch, texts)}
    return prefixes.pop() if len(prefixes) == 1 else None


def _marks_copies(column: Column, table: Table) -> bool:
    """Whether rows that share a number are nearly equal, but unlike those of the next number."""
    others = [other for other in table.columns if other.is_typed and other is not column]
    if len(others) < 2:
        return False
    # The rows with the lowest numbers, so that those of one id stay together.
    rows = np.argpartition(column.numbers, min(_TRIED_ROWS, len(table) - 1))[:_TRIED_ROWS]
    tried = [column, *others[:_TRIED_COLUMNS]]
    frame = pd.DataFrame(np.column_stack([each.numbers[rows] for each in tried])).drop_duplicates()
    ranks = frame.iloc[:, 1:].rank().fillna(0)
    by_id = ranks.groupby(frame[0])
    means = by_id.mean()
    n_repeats = len(frame) - len(means)
    if min(len(means), n_repeats) < _FEWEST_UNNAMED - 1:
        return False
    variance = ranks.var()
    within = np.square(ranks - by_id.transform("mean")).sum() / n_repeats
    between = np.square(means.diff()).mean() / 2
    is_alike_within = within < _MOST_VARIANCE_WITHIN * variance
    is_unlike_between = between > _LEAST_VARIANCE_BETWEEN * variance
    return bool((is_alike_within & is_unlike_between).mean() > 0.5)


def group_codes(column: Column) -> Array:
    """A number for each row's group. A row with no group gets its own, past the number of rows."""
    codes, _ = pd.factorize(column.text, sort=True)
    own_codes = len(codes) + np.arange(len(codes))
    return np.where(column.where(MISSING.__contains__), own_codes, codes)
