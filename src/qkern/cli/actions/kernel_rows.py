"""The rows of a kernel matrix, from one table or two."""

from collections.abc import Callable
from typing import NamedTuple

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern.cli.actions.notes import TargetIsNoFeature
from qkern.tables.definition import encoder_for
from qkern.tables.encoder import TableEncoder
from qkern.tables.model import TableModel
from qkern.tables.reading.layout import Expected
from qkern.tables.table import Table


class KernelRows(NamedTuple):
    """Tables as numbers, and how they became those."""

    X: Array
    Y: Array | None
    encoder: TableEncoder
    remarks: list[Remark]


def rows_for_kernel(
    reader: TableModel, table: Table, read_other: Callable[[Expected], Table] | None = None
) -> KernelRows:
    """Every row of a table as numbers, whether or not it has a target; and those of any other."""
    encoder = encoder_for(
        table, reader.encoder or TableEncoder(), reader.target, reader.groups, reader.order
    ).fit_table(table)
    X, on_cells = encoder.encode(table, fitted_on=True)
    remarks = [*table.notes, encoder.features_remark(), *encoder.left_out_remarks(), *on_cells]
    if encoder.target is not None:
        remarks.append(TargetIsNoFeature(encoder.target))
    if read_other is None:
        return KernelRows(X, None, encoder, remarks)
    other = read_other(encoder.column_set().expected())
    Y, on_other_cells = encoder.encode(other)
    return KernelRows(X, Y, encoder, [*remarks, *other.notes, *on_other_cells])
