"""Which columns say nothing that carries over to new rows: ids, dates, free text, constants."""

import re

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|#|n[or]\.?|unnamed: 0|rownames"
    r"|(row|sample|serial|record|case|patient|subject|s\.?)([\W_]*code)?[\W_]*(no\.?|nr|num|number))"
    r"|.*[a-z](Id|ID)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d{{4}}-\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T, ]+{_TIME}.*)?|{_TIME}",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?<![a-z])(date|datum|fecha)(?![a-z])", re.IGNORECASE)
IDENTIFIER, CONSTANT, DATES = "an identifier", "constant", "dates or times"


def reason_to_leave_out(column: Column, table: Table) -> str | None:
    if column.is_numeric:
        values = column.numbers[np.isfinite(column.numbers)]
        if values.min() == values.max() and len(values) == len(table):
            return CONSTANT
        if _DATE_NAME.search(column.name) and values.min() > 20_000:  # 45322, or 20240131
            return DATES
        return IDENTIFIER if _is_numeric_id(column, table) else None
    counts = pd.Series(column.text).value_counts()
    present = counts[~counts.index.isin(MISSING)]
    if len(counts) == 1 or not len(present):
        return CONSTANT if len(present) else "empty"
    examples = present.index[:200]
    if np.mean([bool(_DATE.fullmatch(text)) for text in examples]) > 0.8:
        return DATES
    words = np.mean([text.count(" ") + 1 for text in examples])
    mostly_distinct = 2 * len(present) > present.sum() and (len(present) > 5 or counts.max() == 1)
    if words >= 4 and (mostly_distinct or (present == 1).sum() >= 3):
        return "free text"
    if mostly_distinct or (len(present) > 20 and _ID_NAME.fullmatch(column.name)):
        return IDENTIFIER
    return "almost constant" if counts.iloc[1] == 1 and counts.iloc[0] > 0.9 * len(table) else None


def _is_numeric_id(column: Column, table: Table) -> bool:
    values = column.numbers
    if np.isnan(values).any() or (values % 1).any():
        return False
    count, distinct = len(values), len(pd.unique(values))
    is_first = column is table.columns[0]
    unnamed_first = is_first and column.name == "column 1"
    if _ID_NAME.fullmatch(column.name) or (unnamed_first and table.named):
        return distinct > 20 or 2 * distinct > count
    if count < 20:
        return False
    # Measured values repeat long before they fill their range. A running number does not.
    rises = (np.diff(values) > 0).all() and np.ptp(values) <= 2 * np.ptp(table.lines)
    if distinct == count and (rises or np.ptp(values) < 1.5 * count):
        return True
    long_codes = unnamed_first and values.min() >= 10_000 and distinct > 0.8 * count
    return bool(long_codes) and not any(_related(values, other) for other in table.columns[1:])


def _related(values: Array, other: Column) -> bool:
    """Whether another column, the target among them, rises or falls with these values."""
    theirs = other.numbers if other.is_numeric else pd.factorize(other.text)[0]
    ranks = pd.DataFrame({"ours": values, "theirs": theirs}).rank()
    return bool(abs(ranks.corr().iloc[0, 1]) > 0.25)
