"""The user's own X for a model that prepares its columns, less those that no model may see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from qkern._utils.columns import find_name
from qkern._utils.rows import Array
from qkern._utils.wording import listed, quoted
from qkern.comparison.rows import Rows
from qkern.evaluation.entanglement import parts
from qkern.evaluation.folds import Split
from qkern.learning.data import TrainingData
from qkern.tables.inference.roles import ASKED, IDENTIFIER
from qkern.tables.table import Table


@dataclass(frozen=True, eq=False)
class AsGiven:
    X: Any
    X_test: Any
    withheld: dict[int, str]
    """The names of the columns, by their positions in X."""
    withheld_in_test: list[int]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Those that were dropped, ids, and the columns of the group and of the order."""
        table, left_out = rows.table, rows.encoder.left_out_
        names = [
            name
            for name, reason in left_out.items()
            if reason in (ASKED, IDENTIFIER) or name == rows.problem.time_name
        ]
        withheld = {table.names.index(name): name for name in names}
        if rows.test is None:
            return cls(rows.X, rows.X, withheld, [*withheld])
        return cls(rows.X, rows.test.X, withheld, _places(withheld, table, rows.test.table))

    def split(self, train: TrainingData, test: Array) -> Split:
        own = _part(self.X, train.positions, [*self.withheld])
        return Split(train.with_rows(own), _part(self.X_test, test, self.withheld_in_test))

    def for_raw_rows(self, model: Any, split: Split) -> Any:
        if not self.withheld:
            return model
        kept = np.delete(np.arange(np.shape(self.X)[1]), [*self.withheld]).tolist()
        columns = ColumnTransformer(
            [("kept", "passthrough", kept)], verbose_feature_names_out=False
        )
        if hasattr(columns.fit(_part(self.X, np.arange(1), [])), "feature_names_in_"):
            columns.set_output(transform="pandas")
        return Pipeline([("columns", columns), ("model", model)])

    @property
    def hint(self) -> str:
        """For a model that fails."""
        text = (
            f" No model gets the columns {listed(self.withheld.values())}: they are dropped, ids, "
            "or the group or the order. Take them out of the model, or give an id in `keep`."
        )
        return text * bool(self.withheld)

    def adapt(self, name: str, model: Any) -> None:
        """The model need no longer drop those columns itself, and may not ask for them."""
        for part, _ in parts(model) if self.withheld else ():
            if isinstance(part, ColumnTransformer):
                part.transformers = [
                    (key, step, self._checked(name, step, chosen))
                    for key, step, chosen in part.transformers
                ]

    def _checked(self, name: str, step: Any, chosen: Any) -> Any:
        if callable(chosen):
            return chosen
        who, is_slice = f"The model {quoted(name)}", isinstance(chosen, slice)
        keys = [chosen.start, chosen.stop] if is_slice else np.ravel(chosen).tolist()
        if any(isinstance(key, str) for key in keys):
            labels = [getattr(self.X, "columns", self.withheld)[k] for k in self.withheld]
            if not (named := [key for key in keys if key in labels]):
                return chosen
            if step == "drop" and not is_slice:
                return [key for key in keys if key not in named]
            raise ValueError(f"{who} asks for {listed(named)}.{self.hint}")
        places = np.arange(np.shape(self.X)[1])
        kept, picked = np.delete(places, [*self.withheld]), chosen if is_slice else keys
        try:
            is_same = np.array_equal(places[picked], kept[picked])
        except IndexError:
            is_same = False
        if not is_same:
            raise ValueError(
                f"{who} picks columns by position, and no model gets "
                f"{listed(self.withheld.values())}, which shifts the others. Pick them by name, or "
                "take those out of X, and give any groups or order as values."
            )
        return chosen


def _places(withheld: dict[int, str], table: Table, test: Table) -> list[int]:
    """A test set may lack those columns, or have them elsewhere."""
    if table.named and test.named:
        found = (find_name(name, test.names) for name in withheld.values())
        return [place for place in found if place is not None]
    return [*withheld] * (len(test.columns) == len(table.columns))


def _part(X: Any, rows: Array, without: list[int]) -> Any:
    kept = np.delete(np.arange(np.shape(X)[1]), without)
    return X.iloc[rows, kept] if isinstance(X, pd.DataFrame) else np.asarray(X)[np.ix_(rows, kept)]
