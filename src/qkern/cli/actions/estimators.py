"""The estimator for a name, a task and a number of rows, and the kernel for a set of options."""

import re
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

import qkern
from qkern._utils.memory import format_bytes, matrix_fits
from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed
from qkern.feature_maps.from_qiskit import read_qasm
from qkern.learning.data import CLASSIFICATION, REGRESSION

FAMILIES = {
    "svm": ("QuantumSVC", "QuantumSVR"),
    "ridge": ("QuantumRidgeClassifier", "QuantumRidge"),
    "variational": ("VariationalClassifier", "VariationalRegressor"),
    "quantum-rbf": ("QuantumRBFClassifier", "QuantumRBFRegressor"),
    "rbf-network": ("RBFNetworkClassifier", "RBFNetworkRegressor"),
    "tensor-svc": ("TensorSVC",),
}
_ALIASES = {"svc": "QuantumSVC", "svr": "QuantumSVR", "rbf": "quantum-rbf"}


def implied_task(name: str | None) -> str | None:
    """A class's name sets the task. That of a family does not."""
    return None if name is None or (name := _resolve(name)) in FAMILIES else _task_of(name)


def choose_estimator(name: str | None, task: str, n_rows: int) -> tuple[Any, list[str]]:
    """An estimator with its default parameters, and a note if the table's size chose it."""
    notes = []
    if name is None and not matrix_fits(n_rows):
        name = "ridge"
        notes.append(
            f"An SVM's kernel matrix would take {format_bytes(8 * n_rows**2)} of memory, so "
            "the scalable ridge model takes its place. --model svm insists on the SVM."
        )
    resolved = _resolve("svm" if name is None else name)
    for class_name in FAMILIES.get(resolved, [resolved]):
        if _task_of(class_name) == task:
            return getattr(qkern, class_name)(), notes
    raise ValueError(
        f"The task is {task}, which {name} cannot do. Choose another --model or --task."
    )


def build_kernel(X: Array, options: dict[str, Any]) -> Any:
    """`kernel` and `feature_map` are short names. Options beside `standardize` are the map's."""
    params = dict(options)
    kernel, feature_map = params.pop("kernel", "fidelity"), params.pop("feature_map", "zz")
    scaling = qkern.Scaling.standard(X) if params.pop("standardize", False) else None
    if path := params.pop("circuit", None):
        if "feature_map" in options:
            raise ValueError("--circuit is the feature map, so leave out --feature-map.")
        encoding, what = _circuit_for(path, X.shape[1]), "--circuit"
    else:
        encoding = getattr(qkern, _known(f"{feature_map}FeatureMap"))()
        what = f"The {feature_map} feature map"
    if unknown := [name for name in params if name not in encoding.get_params()]:
        raise ValueError(f"{what} takes no --{unknown[0]}.")
    return getattr(qkern, _known(f"{kernel}Kernel"))(encoding.set_params(**params), scaling=scaling)


def _circuit_for(path: Path, n_columns: int) -> Any:
    feature_map = read_qasm(path)
    if len(names := feature_map.circuit.names) != n_columns:
        raise ValueError(
            f"{path} has {counted(len(names), 'input')} ({listed(names)}), and the table gives "
            f"{counted(n_columns, 'column')} of features. Declare one input for each, or leave "
            "columns out with --drop."
        )
    return feature_map


def _known(name: str) -> str:
    """The family or public name that differs only in case, hyphens or underscores, or else ""."""
    plain = {known.lower().replace("-", ""): known for known in (*dir(qkern), *FAMILIES)}
    return name if name in dir(qkern) else plain.get(re.sub("[-_]", "", name.lower()), "")


def _resolve(name: str) -> str:
    """The family, or the public estimator class, that a user's name stands for."""
    known = _known(_ALIASES.get(name.lower(), name))
    if known not in FAMILIES and not hasattr(getattr(qkern, known, None), "predict"):
        raise ValueError(
            f"There is no model {name!r}. Give one of {', '.join(FAMILIES)}, "
            "or an estimator's class name, such as QuantumSVR."
        )
    return known


def _task_of(class_name: str) -> str:
    return CLASSIFICATION if is_classifier(getattr(qkern, class_name)()) else REGRESSION
