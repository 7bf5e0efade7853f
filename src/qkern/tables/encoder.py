"""Mixed columns as a matrix of numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qkern._utils.columns import normalize_name
from qkern._utils.memory import require_memory
from qkern._utils.params import Configurable, parametrized
from qkern._utils.remarks import notify
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.feature_maps.binding import bound_by_name
from qkern.tables.inference import remarks
from qkern.tables.inference.matching import ColumnSet
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import (
    ASKED,
    IDENTIFIER,
    field_or_reason,
    holds_numbers,
    kept_field,
)
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.table import Column, Table


@parametrized
class TableEncoder(TransformerMixin, Configurable):
    """Turns a table or DataFrame with text and gaps into finite numbers. Nothing is scaled.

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

    def fit(self, X: Any, y: Any = None) -> Self:
        self._decide(table := Table.of(X), y)
        self._learn(table)
        notify(self._left_out_notes())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        rows, notes = self.fit(table := Table.of(X), y).encode(table, fitted_on=True)
        notify(notes)
        return rows

    def transform(self, X: Any) -> Array:
        """A row of numbers for each row. Columns go by name where both sides have names."""
        rows, notes = self.encode(Table.of(X))
        notify(notes)
        return rows

    def refit(self, table: Table) -> Self:
        """A copy with the same roles, and the medians and levels of these rows."""
        encoder = copy(self)
        encoder._learn(table)
        return encoder

    def _decide(self, table: Table, y: Any) -> None:
        by_position = replace(table, index=None)  # as any step of a pipeline goes
        target = by_position.added_column("target", y) if np.ndim(y) == 1 else None
        target = table.column(self.target) if self.target in table.names else target
        asked = {
            role: [table.column(key).name for key in ([keys] if isinstance(keys, str) else keys)]
            for role in ("drop", "keep", "numeric", "categorical")
            for keys in [getattr(self, role)]
        }

        def role(column: Column) -> Field | str:
            if column.name in asked["drop"]:
                return ASKED
            if column.name in asked["categorical"]:
                return CategoricalField()
            if column.name in asked["numeric"]:
                return NumericField(Notation.of(column, lenient=True))
            if column.name in asked["keep"]:
                return kept_field(column)
            return field_or_reason(column, table, target)

        features = [column for column in table.columns if column.name != self.target]
        roles = {column.name: role(column) for column in features}
        if all(isinstance(each, str) for each in roles.values()):
            # With nothing else to go by, a running number is the feature.
            counting = [c for c in features if roles[c.name] == IDENTIFIER and holds_numbers(c)]
            roles |= {column.name: kept_field(column) for column in counting}
        self.left_out_ = {name: each for name, each in roles.items() if isinstance(each, str)}
        names = sorted(roles, key=_natural_order) if self.by_name else roles
        schema = {name: each for name in names if not isinstance(each := roles[name], str)}
        if not schema:
            raise ValueError(
                " ".join(["No column is left to learn from.", *self._left_out_notes()])
                + " A table needs a target and at least one feature; --keep uses any column."
            )
        self.schema_, self.names_, self.named_ = schema, table.names, table.named
        self.units_ = table.units

    def _learn(self, table: Table) -> None:
        columns = dict(zip(table.names, table.columns, strict=True))
        self.schema_ = {name: each.learn(columns[name]) for name, each in self.schema_.items()}
        self.n_rows_ = len(table)

    def encode(self, table: Table, *, fitted_on: bool = False) -> tuple[Array, list[str]]:
        """The numbers, and sentences on all that was filled in or retyped."""
        columns, notes = self.column_set().match(table)
        width = len(self.get_feature_names_out())
        require_memory(16 * len(table) * width, "The table, as numbers,", "Use fewer rows.")
        encoded = {name: each.encode(columns[name]) for name, each in self.schema_.items()}
        features = [feature for each in encoded.values() for feature in each.features]
        about = remarks.Remarks(self.schema_, columns, encoded)
        notes = (
            about.on_training_rows(self.categorical)
            if fitted_on
            else notes + about.on_new_rows(self.n_rows_, table.source.is_file)
        )
        return np.array(features, np.float64).T.copy(), notes

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of `transform`."""
        check_is_fitted(self, "schema_")
        names = [out for name, each in self.schema_.items() for out in each.feature_names(name)]
        return np.array(names, object)

    def bound(self, model: Any) -> Any:
        """A map, kernel or model whose circuits take these features by name, where they can."""
        return bound_by_name(model, self.get_feature_names_out() if self.named_ else None)

    def places(self) -> dict[str, Array]:
        """For each column that is used, the numbers of those that it becomes."""
        ends = np.cumsum([len(each.feature_names(name)) for name, each in self.schema_.items()])
        return dict(zip(self.schema_, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    def column_set(self) -> ColumnSet:
        check_is_fitted(self, "schema_")
        return ColumnSet(
            self.names_, self.schema_, self.named_, self.target, self.target_, self.units_
        )

    def describe(self, X: Any, *, fitted_on: bool = True) -> list[str]:
        """Sentences on what becomes of these rows: all that is left out, filled in or retyped."""
        notes = self.encode(Table.of(X), fitted_on=fitted_on)[1]
        return self.summary() + notes if fitted_on else notes

    def summary(self) -> list[str]:
        """Sentences on the columns' roles."""
        named = [name for name, each in self.schema_.items() if isinstance(each, CategoricalField)]
        kinds = [f"{len(self.schema_) - len(named)} numeric"] * (len(self.schema_) > len(named))
        kinds += [f"{len(named)} of categories ({listed(named)})"] * bool(named)
        return [f"Features: {' and '.join(kinds)}.", *self._left_out_notes()]

    def _left_out_notes(self) -> list[str]:
        groups = defaultdict(list)
        for name, reason in self.left_out_.items():
            groups[reason].append(name)
        parts = [f"{listed(names, 12)} ({reason})" for reason, names in groups.items()]
        return [f"Left out: {'; '.join(parts)}."] if parts else []


def _natural_order(name: str) -> tuple[str, str]:
    """x2 comes before x10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), normalize_name(name)), name
