"""A model together with all that is known about its table."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Configurable, parametrized
from qkern._utils.remarks import collecting, ignoring_remarks, notify
from qkern._utils.rows import Array
from qkern.backends.plan import Plan
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.learning.routing import fit_keyword, search_that_parts_groups
from qkern.models.base import BeyondTrainingRange, Estimator
from qkern.tables import notes
from qkern.tables.definition import define_problem
from qkern.tables.encoder import ROLES, TableEncoder, TableLike
from qkern.tables.estimator_schema import EstimatorSchema
from qkern.tables.inference.test_labels import true_values
from qkern.tables.numbers import MISSING
from qkern.tables.problem import Problem, RowRole
from qkern.tables.row_values import RowValues
from qkern.tables.table import Column, Table

_RowRoleParameter = Annotated[RowRole, object]
"""It is checked against the table, where the error can say more."""


def _if_model_has(method: str) -> Any:
    """A decorator that hides a method of `TableModel` unless the model inside has it."""
    return available_if(lambda self: hasattr(getattr(self, "model_", self.model), method))


@parametrized
class TableModel(Configurable):
    """A model that takes a table as it is: with text, gaps, ids, dates and slips in its labels.

    It is what `qkern fit` saves, and what `compare` and `rehearse` return. It gives a `DataWarning`
    for what it leaves out or fills in. The fitted parts are `model_` and `encoder_`, and the fitted
    attributes of `model_`, such as `kernel_`, can be read from the `TableModel` too.

    Parameters
    ----------
    model : any estimator. It is fitted on the numbers that the encoder makes of the table.
    drop, keep, numeric, categorical : the roles of columns, as for a `TableEncoder`.
    encoder : a `TableEncoder` with such roles, which those that are given here overrule.
    target : the column to predict: its name, or its position from 1. `fit` then needs no y.
    task : "classification" or "regression", for a model that does not say which it does.
    groups : a column or a level of the index, which is then no feature, or a value for each row.
        Rows that share a value never straddle a split. None takes an id that repeats, and False
        none.
    order : likewise, dates or numbers that the splits follow. True is the rows' own order, False
        is none, and None follows any that rows depend on.
    """

    model: Any
    _: KW_ONLY
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    encoder: TableEncoder | None = None
    target: str | int | None = None
    task: str | None = None
    groups: _RowRoleParameter = None
    order: _RowRoleParameter = None

    test_groups_: str | bool | None = field(init=False, default=None)
    """The `groups` for scoring new rows: the training table's column, False, or None to find it."""
    test_order_: str | bool = field(init=False, default=False)
    """The `order` for scoring new rows: the training table's column, or a flag."""

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: RowRole = None,
        order: RowRole = None,
    ) -> Self:
        """Learn from a table. `groups` and `order` overrule the parameters of those names.

        Rows with no target are left out. The weights, groups and order go on to a model that takes
        them, also at the end of a Pipeline.
        """
        problem = self.problem(X, y, sample_weight, groups, order)
        notify([*problem.warnings, *problem.leaks])
        if groups is None or problem.group is None:
            return self.fit_problem(problem)
        return self.fit_problem(problem, _group_labels(problem.group, problem))

    def predict(self, X: TableLike) -> Array:
        return self._call("predict", X)

    @_if_model_has("predict_proba")
    def predict_proba(self, X: TableLike) -> Array:
        return self._call("predict_proba", X)

    @_if_model_has("decision_function")
    def decision_function(self, X: TableLike) -> Array:
        return self._call("decision_function", X)

    @_if_model_has("decision_std")
    def decision_std(self, X: TableLike) -> Array:
        return self._call("decision_std", X)

    def score(
        self, X: TableLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The model's own score, on the rows that have a target.

        y is read as in training. By default it is the target's column in X.
        """
        check_is_fitted(self, "model_")
        table = Table.of(X)
        if y is None:
            (target,) = self.encoder_.column_set().target_columns(table)
            y = np.asarray(target.cells)
        table.require_aligned("target", y)
        table.require_aligned("weight", sample_weight)
        has_target = np.ones(len(table), bool)
        if np.ndim(y) == 1:
            y, has_target = self._true_values(table, y)
        params = {}
        if sample_weight is not None:
            params["sample_weight"] = np.asarray(sample_weight)[has_target]
        return self._call(
            "score", table if has_target.all() else table.take(has_target), y, **params
        )

    @_if_model_has("plan")
    def plan(self, X: TableLike, y: ArrayLike | None = None, **fit_params: Any) -> Plan:
        """What it takes to predict X or, with y, to fit. No circuit runs."""
        with ignoring_remarks():
            if y is None:
                return self._call("plan", X)
            return self.plan_problem(self.problem(X, y, **fit_params))

    def problem(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: RowRole = None,
        order: RowRole = None,
    ) -> Problem:
        """What `fit` makes of its arguments. `model` may be None, for a study that chooses one."""
        task = task_of(self.model) or self.task
        if self.task not in (None, task):
            raise ValueError(
                f"{type(self.model).__name__} is for {task}, and the task is {self.task}. Give "
                "another model."
            )
        encoder = self.unfitted_encoder()
        if chooses_its_own_map(self.model):
            encoder = encoder.but(by_name=True)
        target = self.target
        if target is None and y is None:
            target = encoder.target
        return define_problem(
            X,
            y,
            encoder=encoder,
            target=target,
            task=task,
            groups=self._own_setting("groups", X) if groups is None else groups,
            order=self._own_setting("order", X) if order is None else order,
            sample_weight=sample_weight,
            must_be_learnable=self.model is None,  # a model is its own judge of that
        )

    def unfitted_encoder(self) -> TableEncoder:
        """`encoder`, with the roles that this model was given itself."""
        roles = {role: getattr(self, role) for role in ROLES if len(getattr(self, role))}
        return (self.encoder or TableEncoder()).but(**roles)

    @classmethod
    def for_problem(cls, model: BaseEstimator, problem: Problem) -> Self:
        """An unfitted model that would read the problem's table just as it was read."""
        return cls(
            clone(model),
            encoder=clone(problem.encoder),
            groups=_to_keep(problem.groups_setting, problem.table),
            order=_to_keep(problem.order_setting, problem.table),
        )

    def fit_problem(self, problem: Problem, group_labels: Array | None = None) -> Self:
        """`fit`, on a table that has been read already.

        The model gets the groups as numbers, or as `group_labels` if those are given.
        """
        if problem.groups is not None and (search := search_that_parts_groups(self.model)):
            notify([notes.SearchPartsGroups(search)])
        model = clone(problem.encoder.bound(self.model))
        params = _fit_params(model, problem)
        if group_labels is not None and (keyword := fit_keyword(model, "groups")):
            params[keyword] = group_labels
        model.fit(problem.encoder.with_names(problem.X), problem.y, **params)
        if problem.user_labels is not None and isinstance(model, Estimator):
            model.classes_ = problem.user_labels
        self.model_, self.encoder_ = model, problem.encoder
        self.test_groups_, self.test_order_ = problem.test_groups, problem.test_order
        return self

    def plan_problem(self, problem: Problem) -> Plan:
        """The cost of `fit_problem`."""
        model = problem.encoder.bound(self.model)
        return model.plan(problem.X, problem.y, **_fit_params(model, problem))

    @classmethod
    def around(cls, fitted: BaseEstimator) -> "TableModel":
        """Any fitted model, as one that reads a table's columns by what it knows of them."""
        best = fitted if isinstance(fitted, cls) else getattr(fitted, "best_estimator_", fitted)
        if isinstance(best, cls):
            return best
        whole = cls(fitted)
        if isinstance(best, Pipeline) and isinstance(best[0], TableEncoder):
            whole.encoder_, whole.model_ = best[0], best[1:]
        else:
            whole.encoder_, whole.model_ = EstimatorSchema(fitted), fitted  # type: ignore[assignment]
        return whole

    @property
    def feature_names_in_(self) -> Array:
        """The table's columns, in its own order."""
        names = [name for name in self.encoder_.names_ if name != self.encoder_.target]
        return np.array(names, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    @property
    def feature_importances_(self) -> Array:
        """The model's, for each of `feature_names_in_`. A column that was left out has 0."""
        check_is_fitted(self, "model_")
        positions = self.encoder_.feature_positions()
        if hasattr(self.model_, "importances_of"):  # it can shuffle a column's features as one
            shares = self.model_.importances_of(list(positions.values()))
        else:
            of_features = self.model_.feature_importances_
            shares = [of_features[features].sum() for features in positions.values()]
        share_by_name = dict(zip(positions, shares, strict=True))
        return np.array([share_by_name.get(name, 0.0) for name in self.feature_names_in_])

    def __getattr__(self, name: str) -> Any:
        """The fitted attributes of `model_`, such as `classes_` and `kernel_`."""
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if is_fitted_attribute and "model_" in vars(self):
            return getattr(self.model_, name)
        raise AttributeError(f"This TableModel has no attribute {name!r}.")

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def _own_setting(self, name: str, X: TableLike) -> RowRole:
        """The parameter `groups` or `order`, unless it has values for other rows than these."""
        setting = getattr(self, name)
        if isinstance(setting, RowValues):
            values = setting.for_table(Table.of(X))
        elif np.ndim(setting):
            values = setting if len(setting) == len(Table.of(X)) else None
        else:
            return setting
        if values is None:
            notify([notes.ValuesForOtherRows(name, len(setting))])
        return values

    def _call(self, method: str, X: TableLike, *args: Any, **params: Any) -> Any:
        """Call a method of the fitted model on the encoded rows."""
        check_is_fitted(self, "model_")
        rows, remarks = self.encoder_.encode(Table.of(X))
        notify(remarks)
        with collecting() as remarks:
            result = getattr(self.model_, method)(rows, *args, **params)
        if isinstance(self.encoder_, TableEncoder):
            # It has told of rows outside the training range already, by the user's own columns.
            remarks = [each for each in remarks if not isinstance(each, BeyondTrainingRange)]
        notify(remarks)
        return result

    def _true_values(self, table: Table, y: ArrayLike) -> tuple[Array, Array]:
        """The targets that are present, spelled as the model does; and which rows have one."""
        values, task = np.asarray(y), task_of(self.model_)
        if task is None or (task == REGRESSION and values.dtype == bool):
            return values, np.ones(len(values), bool)
        classes = self.classes_ if task == CLASSIFICATION else None
        column = table.added_column("target", y)
        read, has_target, remarks = true_values(column, classes, self.encoder_.target_)
        notify(remarks)
        if classes is None:
            return read[has_target], has_target
        is_known = read < len(classes)
        labels = values.astype(object)
        labels[is_known] = classes[read[is_known]]
        return np.array(labels[has_target].tolist()), has_target


def task_of(model: BaseEstimator | None) -> str | None:
    """The task that an estimator does, or None if it does not say."""
    if not hasattr(model, "__sklearn_tags__"):
        return None
    if is_classifier(model):
        return CLASSIFICATION
    return REGRESSION if is_regressor(model) else None


def chooses_its_own_map(model: object) -> bool:
    """If a model does, the order of the columns says nothing, and must change no prediction."""
    given_parts = (getattr(model, name, None) for name in ("kernel", "feature_map"))
    return isinstance(model, Estimator) and all(part is None for part in given_parts)


def _group_labels(group: Column, problem: Problem) -> Array | None:
    """The user's own labels for the groups, or None if some row lacks one."""
    if group.where(MISSING.__contains__)[problem.rows].any():
        return None
    return np.asarray(group.cells)[problem.rows]


def _to_keep(setting: RowRole, table: Table) -> Any:
    """A group or an order as a parameter. Values for each row stay tied to the rows of `table`."""
    return RowValues.of(table, setting) if isinstance(setting, np.ndarray) else setting


def _fit_params(model: BaseEstimator, problem: Problem) -> dict[str, Any]:
    """The weights, and the groups and order as far as the model takes them."""
    params = problem.unsorted.fit_params(model)
    if problem.sample_weight is not None:
        params[fit_keyword(model, "sample_weight") or "sample_weight"] = problem.sample_weight
    return params
