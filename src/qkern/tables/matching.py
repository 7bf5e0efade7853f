"""Which columns of a new table are those that a model was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qkern._utils.columns import match_names
from qkern._utils.remarks import Remark, setting
from qkern._utils.wording import counted, listed, quoted
from qkern.tables import notes
from qkern.tables.inference.levels import UNKNOWN, level_codes
from qkern.tables.inference.roles import are_whole
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.numbers import GAPS
from qkern.tables.reading.layout import Expected
from qkern.tables.table import Column, Table

_INDEX_NAMES = ("column 1", "Unnamed: 0")
"""What pandas' row labels are called, in a file and once it has read that again."""
_FEWEST_IDS = 3
"""Fewer whole numbers that all differ are no evidence of an id."""
_MOST_ID_SPACING = 10
"""Ids lie about as close as row numbers. This allows for a sample of a tenth. Not tuned."""


@dataclass(frozen=True, kw_only=True)
class ColumnSet:
    """The columns of a training table, which finds their counterparts in a new one.

    Columns go by name if both tables have names, and otherwise by position.
    """

    names: Sequence[str]
    """All of them, in order."""
    schema: Mapping[str, Field]
    """The fields of those that the model uses."""
    named: bool
    target: str | None
    """The target's name among `names`, if it was a column of the table."""
    target_field: Field | None
    units: Mapping[str, str]
    target_names: Sequence[str] = ()
    """What the targets were called, in the table or beside it. Empty if that is not known."""

    def expected(self) -> Expected:
        """What a reader should look for in a new file."""
        categorical = [each for each in self.schema.values() if isinstance(each, CategoricalField)]
        levels = {level for each in categorical for level in each.levels}
        widths = {len(self.names), len(self._feature_names)}
        return Expected(self.names if self.named else (), widths, levels - {""}, self.units)

    def match(self, table: Table) -> tuple[dict[str, Column], list[Remark]]:
        """The column for each name of the schema, and remarks if they went by position."""
        if self._goes_by_name(table):
            return self._require_by_name(table), []
        columns, remarks = self._by_position(table)
        return {name: columns[name] for name in self.schema}, remarks

    def find(self, table: Table, name: str) -> Column | None:
        """The counterpart of a training column or index level that the model need not use."""
        if name not in self.names:
            return table.named_column(name)
        if self._goes_by_name(table):
            index_levels = replace(table, columns=[])
            return self._by_name(table).get(name) or index_levels.named_column(name)
        if len(table.columns) == len(self.names):
            return table.columns[self.names.index(name)]
        return None

    def without(self, table: Table, set_aside: Sequence[Column]) -> Table:
        """The table less the columns that have another use, if they would shift the positions."""
        others = [column for column in table.columns if column not in set_aside]
        if self._goes_by_name(table) or len(others) not in self.expected().widths:
            return table
        if len(table.columns) == len(self.names) and self.target is not None:
            found = dict(zip(self.names, table.columns, strict=True))
            if found[self.target] not in set_aside and self._extra_column_is_target(found):
                return table  # a feature was set aside, and the extra column is the target
        return replace(table, columns=others)

    def target_columns(self, table: Table, count: int = 1) -> list[Column]:
        """The columns with the true values of a model's `count` outputs."""
        if self._goes_by_name(table):
            found = self._targets_by_name(table)
            if count > 1 and not self.target_names:
                found = []  # nothing says which column belongs to which output
        elif count > 1:
            found = table.columns[len(self._feature_names) :]
        else:
            by_position = self._by_position(table)[0]
            found = [column for name, column in by_position.items() if name == self.target]
        if len(found) == count:
            return found
        what = "which column holds" if count == 1 else f"which {count} columns hold"
        raise ValueError(
            f"Cannot tell {what} the true values, among {listed(table.names, 20)}. "
            f"Name {'it' if count == 1 else 'them, in the order of the outputs,'} with "
            f"{setting('target')}."
        )

    @property
    def _feature_names(self) -> list[str]:
        return [name for name in self.names if name != self.target]

    def _goes_by_name(self, table: Table) -> bool:
        return self.named and table.named

    def _by_name(self, table: Table) -> dict[str, Column]:
        """The counterparts of the training columns that the table has."""
        # All names take part, so that a column with exactly the target's name, say, does not
        # stand in for a feature whose name only looks alike. Features have the first pick.
        names = list(dict.fromkeys([*self.schema, *self.names, *self.target_names]))
        positions = match_names(names, table.names)
        return {
            name: table.columns[position]
            for name, position in zip(names, positions, strict=True)
            if position is not None
        }

    def _require_by_name(self, table: Table) -> dict[str, Column]:
        """The columns of the schema. A table that lacks one, or has two of one, is refused."""
        found = self._by_name(table)
        if missing := [name for name in self.schema if name not in found]:
            raise ValueError(
                f"The table lacks {counted(len(missing), 'column')} that the model needs: "
                f"{listed(missing)}. It has {listed(table.names, 20)}."
            )
        matched = set(found.values())
        unmatched = {column.name: column for column in table.columns if column not in matched}
        for name in self.schema:
            # A reader calls the second column of a name "name (2)".
            namesake = unmatched.get(f"{found[name].name} (2)")
            if namesake is not None and (namesake.text != found[name].text).any():
                raise ValueError(f"The table has two different columns {quoted(name)}. Remove one.")
        return {name: found[name] for name in self.schema}

    def _targets_by_name(self, table: Table) -> list[Column]:
        """The columns with the targets' names, or else those that have no other use."""
        found = self._by_name(table)
        if self.target_names and all(name in found for name in self.target_names):
            return [found[name] for name in self.target_names]
        if self.target in self.target_names:
            return []  # the training table had it as a column, so another one is no stand-in
        if self.target in found:
            return [found[self.target]]
        self._require_by_name(table)
        matched = set(found.values())
        return [c for c in table.columns if c not in matched and c.name not in _INDEX_NAMES]

    def _by_position(self, table: Table) -> tuple[dict[str, Column], list[Remark]]:
        """The counterparts in a table with or without the target and pandas' row labels."""
        columns, features = list(table.columns), self._feature_names
        has_row_labels = (
            table.named and columns[0].name in _INDEX_NAMES and len(columns) > len(features)
        )
        if has_row_labels:
            del columns[0]
        are_numbered = {column.name for column in columns} == set(map(str, range(len(columns))))
        if are_numbered:
            columns.sort(key=lambda column: int(column.name))

        remarks: list[Remark] = []
        if self.named or table.named or table.source.is_file:  # two bare arrays need no remark
            remarks.append(notes.MatchedWithoutNames(are_numbered))
        if has_row_labels:
            remarks.append(notes.RowLabelsSkipped())

        if len(columns) == len(features):
            self._refuse_shifted(columns)
            return dict(zip(features, columns, strict=True)), remarks
        if len(columns) != len(self.names):
            needed = str(len(features))
            if self.target is not None:
                needed += f", or {len(self.names)} with the target"
            raise ValueError(
                "Without names on both sides, columns go by position, and the table has "
                f"{len(columns)}. The model needs {needed}."
            )
        found = dict(zip(self.names, columns, strict=True))
        if not self._extra_column_is_target(found):
            doubt = f"the first, {quoted(columns[0].name)}, looks like an id"
            if not self._holds_classes(found):
                doubt = f"{quoted(found[str(self.target)].name)} does not hold the model's classes"
            raise ValueError(
                "Columns go by position, and the table has one more than the model's "
                f"{len(features)} features. That could be the target, but {doubt}. Remove the "
                f"extra column, or name it with {setting('keep')}."
            )
        return found, [*remarks, notes.ExtraColumnIsTarget(found[str(self.target)].name)]

    def _refuse_shifted(self, columns: list[Column]) -> None:
        """With an id taken off and the target left on, a table has the features' width too."""
        features = self._feature_names
        with_target = [name for name in self.names if name in self.schema or name == self.target]
        if len(with_target) != len(columns):
            return
        misfits = self._count_outside_range(dict(zip(features, columns, strict=True)))
        if misfits > self._count_outside_range(dict(zip(with_target, columns, strict=True))):
            raise ValueError(
                f"Columns go by position, and these fit {listed(with_target)} better than "
                f"{listed(features)}. Give the table a header, or all the training columns."
            )

    def _count_outside_range(self, found: dict[str, Column]) -> int:
        """How many numbers lie outside their training range, if the columns match like this."""
        count = 0
        for name, field in self.schema.items():
            if isinstance(field, NumericField):
                values, span = found[name].numbers, field.notation
                count += int(np.count_nonzero((values < span.low) | (values > span.high)))
        return count

    def _extra_column_is_target(self, found: dict[str, Column]) -> bool:
        """Whether the column beyond the features is the target, and not an id in front of them."""
        first_field, first = self.schema.get(self.names[0]), found[self.names[0]]
        starts_with_ids = isinstance(first_field, NumericField) and _looks_like_ids(
            first, first_field
        )
        return self._holds_classes(found) and not starts_with_ids

    def _holds_classes(self, found: dict[str, Column]) -> bool:
        """Whether the column in the target's place holds the model's classes, if it has any."""
        if not isinstance(self.target_field, CategoricalField):
            return True
        return _holds_labels(found[str(self.target)], self.target_field.levels)


def _holds_labels(column: Column, labels: Sequence[str]) -> bool:
    """Whether at least half of a column's values are among these labels."""
    is_present = ~column.where(GAPS.__contains__)
    if len(pd.unique(column.text[is_present])) < 2 and np.isnan(column.numbers).all():
        return True  # gaps, or one word, stand for labels that are not known yet
    try:
        is_label = level_codes(column, labels)[is_present] != UNKNOWN
    except ValueError:  # numbers, where the labels are words
        return False
    return bool(2 * is_label.sum() >= is_present.sum())


def _looks_like_ids(column: Column, field: NumericField) -> bool:
    """Whether a column holds distinct whole numbers, unlike the feature in its position."""
    values = column.numbers
    if len(values) < _FEWEST_IDS or not np.isfinite(values).all() or not are_whole(values):
        return False
    if len(pd.unique(values)) < len(values):
        return False
    low, high = field.notation.low, field.notation.high
    if not np.isfinite(low):  # the model kept no range
        return bool(np.ptp(values) < _MOST_ID_SPACING * len(values))
    feature_has_fractions = bool(low % 1 or high % 1)
    return feature_has_fractions or bool(values.min() < low or values.max() > high)
