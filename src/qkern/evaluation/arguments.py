"""From the arguments of a study in Python to the `Problem` that a command would start from."""

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.columns import column_names
from qkern._utils.remarks import notify
from qkern.tables.definition import is_key
from qkern.tables.encoder import ROLES, TableLike
from qkern.tables.model import TableModel
from qkern.tables.problem import Problem


def study_problem(reader: TableModel, X: TableLike, y: ArrayLike) -> Problem:
    """The problem as `reader` sees it. What is left out or filled in gets a warning."""
    if np.shape(y)[1:] > (1,):
        raise ValueError(
            f"A study takes one target, and y has shape {np.shape(y)}. Give one of its columns."
        )
    _refuse_ambiguous_keys(reader, X)
    problem = reader.problem(X, y)
    notify([*problem.warnings, *problem.leaks])
    return problem


def _refuse_ambiguous_keys(reader: TableModel, X: TableLike) -> None:
    """Positions count from 1, so in a DataFrame with numbered columns a number has two meanings."""
    keys = [setting for setting in (reader.groups, reader.order) if is_key(setting)]
    keys += [key for role in ROLES for key in reader.unfitted_encoder().keys_for(role)]
    for position, label in enumerate(column_names(X) or (), 1):
        if not isinstance(label, str) and label != position and label in keys:
            raise ValueError(
                f"{label} could be a label of X, or a position from 1. Give the columns names."
            )
