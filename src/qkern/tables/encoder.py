"""Mixed columns as a matrix of numbers."""

import re
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import KW_ONLY, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qkern._utils.columns import NamedRows, normalize_name
from qkern._utils.memory import require_memory
from qkern._utils.params import Configurable, parametrized
from qkern._utils.remarks import Remark, notify, setting
from qkern._utils.rows import Array
from qkern.feature_maps.binding import bound_by_name
from qkern.tables import notes
from qkern.tables.inference import findings
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import (
    ASKED,
    CONSTANT,
    IDENTIFIER,
    constant_numbers,
    field_or_reason,
    holds_numbers,
    kept_field,
)
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.matching import ColumnSet
from qkern.tables.table import Column, Table

ROLES = ("drop", "keep", "numeric", "categorical")
"""The encoder's parameters that name columns."""
TableLike = Table | ArrayLike
"""A table, a DataFrame, a matrix or a list of rows."""


@parametrized
class TableEncoder(TransformerMixin, Configurable):
    """Turns a table or DataFrame with text and missing values into finite numbers. Nothing is
    scaled.

    `fit` decides each column's role, and keeps its type, unit, decimal mark and levels in
    `schema_`. New rows are read by that, or refused. What is left out or filled in is a
    `DataWarning`.

    Parameters
    ----------
    target : the name of a column that is no feature, and that new rows need not have.
    drop : names of columns to leave out.
    keep : names of columns to use, whatever they look like.
    numeric : names of columns of numbers, in which any other text is missing.
    categorical : names of columns in which each value is a category.
    by_name : whether the features come in the order of their names, and not in the table's.
    """

    target: str | None = None
    _: KW_ONLY
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    by_name: bool = False
    target_: Field | None = field(init=False, default=None)
    """How the target was read, for the true values of a test set."""
    target_names_: tuple[str, ...] = field(init=False, default=())
    """The names of targets that were given beside the table."""

    def fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        table = Table.of(X)
        target = None
        if y is not None and np.ndim(y) == 1:
            # Without the index, y goes by position, as for any step of a Pipeline.
            target = replace(table, index=None).added_column("target", y)
        self.fit_table(table, target)
        notify(self.left_out_remarks())
        return self

    def fit_transform(self, X: TableLike, y: ArrayLike | None = None) -> Array:
        table = Table.of(X)
        rows, remarks = self.fit(table, y).encode(table, fitted_on=True)
        notify(remarks)
        return self.with_names(rows)

    def transform(self, X: TableLike) -> Array:
        """A row of numbers for each row. Columns go by name where both sides have names."""
        rows, remarks = self.encode(Table.of(X))
        notify(remarks)
        return self.with_names(rows)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """A name for each column of `transform`."""
        check_is_fitted(self, "schema_")
        names = [out for name, each in self.schema_.items() for out in each.feature_names(name)]
        return np.array(names, object)

    def describe(self, X: TableLike, *, fitted_on: bool = True) -> list[str]:
        """Sentences on what becomes of these rows: all that is left out, filled in or retyped."""
        _, remarks = self.encode(Table.of(X), fitted_on=fitted_on)
        if fitted_on:
            remarks = [self.features_remark(), *self.left_out_remarks(), *remarks]
        return [str(remark) for remark in remarks]

    def fit_table(self, table: Table, target: Column | None = None) -> Self:
        """`fit` with no warnings. The target helps to tell an id from a measurement."""
        roles = self._decide_roles(table, target)
        self.left_out_ = {name: role for name, role in roles.items() if isinstance(role, str)}
        fields = {name: role for name, role in roles.items() if not isinstance(role, str)}
        if not fields:
            reasons = "".join(f" {remark}" for remark in self.left_out_remarks())
            raise ValueError(
                f"No column is left to learn from.{reasons} A table needs a target and at least "
                f"one feature; {setting('keep')} uses any column."
            )
        names = sorted(fields, key=_natural_order) if self.by_name else fields
        self.schema_ = {name: fields[name] for name in names}
        self.names_, self.named_, self.units_ = table.names, table.named, table.units
        self._learn_values(table)
        return self

    def refit(self, table: Table) -> Self:
        """A copy with the same roles, and the medians and levels of these rows."""
        encoder = copy(self)
        encoder._learn_values(table)
        return encoder

    def keeping_only(self, names: Collection[str]) -> Self:
        """A fitted copy that drops all features but these."""
        encoder = copy(self)
        encoder.schema_ = {name: each for name, each in self.schema_.items() if name in names}
        others = [name for name in self.schema_ if name not in names]
        encoder.drop = [*self.keys_for("drop"), *others]
        return encoder

    def in_table_order(self, table: Table) -> Self:
        """A fitted copy for a user's circuit, which expects each column in its own place.

        So it keeps the numeric columns of the training `table` that are constant, too.
        """
        left_out = [each for each in table.columns if self.left_out_.get(each.name) == CONSTANT]
        constant = {column.name: kept_field(column) for column in constant_numbers(left_out)}
        fields = self.schema_ | constant
        encoder = copy(self)
        encoder.by_name = False
        encoder.keep = [*self.keys_for("keep"), *constant]
        encoder.schema_ = {name: fields[name] for name in table.names if name in fields}
        encoder.left_out_ = {
            name: reason for name, reason in self.left_out_.items() if name not in constant
        }
        return encoder

    def encode(self, table: Table, *, fitted_on: bool = False) -> tuple[Array, list[Remark]]:
        """The table as numbers, and remarks on all that was filled in or retyped."""
        columns, on_matching = self.column_set().match(table)
        width = len(self.get_feature_names_out())
        # The features are held twice, as floats of 8 bytes: by column, and then by row.
        require_memory(2 * 8 * len(table) * width, "The table, as numbers,", "Use fewer rows.")
        encoded = [
            findings.EncodedColumn(name, each, columns[name], each.encode(columns[name]))
            for name, each in self.schema_.items()
        ]
        if fitted_on:
            remarks = findings.on_training_rows(encoded, self.keys_for("categorical"))
        else:
            remarks = on_matching + findings.on_new_rows(encoded, self.n_rows_)
        features = [feature for column in encoded for feature in column.encoded.features]
        return np.array(features, np.float64).T.copy(), remarks

    def bound(self, model: Any) -> Any:
        """A map, kernel or model whose circuits take these features by name, where they can."""
        return bound_by_name(model, self.get_feature_names_out() if self.named_ else None)

    def feature_positions(self) -> dict[str, Array]:
        """For each column that is used, the positions of the features that it becomes."""
        ends = np.cumsum([len(each.feature_names(name)) for name, each in self.schema_.items()])
        return dict(zip(self.schema_, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    def column_set(self) -> ColumnSet:
        """The training table's columns, to be matched with those of a new one."""
        check_is_fitted(self, "schema_")
        target = self.target if self.target in self.names_ else None
        return ColumnSet(
            names=self.names_,
            schema=self.schema_,
            named=self.named_,
            target=target,
            target_field=self.target_,
            units=self.units_,
            target_names=self.target_names_ if self.target is None else (self.target,),
        )

    def keys_for(self, role: str) -> list[str]:
        """The columns that one of the `ROLES` names, which may have been given a lone name."""
        keys = getattr(self, role)
        return [keys] if isinstance(keys, str) else list(keys)

    def features_remark(self) -> Remark:
        categorical = tuple(
            name for name, each in self.schema_.items() if isinstance(each, CategoricalField)
        )
        return notes.FeaturesUsed(len(self.schema_) - len(categorical), categorical)

    def left_out_remarks(self) -> list[Remark]:
        """The remark on the columns that are no features, if there are any."""
        return [notes.ColumnsLeftOut(tuple(self.left_out_.items()))] if self.left_out_ else []

    def _decide_roles(self, table: Table, target: Column | None) -> dict[str, Field | str]:
        """For each column but the target, the field that reads it, or why it is left out."""
        features = [column for column in table.columns if column.name != self.target]
        asked = {role: {table.column(key).name for key in self.keys_for(role)} for role in ROLES}
        if self.target is not None and self.target in table.names:
            target = table.column(self.target)
        elif target is not None:
            # The evidence is the same whether the target came in the table or beside it.
            table = replace(table, columns=[*table.columns, target])

        def role_of(column: Column) -> Field | str:
            if column.name in asked["drop"]:
                return ASKED
            if column.name in asked["categorical"]:
                return CategoricalField()
            if column.name in asked["numeric"]:
                return NumericField(Notation.of(column, lenient=True))
            if column.name in asked["keep"]:
                return kept_field(column)
            return field_or_reason(column, table, target)

        roles = {column.name: role_of(column) for column in features}
        if all(isinstance(role, str) for role in roles.values()):
            # With nothing else to go by, a running number is the feature.
            for column in features:
                if roles[column.name] == IDENTIFIER and holds_numbers(column):
                    roles[column.name] = kept_field(column)
        return roles

    def _learn_values(self, table: Table) -> None:
        """Give each field the median, range or levels of its column."""
        columns = dict(zip(table.names, table.columns, strict=True))
        self.schema_ = {name: each.learn(columns[name]) for name, each in self.schema_.items()}
        self.n_rows_ = len(table)

    def with_names(self, rows: Array) -> Array:
        """Rows that carry their columns' names, so that a later step's circuit binds by them."""
        return NamedRows.of(rows, list(self.get_feature_names_out())) if self.named_ else rows


def _natural_order(name: str) -> tuple[str, str]:
    """A key that sorts x2 before x10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), normalize_name(name)), name
