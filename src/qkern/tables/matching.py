"""A table's rows for an estimator that was fitted in Python, and so has no `TableEncoder`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from qkern.tables.encoder import columns_by_name
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table
from qkern.tables.wording import quoted


def rows_for(model: Any, table: Table) -> tuple[Any, list[str]]:
    """The columns that the model was fitted on, with their gaps as NaN, and notes."""
    check_is_fitted(model)
    names, count, notes = getattr(model, "feature_names_in_", None), model.n_features_in_, []
    if names is not None and table.named:
        columns = list(columns_by_name(table, list(names)).values())
    elif len(table.columns) in (count, count + 1):
        columns = table.columns[:count]
        notes.append("Columns are matched by position.")
        if len(table.columns) > count:
            notes.append(f"The last, {quoted(table.names[-1])}, is taken to be the target.")
    else:
        raise ValueError(
            f"The model takes {count} columns by position, and the table has {len(table.columns)}."
        )
    frame = pd.DataFrame({j: _values(column, table) for j, column in enumerate(columns)})
    return (frame.to_numpy() if names is None else frame.set_axis(names, axis=1)), notes


def _values(column: Column, table: Table) -> Any:
    if not column.strays.any():
        return column.trusted_numbers()
    if column.is_numeric:
        raise ValueError(f"The model needs numbers, and not {table.locate(column, column.strays)}.")
    return np.array([np.nan if text in MISSING else text for text in column.text], object)
