"""A fidelity kernel's matrix from the counts of circuits that ran elsewhere."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from scipy.special import bdtr

from qkern._utils.remarks import Remark, notify
from qkern._utils.rows import Array
from qkern.backends.mitigation import TOLERATED_DIAGONAL, flip_tolerance
from qkern.kernels.measured.checks import kernel_fault
from qkern.kernels.measured.count_table import CountTable, read_counts

_MOST_BY_CHANCE = 0.01
"""The share of all outcomes that "auto" may accept, which is the kernel value that pure noise would
then get. Not tuned. Below 11 qubits, one flip accepts more."""
_FROM_TRAINING = "Give tolerance=tolerance_from_counts(training_counts), or another number."


@dataclass(frozen=True)
class NoToleranceForNewRows(Remark):
    """Wide counts of new rows were read with no tolerance, which their training matrix may have."""

    def __str__(self) -> str:
        return (
            "These counts are of new rows, and are read with no bit-flip tolerance. It must be the "
            f"training matrix's. {_FROM_TRAINING} If that had none, give 0."
        )


def kernel_from_counts(counts: object, tolerance: int | Literal["auto"] | None = None) -> Array:
    """K[i, j], the share of the shots of `counts[i][j]` in which at most `tolerance` bits read 1.

    Parameters
    ----------
    counts : for each pair of rows, the outcomes of U(x_i) followed by U(x_j)†: a Qiskit `BitArray`,
        or a mapping to shots or quasi-probabilities from bit strings, "0x…" or integers. In a
        training matrix, an entry that is None, empty or absent is its mirror image's, or else 1 on
        the diagonal. Probabilities are taken as they are, even if only some keys were kept.
    tolerance : the bit flips that still count as all zeros (Agliardi et al.), by default none.
        "auto" is `tolerance_from_counts(counts)`, so it is only for a training matrix. New rows
        need that same number.
    """
    _require_tolerance(tolerance)
    table = read_counts(counts)
    if isinstance(tolerance, str):
        return _matrix(table, _auto_tolerance(table))
    if tolerance is not None:
        return _matrix(table, tolerance)
    matrix = _matrix(table, flips=0)
    may_need_tolerance = _most_flips(table) > 0 and matrix.max() < TOLERATED_DIAGONAL
    if may_need_tolerance and not _is_training_matrix(table):
        notify([NoToleranceForNewRows()])
    return matrix


def tolerance_from_counts(counts: object) -> int:
    """The fewest bit flips that lift the mean diagonal of a training matrix's counts to 0.9.

    It never accepts over 1% of all outcomes, so it is 0 on up to 10 qubits.
    """
    return _auto_tolerance(read_counts(counts))


def _require_tolerance(tolerance: object) -> None:
    if isinstance(tolerance, Integral) and not isinstance(tolerance, bool):
        is_valid = int(tolerance) >= 0
    else:
        is_valid = tolerance in (None, "auto")
    if not is_valid:
        raise ValueError(f'tolerance is a number of bits from 0, or "auto"; got {tolerance!r}.')


def _matrix(table: CountTable, flips: int) -> Array:
    """Each pair's share of shots with at most `flips` ones. A diagonal with no shots is 1."""
    if flips > 0 and table.partial_pairs:
        i, j = table.partial_pairs[0]
        raise ValueError(
            f"The probabilities of counts[{i}][{j}] add up to {table.within[i, j, -1]:.3g}, so "
            "outcomes were left out that a tolerance may count. Give them all, or give "
            "tolerance=0. If none is within it, put the rest under the key of all ones."
        )
    most_seen = table.within.shape[2] - 1
    return np.nan_to_num(table.within[..., min(flips, most_seen)], nan=1.0)


def _auto_tolerance(table: CountTable) -> int:
    """The tolerance of `tolerance_from_counts`, or an error if there is no diagonal to go by."""
    if table.is_square:
        most_flips = _most_flips(table)
        if most_flips == 0:
            return 0
        diagonal = table.within.diagonal().T
        diagonal = diagonal[~np.isnan(diagonal[:, 0])]
        if not len(diagonal):
            raise ValueError(
                "The tolerance is chosen from the diagonal, where each row meets itself, and these "
                "counts have no such diagonal. Measure some of it, or give tolerance as a number."
            )
        if _is_training_matrix(table):
            return flip_tolerance(diagonal.mean(axis=0)[: most_flips + 1], _chance_shares(table))
    raise ValueError(
        "The tolerance is chosen from a training matrix's diagonal, where each row meets "
        f"itself, and these counts have no such diagonal. {_FROM_TRAINING}"
    )


def _chance_shares(table: CountTable) -> Array:
    """The share of uniformly random outcomes with at most 0, 1, … ones."""
    n_ones = np.arange(min(table.within.shape[2], table.n_bits + 1))
    return bdtr(n_ones, table.n_bits, 0.5)


def _most_flips(table: CountTable) -> int:
    """The largest tolerance that accepts no more than _MOST_BY_CHANCE of all outcomes, or 0."""
    n_allowed = int((_chance_shares(table) <= _MOST_BY_CHANCE).sum())
    return max(n_allowed - 1, 0)


def _is_training_matrix(table: CountTable) -> bool:
    """Whether these are the counts of some rows against themselves.

    A square matrix of new rows has a diagonal too, but one that does not stand out. A table with
    missing pairs has been judged already, when they were filled.
    """
    if not table.is_square:
        return False
    return table.had_missing_pairs or not kernel_fault(table.within.mean(axis=2))
