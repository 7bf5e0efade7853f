"""Sentences on what became of a table's cells."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from qkern._utils.rows import Array, outside_range
from qkern._utils.wording import counted, joined, listed, quoted
from qkern.tables.inference.amounts import mixes_units
from qkern.tables.inference.roles import is_running_number
from qkern.tables.inference.schema import Encoded, Field, NumericField, typical_size, unread
from qkern.tables.table import Column

_OTHER_COLUMNS = "those of {} more columns"
_AT_THE_EDGE = "A model that scales its own columns gives such a row the answer at the edge."
_OTHER_UNIT = 8


@dataclass(frozen=True)
class Remarks:
    schema: Mapping[str, Field]
    columns: Mapping[str, Column]
    encoded: Mapping[str, Encoded]

    def on_training_rows(self, categorical: Collection[str]) -> list[str]:
        """`categorical` names the columns that the user has said hold categories."""
        notes = []
        running = [name for name, _, _, numbers in self._numeric() if is_running_number(numbers)]
        if running:
            notes.append(
                f"Used as a measurement, though each row has the next number: {listed(running)}. "
                "If that is an id, use --drop."
            )
        mixed = [
            name
            for name, column in self.columns.items()
            if not isinstance(self.schema[name], NumericField)
            and not (name in categorical or column.declared or column.is_typed)
            and mixes_units(column)
        ]
        if mixed:
            notes.append(
                f"Used as categories, as the amounts are not numbers in one unit: {listed(mixed)}. "
                "To use their sizes, write each as a number in one unit."
            )
        return notes + self._cells("too rare")

    def on_new_rows(self, n_train: int | None, counts_all: bool) -> list[str]:
        notes = self._cells("new or rare")
        is_void = np.all([each.is_absent for each in self.encoded.values()], axis=0)
        if is_void.any() and len(self.encoded) > 1:
            source = next(iter(self.columns.values())).source
            notes.append(
                f"No value that the model knows is in {counted(is_void.sum(), 'row')} "
                f"({source.line_word} {source.lines[is_void.argmax()]}), so each gets the "
                "prediction for a typical one."
            )
        sizes = {name: (each.size, typical_size(x)) for name, each, _, x in self._numeric()}
        ratios = {name: new / old for name, (old, new) in sizes.items() if old and new}
        if odd := [
            f"{quoted(k)} ({r:.3g} times)" for k, r in ratios.items() if max(r, 1 / r) > _OTHER_UNIT
        ]:
            notes.append(f"Of another size than in training, so check the unit: {joined(odd, 5)}.")
        if n_train and (numeric := list(self._numeric())):
            names, fields, _, numbers = zip(*numeric, strict=True)
            low, high = np.array([(each.notation.low, each.notation.high) for each in fields]).T
            X = np.nan_to_num(
                np.array(numbers).T, False, np.nan, np.nan, np.nan
            )  # inf is told apart
            if clause := outside_range(X, low, high, n_train, names, counts_all):
                notes.append(f"{clause}. {_AT_THE_EDGE}")
        return notes

    def _numeric(self) -> Iterator[tuple[str, NumericField, Column, Array]]:
        for name, each in self.schema.items():
            if (
                isinstance(each, NumericField)
                and (numbers := self.encoded[name].numbers) is not None
            ):
                yield name, each, self.columns[name], numbers

    def _cells(self, why_no_category: str) -> list[str]:
        retyped, words, infinite, gaps = [], [], [], {}
        for name, each, column, numbers in self._numeric():
            is_absent = self.encoded[name].is_absent
            if (row := _first_retyped(column, numbers)) is not None:
                retyped.append(f"{quoted(name)} ({quoted(column.cell(row))} as {numbers[row]:.6g})")
            elif each.notation.unit:
                retyped.append(f"{quoted(name)} (taken to be in {each.notation.unit})")
            if (is_word := unread(column, self.encoded[name])).any():
                words.append(column.describe(is_word))
            if (is_infinite := np.isinf(numbers) & ~is_absent).any():
                infinite.append(column.describe(is_infinite))
            if is_absent.any():
                gaps[name] = is_absent.sum()
        unmatched = [
            self.columns[name].describe(each.is_absent)
            for name, each in self.encoded.items()
            if each.numbers is None and each.is_absent.any()
        ]
        lists = {
            "Read as numbers": retyped,
            "Taken as missing, being no number": words,
            "Put just past the finite values": infinite,
            f"Given no category, being {why_no_category}": unmatched,
        }
        notes = [f"{k}: {joined(parts, 5, _OTHER_COLUMNS)}." for k, parts in lists.items() if parts]
        filled = f"Filled {counted(sum(gaps.values()), 'missing value')} with the training median"
        return notes + [f"{filled}, in {listed(gaps, 5)}."] * bool(gaps)


def _first_retyped(column: Column, numbers: Array) -> int | None:
    """The first row whose number had a unit, a bound or a suffix."""
    if column.is_typed:
        return None
    is_dressed = np.array([bool(cell and not cell.is_bare) for cell in column.parsed])
    rows = np.flatnonzero(is_dressed[column.distinct[0]] & np.isfinite(numbers))
    return int(rows[0]) if len(rows) else None
