"""What every estimator shares: one `fit`, one `plan`, and the checks of what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, field
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.params import Configurable, Seed, parametrized
from qkern._utils.rows import Array, as_rows, column_names, is_float_matrix, require_same_columns
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.selection.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.selection.scoring import Trial
from qkern.selection.select import Family, Proposer, Validate, select

ClassWeight = Literal["balanced"] | dict[Any, float] | None
_FLOAT_ROWS = {"dtype": np.float64, "order": "C", "ensure_all_finite": False}


@parametrized
class Estimator(Configurable, ABC):
    """A model writes the job that fits it, and the job that its predictions need."""

    _: KW_ONLY
    scoring: str | Callable[..., float] | None = None
    random_state: Seed = None
    n_features_in_: int = field(init=False)
    classes_: Array = field(init=False)

    @abstractmethod
    def fit_job(self, data: TrainingData) -> Job[Any]:
        """Running it sets what the model learns."""

    @abstractmethod
    def predict_job(self, X: Array) -> Job[Any]:
        """For checked rows."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from rows X, of shape (rows, columns), and their labels or targets y.

        Rows that share a value of `groups` stay on one side of each split that tuning makes.
        """
        draft, job = self._draft(X, y, sample_weight, groups)
        job.run()
        self.__dict__ = draft.__dict__  # only now, so a fit that fails leaves the model as it was
        return self

    def plan(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Plan:
        """What it takes to predict X or, with y, to fit if every step is taken. No circuit runs."""
        if y is None:
            return self.predict_job(self._new_rows(X)).plan()
        return self._draft(X, y, sample_weight, groups)[1].plan()

    def _draft(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Self, Job[Any]]:
        """A copy of the model, and the job that fits that copy."""
        draft, anew = copy(self), not self._continues()
        data = draft._training_data(X, y, sample_weight, groups, anew)
        data.require_two_classes()
        if anew:
            for optional in ("cv_results_", "best_index_", "temperature_"):  # of an earlier fit
                draft.__dict__.pop(optional, None)
        job = draft.fit_job(data)
        if data.classes is not None:
            draft.classes_ = data.classes
        return draft, job

    def _continues(self) -> bool:
        """Whether `fit` goes on from the last one."""
        return False

    def _select(self, families: Sequence[Family] | Proposer, validate: Validate) -> Trial:
        """The best trial by `scoring`. All are recorded in `cv_results_`."""
        selection = select(families, validate, self.scoring)
        self.cv_results_, self.best_index_ = selection.cv_results(), selection.best_index
        return selection.best

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, reset: bool, classes: Any = None
    ) -> TrainingData:
        """Check the parameters and the training data, and record the columns."""
        self._validate_params()
        get_scorer(self.scoring)
        if not reset:
            require_same_columns(column_names(X), getattr(self, "feature_names_in_", None))
        classifies = is_classifier(self)
        rows, y = validate_data(self, X, y, reset=reset, y_numeric=not classifies, **_FLOAT_ROWS)
        rows = as_rows(rows, columns=column_names(X))
        if classifies:
            check_classification_targets(y)
        task = CLASSIFICATION if classifies else REGRESSION
        class_weight = getattr(self, "class_weight", None)
        return TrainingData.of(rows, y, task, sample_weight, groups, class_weight, classes)

    def _new_rows(self, X: Any) -> Array:
        """Check rows given to a fitted model against the columns that it was fitted on."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if names is None and is_float_matrix(X) and X.shape[1] == self.n_features_in_:
            return as_rows(X)
        require_same_columns(column_names(X), names)
        return as_rows(validate_data(self, X, reset=False, **_FLOAT_ROWS), columns=column_names(X))
