"""The names of columns, and the one rule by which names are matched."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Self

import numpy as np


class NamedRows(np.ndarray):
    """An array that carries its columns' names to the next step of a Pipeline.

    A function of each value, such as `np.log1p`, keeps the names. Anything else that is computed or
    cut from it has none, as its columns may have moved.
    """

    names: list[str] | None = None
    """Not `columns`, by which other libraries would take it for a DataFrame."""

    @classmethod
    def of(cls, rows: np.ndarray, columns: Sequence[str]) -> Self:
        named = rows.view(cls)
        named.names = list(columns)
        return named

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if return_scalar:
            return array[()]
        is_by_value = context is not None and context[0].signature is None
        if is_by_value and self.names is not None and array.shape == self.shape:
            return self.of(np.asarray(array), self.names)
        return np.asarray(array)


def column_names(X: object) -> list[Any] | None:
    """The labels of the columns of a DataFrame or `NamedRows`, or None for rows that have none."""
    columns = X.names if isinstance(X, NamedRows) else getattr(X, "columns", None)
    return None if columns is None else list(columns)


def normalize_name(name: str) -> str:
    """A name without the differences that files pick up: case, spaces, underscores and quotes."""
    return re.sub(r"[\s_`'\"]", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Sequence[str], given: Sequence[str]) -> list[int | None]:
    """For each wanted name, its position among the given ones, or None if it is not there.

    Equal names match first. Any other name matches the one unmatched name that is the same after
    `normalize_name`, and nothing if there are several.
    """
    position_of = {name: position for position, name in reversed(list(enumerate(given)))}
    positions = [position_of.get(name) for name in wanted]
    if None not in positions:
        return positions
    taken = set(positions)
    alike = defaultdict(list)
    for position, name in enumerate(given):
        if position not in taken:
            alike[normalize_name(name)].append(position)
    for k, name in enumerate(wanted):
        candidates = alike[normalize_name(name)]
        if positions[k] is None and len(candidates) == 1:
            positions[k] = candidates.pop()
    return positions


def find_name(name: str, names: Sequence[str]) -> int | None:
    """`match_names` for one name."""
    return match_names([name], names)[0]


def require_same_columns(
    given: Collection[Hashable] | None, expected: Collection[Hashable] | None
) -> None:
    """Refuse columns that are not exactly those of the fit, as scikit-learn's estimators do."""
    if given is None or expected is None or list(given) == list(expected):
        return
    faults = []
    if missing := [name for name in expected if name not in given]:
        faults.append(f"missing {missing}")
    if extra := [name for name in given if name not in expected]:
        faults.append(f"extra {extra}")
    if not faults:
        faults.append(f"they are in the order {list(given)}")
    raise ValueError(
        f"The columns do not match: {', '.join(faults)}. "
        f"Pass the columns {list(expected)}, in that order."
    )
