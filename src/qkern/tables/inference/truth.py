"""The true values of rows that a fitted model is scored on."""

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import listed, quoted
from qkern.tables.inference.levels import UNKNOWN, level_codes, respelled
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.inference.target import has_label, numbers_of
from qkern.tables.numbers import is_number
from qkern.tables.table import Column, to_text
from qkern.tables.units import may_change_value


def true_classes(column: Column, classes: Array) -> tuple[Array, Array, Array]:
    """Positions among the classes, or past them; and which rows have a label, and a new one."""
    labels = tuple(map(to_text, classes))
    codes, present = level_codes(column, labels), has_label(column, labels)
    if (is_new := present & (codes == UNKNOWN)).sum() == present.sum():
        raise ValueError(
            f"No value of {quoted(column.name)} is one of the model's classes, "
            f"{listed(labels)}. Write the labels as in training, or give another --target."
        )
    return np.where(is_new, len(labels) + column.distinct[0], codes)[present], present, is_new


def stray_labels(column: Column, classes: Array) -> list[str]:
    """A sentence on the words that count as a class although they are spelled otherwise."""
    labels = tuple(map(to_text, classes))
    codes = dict(zip(column.text, level_codes(column, labels), strict=True))
    known = {text: labels[code] for text, code in codes.items() if code != UNKNOWN}
    return respelled({k: label for k, label in known.items() if k != label and not is_number(k)})


def true_numbers(column: Column, field: Field | None) -> tuple[Array, Array]:
    """Read as the training table's target was; and which rows have one."""
    learnt = field.notation if isinstance(field, NumericField) else None
    values, notation = numbers_of(column, learnt)
    if learnt is None and may_change_value(notation.unit or ""):
        raise ValueError(
            f"The model's targets were plain numbers, so it cannot tell what {notation.unit} means "
            f"in {column.describe(~np.isnan(values))}. Write those cells as in training."
        )
    if np.isnan(values).all():
        raise ValueError(f"{quoted(column.name)} has no values. Give another --target.")
    return values[~np.isnan(values)], ~np.isnan(values)
