"""A table's rows for an estimator that was fitted in Python, and has no `TableEncoder`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import check_is_fitted

from qkern._utils.rows import Array
from qkern._utils.wording import joined
from qkern.tables.inference.levels import TRUTH, UNKNOWN, level_codes
from qkern.tables.inference.matching import ColumnSet
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import holds_numbers
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Table, clean_text, to_text, unique_names


class PlainInputs:
    """The schema is what the estimator shows: its columns, their ranges and their categories."""

    def __init__(self, model: Any) -> None:
        check_is_fitted(model)
        self.labels = getattr(model, "feature_names_in_", None)
        names = [""] * model.n_features_in_ if self.labels is None else map(clean_text, self.labels)
        *used, target = unique_names([*names, "target"])
        self.categories = _categories(model, used)
        unbounded = np.full(len(used), np.inf)
        lows, highs, *_ = getattr(model, "training_range_", (-unbounded, unbounded))
        schema: dict[str, Field] = {
            name: NumericField(Notation(low=low, high=high, is_folded=False))
            for name, low, high in zip(used, lows, highs, strict=True)
        }
        for name, values in self.categories.items():
            schema[name] = CategoricalField(tuple(clean_text(to_text(value)) for value in values))
        classes = tuple(map(to_text, getattr(model, "classes_", ())))
        labels = CategoricalField(classes) if classes else None
        self.columns = ColumnSet(
            [*used, target], schema, self.labels is not None, target, labels, {}, False
        )

    def column_set(self) -> ColumnSet:
        return self.columns

    def encode(self, table: Table) -> tuple[Any, list[str]]:
        """X, with its gaps as NaN, and notes."""
        columns, notes = self.columns.match(table)
        values, unseen = {}, []
        for name, column in columns.items():
            if isinstance(field := self.columns.schema[name], NumericField):
                values[name] = _numbers_or_text(column, field.notation)
                continue
            codes = level_codes(column, field.levels)
            values[name] = _as_fitted(column, codes, self.categories[name])
            unseen += [column.describe(codes == UNKNOWN)] if UNKNOWN in codes else []
        if unseen:
            notes.append(f"Not among the categories that the model knows: {joined(unseen, 5)}.")
        frame = pd.DataFrame(values)
        rows = frame.to_numpy() if self.labels is None else frame.set_axis(self.labels, axis=1)
        return rows, notes


def _as_fitted(column: Column, codes: Array, categories: Array) -> pd.Series:
    """The encoder's own objects: text, numbers or flags."""
    unseen = _plain_numbers(column) if categories.dtype.kind in "iuf" else _text(column)
    cells = np.where(codes == UNKNOWN, unseen, categories.astype(object)[codes])
    values = pd.Series(cells, dtype=object)
    return values if categories.dtype.kind in "OU" else values.infer_objects()


def _plain_numbers(column: Column) -> Array:
    """For categories that are numbers. 5 kg and 5k must not pass for the category 5."""
    is_dressed = np.array([cell is not None and not cell.is_bare for cell in column.parsed])
    if is_dressed.any():
        raise ValueError(
            f"The model knows plain numbers, and not "
            f"{column.describe(is_dressed[column.distinct[0]])}. Write those cells as in training."
        )
    return column.numbers


def _numbers_or_text(column: Column, notation: Notation) -> Array:
    if column.is_typed or holds_numbers(column) or column.where(MISSING.__contains__).all():
        return notation.read(column)
    if column.where(lambda text: text.lower() in TRUTH or text in MISSING).all():
        return replace(notation, low=0.0, high=1.0).read(column)
    return _text(column)


def _text(column: Column) -> Any:
    return np.where(column.where(MISSING.__contains__), np.nan, column.text)


def _categories(step: Any, names: list[str]) -> dict[str, Any]:
    """By input column, the values that scikit-learn's encoders within a model were fitted on."""
    step = getattr(step, "best_estimator_", step)
    if len(getattr(step, "categories_", ())) == len(names):
        return dict(zip(names, step.categories_, strict=True))
    found: dict[str, Any] = {}
    if isinstance(step, ColumnTransformer):
        labels = pd.Series(names, getattr(step, "feature_names_in_", None))
        for _, part, key in step.transformers_:
            by_label = np.asarray(getattr(key, "stop", key)).dtype.kind in "OU"
            chosen = labels.loc[key] if by_label else labels.iloc[key]
            found |= _categories(part, [*np.atleast_1d(chosen)])
    for _, part in getattr(step, "steps", getattr(step, "transformer_list", ())):
        found |= _categories(part, names)
        if isinstance(part, ColumnTransformer) or found:  # later steps see other columns
            break
    return found
