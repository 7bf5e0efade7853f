"""Turns the attributes that an older qkern saved into those of today's classes.

A new constructor parameter needs nothing here, as it gets its default. Any other change to what a
class keeps needs a step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from qkern.learning.select import ranks
from qkern.persistence import trusted

FORMAT = 2
Attributes = dict[str, Any]

RENAMED: dict[str, str | None] = {"OutputLayer": None}
"""Classes of format 1, and today's name. With None, the owner's step finds a dict of attributes."""


def _identify(params: Attributes) -> list[str]:
    """What tells one candidate of the tuning from another: its values, and a kernel's map."""
    return [repr(getattr(value, "feature_map", value)) for value in params.values()]


def _add_best_index(model: Attributes, chosen: Attributes) -> None:
    """Find the chosen parameters in `cv_results_`, and give them rank 1, as format 1 did not."""
    results = model.get("cv_results_")
    if not results:
        return
    scores = results["mean_test_score"]
    is_chosen = [_identify(params) == _identify(chosen) for params in results["params"]]
    model["best_index_"] = int(np.where(is_chosen, np.inf, scores).argmax())  # or else the best
    results["rank_test_score"] = ranks(scores, model["best_index_"])


def _add_plain_target(model: Attributes) -> None:
    """Record that a fitted regressor learnt its target as it was: unscaled, and from every row."""
    if "kernel_" in model and "classes_" not in model:
        model["target_scaling_"] = None
        model["outliers_"] = np.zeros(0, int)


def _migrate_kernel_machine(model: Attributes) -> None:
    """The step for the SVMs and ridge."""
    _add_plain_target(model)
    penalty = "C" if "C" in model else "alpha"
    _add_best_index(model, {"kernel": model.get("kernel_"), penalty: model.get(f"{penalty}_")})


def _migrate_rbf_model(model: Attributes) -> None:
    """The step for the RBF models, whose output layer was an object of its own."""
    _add_plain_target(model)
    penalty = "C" if "C" in model else "ridge"
    sigma = getattr(model.get("kernel_"), "sigma", None)
    _add_best_index(model, {"sigma": sigma, penalty: model.get(f"{penalty}_")})
    if rows := model.get("warm_up_"):  # they had no weights
        model["warm_up_"] = (*rows, np.ones(len(rows[1])))
    if layer := model.pop("output_layer_", None):
        # It had a coefficient for each centre's own class too, which libsvm's layout lacks.
        n_centres, n_classes = layer["coef"].shape
        is_other_class = layer["codes"][:, None] != np.arange(n_classes)
        model["dual_coef_"] = layer["coef"][is_other_class].reshape(n_centres, -1).T.copy()
        model["normalized_"] = layer["normalized"]


def _migrate_trained_kernel(model: Attributes) -> None:
    """Move its columns' names to scikit-learn's attribute."""
    columns = model.pop("columns_", None)
    if columns is not None:
        model["feature_names_in_"] = np.array(columns, object)


def _migrate_table_encoder(encoder: Attributes) -> None:
    """Build the schema from the medians and levels that format 1 kept.

    It kept no units or ranges, took any text for a missing value, and read an unseen value of a
    two-valued column as the first.
    """
    if "names_" not in encoder:
        return
    fields = {}
    for name, levels in encoder.pop("categories_").items():
        fields[name] = trusted.CategoricalField(tuple(levels), neither=0.0)
    with_missing_indicator = encoder.pop("marked_")
    for name, median in encoder.pop("medians_").items():
        fields[name] = trusted.NumericField(
            trusted.Notation(unit=None, lenient=True),
            median=median,
            marked=("",) if name in with_missing_indicator else (),
        )
    encoder["schema_"] = {name: fields[name] for name in encoder["names_"] if name in fields}
    encoder["units_"] = {}
    encoder["n_rows_"] = None


def _migrate_variational_classifier(model: Attributes) -> None:
    """Drop the method "mps", which format 1 ignored and a variational model refuses."""
    if getattr(model["backend"], "method", None) == "mps":
        model["backend"] = model["backend"].but(method="auto")


STEPS: dict[str, Callable[[Attributes], None]] = {
    "QuantumSVC": _migrate_kernel_machine,
    "QuantumSVR": _migrate_kernel_machine,
    "QuantumRidge": _migrate_kernel_machine,
    "QuantumRidgeClassifier": _migrate_kernel_machine,
    "QuantumRBFClassifier": _migrate_rbf_model,
    "QuantumRBFRegressor": _migrate_rbf_model,
    "RBFNetworkClassifier": _migrate_rbf_model,
    "RBFNetworkRegressor": _migrate_rbf_model,
    "TensorSVC": _migrate_rbf_model,
    "TableEncoder": _migrate_table_encoder,
    "TrainedKernel": _migrate_trained_kernel,
    "VariationalClassifier": _migrate_variational_classifier,
}
"""By a class's name in format 1, what turns its attributes into today's, in place.

The objects among them have had their own steps. An unfitted model has no fitted attributes.
"""
