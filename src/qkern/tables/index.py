"""The labels that pandas gives rows. Rows go by position, so labels may not say otherwise."""

from collections.abc import Hashable, Iterator

import pandas as pd


def index_of(values: object) -> pd.Index | None:
    """The index of a Series or a DataFrame, and None for anything else."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def levels(index: pd.Index) -> Iterator[tuple[Hashable, pd.Series]]:
    """Each level of an index, with the name that `reset_index` would give it.

    A level of numbers with no name is left out, as it only counts the rows.
    """
    for position, name in enumerate(index.names):
        level = index.get_level_values(position)
        if name is None:
            if level.dtype.kind in "iuf":
                continue
            name = "index" if index.nlevels == 1 else f"level_{position}"
        if isinstance(level, pd.PeriodIndex):
            level = level.to_timestamp()
        yield name, pd.Series(level)


def require_same_order(
    index: pd.Index | None, other: pd.Index | None, what: str, by_label: str = ".loc[X.index]"
) -> None:
    """Refuse an `other` index that has the labels of X's `index` in another order.

    The message calls its owner `what`, and advises the code `by_label`.
    """
    if index is None or other is None or index.equals(other):
        return
    is_same_shape = len(index) == len(other) and index.nlevels == other.nlevels
    if is_same_shape and index.isin(other).all() and other.isin(index).all():
        raise ValueError(
            f"The {what} has the index labels of X in another order, so it is unclear which rows "
            f"belong together. Add {by_label} to match them by label, or .to_numpy() by position."
        )
