"""Checking what estimators are given."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from qkern._utils.params import one_of
from qkern._utils.rows import (
    Array,
    as_rows,
    column_names,
    is_float_matrix,
    require_finite,
    require_same_columns,
)

CLASS_WEIGHT = [one_of("balanced"), dict, None]
_FLOAT_ROWS = {"dtype": np.float64, "order": "C", "ensure_all_finite": False}


def training_rows(model: Any, X: Any, y: Any, *, reset: bool = True) -> tuple[Array, Array]:
    """Check a model's parameters and its training data, and record the columns."""
    model._validate_params()
    if not reset:
        require_same_columns(column_names(X), getattr(model, "feature_names_in_", None))
    classifies = is_classifier(model)
    rows, y = validate_data(model, X, y, reset=reset, y_numeric=not classifies, **_FLOAT_ROWS)
    require_finite(rows, "X", column_names(X))
    if classifies:
        check_classification_targets(y)
    return rows, y if classifies else y.astype(np.float64)


def new_rows(model: Any, X: Any) -> Array:
    """Check rows given to a fitted model against the columns that it was fitted on."""
    check_is_fitted(model)
    names = getattr(model, "feature_names_in_", None)
    if names is None and is_float_matrix(X) and X.shape[1] == model.n_features_in_:
        return as_rows(X)
    require_same_columns(column_names(X), names)
    rows = validate_data(model, X, reset=False, **_FLOAT_ROWS)
    require_finite(rows, "X", column_names(X))
    return rows


def encode_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"The target holds only one class, {classes.tolist()[0]!r}. "
            "Classifying needs rows of two or more."
        )
    return classes, codes


def row_weights(X: Array, y: Array, sample_weight: Any, class_weight: Any = None) -> Array:
    """Each row's sample weight times its class's weight."""
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if class_weight is None:
        return weights
    classes, codes = np.unique(y, return_inverse=True)
    by_class = compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weights)
    return weights * np.nan_to_num(by_class, posinf=0.0)[codes]
