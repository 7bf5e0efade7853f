"""Which columns of a new table are those that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from qkern._utils.wording import counted, listed, quoted
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table, find_name, unique_names

BY_POSITION = "Columns are matched by position."


def match_columns(
    table: Table, fitted: Sequence[str], used: Sequence[str], *, target: str | None, named: bool
) -> dict[str, Column]:
    """The column for each `used` name. `fitted` has all those of the training table, in order.

    They go by name if both tables have names, and else by position, with or without the target.
    """
    if named and table.named:
        return _by_name(table, used, set(fitted))
    features = [name for name in fitted if name != target]
    for names in (fitted, features):
        if len(names) == len(table.columns):
            by_position = dict(zip(names, table.columns, strict=True))
            return {name: by_position[name] for name in used}
    raise ValueError(
        f"Without names on both sides, columns go by position, and the table has "
        f"{len(table.columns)}. The model needs {len(features)}"
        + (f", or {len(fitted)} with the target." if target in fitted else ".")
    )


def _by_name(table: Table, wanted: Sequence[str], fitted: set[str]) -> dict[str, Column]:
    # A column with exactly the name of the target, say, must not stand in for one that looks alike.
    columns = dict(zip(table.names, table.columns, strict=True))
    spare = [name for name in columns if name not in fitted]
    for name in wanted:
        if name not in columns and (index := find_name(name, spare)) is not None:
            columns[name] = columns[spare.pop(index)]
    if missing := [name for name in wanted if name not in columns]:
        raise ValueError(
            f"The table lacks {counted(len(missing), 'column')} that the model needs: "
            f"{listed(missing)}. It has {listed(table.names, 20)}."
        )
    return {name: columns[name] for name in wanted}


def rows_for(model: Any, table: Table) -> tuple[Any, list[str]]:
    """X, with its gaps as NaN, and notes, for an estimator that has no `TableEncoder`."""
    check_is_fitted(model)
    named = hasattr(model, "feature_names_in_")
    names = model.feature_names_in_ if named else [""] * model.n_features_in_
    *used, target = unique_names([*names, "target"])
    columns = match_columns(table, [*used, target], used, target=target, named=named)
    notes = [] if named and table.named else [BY_POSITION]
    if notes and len(table.columns) > len(used):
        notes.append(f"The last, {quoted(table.names[-1])}, is taken to be the target.")
    frame = pd.DataFrame({name: _values(column, table) for name, column in columns.items()})
    return (frame.set_axis(names, axis=1) if named else frame.to_numpy()), notes


def _values(column: Column, table: Table) -> Any:
    if column.unparsed.any() and not column.is_numeric:
        return np.array([np.nan if text in MISSING else text for text in column.text], object)
    table.require_numbers(column)
    return column.checked_numbers()
