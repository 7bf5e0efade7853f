"""A fidelity kernel's matrix from the counts of circuits that ran elsewhere."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import prod
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import bdtr

from qkern._utils.memory import require_memory
from qkern._utils.remarks import notify
from qkern._utils.rows import Array
from qkern.backends.mitigation import TOLERATED_DIAGONAL, flip_tolerance
from qkern.backends.outcomes import outcome_number
from qkern.kernels.measured.checks import kernel_fault

_MOST_BY_CHANCE = 0.01
"""The share of all outcomes that "auto" may accept. Below 11 qubits, one flip accepts more."""
_MOST_ASYMMETRY, _DIAGONAL_SLACK, _MOST_MISSING = 0.25, 0.1, 0.01
_FROM_TRAINING = "Give tolerance=tolerance_from_counts(training_counts), or another number."


def kernel_from_counts(counts: Any, tolerance: int | Literal["auto"] | None = None) -> Array:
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
    is_number = isinstance(tolerance, Integral) and not isinstance(tolerance, bool)
    if not (tolerance >= 0 if is_number else tolerance in (None, "auto")):  # type: ignore[operator]
        raise ValueError(f'tolerance is a number of bits from 0, or "auto"; got {tolerance!r}.')
    table = _FlipShares(counts)
    matrix = table.matrix(table.tolerance() if isinstance(tolerance, str) else tolerance or 0)
    needs_one = table.most_flips and matrix.max() < TOLERATED_DIAGONAL
    if tolerance is None and needs_one and not table.is_training:
        note = (
            "These counts are of new rows, and are read with no bit-flip tolerance. It must be the "
            f"training matrix's. {_FROM_TRAINING} If that had none, give 0."
        )
        notify([note])
    return matrix


def tolerance_from_counts(counts: Any) -> int:
    """The fewest bit flips that lift the mean diagonal of a training matrix's counts to 0.9.

    It never accepts over 1% of all outcomes, so it is 0 on up to 10 qubits.
    """
    return _FlipShares(counts).tolerance()


class _Shares(NamedTuple):
    """Of one circuit: the share of its shots with at most 0, 1, … ones."""

    within: Array
    n_bits: int
    """The fewest that were measured."""


class _FlipShares:
    """`within[i, j, d]` is the share of a pair's shots with at most d ones; NaN if it has none."""

    def __init__(self, counts: Any) -> None:
        if hasattr(counts, "bitcount") and (counts.ndim < 2 or prod(counts.shape[2:]) > 1):
            raise ValueError(
                f"counts is a BitArray of shape {counts.shape}, and needs one axis for the rows i "
                "and one for the rows j. Give counts.reshape(rows, columns), or a list of lists."
            )
        given = dict(_numbered(counts, "counts"))
        rows = {i: dict(_numbered(row, f"counts[{i}]")) for i, row in given.items()}
        is_listed = not any(isinstance(row, Mapping) for row in given.values())
        lengths = [len(row) for row in rows.values()]
        steps = set(np.diff(lengths)) if is_listed else set()
        if steps == {-1} and lengths[-1] <= 1:  # an upper triangle, whose rows end together
            rows = {i: {len(rows) - len(row) + j: row[j] for j in row} for i, row in rows.items()}
        read = {
            (i, j): found
            for i, row in rows.items()
            for j, entry in row.items()
            if (found := _flip_shares(entry, f"counts[{i}][{j}]"))
        }
        self.cut = [at for at, each in read.items() if 0 < abs(each.within[-1]) < 1 - _MOST_MISSING]
        if not self.cut:  # among cut probabilities a 0 is a value, and otherwise it is no shots
            read = {at: each for at, each in read.items() if each.within.any()}
        if not read:
            raise ValueError("counts holds no shots. Give counts[i][j] for each pair of rows.")
        shape = 1 + max(rows), 1 + max(j for row in rows.values() for j in row)
        self.has_gaps = len(read) < shape[0] * shape[1]
        if self.has_gaps and abs(shape[0] - shape[1]) == 1 and _is_strict_triangle(read):
            shape = max(shape), max(shape)
        depth = max(len(shares) for shares, _ in read.values())
        what = f"The counts of {shape[0]:,} × {shape[1]:,} pairs"
        require_memory(8 * shape[0] * shape[1] * depth, what, "Number the rows from 0.")
        self.within = np.full((*shape, depth), np.nan)
        for place, (shares, _) in read.items():
            self.within[place] = shares[-1]
            self.within[place][: len(shares)] = shares
        self.is_square = shape[0] == shape[1]
        if self.is_square and self.has_gaps:
            _require_training(self.within.mean(axis=2), is_ragged=steps in ({1}, {-1}))
            self.within = np.where(np.isnan(self.within), self.within.swapaxes(0, 1), self.within)
        is_absent = np.isnan(self.within[..., 0]) & ~(self.is_square & np.eye(*shape, dtype=bool))
        if is_absent.any():
            i, j = np.argwhere(is_absent)[0]
            mirror = f", nor has counts[{j}][{i}]" * self.is_square
            raise ValueError(
                f"counts[{i}][{j}] has no shots{mirror}. Every pair needs some, but a square "
                "matrix may leave one triangle as None."
            )
        n_bits = max(width for _, width in read.values())
        self.floors = bdtr(np.arange(min(depth, n_bits + 1)), n_bits, 0.5)
        self.most_flips = max(int((self.floors <= _MOST_BY_CHANCE).sum()) - 1, 0)

    @cached_property
    def is_training(self) -> bool:
        """A square matrix of new rows has a diagonal too, but one that does not stand out."""
        return self.is_square and (self.has_gaps or not kernel_fault(self.within.mean(axis=2)))

    def matrix(self, flips: int) -> Array:
        if flips and self.cut:
            i, j = self.cut[0]
            raise ValueError(
                f"The probabilities of counts[{i}][{j}] add up to {self.within[i, j, -1]:.3g}, so "
                "outcomes were left out that a tolerance may count. Give them all, or give "
                "tolerance=0. If none is within it, put the rest under the key of all ones."
            )
        return np.nan_to_num(self.within[..., min(flips, self.within.shape[2] - 1)], nan=1.0)

    def tolerance(self) -> int:
        diagonal = self.within.diagonal().T
        diagonal = diagonal[~np.isnan(diagonal[:, 0])]
        if self.is_square and not self.most_flips:
            return 0
        if self.is_square and len(diagonal):
            flips = flip_tolerance(diagonal.mean(axis=0)[: self.most_flips + 1], self.floors)
            if self.is_training:
                return flips
        if self.is_square and not len(diagonal):
            raise ValueError(
                "The tolerance is chosen from the diagonal, where each row meets itself, and these "
                "counts have no such diagonal. Measure some of it, or give tolerance as a number."
            )
        raise ValueError(
            "The tolerance is chosen from a training matrix's diagonal, where each row meets "
            f"itself, and these counts have no such diagonal. {_FROM_TRAINING}"
        )


def _require_training(K: Array, is_ragged: bool) -> None:
    """Only a training matrix's gaps, which are NaN, can be filled. A triangle is taken for one."""
    is_off = ~np.eye(len(K), dtype=bool)
    is_measured, is_twice = ~np.isnan(K.diagonal()), is_off & ~np.isnan(K + K.T)
    if not is_measured.any() or (len(K) > 2 and not is_ragged and not is_twice.any()):
        return
    rivals = np.where(is_off, np.nan_to_num(np.fmax(K, K.T)), 0).max(axis=1)
    spread = np.nanmax(K) - np.nanmin(K)
    stands_out = np.quantile((K.diagonal() - rivals)[is_measured], 0.1) >= -_DIAGONAL_SLACK * spread
    gaps = (K - K.T)[is_twice]
    if stands_out and gaps @ gaps <= len(gaps) * (_MOST_ASYMMETRY * spread) ** 2 / 2:
        return
    if is_ragged:
        raise ValueError(
            "counts is a triangle whose diagonal does not stand out, as that of rows which meet "
            "themselves would. If no diagonal was measured, keep the empty row: first in a lower "
            "triangle, and last in an upper one. Or give a square, with None for each absent pair."
        )
    i, j = np.argwhere(np.isnan(K))[0]
    raise ValueError(
        f"counts[{i}][{j}] has no shots, and the others do not look like a training matrix, which "
        "is symmetric and has a diagonal that stands out. For new rows, measure that pair again. "
        f"For training rows, fill it in yourself, as from counts[{j}][{i}]."
    )


def _is_strict_triangle(places: Iterable[tuple[int, int]]) -> bool:
    """Such a triangle's empty first or last line is often left out."""
    return {np.sign(i - j) for i, j in places} in ({1}, {-1})


def _numbered(parts: Any, name: str) -> Iterator[tuple[int, Any]]:
    if hasattr(parts, "bitcount") and parts.shape:
        return ((k, parts[k]) for k in range(parts.shape[0]))
    if isinstance(parts, Mapping) and all(isinstance(k, int | np.integer) for k in parts):
        if min(parts, default=0) >= 0:
            return ((int(k), part) for k, part in parts.items())
    elif isinstance(parts, Iterable) and not isinstance(parts, str | Mapping):
        return enumerate(parts)
    raise ValueError(
        f"{name} must be a list, so that counts[i][j] is the counts of rows i and j; got "
        f"{type(parts).__name__}. Cut a flat list of results into rows."
    )


def _flip_shares(entry: Any, name: str) -> _Shares | None:
    if entry is None:
        return None
    if hasattr(entry, "bitcount"):
        if entry.size != 1:
            raise ValueError(
                f"{name} is a BitArray of shape {entry.shape}, so it holds {entry.size} circuits "
                "and not one. Index it, or give a BitArray of shape (rows, columns) as counts."
            )
        totals: Array = np.bincount(entry.bitcount().ravel().astype(int))
        n_bits = entry.num_bits
    elif not isinstance(entry, Mapping):
        raise ValueError(
            f"{name} must map bit strings to shots, or be one circuit's BitArray; got "
            f"{type(entry).__name__}."
        )
    elif not entry:
        return None
    else:
        try:
            outcomes, shots = [*map(outcome_number, entry)], np.array([*entry.values()], float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f'{name} must map bit strings, "0x…" or integers to shots: {error}.'
            ) from error
        totals = np.bincount([outcome.bit_count() for outcome in outcomes], shots)
        n_bits = max(max(outcomes).bit_length(), _written_bits(next(iter(entry))))
        # Probabilities that miss 1 have lost keys, whose share does not belong to the others.
        if abs(shots.sum()) < 2 and ((shots % 1).any() or not shots.any()):
            return _Shares(np.cumsum(totals), n_bits)
    if not 0 < totals.sum() < np.inf:
        raise ValueError(f"The shots of {name} must add up to more than 0; got {totals.sum()}.")
    return _Shares(np.cumsum(totals) / totals.sum(), n_bits)


def _written_bits(key: Any) -> int:
    """Integers and hexadecimal keys do not tell."""
    bits = key.replace(" ", "") if isinstance(key, str) else ""
    return len(bits) if bits.isdigit() else 0
