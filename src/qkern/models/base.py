"""What every estimator shares: one `fit`, one `plan`, and the checks of what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.columns import NamedRows, column_names, require_same_columns
from qkern._utils.memory import require_memory
from qkern._utils.params import Configurable, Seed, parametrized
from qkern._utils.remarks import collecting, notify
from qkern._utils.rows import FLOAT_ROWS, Array, as_rows, dense, is_float_matrix, outside_range
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.feature_maps.binding import for_fit
from qkern.kernels.base import Kernel
from qkern.kernels.measured.checks import require_one_order, require_square
from qkern.kernels.scaling import Scaling
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.select import Family, Proposer, Validate, select

ClassWeight = Literal["balanced"] | dict[Any, float] | None
_MEASURED = "If its values are measurements and not labels, use a regressor (--task regression)."


@parametrized
class Estimator(Configurable, ABC):
    """A model writes the job that fits it, and the job that its predictions need."""

    _: KW_ONLY
    scoring: str | Callable[..., float] | None = None
    random_state: Seed = None
    n_features_in_: int = field(init=False)
    classes_: Array = field(init=False)
    training_range_: tuple[Array, Array, int] = field(init=False)
    """Each column's least and greatest value, and the number of rows."""

    _most_classes: ClassVar[float] = np.inf

    @abstractmethod
    def fit_job(self, data: TrainingData) -> Job[Any]:
        """Running it sets what the model learns."""

    @abstractmethod
    def predict_job(self, X: Array) -> Job[Any]:
        """For checked rows."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        """Learn from rows X, of shape (rows, columns), and their labels or targets y.

        Rows that share a value of `groups` stay on one side of each split that tuning makes.
        With an `order`, it holds out stretches of time. That is a time for each row, True for the
        rows' own order, or False for none. None takes their own order if they are a series.
        """
        draft, job = self._draft(X, y, sample_weight, groups, order)
        job.run()
        self.__dict__ = draft.__dict__  # only now, so a fit that fails leaves the model as it was
        return self

    def plan(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Plan:
        """What it takes to predict X or, with y, to fit if every step is taken. No circuit runs."""
        with collecting():
            if y is None:
                return self.predict_job(self._new_rows(X)).plan()
            return self._draft(X, y, sample_weight, groups, order)[1].plan()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _draft(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, order: Any
    ) -> tuple[Self, Job[Any]]:
        """A copy of the model, and the job that fits that copy."""
        draft, anew = copy(self), not self._continues()
        data = draft._training_data(X, y, sample_weight, groups, anew, order=order)
        data.require_two_classes()
        if anew:
            for optional in ("cv_results_", "best_index_", "temperature_"):  # of an earlier fit
                draft.__dict__.pop(optional, None)
        job = draft._whole_fit(data, column_names(X))
        if data.classes is not None:
            draft.classes_ = data.classes
        return draft, job

    def _whole_fit(self, data: TrainingData, columns: list[Any] | None = None) -> Job[Any]:
        """`fit_job`, after which the model's kernel keeps the columns' names and its circuit."""
        names, given = getattr(self, "feature_names_in_", None), self.get_params(deep=False)
        # scikit-learn records only a DataFrame's names, and `NamedRows` have some too.
        is_named = columns is not None and all(isinstance(name, str) for name in columns)
        self.__dict__.update(for_fit(given, columns if is_named else names))

        def finish(_: Any) -> None:
            self.__dict__.update(given)
            if isinstance(kernel := getattr(self, "kernel_", None), Kernel):
                kernel._keep(data.X, names)

        return self.fit_job(self._prepared(data)).then(finish)

    def _prepared(self, data: TrainingData) -> TrainingData:
        """What `fit_job` is given."""
        return data if self._keeps_row_order() else data.sorted()

    def _keeps_row_order(self) -> bool:
        return False

    def _input_scaling(self) -> Scaling | None:
        """What a fitted model does to rows first."""
        return None

    def _continues(self) -> bool:
        """Whether `fit` goes on from the last one."""
        return False

    def _select(self, families: Sequence[Family] | Proposer, validate: Validate) -> Trial:
        """The best trial by `scoring`. All are recorded in `cv_results_`."""
        selection = select(families, validate, self.scoring)
        self.cv_results_, self.best_index_ = selection.cv_results(), selection.best_index
        return selection.best

    def _training_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        reset: bool,
        classes: Any = None,
        order: Any = False,
    ) -> TrainingData:
        """Check the parameters and the training data, and record the columns."""
        self._validate_params()
        get_scorer(self.scoring)
        if not reset:
            require_same_columns(column_names(X), getattr(self, "feature_names_in_", None))
        classifies = is_classifier(self)
        tags = get_tags(self)
        several = tags.target_tags.multi_output
        targets = {"y_numeric": not classifies, "multi_output": several}
        rows, y = validate_data(self, X, y, reset=reset, **targets, **FLOAT_ROWS)
        rows, y = as_rows(rows, columns=column_names(X)), dense(y, "y")
        if tags.input_tags.pairwise:
            require_square(rows)
            require_one_order(X)
            order = False if order is None else order  # a matrix's rows do not show a series
        if classifies:
            check_classification_targets(y)
        task = CLASSIFICATION if classifies else REGRESSION
        class_weight = getattr(self, "class_weight", None)
        data = TrainingData.of(
            rows, y, task, sample_weight, groups, class_weight, classes, order, several
        )
        self._require_room_for_classes(data)
        low, high, count = data.X.min(axis=0), data.X.max(axis=0), len(data)
        if reset:
            self.training_range_ = low, high, count
        elif seen := getattr(self, "training_range_", None):
            self.training_range_ = (
                np.minimum(low, seen[0]),
                np.maximum(high, seen[1]),
                count + seen[2],
            )
        return data

    def _require_room_for_classes(self, data: TrainingData) -> None:
        if (count := data.n_classes) > self._most_classes:
            raise ValueError(
                f"The target has {count:,} classes, and {type(self).__name__} takes at most "
                f"{self._most_classes:,}. {_MEASURED} Otherwise use QuantumRidgeClassifier."
            )
        # Tables of a value for each row and class, and for each two classes.
        n_bytes, what = 8 * count * (3 * len(data) + 5 * count), f"A target of {count:,} classes"
        require_memory(n_bytes, what, f"{_MEASURED} Otherwise merge rare classes.")

    def _new_rows(self, X: Any) -> Array:
        """Check rows given to a fitted model against the columns and the range that it has seen."""
        if (seen := getattr(self, "training_range_", None)) is None:  # as in the release's files
            check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        bare = np.asarray(X) if isinstance(X, NamedRows) else X
        if names is None and is_float_matrix(bare) and bare.shape[1] == self.n_features_in_:
            rows = as_rows(bare, columns=column_names(X))
        else:
            require_same_columns(given := column_names(X), names)
            rows = as_rows(validate_data(self, X, reset=False, **FLOAT_ROWS), columns=given)
        if seen and (clause := outside_range(rows, seen[0], seen[1], seen[2], names)):
            notify([f"{clause}; {self._answer_outside_range()}."])
        return rows

    def _answer_outside_range(self) -> str:
        if getattr(self._input_scaling(), "bounds", None) is not None:
            return "such a row gets the answer at the edge of the range"
        return "the kernel or map that was given sets no bounds, so the answer there is unreliable"
