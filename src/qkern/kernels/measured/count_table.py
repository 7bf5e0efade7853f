"""Reading a table of counts, in any of the layouts that people keep them in."""

from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.backends.outcomes import outcome_number

Pair = tuple[int, int]
"""The numbers i and j of two rows."""

_MOST_MISSING = 0.01
"""Probabilities that miss a sum of 1 by more have lost outcomes, and were not merely rounded."""

# Missing pairs are filled only in what looks like a training matrix. These limits are not tuned,
# and are shares of the range of its entries. Noise stays well within them, and a matrix of new rows
# does not.
_MOST_ASYMMETRY = 0.25
"""How far K_ij may typically differ from K_ji."""
_DIAGONAL_SLACK = 0.1
"""How far K_ii may lie below the largest other entry of its row."""
_EXCUSED_ROWS = 0.1
"""The share of the rows whose diagonal may lie lower still."""


class BitArray(Protocol):
    """The part of Qiskit's `BitArray` that is read here, where Qiskit may not be installed."""

    shape: tuple[int, ...]
    ndim: int
    size: int
    num_bits: int

    def bitcount(self) -> Array: ...

    def __getitem__(self, index: int) -> "BitArray": ...


class CountTable(NamedTuple):
    """The counts of every pair of rows, by the number of bits that read 1."""

    within: Array
    """`within[i, j, d]` is the share of a pair's shots with at most d ones. Only the diagonal of a
    square table may be NaN, where it was not measured."""
    n_bits: int
    """The number of measured bits, as far as the counts show it."""
    had_missing_pairs: bool
    """Whether some pairs had no shots, as in a triangle."""
    partial_pairs: list[Pair]
    """The pairs that were given as probabilities, of which some were left out."""

    @property
    def is_square(self) -> bool:
        return self.within.shape[0] == self.within.shape[1]


class _CircuitShares(NamedTuple):
    """One circuit's counts, by the number of bits that read 1."""

    within: Array
    """The share of its shots with at most 0, 1, … ones."""
    n_bits: int
    """The fewest bits that can have been measured."""


def read_counts(counts: object) -> CountTable:
    """Read `counts[i][j]` as `kernel_from_counts` takes it. A missing (i, j) takes (j, i)."""
    rows, is_ragged = _entries_by_row(counts)
    shares = {}
    for i, row in rows.items():
        for j, entry in row.items():
            found = _circuit_shares(entry, f"counts[{i}][{j}]")
            if found is not None:
                shares[i, j] = found
    partial_pairs = [
        pair for pair, found in shares.items() if 0 < abs(found.within[-1]) < 1 - _MOST_MISSING
    ]
    if not partial_pairs:  # among partial probabilities a 0 is a value, and otherwise no shots
        shares = {pair: found for pair, found in shares.items() if found.within.any()}
    if not shares:
        raise ValueError("counts holds no shots. Give counts[i][j] for each pair of rows.")

    n_rows = 1 + max(rows)
    n_columns = 1 + max(j for row in rows.values() for j in row)
    had_missing_pairs = len(shares) < n_rows * n_columns
    # A triangle with no diagonal has an empty first or last line, which is often left out.
    if had_missing_pairs and abs(n_rows - n_columns) == 1 and _is_strict_triangle(shares):
        n_rows = n_columns = max(n_rows, n_columns)

    within = _as_array(shares, n_rows, n_columns)
    if had_missing_pairs and n_rows == n_columns:
        _require_training_matrix(within.mean(axis=2), is_ragged)
        within = np.where(np.isnan(within), within.swapaxes(0, 1), within)
    _require_every_pair(within)
    n_bits = max(found.n_bits for found in shares.values())
    return CountTable(
        within=within,
        n_bits=n_bits,
        had_missing_pairs=had_missing_pairs,
        partial_pairs=partial_pairs,
    )


def _entries_by_row(counts: object) -> tuple[dict[int, dict[int, object]], bool]:
    """The entries by i and then j, and whether the rows are lists that grow or shrink by one."""
    if _is_bit_array(counts) and (counts.ndim < 2 or prod(counts.shape[2:]) > 1):
        raise ValueError(
            f"counts is a BitArray of shape {counts.shape}, and needs one axis for the rows i "
            "and one for the rows j. Give counts.reshape(rows, columns), or a list of lists."
        )
    given_rows = dict(_numbered(counts, "counts"))
    rows = {i: dict(_numbered(row, f"counts[{i}]")) for i, row in given_rows.items()}
    if any(isinstance(row, Mapping) for row in given_rows.values()):
        return rows, False  # a mapping's keys say where its entries belong

    lengths = [len(row) for row in rows.values()]
    changes = set(np.diff(lengths))
    if changes == {-1} and lengths[-1] <= 1:  # an upper triangle, whose rows end together
        for i, row in rows.items():
            first_column = len(rows) - len(row)
            rows[i] = {first_column + k: entry for k, entry in row.items()}
    return rows, changes in ({1}, {-1})


def _as_array(shares: dict[Pair, _CircuitShares], n_rows: int, n_columns: int) -> Array:
    """All pairs' shares, of shape (rows, columns, numbers of ones). Missing pairs are NaN."""
    depth = max(len(found.within) for found in shares.values())
    require_memory(
        8 * n_rows * n_columns * depth,
        f"The counts of {n_rows:,} × {n_columns:,} pairs",
        "Number the rows from 0.",
    )
    within = np.full((n_rows, n_columns, depth), np.nan)
    for pair, found in shares.items():
        within[pair] = found.within[-1]  # no shot has more ones than the most that were seen
        within[pair][: len(found.within)] = found.within
    return within


def _require_every_pair(within: Array) -> None:
    """Refuse a table with a missing pair anywhere but on the diagonal of a square one."""
    is_absent = np.isnan(within[..., 0])
    is_square = within.shape[0] == within.shape[1]
    if is_square:
        np.fill_diagonal(is_absent, False)
    if is_absent.any():
        i, j = np.argwhere(is_absent)[0]
        mirror = f", nor has counts[{j}][{i}]" if is_square else ""
        raise ValueError(
            f"counts[{i}][{j}] has no shots{mirror}. Every pair needs some, but a square "
            "matrix may leave one triangle as None."
        )


def _require_training_matrix(K: Array, is_ragged: bool) -> None:
    """Refuse to fill the NaN entries of K, unless it looks like a training matrix."""
    if np.isnan(K.diagonal()).all():
        return  # there is nothing to judge it by
    is_off_diagonal = ~np.eye(len(K), dtype=bool)
    is_measured_twice = is_off_diagonal & ~np.isnan(K + K.T)
    if len(K) > 2 and not is_ragged and not is_measured_twice.any():
        return  # one triangle of a square was left out on purpose
    if _diagonal_stands_out(K) and _is_nearly_symmetric(K, is_measured_twice):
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


def _diagonal_stands_out(K: Array) -> bool:
    """Whether most rows' largest entry is about that of the diagonal. Missing pairs are NaN."""
    others = np.nan_to_num(np.fmax(K, K.T))
    np.fill_diagonal(others, 0)
    leads = K.diagonal() - others.max(axis=1)
    spread = np.nanmax(K) - np.nanmin(K)
    return bool(np.nanquantile(leads, _EXCUSED_ROWS) >= -_DIAGONAL_SLACK * spread)


def _is_nearly_symmetric(K: Array, is_measured_twice: Array) -> bool:
    """Whether K_ij is near K_ji, over the pairs that were measured both ways."""
    differences = (K - K.T)[is_measured_twice]
    limit = _MOST_ASYMMETRY * (np.nanmax(K) - np.nanmin(K))
    return bool(differences @ differences <= len(differences) * limit**2 / 2)


def _is_strict_triangle(pairs: Iterable[Pair]) -> bool:
    """Whether all these pairs lie on one side of the diagonal, and none on it."""
    return {np.sign(i - j) for i, j in pairs} in ({1}, {-1})


def _is_bit_array(value: object) -> TypeGuard[BitArray]:
    return hasattr(value, "bitcount")


def _numbered(parts: object, name: str) -> Iterator[tuple[int, object]]:
    """The rows of a table, or the entries of a row, each with its number. `name` is for errors."""
    if _is_bit_array(parts) and parts.shape:
        return ((k, parts[k]) for k in range(parts.shape[0]))
    if isinstance(parts, Mapping):
        if all(isinstance(key, int | np.integer) and key >= 0 for key in parts):
            return ((int(key), part) for key, part in parts.items())
    elif isinstance(parts, Iterable) and not isinstance(parts, str):
        return enumerate(parts)
    raise ValueError(
        f"{name} must be a list, so that counts[i][j] is the counts of rows i and j; got "
        f"{type(parts).__name__}. Cut a flat list of results into rows."
    )


def _circuit_shares(entry: object, name: str) -> _CircuitShares | None:
    """Read the counts of one circuit, or give None if there are none. `name` is for errors."""
    if entry is None:
        return None
    if _is_bit_array(entry):
        return _bit_array_shares(entry, name)
    if not isinstance(entry, Mapping):
        raise ValueError(
            f"{name} must map bit strings to shots, or be one circuit's BitArray; got "
            f"{type(entry).__name__}."
        )
    return _mapping_shares(entry, name) if entry else None


def _bit_array_shares(bits: BitArray, name: str) -> _CircuitShares:
    if bits.size != 1:
        raise ValueError(
            f"{name} is a BitArray of shape {bits.shape}, so it holds {bits.size} circuits "
            "and not one. Index it, or give a BitArray of shape (rows, columns) as counts."
        )
    shots_by_ones = np.bincount(bits.bitcount().ravel().astype(int))
    return _CircuitShares(_cumulative_shares(shots_by_ones, name), bits.num_bits)


def _mapping_shares(counts: Mapping[Any, float], name: str) -> _CircuitShares:
    """Read a mapping from outcomes to their shots, or to their probabilities."""
    try:
        outcomes = [outcome_number(key) for key in counts]
        shots = np.array(list(counts.values()), float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f'{name} must map bit strings, "0x…" or integers to shots: {error}.'
        ) from error
    shots_by_ones = np.bincount([outcome.bit_count() for outcome in outcomes], shots)
    n_bits = max(max(outcomes).bit_length(), _written_bits(next(iter(counts))))
    are_whole_shots = shots.any() and not (shots % 1).any()
    if abs(shots.sum()) < 2 and not are_whole_shots:
        # Probabilities that miss 1 have lost keys, whose share does not belong to the others.
        return _CircuitShares(np.cumsum(shots_by_ones), n_bits)
    return _CircuitShares(_cumulative_shares(shots_by_ones, name), n_bits)


def _cumulative_shares(shots_by_ones: Array, name: str) -> Array:
    """From the shots with exactly d ones, the share of the shots with at most d, for each d."""
    total = shots_by_ones.sum()
    if not 0 < total < np.inf:
        raise ValueError(f"The shots of {name} must add up to more than 0; got {total}.")
    return np.cumsum(shots_by_ones) / total


def _written_bits(key: object) -> int:
    """The length of a bit string. It is 0 for an integer or hexadecimal key, which has none."""
    bits = key.replace(" ", "") if isinstance(key, str) else ""
    return len(bits) if bits.isdigit() else 0
