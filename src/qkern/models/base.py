"""What every estimator shares: one `fit`, one `plan`, and the checks of what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.columns import NamedRows, column_names, require_same_columns
from qkern._utils.memory import require_memory
from qkern._utils.params import Configurable, Seed, parametrized
from qkern._utils.remarks import Remark, ignoring_remarks, notify, setting
from qkern._utils.rows import (
    FLOAT_ROWS,
    Array,
    RowsOutsideRange,
    as_rows,
    dense,
    is_float_matrix,
    outside_range,
)
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.feature_maps.binding import for_fit, on_binding_by_position
from qkern.kernels.measured.checks import require_one_order, require_square
from qkern.kernels.scaling import Scaling
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.scoring import Scoring, Trial
from qkern.learning.select import Family, Proposer, Validate, select

ClassWeight = Literal["balanced"] | dict[Any, float] | None


@dataclass(frozen=True)
class BeyondTrainingRange(Remark):
    """New rows lie outside the range of values that a model was trained on."""

    rows: RowsOutsideRange
    is_clipped: bool
    """Whether the model moves such a row to the edge of the range."""

    def __str__(self) -> str:
        if self.is_clipped:
            return f"{self.rows}; such a row gets the answer at the edge of the range."
        return (
            f"{self.rows}; the kernel or map that was given sets no bounds, so the answer "
            "there is unreliable."
        )


@parametrized
class Estimator(Configurable, ABC):
    """The base of all models. Each writes the job that fits it, and the job that predicts."""

    _: KW_ONLY
    scoring: Scoring | None = None
    random_state: Seed = None
    n_features_in_: int = field(init=False)
    classes_: Array = field(init=False)
    training_range_: tuple[Array, Array, int] = field(init=False)
    """Each column's least and greatest value, and the number of rows."""

    _most_classes: ClassVar[float] = np.inf
    _wants_sorted_rows: ClassVar[bool] = True
    """Whether `fit_job` gets the rows sorted by content, so that their order changes nothing."""

    @abstractmethod
    def fit_job(self, data: TrainingData) -> Job[object]:
        """The job that sets the model's fitted attributes when it is run."""

    @abstractmethod
    def predict_job(self, X: Array) -> Job[Any]:
        """The job that predicts the checked rows X. Each model has its own type of result."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows X, of shape (rows, columns), and their labels or targets y.

        Rows that share a value of `groups` stay on one side of each split that tuning makes.
        With an `order`, it holds out stretches of time. That is a time for each row, True for the
        rows' own order, or False for none. None takes their own order if they are a series.
        """
        model, job = self._prepare_fit(X, y, sample_weight, groups, order)
        job.run()
        self._take_fit_from(model)  # last, so a fit that fails leaves the model as it was
        return self

    def plan(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
    ) -> Plan:
        """What it takes to predict X or, with y, to fit if every step is taken. No circuit runs."""
        with ignoring_remarks():  # they can wait for the fit or the prediction itself
            if y is None:
                return self.predict_job(self._new_rows(X)).plan()
            _, job = self._prepare_fit(X, y, sample_weight, groups, order)
            return job.plan()

    def for_rows(self, data: TrainingData) -> Self:
        """The estimator to fit on these rows: this one, unless a parameter depends on them."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _is_warm_start(self) -> bool:
        """Whether `fit` goes on from the last fit."""
        return False

    def _class_weight(self) -> ClassWeight:
        """The weights of the classes, for a model that takes `class_weight`."""
        return None

    def _input_scaling(self) -> Scaling | None:
        """The scaling that the fitted model applies to rows first, if any."""
        return None

    def _require_usable_rows(self, X: Array) -> None:
        """Refuse any training row that the model cannot take, while it has its number in X."""

    def _after_fit(self, X: Array) -> None:
        """A last step, once the job of `fit_job` has run on the training rows X."""

    def _prepare_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        order: ArrayLike | None,
    ) -> tuple[Self, Job[None]]:
        """A new estimator like this one, and the job that fits it. This one does not change."""
        model = self.but()
        is_warm_start = self._is_warm_start()
        if is_warm_start:
            model._take_fit_from(self)
        data = model._training_data(
            X, y, sample_weight, groups, reset=not is_warm_start, order=order
        )
        data.require_two_classes()
        model = model._with_bound_circuits(column_names(X)).for_rows(data)
        job = model._whole_fit_job(data)
        if data.classes is not None:
            model.classes_ = data.classes  # only here, as a warm start checks the last fit's first
        return model, job

    def _with_bound_circuits(self, columns: Sequence[Hashable] | None) -> Self:
        """A new estimator whose imported circuits take the `columns` by their parameters' names.

        It shares this one's fitted attributes, such as those that `_training_data` has recorded.
        """
        # scikit-learn records only a DataFrame's names, and `NamedRows` have some too.
        is_named = columns is not None and all(isinstance(name, str) for name in columns)
        names = columns if is_named else self._fitted_names()
        model = self.but(**for_fit(self.get_params(deep=False), names))
        if names is None:
            notify(on_binding_by_position(model))
        model._take_fit_from(self)
        return model

    def _whole_fit_job(self, data: TrainingData) -> Job[None]:
        """`fit_job` on the rows in the order that it wants, and then `_after_fit`."""
        job = self.fit_job(data.sorted() if self._wants_sorted_rows else data)
        return job.then(lambda _: self._after_fit(data.X))

    def _select(self, families: Sequence[Family] | Proposer, validate: Validate) -> Trial:
        """The best trial by `scoring`. All trials are recorded in `cv_results_`."""
        selection = select(families, validate, self.scoring)
        self.cv_results_ = selection.cv_results()
        self.best_index_ = selection.best_index
        return selection.best

    def _fitted_names(self) -> Sequence[str] | None:
        """The names of the training columns, if they came in a DataFrame."""
        return getattr(self, "feature_names_in_", None)

    def _fitted_range(self) -> tuple[Array, Array, int] | None:
        """`training_range_`, which models from old files and from precomputed matrices lack."""
        return getattr(self, "training_range_", None)

    def _training_data(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        reset: bool,
        classes: Array | None = None,
        order: ArrayLike | None = False,
    ) -> TrainingData:
        """Check the parameters and the training data, and record the columns and their range.

        Without `reset`, these are further rows for a fitted model, and must have its columns.
        """
        self._validate_params()
        get_scorer(self.scoring)  # refuses a misspelt name before any work is done
        columns = column_names(X)
        if not reset:
            require_same_columns(columns, self._fitted_names())
        classifies = is_classifier(self)
        tags = get_tags(self)
        takes_several_outputs = tags.target_tags.multi_output
        rows, targets = validate_data(
            self,
            X,
            y,
            reset=reset,
            y_numeric=not classifies,
            multi_output=takes_several_outputs,
            **FLOAT_ROWS,
        )
        rows = as_rows(rows, columns=columns)
        targets = dense(targets, "y")
        if tags.input_tags.pairwise:
            require_square(rows)
            require_one_order(X)
            if order is None:
                order = False  # a matrix's rows do not show a series
        if classifies:
            check_classification_targets(targets)
        data = TrainingData.of(
            rows,
            targets,
            CLASSIFICATION if classifies else REGRESSION,
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self._class_weight(),
            classes=classes,
            order=order,
            several_outputs=takes_several_outputs,
        )
        self._require_room_for_classes(data)
        self._require_usable_rows(rows)
        self._record_range(data.X, reset)
        return data

    def _record_range(self, X: Array, reset: bool) -> None:
        """Set `training_range_` to that of X or, without `reset`, widen it to cover X."""
        low, high = X.min(axis=0), X.max(axis=0)
        known_range = self._fitted_range()
        if reset:
            self.training_range_ = low, high, len(X)
        elif known_range is not None:
            known_low, known_high, n_known = known_range
            low, high = np.minimum(low, known_low), np.maximum(high, known_high)
            self.training_range_ = low, high, n_known + len(X)

    def _require_room_for_classes(self, data: TrainingData) -> None:
        """Refuse a target with more classes than the model, or the memory, can take."""
        n_classes = data.n_classes
        advice = (
            "If its values are measurements and not labels, use a regressor "
            f"({setting('task', REGRESSION)})."
        )
        if n_classes > self._most_classes:
            raise ValueError(
                f"The target has {n_classes:,} classes, and {type(self).__name__} takes at most "
                f"{self._most_classes:,}. {advice} Otherwise use QuantumRidgeClassifier."
            )
        # An estimate: three tables of rows by classes, and five of classes by classes.
        n_values = 3 * len(data) * n_classes + 5 * n_classes**2
        what = f"A target of {n_classes:,} classes"
        require_memory(8 * n_values, what, f"{advice} Otherwise merge rare classes.")

    def _new_rows(self, X: ArrayLike) -> Array:
        """Check rows given to a fitted model against the columns and the range that it has seen."""
        known_range = self._fitted_range()
        if known_range is None:  # otherwise it is fitted, and this slow check can be spared
            check_is_fitted(self)
        names = self._fitted_names()
        columns = column_names(X)
        bare = np.asarray(X) if isinstance(X, NamedRows) else X
        if names is None and is_float_matrix(bare) and np.shape(bare)[1] == self.n_features_in_:
            rows = as_rows(bare, columns=columns)  # scikit-learn's checks would take most of a call
        else:
            require_same_columns(columns, names)
            rows = as_rows(validate_data(self, X, reset=False, **FLOAT_ROWS), columns=columns)
        if known_range is None:
            return rows
        low, high, n_trained = known_range
        outside = outside_range(rows, low, high, n_trained, names)
        if outside is not None:
            scaling = self._input_scaling()
            is_clipped = scaling is not None and scaling.bounds is not None
            notify([BeyondTrainingRange(outside, is_clipped)])
        return rows
