"""The user's own X for a model that prepares its columns, less those that no model may see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from qkern._utils.parts import named_parts, walk
from qkern._utils.rows import Array
from qkern._utils.wording import listed, quoted
from qkern.evaluation.inputs import SplitInputs
from qkern.learning.data import TrainingData
from qkern.tables.inference.roles import ASKED, IDENTIFIER
from qkern.tables.problem import Problem


@dataclass(frozen=True, eq=False)
class RawInputs:
    """The rows as the user gave them, without the dropped columns, ids, group and order."""

    X: Any
    X_test: Any
    withheld: dict[int, str]
    """The names of those columns, by their positions in X."""
    withheld_in_test: list[int]

    @classmethod
    def of(cls, problem: Problem, test: Problem | None) -> Self:
        names = [
            name
            for name, reason in problem.encoder.left_out_.items()
            if reason in (ASKED, IDENTIFIER) or name == problem.time_name
        ]
        withheld = {problem.table.names.index(name): name for name in names}
        if test is None:
            return cls(problem.raw_X, problem.raw_X, withheld, list(withheld))
        # A test set may lack those columns, or have them elsewhere.
        found = {problem.encoder.column_set().find(test.table, name) for name in names}
        in_test = [k for k, column in enumerate(test.table.columns) if column in found]
        return cls(problem.raw_X, test.raw_X, withheld, in_test)

    def prepare(self, train: TrainingData, test_positions: Array) -> SplitInputs:
        X_train = _cut(self.X, train.positions, list(self.withheld))
        X_test = _cut(self.X_test, test_positions, self.withheld_in_test)
        return SplitInputs(train.with_rows(X_train), X_test)

    def taking_all_columns(self, fitted: BaseEstimator) -> BaseEstimator:
        """A fitted model behind a step that drops the withheld columns, so that it takes X."""
        if not self.withheld:
            return fitted
        kept = _kept_positions(self.X, list(self.withheld)).tolist()
        columns = ColumnTransformer(
            [("kept", "passthrough", kept)], verbose_feature_names_out=False
        )
        columns.fit(_cut(self.X, np.arange(1), []))
        if hasattr(columns, "feature_names_in_"):
            columns.set_output(transform="pandas")
        return Pipeline([("columns", columns), ("model", fitted)])

    @property
    def hint(self) -> str:
        """What to add to the error of a model that fails."""
        if not self.withheld:
            return ""
        return (
            f" No model gets the columns {listed(self.withheld.values())}: they are dropped, ids, "
            "or the group or the order. Take them out of the model, or give an id in `keep`."
        )

    def adapt(self, name: str, model: BaseEstimator) -> None:
        """Edit a model's ColumnTransformers, which will not find the withheld columns.

        They need no longer drop those columns, and may not ask for them.
        """
        if not self.withheld:
            return
        for part, _ in walk(model, lambda holder: named_parts(holder).values()):
            if isinstance(part, ColumnTransformer):
                part.transformers = [
                    (label, step, self._adapted_selector(name, step, selector))
                    for label, step, selector in part.transformers
                ]

    def _adapted_selector(self, name: str, step: object, selector: Any) -> Any:
        """A ColumnTransformer's choice of columns for a step, without the withheld ones."""
        if callable(selector):
            return selector
        is_slice = isinstance(selector, slice)
        keys = [selector.start, selector.stop] if is_slice else np.ravel(selector).tolist()
        if not any(isinstance(key, str) for key in keys):
            self._require_same_positions(name, selector if is_slice else keys)
            return selector
        labels = [getattr(self.X, "columns", self.withheld)[k] for k in self.withheld]
        asked_for = [key for key in keys if key in labels]
        if not asked_for:
            return selector
        if step == "drop" and not is_slice:
            return [key for key in keys if key not in asked_for]
        raise ValueError(f"The model {quoted(name)} asks for {listed(asked_for)}.{self.hint}")

    def _require_same_positions(self, name: str, positions: slice | list[int]) -> None:
        """Refuse positions that mean other columns once the withheld ones are gone."""
        everything = np.arange(np.shape(self.X)[1])
        kept = _kept_positions(self.X, list(self.withheld))
        try:
            is_same = np.array_equal(everything[positions], kept[positions])
        except IndexError:
            is_same = False
        if not is_same:
            raise ValueError(
                f"The model {quoted(name)} picks columns by position, and no model gets "
                f"{listed(self.withheld.values())}, which shifts the others. Pick them by name, or "
                "take those out of X, and give any groups or order as values."
            )


def _kept_positions(X: Any, withheld: list[int]) -> Array:
    return np.delete(np.arange(np.shape(X)[1]), withheld)


def _cut(X: Any, rows: Array, withheld: list[int]) -> Any:
    """Some rows of a DataFrame or an array, without the columns at the `withheld` positions."""
    kept = _kept_positions(X, withheld)
    return X.iloc[rows, kept] if isinstance(X, pd.DataFrame) else np.asarray(X)[np.ix_(rows, kept)]
