"""From the X, y and groups of a call to the `Problem` that a command would start from."""

from dataclasses import replace
from typing import Any

from qkern._utils.columns import column_names
from qkern._utils.remarks import notify
from qkern.tables.inference.holding_out import names_column
from qkern.tables.inference.problem import Problem, define_problem
from qkern.tables.table import Table


def problem_of(
    X: Any,
    y: Any,
    groups: Any,
    task: str | None,
    by_name: bool = True,
    order: Any = None,
    **roles: Any,
) -> Problem:
    """`roles` are those of `TableEncoder`. What is left out or filled in gets a warning."""
    table = Table.of(X)
    has_groups = not (groups is None or groups is False or names_column(groups))
    groups, order = (_name(key, X, table) if names_column(key) else key for key in (groups, order))
    extras = {"target": y, "group": groups} if has_groups else {"target": y}
    added = [table.added_column(name, values) for name, values in extras.items()]
    problem = define_problem(
        replace(table, columns=table.columns + added),
        added[0].name,
        task=task,
        group=added[1].name if has_groups else groups,
        order=order,
        by_name=by_name,
        **{role: _names(keys, X, table) for role, keys in roles.items()},
    )
    notify([*problem.warnings, *problem.leaks])
    return problem


def _name(key: Any, X: Any, table: Table) -> str:
    """Of a column, or of a level of the index."""
    return table.column_or_level(key).name if isinstance(key, str) else _names([key], X, table)[0]


def _names(keys: Any, X: Any, table: Table) -> list[str]:
    keys = [keys] if isinstance(keys, str) else keys
    for position, label in enumerate(column_names(X) or (), 1):
        if not isinstance(label, str) and label != position and label in keys:
            raise ValueError(
                f"{label} could be a label of X, or a position from 1. Give the columns names."
            )
    return [table.column(key).name for key in keys]
