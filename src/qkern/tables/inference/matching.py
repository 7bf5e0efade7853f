"""Which columns of a new table are those that a model was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qkern._utils.columns import find_name
from qkern._utils.wording import counted, listed, quoted
from qkern.tables.inference.levels import UNKNOWN, level_codes
from qkern.tables.inference.roles import are_whole
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.numbers import GAPS
from qkern.tables.reading.layout import Expected
from qkern.tables.table import Column, Table

_INDEX_NAMES = ("column 1", "Unnamed: 0")
"""What pandas' row labels are called, in a file and once it has read that again."""


@dataclass(frozen=True)
class ColumnSet:
    """The columns of a training table."""

    names: Sequence[str]
    """All of them, in order."""
    schema: Mapping[str, Field]
    """Those that the model uses."""
    named: bool
    target: str | None
    target_field: Field | None
    units: Mapping[str, str]
    knows_target: bool = True
    """Otherwise `target` is a made-up name."""

    def expected(self) -> Expected:
        levels = {level for each in self.schema.values() for level in getattr(each, "levels", ())}
        widths = {len(self.names), len(self._features())}
        return Expected(self.names if self.named else (), widths, levels - {""}, self.units)

    def match(self, table: Table) -> tuple[dict[str, Column], list[str]]:
        """The column for each name of the schema, and notes if they went by position."""
        if self.named and table.named:
            return _by_name(table, list(self.schema), set(self.names)), []
        columns, notes = self._by_position(table)
        return {name: columns[name] for name in self.schema}, notes

    def without(self, table: Table, aside: Sequence[Column]) -> Table:
        """Where columns go by position, spare ones that have another use make way."""
        others = [column for column in table.columns if column not in aside]
        if (self.named and table.named) or len(others) not in self.expected().widths:
            return table
        if len(table.columns) == len(self.names) and self.target in self.names:
            found = dict(zip(self.names, table.columns, strict=True))
            if found[str(self.target)] not in aside and not self._doubt(found):
                return table  # a feature is kept, and the extra column is the target
        return replace(table, columns=others)

    def target_column(self, table: Table) -> Column:
        """By its name or its place, or for want of those the one column that has no other use."""
        if not (self.named and table.named):
            found = self._by_position(table)[0].get(self.target or "")
            spare = [found] if found else []
        elif (index := find_name(self.target or "", table.names)) is not None:
            spare = [table.columns[index]]
        else:
            taken = [*self.match(table)[0].values()]
            known = {*self.names, *_INDEX_NAMES}
            spare = [c for c in table.columns if c not in taken and c.name not in known]
            spare = [] if self.target and self.knows_target else spare
        if len(spare) != 1:
            raise ValueError(
                f"Cannot tell which column holds the true values, among {listed(table.names, 20)}. "
                "Name it with --target."
            )
        return spare[0]

    def _features(self) -> list[str]:
        return [name for name in self.names if name != self.target]

    def _by_position(self, table: Table) -> tuple[dict[str, Column], list[str]]:
        """With or without the target, and without pandas' row labels."""
        columns, features = list(table.columns), self._features()
        is_array = not (self.named or table.named or table.source.is_file)
        notes = [] if is_array else ["Columns are matched by position."]
        if table.named and columns[0].name in _INDEX_NAMES and len(columns) > len(features):
            notes.append("The first column has no name, and is taken to label the rows.")
            del columns[0]
        if sorted(c.name for c in columns) == sorted(map(str, range(len(columns)))):
            columns.sort(key=lambda column: int(column.name))
            notes = [note.replace("position", "the numbers in their names") for note in notes]
        if len(columns) == len(features):
            return self._unless_shifted(columns, features), notes
        if len(columns) != len(self.names):
            raise ValueError(
                f"Without names on both sides, columns go by position, and the table has "
                f"{len(columns)}. The model needs {len(features)}"
                + (f", or {len(self.names)} with the target." if self.target in self.names else ".")
            )
        found = dict(zip(self.names, columns, strict=True))
        if doubt := self._doubt(found):
            raise ValueError(
                f"Columns go by position, and the table has one more than the model's "
                f"{len(features)} features. That could be the target, but {doubt}. Remove the "
                "extra column, or name it with --keep."
            )
        spare = quoted(found[str(self.target)].name)
        return found, [*notes, f"The extra one, {spare}, is taken to be the target."]

    def _unless_shifted(self, columns: list[Column], features: list[str]) -> dict[str, Column]:
        """With an id taken off and the target left on, there are just as many columns."""
        found = dict(zip(features, columns, strict=True))
        others = [name for name in self.names if name in self.schema or name == self.target]
        shifted = dict(zip(others, columns, strict=False))
        if len(others) == len(columns) and self._misfits(found) > self._misfits(shifted):
            raise ValueError(
                f"Columns go by position, and these fit {listed(others)} better than "
                f"{listed(features)}. Give the table a header, or all the training columns."
            )
        return found

    def _misfits(self, found: dict[str, Column]) -> int:
        """The numbers that are outside their column's training range."""
        count = 0
        for name, field in self.schema.items():
            if isinstance(field, NumericField):
                values, span = found[name].numbers, field.notation
                count += int(np.count_nonzero((values < span.low) | (values > span.high)))
        return count

    def _doubt(self, found: dict[str, Column]) -> str:
        """The extra column may as well be an id in front, which would shift every other."""
        target, (name, first) = found[str(self.target)], next(iter(found.items()))
        labels, field = getattr(self.target_field, "levels", None), self.schema.get(name)
        if labels and not _holds_labels(target, labels):
            return f"{quoted(target.name)} does not hold the model's classes"
        is_id = isinstance(field, NumericField) and _like_ids(first, field)
        return f"the first, {quoted(first.name)}, looks like an id" if is_id else ""


def _holds_labels(column: Column, labels: Sequence[str]) -> bool:
    """Gaps may stand for labels that are not known yet, and so may one word."""
    present = ~column.where(GAPS.__contains__)
    if len(pd.unique(column.text[present])) < 2 and np.isnan(column.numbers).all():
        return True
    try:
        return bool(2 * (level_codes(column, labels)[present] != UNKNOWN).sum() >= present.sum())
    except ValueError:  # numbers, where the labels are words
        return False


def _like_ids(column: Column, field: NumericField) -> bool:
    values, (low, high) = column.numbers, (field.notation.low, field.notation.high)
    if len(values) < 3 or not np.isfinite(values).all() or not are_whole(values):
        return False
    are_distinct = len(pd.unique(values)) == len(values)
    if not np.isfinite(low):
        return are_distinct and np.ptp(values) < 10 * len(values)
    return are_distinct and bool(low % 1 or high % 1 or values.min() < low or values.max() > high)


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
    for name in wanted:
        twin = f"{columns[name].name} (2)"
        if twin in spare and (columns[twin].text != columns[name].text).any():
            raise ValueError(f"The table has two different columns {quoted(name)}. Remove one.")
    return {name: columns[name] for name in wanted}
