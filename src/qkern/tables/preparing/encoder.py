"""Mixed columns as a matrix of numbers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Configurable, parametrized
from qkern._utils.rows import Array
from qkern._utils.wording import counted, joined, listed, quoted
from qkern.tables.numbers import MISSING
from qkern.tables.preparing.matching import BY_POSITION, match_columns
from qkern.tables.preparing.roles import IDENTIFIER, reason_to_leave_out
from qkern.tables.table import Column, Table, normalize_name

MOST_CATEGORIES = 30
_MARKED_SHARE = 0.05
_OTHER_COLUMNS = "those of {} more columns"


@parametrized
class TableEncoder(TransformerMixin, Configurable):
    """Turns a table or DataFrame with text and gaps into finite numbers.

    A gap among numbers takes the column's median, and where 5% of the training rows have one, a
    further column marks them. Text gets a 0/1 column for each category, all 0 for an unseen one.
    Ids, dates, free text and constant columns are left out. Nothing is scaled.

    Parameters
    ----------
    target : the name of a column that is no feature, and that new rows need not have.
    drop : names of columns to leave out.
    keep : names of columns to use, whatever they look like.
    """

    target: str | None = None
    _: KW_ONLY
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()

    def fit(self, X: Any, y: Any = None) -> Self:
        table = Table.of(X)
        self.names_, self.named_ = table.names, table.named
        features = [column for column in table.columns if column.name != self.target]
        reasons = {column.name: self._reason(column, table) for column in features}
        if all(reasons.values()):  # with nothing else to go by, a running number is the feature
            counting = [c.name for c in features if reasons[c.name] == IDENTIFIER and c.is_numeric]
            reasons |= dict.fromkeys(counting)
        self.left_out_ = {name: reason for name, reason in reasons.items() if reason}
        self.medians_: dict[str, float] = {}
        self.marked_: list[str] = []
        self.categories_: dict[str, list[str]] = {}
        for column in features:
            if column.name in self.left_out_:
                continue
            if column.is_numeric:
                self.medians_[column.name] = float(np.nanmedian(column.checked_numbers()))
                if np.isnan(column.numbers).mean() >= _MARKED_SHARE:
                    self.marked_.append(column.name)
            else:
                self.categories_[column.name] = _categories(column)
        if not self.medians_ and not self.categories_:
            raise ValueError(
                " ".join(["No column is left to learn from.", *self._left_out_notes()])
                + " A table needs a target and at least one feature; --keep uses any column."
            )
        return self

    def _reason(self, column: Column, table: Table) -> str | None:
        if column.name in self.drop:
            return "as asked"
        return None if column.name in self.keep else reason_to_leave_out(column, table)

    def transform(self, X: Any) -> Array:
        """A row of numbers for each row. Columns go by name where both sides have names."""
        table = Table.of(X)
        parts = []
        for name, column in self._match(table).items():
            if name in self.categories_:
                levels = self.categories_[name]
                codes = _codes(column, levels)
                parts += [codes == code for code in range(len(levels) == 2, len(levels))]
                continue
            if column.unparsed.mean() > 0.5:
                table.require_numbers(column)
            absent = np.isnan(column.checked_numbers())
            parts.append(np.where(absent, self.medians_[name], column.numbers))
            if name in self.marked_:
                parts.append(absent)
        return np.stack(parts, axis=1, dtype=np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of `transform`."""
        names = []
        for name in self._used():
            if name in self.categories_:
                levels = self.categories_[name]
                names += [f"{name} = {level}" for level in levels[len(levels) == 2 :]]
            else:
                names += [name, f"{name} is missing"][: 1 + (name in self.marked_)]
        return np.array(names, object)

    def _used(self) -> list[str]:
        check_is_fitted(self)
        return [name for name in self.names_ if name in self.medians_ or name in self.categories_]

    def _match(self, table: Table) -> dict[str, Column]:
        used = self._used()
        return match_columns(table, self.names_, used, target=self.target, named=self.named_)

    def describe(self, X: Any, *, fitted_on: bool = True) -> list[str]:
        """Sentences on what becomes of these rows: all that is left out, filled in or retyped."""
        table = Table.of(X)
        columns = self._match(table)
        numeric = [column for name, column in columns.items() if name in self.medians_]
        notes = []
        if fitted_on:
            kinds = [f"{len(numeric)} numeric"] * bool(numeric)
            if self.categories_:
                kinds.append(f"{len(self.categories_)} of categories ({listed(self.categories_)})")
            notes += [f"Features: {' and '.join(kinds)}.", *self._left_out_notes()]
        elif not (self.named_ and table.named):
            notes.append(BY_POSITION)
        if units := [f"{quoted(c.name)} ({c.unit})" for c in numeric if c.unit]:
            notes.append(f"Read as numbers, without their unit: {', '.join(units)}.")
        if unparsed := [table.describe_cells(c, c.unparsed) for c in numeric if c.unparsed.any()]:
            cells = joined(unparsed, 5, _OTHER_COLUMNS)
            notes.append(f"Taken as missing, being no finite number: {cells}.")
        if gaps := {c.name: count for c in numeric if (count := np.isnan(c.numbers).sum())}:
            notes.append(
                f"Filled {counted(sum(gaps.values()), 'missing value')} with the training median, "
                f"in {listed(gaps, 5)}."
            )
        others = [
            table.describe_cells(columns[name], unmatched)
            for name, levels in self.categories_.items()
            if (unmatched := _codes(columns[name], levels) < 0).any()
        ]
        if others:
            kind = "too rare" if fitted_on else "new or rare"
            notes.append(f"Given no category, being {kind}: {joined(others, 3, _OTHER_COLUMNS)}.")
        return notes

    def _left_out_notes(self) -> list[str]:
        groups = defaultdict(list)
        for name, reason in self.left_out_.items():
            groups[reason].append(name)
        parts = [f"{listed(names, 12)} ({reason})" for reason, names in groups.items()]
        return [f"Left out: {'; '.join(parts)}."] if parts else []


def _distinct(column: Column) -> tuple[Array, list[str]]:
    codes, values = pd.factorize(column.text)
    return codes, ["" if value in MISSING else value for value in values]


def _categories(column: Column) -> list[str]:
    """The commonest values that recur, sorted. All kinds of gap are the one category ""."""
    codes, values = _distinct(column)
    counts = pd.Series(np.bincount(codes)).groupby(values).sum()
    counts = counts.sort_values(ascending=False, kind="stable")
    recurring = counts[counts > 1] if (counts > 1).sum() > 1 else counts
    return sorted(recurring.index[:MOST_CATEGORIES])


def _codes(column: Column, levels: list[str]) -> Array:
    """Each row's position among the levels, or −1. Case and spacing only tell two apart."""
    codes, values = _distinct(column)
    alike: dict[str, int] = {}
    for code, level in enumerate(levels):
        alike[normalize_name(level)] = -1 if normalize_name(level) in alike else code
    exact = {level: code for code, level in enumerate(levels)}
    return np.array([exact.get(v, alike.get(normalize_name(v), -1)) for v in values], int)[codes]
