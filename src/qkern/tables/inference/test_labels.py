"""The true values of a test set, read in the way that the training table's target was."""

import numpy as np

from qkern._utils.remarks import Remark, setting
from qkern._utils.rows import Array
from qkern._utils.wording import listed, quoted
from qkern.tables import notes
from qkern.tables.inference.levels import UNKNOWN, level_codes, respelled
from qkern.tables.inference.schema import Field, NumericField
from qkern.tables.inference.target import has_label, numbers_of
from qkern.tables.numbers import is_number
from qkern.tables.table import Column, to_text
from qkern.tables.units import may_change_value


def class_positions(column: Column, classes: Array) -> tuple[Array, Array]:
    """Each row's position among a model's classes, and whether the row has a label at all.

    Each label that is no class gets a position of its own, past the last class.
    """
    labels = tuple(map(to_text, classes))
    positions = level_codes(column, labels)
    is_unknown = positions == UNKNOWN
    positions[is_unknown] = len(classes) + column.distinct.codes[is_unknown]
    return positions, has_label(column, labels)


def true_classes(column: Column, classes: Array) -> tuple[Array, Array, list[Remark]]:
    """`class_positions`, with remarks on stray spellings and new labels. Some must be known."""
    positions, has_target = class_positions(column, classes)
    is_new = has_target & (positions >= len(classes))
    if is_new.sum() == has_target.sum():
        raise ValueError(
            f"No value of {quoted(column.name)} is one of the model's classes, "
            f"{listed(map(to_text, classes))}. Write the labels as in training, or give another "
            f"{setting('target')}."
        )
    class_by_spelling = {}
    for spelling, position in dict(zip(column.text, positions, strict=True)).items():
        if position < len(classes) and not is_number(spelling):
            label = to_text(classes[position])
            if spelling != label:
                class_by_spelling[spelling] = label
    remarks = respelled(class_by_spelling)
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
