"""A group or a time for each row of one table, which finds its rows again in any order."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern.tables.table import Table


@dataclass(frozen=True, eq=False)
class RowValues:
    """Values that were given beside a table, as a model keeps them for a later fit."""

    values: Array
    row_hashes: Array

    @classmethod
    def of(cls, table: Table, values: Array) -> Self:
        return cls(values, _row_hashes(table))

    def __len__(self) -> int:
        return len(self.values)

    def for_table(self, table: Table) -> Array | None:
        """The value of each row of `table`, or None if it has a row that the first one lacked."""
        hashes = _row_hashes(table)
        if np.array_equal(hashes, self.row_hashes):
            return self.values
        # Equal rows take the value of the first. No split parts them in any case.
        known, first_rows = np.unique(self.row_hashes, return_index=True)
        places = known.searchsorted(hashes).clip(max=len(known) - 1)
        return self.values[first_rows[places]] if (known[places] == hashes).all() else None


def _row_hashes(table: Table) -> Array:
    """A number for each row's cells, whatever the order of the columns."""
    cells = pd.DataFrame({column.name: column.cells for column in table.columns})
    return pd.util.hash_pandas_object(cells.sort_index(axis=1), index=False).to_numpy()
