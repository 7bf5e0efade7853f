"""A model together with the preparation of its columns."""

from contextlib import suppress
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from qkern._utils.params import Configurable, checked_weights, parametrized
from qkern._utils.remarks import collecting, notify
from qkern._utils.rows import Array
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.models.base import Estimator
from qkern.tables.encoder import TableEncoder
from qkern.tables.index import index_of, require_same_order
from qkern.tables.inference.holding_out import (
    asked_order,
    choose_order,
    columns_named,
    found_group,
    names_column,
)
from qkern.tables.inference.ids import group_codes
from qkern.tables.inference.leaks import restating_columns
from qkern.tables.inference.roles import repeating_id
from qkern.tables.inference.times import read_times
from qkern.tables.table import Column, Table


def _given(**params: Any) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _chooses_its_map(model: Any) -> bool:
    """If so, the order of the columns says nothing, and must change no prediction."""
    parts = (getattr(model, name, None) for name in ("kernel", "feature_map"))
    return isinstance(model, Estimator) and all(part is None for part in parts)


def _as_data(model: Any, X: Array, y: Any, groups: Any) -> TrainingData | None:
    """None where it is for the model to take the target, or to say what is wrong with it."""
    task = CLASSIFICATION if is_classifier(model) else REGRESSION
    with suppress(ValueError, TypeError):
        return TrainingData.of(X, y, task, groups=groups)
    return None


def _if_model_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "model_", self.model), method))


@parametrized
class TableModel(Configurable):
    """What `qkern fit` saves: `model`, fitted on the numbers that `encoder` makes of a table.

    It takes DataFrames with text and gaps, and gives a `DataWarning` for what it leaves out or
    fills in. The fitted parts are `model_` and `encoder_`.
    """

    model: Any
    _: KW_ONLY
    encoder: TableEncoder | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        """`sample_weight`, `groups` and `order` go to the model's `fit`.

        By default an id that repeats is the group, and the order is that of the dates or the rows
        if they are a series. False has none. Either may name a level of the index, or a column,
        which is then no feature.
        """
        table = Table.of(X)
        for name, values in {"target": y, "group": groups, "weight": sample_weight}.items():
            table.require_aligned(name, values)
        weighted = checked_weights(sample_weight, table.source.lines) > 0
        encoder = clone(self.encoder or TableEncoder())
        encoder.by_name |= _chooses_its_map(self.model)
        if named := columns_named(table, groups, order):
            encoder.drop = [*np.atleast_1d(encoder.drop).tolist(), *named]
        if names_column(groups):
            groups = group_codes(table.column_or_level(groups))
        if weighted.all():
            encoder.fit(table, y)
        else:
            encoder.fit(table.take(weighted), np.asarray(y)[weighted])
        rows, notes = encoder.encode(table, fitted_on=True)
        notify(notes)
        may_group = groups is None and has_fit_parameter(self.model, "groups")
        if may_group and (found := repeating_id(table, encoder.left_out_)):
            groups = group_codes(found)
            notify([found_group(found)])
        groups, order = None if groups is False else groups, asked_order(order, table)
        if data := _as_data(self.model, rows, y, groups):
            notify(restating_columns(table, encoder.schema_, data))
        if isinstance(order, Column):
            order = read_times(order)
        elif not has_fit_parameter(self.model, "order"):
            order = order or None
        elif order is None and data:
            places = choose_order(None, table, encoder.left_out_, data).places
            order = False if places is None and weighted.all() else places
        params = _given(sample_weight=sample_weight, groups=groups, order=order)
        self.model_ = clone(encoder.bound(self.model)).fit(rows, y, **params)
        self.encoder_ = encoder
        return self

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    @property
    def feature_names_in_(self) -> Array:
        """The table's columns, in its own order."""
        return np.array([n for n in self.encoder_.names_ if n != self.encoder_.target], object)

    @property
    def feature_importances_(self) -> Array:
        """The model's, for each of `feature_names_in_`. A column that was left out has 0."""
        check_is_fitted(self)
        places = self.encoder_.places()
        if hasattr(self.model_, "importances_of"):
            shares = self.model_.importances_of(list(places.values()))
        else:
            each = self.model_.feature_importances_
            shares = [each[columns].sum() for columns in places.values()]
        by_name = dict(zip(places, shares, strict=True))
        return np.array([by_name.get(name, 0.0) for name in self.feature_names_in_])

    def _call(self, method: str, X: Any, *args: Any, **params: Any) -> Any:
        check_is_fitted(self)
        rows = self.encoder_.transform(X)
        with collecting():  # the encoder has counted far rows, by the user's own columns
            return getattr(self.model_, method)(rows, *args, **params)

    def predict(self, X: Any) -> Array:
        return self._call("predict", X)

    @_if_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self._call("predict_proba", X)

    @_if_model_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self._call("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        for name, values in {"target": y, "weight": sample_weight}.items():
            require_same_order(index_of(X), index_of(values), name)
        return self._call("score", X, y, **_given(sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)
