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
_FEWEST_NAMED, _FEWEST_UNNAMED, _MOST_COLUMNS = 6, 21, 50
_ROWS_OF_A_LEVEL, _TRIED_ROWS, _UNSHARED = 10, 2000, 0.2


def repeats(count: int, n_rows: int) -> bool:
    """Whether, with so many different values, a fifth of the rows share an earlier one's."""
    return count <= 0.8 * n_rows


def count_values(column: Column) -> int:
    """Each gap counts as a value of its own."""
    if column.is_typed:
        return len(pd.unique(column.cells)) + int(pd.isna(column.cells).sum())
    return len(column.counts) + int(column.where(MISSING.__contains__).sum())


def is_repeating_id(column: Column, table: Table) -> bool:
    """By its name, by codes such as P017, or by rows that it marks as near copies."""
    is_named = bool(_ENTITY_NAME.fullmatch(column.name))
    if not is_named and (column.declared or _CATEGORY_NAME.search(column.name)):
        return False
    if column.is_typed:
        is_tried = is_named or len(table.columns) <= _MOST_COLUMNS or column is table.columns[0]
        if not is_tried or (np.nan_to_num(column.numbers[:1000]) % 1).any():
            return False
        count = len(pd.unique(column.cells))
        if count < (_FEWEST_NAMED if is_named else _FEWEST_UNNAMED):
            return False
        return repeats(count, len(table)) and (is_named or _marks_copies(column, table))
    texts = [text for text in column.distinct[1] if text not in MISSING]
    if len(texts) < _FEWEST_NAMED or not repeats(count_values(column), len(table)):
        return False
    if is_named:  # a few words are a category, as school subjects are
        return len(texts) >= _FEWEST_UNNAMED or all(re.search(r"\d", text) for text in texts)
    prefixes = {code and code[1] for code in map(_CODE.fullmatch, texts[:1000])}
    if len(texts) < _FEWEST_UNNAMED or len(prefixes) > 1 or (prefix := prefixes.pop()) is None:
        return False
    # "week 3" is a level. So is C03, if it has rows enough to be learnt.
    is_padded = any(re.fullmatch(r".[-_]?\d+|\D+(0\d+|\d{4,})", text) for text in texts)
    is_sparse = len(table) <= _ROWS_OF_A_LEVEL * len(texts)
    return bool(_ENTITY_PREFIX.fullmatch(prefix)) or (is_padded and is_sparse)


def _marks_copies(column: Column, table: Table) -> bool:
    """Whether rows that share a number are nearly equal, but unlike those of the next number."""
    others = [c for c in table.columns if c.is_typed and c is not column]
    if len(others) < 2:
        return False
    rows = np.argpartition(column.numbers, min(_TRIED_ROWS, len(table) - 1))[:_TRIED_ROWS]
    frame = pd.DataFrame(np.column_stack([c.numbers[rows] for c in [column, *others[:20]]]))
    frame = frame.drop_duplicates()
    ranks = frame.iloc[:, 1:].rank().fillna(0)
    means = (by_id := ranks.groupby(frame[0])).mean()
    if min(len(means), len(frame) - len(means)) < _FEWEST_UNNAMED - 1:
        return False
    within = np.square(ranks - by_id.transform("mean")).sum() / (len(frame) - len(means))
    between = np.square(means.diff()).mean() / 2
    return bool(((within < _UNSHARED * ranks.var()) & (between > 0.6 * ranks.var())).mean() > 0.5)


def group_codes(column: Column) -> Array:
    """A row with no group is a group of its own."""
    codes = pd.factorize(column.text, sort=True)[0]
    return np.where(column.where(MISSING.__contains__), len(codes) + np.arange(len(codes)), codes)
