"""A table's rows for an estimator that was fitted in Python, and has no `TableEncoder`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import check_is_fitted

from qkern._utils.parts import predicting_parts
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern.tables import notes
from qkern.tables.inference.levels import TRUTH, UNKNOWN, level_codes
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import holds_numbers
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.matching import ColumnSet
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table, clean_text, to_text, unique_names


class EstimatorSchema:
    """Stands in for a `TableEncoder`, with the columns, ranges and categories of a model."""

    def __init__(self, model: BaseEstimator) -> None:
        check_is_fitted(model)
        self.labels = getattr(model, "feature_names_in_", None)
        """The columns' names exactly as the model has them, or None for one fitted on arrays."""
        if self.labels is None:
            names = [""] * model.n_features_in_
        else:
            names = [clean_text(label) for label in self.labels]
        # A file may have the true values after the features, so they get a place too.
        *features, target = unique_names([*names, "target"])
        self.categories = _fitted_categories(model, features)
        classes = tuple(map(to_text, getattr(model, "classes_", ())))
        self.columns = ColumnSet(
            names=[*features, target],
            schema=self._fields(model, features),
            named=self.labels is not None,
            target=target,
            target_field=CategoricalField(classes) if classes else None,
            units={},
        )

    def column_set(self) -> ColumnSet:
        return self.columns

    def encode(self, table: Table) -> tuple[Array | pd.DataFrame, list[Remark]]:
        """The rows as the model takes them, with NaN for a gap, and remarks on them."""
        columns, remarks = self.columns.match(table)
        values = {}
        unknown_cells = []
        for name, column in columns.items():
            field = self.columns.schema[name]
            if isinstance(field, NumericField):
                values[name] = _numbers_or_text(column, field.notation)
                continue
            codes = level_codes(column, field.levels)
            values[name] = _as_fitted_categories(column, codes, self.categories[name])
            if UNKNOWN in codes:
                unknown_cells.append(column.chosen_cells(codes == UNKNOWN))
        if unknown_cells:
            remarks.append(notes.UnknownCategories(tuple(unknown_cells)))
        frame = pd.DataFrame(values)
        if self.labels is None:
            return frame.to_numpy(), remarks
        return frame.set_axis(self.labels, axis=1), remarks

    def _fields(self, model: BaseEstimator, features: list[str]) -> dict[str, Field]:
        """Categories where the model has an encoder for the column, and otherwise plain numbers."""
        unbounded = np.full(len(features), np.inf)
        lows, highs, *_ = getattr(model, "training_range_", (-unbounded, unbounded))
        fields: dict[str, Field] = {}
        for name, low, high in zip(features, lows, highs, strict=True):
            if name in self.categories:
                levels = (clean_text(to_text(value)) for value in self.categories[name])
                fields[name] = CategoricalField(tuple(levels))
            else:
                fields[name] = NumericField(Notation(low=low, high=high, is_folded=False))
        return fields


def _as_fitted_categories(column: Column, codes: Array, categories: Array) -> pd.Series:
    """A column's cells as the objects that an encoder was fitted on: text, numbers or flags.

    `codes` are the cells' positions among the `categories`. An unknown cell stays as it is.
    """
    are_numbers = categories.dtype.kind in "iuf"
    as_written = _plain_numbers(column) if are_numbers else _text_with_gaps(column)
    cells = np.where(codes == UNKNOWN, as_written, categories.astype(object)[codes])
    values = pd.Series(cells, dtype=object)
    return values if categories.dtype.kind in "OU" else values.infer_objects()


def _plain_numbers(column: Column) -> Array:
    """The numbers of a column of numeric categories. 5 kg and 5k must not pass for category 5."""
    is_dressed = np.array([cell is not None and not cell.is_bare for cell in column.parsed])
    if is_dressed.any():
        cells = column.describe(is_dressed[column.distinct.codes])
        raise ValueError(
            f"The model knows plain numbers, and not {cells}. Write those cells as in training."
        )
    return column.numbers


def _numbers_or_text(column: Column, notation: Notation) -> Array:
    """A column for which the model shows no categories. Text is left for the model to judge."""
    if column.is_typed or holds_numbers(column) or column.where(MISSING.__contains__).all():
        return notation.read(column)
    holds_flags = column.where(lambda text: text.lower() in TRUTH or text in MISSING).all()
    if holds_flags:
        return replace(notation, low=0.0, high=1.0).read(column)
    return _text_with_gaps(column)


def _text_with_gaps(column: Column) -> Array:
    """A column's text, with NaN for a missing cell, as pandas would read it."""
    return np.where(column.where(MISSING.__contains__), np.nan, column.text)


def _fitted_categories(step: Any, names: list[str]) -> dict[str, Array]:
    """By input column, the values that scikit-learn's encoders within a model were fitted on.

    `names` are the columns that `step` gets. They are followed from step to step.
    """
    if len(getattr(step, "categories_", ())) == len(names):
        return dict(zip(names, step.categories_, strict=True))
    found: dict[str, Array] = {}
    if isinstance(step, ColumnTransformer):
        names_by_label = pd.Series(names, getattr(step, "feature_names_in_", None))
        for _, transformer, selector in step.transformers_:
            is_by_label = np.asarray(getattr(selector, "stop", selector)).dtype.kind in "OU"
            chosen = names_by_label.loc[selector] if is_by_label else names_by_label.iloc[selector]
            found |= _fitted_categories(transformer, list(np.atleast_1d(chosen)))
        return found
    for inner in predicting_parts(step):
        found |= _fitted_categories(inner, names)
        if found or _is_column_step(inner):  # later steps see other columns
            break
    return found


def _is_column_step(step: object) -> bool:
    """Whether this is the name and the ColumnTransformer of a step of a Pipeline."""
    return isinstance(step, tuple) and isinstance(step[-1], ColumnTransformer)
