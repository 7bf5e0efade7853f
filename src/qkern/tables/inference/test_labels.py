"""The true values of a test set, read in the way that the training table's target was."""

import numpy as np

from qkern._utils.remarks import Remark, setting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.tables import notes
from qkern.tables.inference.levels import UNKNOWN, level_codes, respelled
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.inference.target import has_label, numbers_of
from qkern.tables.numbers import is_number
from qkern.tables.table import Column, to_text
from qkern.tables.units import may_change_value


def true_values(
    column: Column, classes: Array | None, field: Field | None
) -> tuple[Array, Array, list[Remark]]:
    """Each row's true value, whether it has one, and remarks. `field` is the training target's.

    With `classes`, a value is a position among them. Each label that is no class gets a position of
    its own, past the last class.
    """
    if classes is None:
        numbers = true_numbers(column, field)
        return numbers, ~np.isnan(numbers), []
    labels = tuple(map(to_text, classes))
    positions = level_codes(column, labels)
    is_unknown = positions == UNKNOWN
    positions[is_unknown] = len(classes) + column.distinct.codes[is_unknown]
    has_target = has_label(column, labels)

    class_by_spelling = {}
    for spelling, position in dict(zip(column.text, positions, strict=True)).items():
        if position < len(classes) and not is_number(spelling) and spelling != labels[position]:
            class_by_spelling[spelling] = labels[position]
    remarks = respelled(class_by_spelling)
    is_new = has_target & is_unknown
    if is_new.any():
        remarks.append(notes.UnseenClasses(column.chosen_cells(is_new)))
    return positions, has_target, remarks


def true_numbers(column: Column, field: Field | None) -> Array:
    """A regression's true values, with NaN if missing. `field` is the training target's."""
    trained_notation = field.notation if isinstance(field, NumericField) else None
    values, notation = numbers_of(column, trained_notation)
    if trained_notation is None and may_change_value(notation.unit or ""):
        raise ValueError(
            f"The model's targets were plain numbers, so it cannot tell what {notation.unit} means "
            f"in {column.describe(~np.isnan(values))}. Write those cells as in training."
        )
    if np.isnan(values).all():
        raise ValueError(f"{quoted(column.name)} has no values. Give another {setting('target')}.")
    return values
